"""Choosing the model family that a checkpoint's config names."""

from collections.abc import Callable
from typing import Any

from edge_heron.events import Listener
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.family import Family
from edge_heron_convert.heron_git.family import HeronGit
from edge_heron_convert.idefics3.family import Idefics3
from edge_heron_convert.source import Source
from edge_heron_models import heron_git, idefics3
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.jsonfile import read_object

_FAMILIES: dict[str, Callable[[Source, dict[str, Any]], Family]] = {
    heron_git.MODEL_TYPE: HeronGit,
    idefics3.MODEL_TYPE: Idefics3,
}


def open_family(source: Source) -> Family:
    path = source.folder / "config.json"
    config = read_object(path)
    model_type = str(config.get("model_type"))
    if model_type not in _FAMILIES:
        raise EdgeHeronError(
            f"{path}: unknown architecture {model_type!r}; edge-heron converts {', '.join(_FAMILIES)}, "
            "and runs other models from GGUF and mmproj files"
        )
    return _FAMILIES[model_type](source, config)


def open_checkpoint(source: Source, family: Family, on_event: Listener) -> Checkpoint:
    source.fetch_weights(on_event)
    checkpoint = Checkpoint(source.folder)
    checkpoint.require(family.vision_shapes() | family.decoder_shapes(family.layers), family.unused_tensors)
    return checkpoint
