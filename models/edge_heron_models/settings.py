"""Reading a checkpoint's settings as transformers 4 or 5 writes them, and ignoring none that matters."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from edge_heron_models.errors import EdgeHeronError, first_problem, one_line
from edge_heron_models.jsonfile import read_object
from edge_heron_models.spec import Record

# Strict, because the references read the same files with no coercion: "256" is no number to them.
PositiveInt = Annotated[int, Field(gt=0, strict=True)]
PositiveFloat = Annotated[float, Field(gt=0, strict=True)]

# Configs also hold dozens of keys for training and tooling, so an unknown key is judged by its name.
_ARITHMETIC = re.compile(
    r"rope|rotary|alibi|window|layer_types|softcap|multiplier|scal(e|ing|ar)|norm|bias|activation|qkv"
    r"|quantiz|compress|lora|peft|adapter|expert|cross_attention|use_resampler|transformers_weights"
    r"|^do_(?!sample|pad$|convert_rgb$)"
)


class Settings(Record):
    """A Literal marks a setting with other values that the conversion cannot express."""

    @model_validator(mode="before")
    @classmethod
    def _nothing_ignored(cls, raw: Any) -> Any:
        for key, value in raw.items() if isinstance(raw, dict) else ():
            if value and key not in cls.model_fields and _ARITHMETIC.search(key):
                raise PydanticCustomError("unimplemented", "{key}", {"key": key})
        return raw


class RopeParameters(Settings, extra="forbid"):
    """Where transformers 5 keeps what 4 had at the top of a config."""

    rope_type: Literal["default"] = "default"
    type: Literal["default"] = "default"
    rope_theta: PositiveFloat | None = None
    partial_rotary_factor: PositiveFloat | None = None


def agreed(**readings: float | None) -> float | None:
    """One setting's value, from whichever of its names are given."""
    given = {name: value for name, value in readings.items() if value is not None}
    if len(set(given.values())) > 1:
        both = " and ".join(f"{name} is {value:g}" for name, value in given.items())
        raise ValueError(f"{both}, so transformers 4 and 5 would disagree; remove the wrong one")
    return next(iter(given.values()), None)


def _of_bytes(factor: float) -> float:
    if not math.isclose(factor, 1 / 255, rel_tol=1e-6):
        raise PydanticCustomError("literal_error", "", {"expected": "1/255"})
    return factor


RescaleFactor = Annotated[float, AfterValidator(_of_bytes)]
S = TypeVar("S", bound=Settings)


def parse_settings(shape: type[S], raw: object, origin: object) -> S:
    try:
        return shape.model_validate(raw)
    except ValidationError as error:
        detail = error.errors()[0]
        place, context = list(map(str, detail["loc"])), detail.get("ctx", {})
        if detail["type"] == "unimplemented":
            place, value = [*place, context["key"]], detail["input"][context["key"]]
        elif detail["type"] in ("literal_error", "none_required", "extra_forbidden"):
            value = detail["input"]
        else:
            raise EdgeHeronError(f"{origin}: {first_problem(error)}") from None
        only = f" (only {context['expected']})" if "expected" in context else ""
        raise EdgeHeronError(
            f"{origin}: {'.'.join(place)} is {one_line(repr(value), 80)}, which edge-heron does not "
            f"implement{only}; convert a checkpoint that does not need it"
        ) from None


def image_settings(shape: type[S], folder: Path) -> tuple[S, Path]:
    """transformers 5 moves them into processor_config.json, and looks there first."""
    path = folder / "processor_config.json"
    if not (path.is_file() and (raw := read_object(path).get("image_processor"))):
        raw = read_object(path := folder / "preprocessor_config.json")
    return parse_settings(shape, raw, path), path
