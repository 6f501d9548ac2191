"""The settings of a run. Its flags, API keywords, request fields and cache key all come from here."""

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, get_args

from edge_heron.records.schemas import NO_SCHEMA, Schema, instruction
from edge_heron_models.errors import EdgeHeronError, one_line

Job = Literal["run", "sweep", "ask", "serve"]
QUESTION_FIELD = "{question}"
DEFAULT_MAX_NEW_TOKENS = 256
"""For every model, local or served, but one whose own protocol sets a limit."""
SAMPLING_FILTERS = ("top_k", "top_p", "min_p")
"""These never drop the likeliest token, so greedy decoding ignores them."""
_MAX_BIAS = 100


class SettingError(EdgeHeronError):
    def __init__(self, name: str, fault: str) -> None:
        super().__init__(name, fault)
        self.name = name

    def __str__(self) -> str:
        return "`{}` {}".format(*self.args)


@dataclass(frozen=True)
class Setting:
    help: str
    metavar: str | None = None
    low: float | None = None
    high: float | None = None
    jobs: tuple[Job, ...] = get_args(Job)
    in_requests: bool = True
    """A request to `serve` may give it, under this name."""
    served: bool = False
    """A served model can take it. If requests may give it, OpenAI's API has a field of this name."""


def _setting(default: Any, *described: Any, **options: Any) -> Any:
    return field(default=default, metadata={"setting": Setting(*described, **options)})


_applied_first = functools.partial(_setting, in_requests=False, served=True)  # before any model is asked
_switch = functools.partial(_setting, False, in_requests=False)


@dataclass(frozen=True)
class Decoding:
    """The defaults decode greedily from the bare question. Runs are named in this order, so add last."""

    max_new_tokens: int | None = _applied_first(
        None, "The longest answer.  [default: the benchmark's limit, or 256]", "N", 1
    )
    no_repeat_ngram: int = _setting(0, "Never repeat a run of N tokens. Heron's leaderboard used 2.", "N", 0)
    system: str | None = _applied_first(None, "A system text, put before each question.")
    prompt: str | None = _applied_first(
        None, "Text around each question, with {question} in its place.", jobs=("run", "ask", "serve")
    )
    """A sweep takes several, as an axis."""
    temperature: float = _setting(0.0, "Sample.  [default: 0, greedy]", "T", 0, served=True)
    seed: int = _setting(0, "For sampling.  [default: 0]", "N", 0, 2**32 - 1, served=True)
    constrained: bool = _switch("Answer multiple choice with the likeliest letter.", jobs=("run", "sweep"))
    overlap: bool = _switch("Decode across images: faster, but rounding depends on the order.", jobs=("run",))
    stop: tuple[str, ...] = _setting((), "End the answer before this text.", served=True)
    top_k: int = _setting(0, "Sample from the K likeliest tokens.", "K", 0)
    top_p: float = _setting(1.0, "Sample from the likeliest tokens that add up to P.", "P", 0, 1, served=True)
    min_p: float = _setting(0.0, "Sample from tokens at least P times as likely as the best.", "P", 0, 1)
    repeat_penalty: float = _setting(1.0, "Above 1, make recent tokens less likely.", "X", 0.01, 100)
    presence_penalty: float = _setting(0.0, "Take X off each recent token's logit.", "X", -2, 2, served=True)
    frequency_penalty: float = _setting(0.0, "Take X off a logit per recent use.", "X", -2, 2, served=True)
    logit_bias: Mapping[int, float] | None = _setting(
        None, "Add BIAS, from -100 to 100, to the logit of the token ID.", "ID=BIAS", served=True
    )
    schema: str | None = _applied_first(
        None, "Answer in JSON that follows this JSON Schema. none leaves a benchmark's own out.", "FILE"
    )
    """JSON text, as `read_schema` gives it."""
    top_logprobs: int | None = _setting(
        None, "Report each token, with this many of the likeliest.", "N", 0, 20, jobs=(), in_requests=False
    )

    def __post_init__(self) -> None:
        set_value = functools.partial(object.__setattr__, self)
        if isinstance(self.stop, str):
            set_value("stop", (self.stop,))
        for name in SETTINGS:
            set_value(name, _validated(name, getattr(self, name)))  # 1 and 1.0 are one cache key
        set_value("system", self.system or None)
        set_value("stop", tuple(sorted(set(filter(None, self.stop)))))
        set_value("logit_bias", dict(sorted((self.logit_bias or {}).items())) or None)
        if self.prompt is not None and QUESTION_FIELD not in self.prompt:
            raise SettingError("prompt", f"must hold {QUESTION_FIELD}, where each question goes")
        if not all(token >= 0 and abs(bias) <= _MAX_BIAS for token, bias in (self.logit_bias or {}).items()):
            raise SettingError("logit_bias", f"takes token ids, with biases from -{_MAX_BIAS} to {_MAX_BIAS}")
        if self.schema is not None and self.schema != NO_SCHEMA:
            if not self.schema.startswith("{"):
                raise SettingError("schema", "is not a JSON Schema")
            for name in ("stop", "no_repeat_ngram", "constrained"):
                if getattr(self, name):
                    raise SettingError(name, "would break the JSON that `schema` asks for; drop one of them")

    @property
    def enforced_schema(self) -> str | None:
        return None if self.schema == NO_SCHEMA else self.schema

    @property
    def json_schema(self) -> Schema | None:
        return json.loads(self.enforced_schema) if self.enforced_schema else None

    def asked(self, question: str, is_last: bool = True) -> str:
        """Only a conversation's last question names the schema's fields."""
        # Not str.format: a prompt may hold other braces, such as an example of JSON.
        text = question if self.prompt is None else self.prompt.replace(QUESTION_FIELD, question)
        if is_last and (schema := self.json_schema):
            return "\n".join(filter(None, (text, instruction(schema, text))))
        return text

    def settings(self) -> dict[str, Any]:
        """Only what differs from the default, so that a new setting leaves old cache keys valid."""
        return {
            each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default
        }

    def require_servable(self) -> None:
        """A server that does not know a field may ignore it, and its answers would be filed under it."""
        for name in self.settings():
            if not SETTINGS[name].served:
                extra = ", or send it in `parameters`" if SETTINGS[name].in_requests else ""
                raise EdgeHeronError(f"OpenAI's chat API has nothing like `{name}`; drop `{name}`{extra}")


TYPES: dict[str, Any] = {each.name: each.type for each in fields(Decoding)}
SETTINGS: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Decoding)}


def settings_of(job: Job) -> list[str]:
    return [name for name, setting in SETTINGS.items() if job in setting.jobs]


def _validated(name: str, value: object) -> object:
    default = getattr(Decoding, name)
    if value is None or value is default:
        return default
    from pydantic import ValidationError  # not before it is needed, so that --help stays instant

    try:
        return _validator(name)(value)
    except ValidationError as error:
        first = error.errors()[0]
        fault = first["msg"].removeprefix("Input ").partition(", unable to parse")[0]
        raise SettingError(name, f"has {one_line(repr(first['input']), 40)}, which {fault}") from None


@functools.cache
def _validator(name: str) -> Callable[[object], object]:
    from pydantic import ConfigDict, Field, TypeAdapter

    bounded: Any = Annotated[TYPES[name], Field(ge=SETTINGS[name].low, le=SETTINGS[name].high)]
    return TypeAdapter(bounded, config=ConfigDict(allow_inf_nan=False)).validate_python
