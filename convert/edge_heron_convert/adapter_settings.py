"""A PEFT adapter's adapter_config.json."""

import math
import re
from pathlib import Path
from typing import Any

from edge_heron_models.errors import EdgeHeronError, one_line
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.settings import PositiveInt
from edge_heron_models.spec import Record

ADAPTER_CONFIG = "adapter_config.json"
HOW_TO_MERGE = (
    "merge it into the weights first, with peft's "
    "PeftModel.from_pretrained(base_model, ADAPTER).merge_and_unload().save_pretrained(FOLDER)"
)
# These describe the training or the tools, and leave the trained adapter's arithmetic alone.
_HARMLESS = {
    "auto_mapping",
    "eva_config",
    "inference_mode",
    "lora_dropout",
    "megatron_core",
    "peft_version",
    "qalora_group_size",
    "runtime_config",
    "task_type",
}
# Other ways to initialize, such as PiSSA and LoftQ, change the base's weights too.
_ALLOWED: dict[str, tuple[object, ...]] = {
    "peft_type": ("LORA",),
    "bias": ("none",),
    "init_lora_weights": (True, "gaussian", "eva", "orthogonal"),
}


class AdapterSettings(Record):
    base_model_name_or_path: str | None = None
    revision: str | None = None
    r: PositiveInt = 8
    lora_alpha: float = 8
    use_rslora: bool = False
    use_dora: bool = False
    rank_pattern: dict[str, PositiveInt] | None = None
    alpha_pattern: dict[str, float] | None = None
    target_modules: list[str] | str | None = None
    exclude_modules: list[str] | str | None = None
    layers_to_transform: list[int] | int | None = None
    layers_pattern: list[str] | str | None = None
    modules_to_save: list[str] | None = None

    def rank(self, module: str) -> int:
        return int(_for_module(self.rank_pattern, module, self.r))

    def scale(self, module: str) -> float:
        rank = self.rank(module)
        alpha = _for_module(self.alpha_pattern, module, self.lora_alpha)
        return float(alpha / (math.sqrt(rank) if self.use_rslora else rank))


def read_adapter_settings(folder: Path) -> AdapterSettings:
    """Any option that is set and not known is refused, since peft keeps gaining variants of LoRA."""
    path = folder / ADAPTER_CONFIG
    raw = read_object(path)
    for name, value in raw.items():
        is_known = name in AdapterSettings.model_fields or name in _HARMLESS or name.startswith("unsloth")
        if value and not is_known and value not in _ALLOWED.get(name, ()):
            raise EdgeHeronError(
                f"{path}: {name} is {one_line(repr(value), 80)}, which edge-heron does not merge; "
                f"{HOW_TO_MERGE}"
            )
    settings = parse(AdapterSettings, raw, path)
    patterns = [each for each in (settings.target_modules, settings.exclude_modules) if isinstance(each, str)]
    try:
        for pattern in (*patterns, *(settings.rank_pattern or ()), *(settings.alpha_pattern or ())):
            re.compile(pattern)
    except re.error as error:
        raise EdgeHeronError(f"{path}: {error.pattern!r} is not a regular expression: {error.msg}") from None
    return settings


def _for_module(patterns: dict[str, Any] | None, module: str, otherwise: float) -> Any:
    matches = (value for key, value in (patterns or {}).items() if re.fullmatch(rf"(.*\.)?({key})", module))
    return next(matches, otherwise)
