"""Opening a source with its family's converter."""

from importlib import import_module

from edge_heron.events import Listener
from edge_heron_convert.checkpoint import Checkpoint, require_safe_loader
from edge_heron_convert.family import Family, OpenFamily
from edge_heron_convert.source import Source
from edge_heron_models.families import family_of_checkpoint
from edge_heron_models.jsonfile import read_object


def open_family(source: Source) -> Family:
    require_safe_loader(source.shards)
    module = import_module(f"edge_heron_convert.{family_of_checkpoint(source.folder).module}.family")
    opener: OpenFamily = module.open_family
    return opener(source, read_object(source.folder / "config.json"))


def open_checkpoint(source: Source, family: Family, on_event: Listener) -> Checkpoint:
    source.fetch_weights(on_event)
    checkpoint = Checkpoint(source.folder, source.shards)
    checkpoint.require(family.vision_shapes() | family.decoder_shapes(family.layers), family.unused_tensors)
    return checkpoint
