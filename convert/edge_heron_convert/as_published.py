"""A checkpoint's own settings, for the references. None of this passes through the converter's reading.

transformers is never given a checkpoint's folder or a whole config: it takes some keys, at any depth, for
the names of code to download and run. Only the functions here hand it settings.
"""

import inspect
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerFast

from edge_heron_models.jsonfile import read_object

# The only text among a model's settings. Each selects a formula from a fixed table inside transformers.
_FORMULAS = ("hidden_act", "rope_type", "type")
_TOKENS = PreTrainedTokenizerFast.SPECIAL_TOKENS_ATTRIBUTES
_TOKENIZER_SETTINGS = {
    "tokenizer_config.json": (*_TOKENS, "added_tokens_decoder", "add_prefix_space", "split_special_tokens"),
    "special_tokens_map.json": _TOKENS,
}
_VOCABULARY_FILES = ("tokenizer.json", "added_tokens.json")


def published_config(folder: Path) -> dict[str, Any]:
    """The pinned transformers would ignore the keys that version 5 writes, so they go where it looks."""
    config = read_object(folder / "config.json")
    for part in (config, config.get("text_config") or {}):
        if rope := part.pop("rope_parameters", None):
            part |= {
                name: rope.pop(name) for name in ("rope_theta", "partial_rotary_factor") if rope.get(name)
            }
            part["rope_scaling"] = {"rope_type": "default"} | rope
    return config


def published_processor(folder: Path) -> dict[str, Any]:
    """In version 5's layout, with the image processor's settings under `image_processor`."""
    path = folder / "processor_config.json"
    settings = read_object(path) if path.is_file() else {}
    images = settings.get("image_processor") or read_object(folder / "preprocessor_config.json")
    return settings | {"image_processor": images}


def from_settings(kind: Any, settings: dict[str, Any], **parts: object) -> Any:
    """A config or an image processor, from the plain settings that its class declares, and from `parts`."""
    parameters = inspect.signature(kind).parameters.values()
    declared = {each.name for each in parameters if each.kind is not each.VAR_KEYWORD}
    return kind(**_plain({name: value for name, value in settings.items() if name in declared}) | parts)


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """Without the text, which is all that could name a class, a file or a repository."""
    kept = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            if inner := _plain(value):
                kept[name] = inner
        elif _is_numeric(value) or (name in _FORMULAS and isinstance(value, str)):
            kept[name] = value
    return kept


def _is_numeric(value: object) -> bool:
    values = value if isinstance(value, list) else [value]
    return all(each is None or isinstance(each, int | float) for each in values)


def published_tokenizer(folder: Path) -> Any:
    """Loaded from a copy that holds the vocabulary, the special tokens and how text is split."""
    with tempfile.TemporaryDirectory() as scratch:
        for name in _VOCABULARY_FILES:
            if (folder / name).is_file():
                shutil.copyfile(folder / name, Path(scratch, name))
        for name, known in _TOKENIZER_SETTINGS.items():
            if (folder / name).is_file():
                settings = {key: value for key, value in read_object(folder / name).items() if key in known}
                Path(scratch, name).write_text(json.dumps(settings), encoding="utf-8")
        return PreTrainedTokenizerFast.from_pretrained(scratch, local_files_only=True)


def published_template(folder: Path) -> str | None:
    """The chat template, from the first place that transformers' processor would take it from."""
    if (folder / "chat_template.json").is_file():
        template = read_object(folder / "chat_template.json").get("chat_template")
    elif (folder / "chat_template.jinja").is_file():
        template = (folder / "chat_template.jinja").read_text(encoding="utf-8")
    else:
        template = published_processor(folder).get("chat_template")
    return template if isinstance(template, str) else None
