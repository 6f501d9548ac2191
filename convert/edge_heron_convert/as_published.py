"""A checkpoint's own settings, as transformers reads them. None of this passes through edge-heron's reading.

transformers is never given a checkpoint's folder or a whole config: it takes some keys, at any depth, for
the names of code to download and run. Only the functions here hand it settings.
"""

import json
import logging
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
from transformers.models.auto.processing_auto import PROCESSOR_MAPPING_NAMES

from edge_heron_convert.source import CONFIG, Source
from edge_heron_convert.without_torchvision import image_processor_class, transformers_class
from edge_heron_models.errors import EdgeHeronError, one_line
from edge_heron_models.jsonfile import read_object

# The only text among a model's settings. Each selects a formula or a class from a fixed table.
_FORMULAS = re.compile(
    r"(model|rope|norm)_type|type|architectures|layer_types|\w*(_act|activation)(_fn|_function)?"
    r"|use_bidirectional_attention|vision_feature_select_strategy|interpolation_mode"
)
# Text that a config may hold, and that changes no result.
_LABELS = re.compile(r"_.*|.*(dtype|implementation|_version|_class|_name|_path)|problem_type")
_TOKEN_SETTINGS = re.compile(r"\w+_tokens?|added_tokens_decoder")


@contextmanager
def quiet() -> Iterator[None]:
    """transformers, peft and the tracer warn of things that the check measures."""
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(previous)


@contextmanager
def _reading(what: object) -> Iterator[None]:
    try:
        with quiet():
            yield
    except EdgeHeronError:
        raise
    except Exception as error:  # tokenizers and transformers raise anything
        raise EdgeHeronError(f"{what} cannot be read: {one_line(error)}") from None


def plain(settings: dict[str, Any]) -> dict[str, Any]:
    """Without the text, which is all that could name a class, a file or a repository."""
    kept = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            if inner := plain(value):
                kept[name] = inner
        elif not name.startswith("_") and _is_plain(value, bool(_FORMULAS.fullmatch(name))):
            kept[name] = value
    return kept


def _is_plain(value: object, may_be_a_word: bool) -> bool:
    if isinstance(value, list):
        return all(_is_plain(each, may_be_a_word) for each in value)
    if isinstance(value, str):
        return may_be_a_word and bool(re.fullmatch(r"[\w-]+", value))
    return not isinstance(value, dict)


def published_config(source: Source) -> Any:
    path = source.folder / CONFIG
    raw = read_object(path)
    model_type = str(raw.get("model_type"))
    if model_type not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        raise EdgeHeronError(
            f"{path}: unknown architecture {model_type!r}. transformers {transformers.__version__} has no "
            "such vision-language model, so a conversion could not be checked; if GGUF and mmproj files "
            "of it are published, run those"
        )
    if raw.get("quantization_config"):
        raise EdgeHeronError(f"{path} has a quantization_config; convert an unquantized checkpoint")
    with _reading(path):
        config = transformers.CONFIG_MAPPING[model_type].from_dict(plain(raw))
    _require_nothing_withheld(raw, config, path)
    return config


def _require_nothing_withheld(raw: dict[str, Any], config: Any, path: Path) -> None:
    """Or the conversion and its check would agree on a default that the checkpoint does not have."""
    for name, value in raw.items():
        used = vars(config).get(name, value)
        if isinstance(value, dict) and isinstance(used, transformers.PreTrainedConfig):
            _require_nothing_withheld(value, used, path)
        elif (
            isinstance(value, str)
            and value != used
            and name not in plain(raw)
            and not _LABELS.fullmatch(name)
        ):
            raise EdgeHeronError(
                f"{path}: {name} is {one_line(repr(value), 80)}, which edge-heron does not implement"
            )


def published_pixel_settings(source: Source) -> dict[str, Any]:
    folder = source.pixels_folder()
    nested = _optional(folder / "processor_config.json").get("image_processor")
    return plain(nested or read_object(folder / "preprocessor_config.json"))


def write_tokenizer(source: Source, folder: Path) -> None:
    """A copy that holds the vocabulary, the special tokens and how text is split."""
    shutil.copyfile(source.required_file("tokenizer.json"), folder / "tokenizer.json")
    files = source.settings_files()
    settings: dict[str, Any] = {}
    for name in ("special_tokens_map.json", "tokenizer_config.json"):
        for key, value in _optional(files.get(name)).items():
            if _TOKEN_SETTINGS.fullmatch(key) or isinstance(value, bool):
                settings[key] = value
    settings.pop("trust_remote_code", None)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings), encoding="utf-8")


def published_template(source: Source) -> str | None:
    """The chat template, from the first place that transformers would take it from."""
    for folder in source.folders:
        if template := _optional(folder / "chat_template.json").get("chat_template"):
            return str(template)
        if (path := folder / "chat_template.jinja").is_file():
            with _reading(path):
                return path.read_text(encoding="utf-8-sig")
        if template := _optional(folder / "processor_config.json").get("chat_template"):
            return str(template)
    template = _optional(source.settings_files().get("tokenizer_config.json")).get("chat_template")
    return template if isinstance(template, str) else None


def published_stop_ids(source: Source) -> tuple[int, ...]:
    """Where transformers would end an answer. The runtime adds the chat template's end of turn."""
    config = read_object(source.folder / CONFIG)
    path = source.settings_files().get("generation_config.json")
    for settings in (_optional(path), config, config.get("text_config") or {}):
        if (stop := settings.get("eos_token_id")) is not None:
            ids = stop if isinstance(stop, list) else [stop]
            if not all(type(each) is int for each in ids):
                raise EdgeHeronError(f"{path or source.folder / CONFIG}: eos_token_id must hold token ids")
            return tuple(ids)
    return ()


def published_processor(source: Source, model_type: str) -> Any:
    """Built from its parts, and without those for video and sound, which need more libraries."""
    with _reading(f"{source.own}: its tokenizer or processor files"):
        with tempfile.TemporaryDirectory() as scratch:
            write_tokenizer(source, Path(scratch))
            tokenizer = transformers.TokenizersBackend.from_pretrained(scratch, local_files_only=True)
        pixels = image_processor_class(model_type)(**published_pixel_settings(source))
        whole = transformers_class(PROCESSOR_MAPPING_NAMES[model_type])
        unchecked: Any = type(whole.__name__, (whole,), {"check_argument_for_proper_class": lambda *_: None})
        parts = dict.fromkeys(whole.get_attributes()) | {"image_processor": pixels, "tokenizer": tokenizer}
        settings = plain(_optional(source.settings_files().get("processor_config.json")))
        declared = whole.__init__.__code__.co_varnames
        settings = {name: value for name, value in settings.items() if name in declared and name not in parts}
        return unchecked(**parts, chat_template=published_template(source), **settings)


def _optional(path: Path | None) -> dict[str, Any]:
    return read_object(path) if path and path.is_file() else {}
