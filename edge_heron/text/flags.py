"""The library's messages name arguments, as in `max_cost`. The command line and the UI show them as flags."""

import re

_ARGUMENTS = (
    "abandon_batches api_key_env azure base_url batch calibrate check columns concurrency constrained db "
    "device encoding force format images judge max_cost max_image_tokens max_kl max_latency "
    "max_memory max_new_tokens mmproj model name "
    "no_repeat_ngram out overlap parameters port preset price prompt quant replace rules sample "
    "scorer seed system tag temperature threads tiling vision"
)
_SINGULAR = {"parameters": "param", "columns": "column"}
_MENTION = re.compile(rf"`({_ARGUMENTS.replace(' ', '|')})(?:=(True|False|'\w+'))?`")


def as_flags(message: str) -> str:
    return _MENTION.sub(_flag, message)


def _flag(found: re.Match[str]) -> str:
    name, value = _SINGULAR.get(found[1], found[1].replace("_", "-")), found[2]
    if value == "False":
        return f"--no-{name}"
    return f"--{name}" if value in (None, "True") else f"--{name} {value[1:-1]}"
