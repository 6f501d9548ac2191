"""The library's messages name arguments, as in `max_cost`. The command line and the UI show them as flags."""

import re

from edge_heron.records.decoding import SETTINGS

_ARGUMENTS = (
    "abandon_batches api_key_env azure base base_url batch calibrate check columns concurrency db device "
    "encoding force format images judge max_cost max_image_tokens max_kl max_latency max_memory mmproj model "
    "fail_if_worse limit min_score name out parameters port precision prefer preset price quant replace "
    "rules "
    "sample scorer source tag threads tiling vision with_photos"
)
_SINGULAR = {"parameters": "param", "columns": "column"}
_MENTION = re.compile(rf"`({'|'.join([*_ARGUMENTS.split(), *SETTINGS])})(?:=(True|False|'\w+'))?`")


def as_flags(message: str) -> str:
    return _MENTION.sub(_flag, message)


def _flag(found: re.Match[str]) -> str:
    name, value = _SINGULAR.get(found[1], found[1].replace("_", "-")), found[2]
    if value == "False":
        return f"--no-{name}"
    return f"--{name}" if value in (None, "True") else f"--{name} {value[1:-1]}"
