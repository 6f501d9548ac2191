"""Opening a source with its family's converter."""

from importlib import import_module

from edge_heron.events import Listener
from edge_heron_convert.checkpoint import Checkpoint, require_safe_loader
from edge_heron_convert.family import Family, OpenFamily
from edge_heron_convert.merging import MergedCheckpoint
from edge_heron_convert.source import Source


def open_family(source: Source) -> Family:
    require_safe_loader([*source.shards, *([source.adapter.file.name] if source.adapter else [])])
    opener: OpenFamily = import_module(f"edge_heron_convert.{source.family.module}.family").open_family
    return opener(source)


def open_checkpoint(source: Source, family: Family, on_event: Listener) -> Checkpoint:
    source.fetch_weights(on_event)
    checkpoint = Checkpoint(source.folder, source.shards)
    checkpoint.refuse_lora_tensors()
    family.require_tensors(checkpoint)
    return MergedCheckpoint(checkpoint, source.adapter) if source.adapter else checkpoint
