"""From a model's name to its engine, converting it on first use."""

import functools
import gc
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_heron.device.extras import require_convert
from edge_heron.device.hardware import hardware_for
from edge_heron.engines.engine import Engine
from edge_heron.engines.installed import converted_bundles, current_bundles, installed_bundles
from edge_heron.engines.opening import check_settings, open_engine
from edge_heron.engines.packages import REMEDY, Package, override_notice, unpack
from edge_heron.engines.resolve import NeedsConversion, Ready, resolve
from edge_heron.events import Confirm, Listener, Notice, ignore
from edge_heron.files.paths import free_name, taken_names
from edge_heron.files.schemas import with_schema_read
from edge_heron.jobs.child import ChildJob
from edge_heron.records.decoding import Decoding
from edge_heron.records.model import Model
from edge_heron.runtime.vision.embeddings import SharedEmbeddings
from edge_heron_convert.source import open_source
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import FamilyInfo
from edge_heron_models.hashing import file_sha256
from edge_heron_models.manifest import Manifest
from edge_heron_models.precisions import AUTO_VISION


@dataclass(frozen=True)
class ModelSetup:
    """A model and its settings. A package brings its own, under those that the user gave."""

    model: Model
    decoding: Decoding
    package: Package | None

    @classmethod
    def of(cls, model: Model, given: Mapping[str, Any]) -> "ModelSetup":
        settings = with_schema_read(given)
        inner, package = unpack(model)
        return cls(inner, package.decoding(settings) if package else Decoding(**settings), package)

    def open(self, on_event: Listener, confirm: Confirm | None) -> Engine:
        engine = open_model(self.model, on_event, confirm)
        if self.package and engine.identity.fingerprint != self.package.fingerprint:
            engine.close()
            raise EdgeHeronError(f"{self.model.name} is not the model that was packaged; {REMEDY}")
        if self.package and (names := self.package.overrides(self.decoding)):
            on_event(Notice(override_notice(names), "override"))
        return engine


def open_model(
    model: Model, on_event: Listener, confirm: Confirm | None, shared: SharedEmbeddings | None = None
) -> Engine:
    check_settings(model, on_event)
    found = resolve(model, on_event)
    if isinstance(found, NeedsConversion) and found.local:
        quant = family_of_source(found).default_quant
        folder = ChildJob(bundle_for, found, quant, model).finish(on_event, confirm)
        on_event(Notice(f"{found.source} runs at {quant}, as the bundle in {folder}"))
        found = Ready(folder)
    if isinstance(found, NeedsConversion):
        usual = found.usual_folder()
        folder = free_name(usual)
        if earlier := next(iter(converted_bundles(found.source, usual)), None):
            require_convert(f"{found.source} has changed since {earlier} was made of it, and converting it")
            on_event(Notice(f"{found.source} has changed on the hub: converting it again, into {folder}"))
        else:
            require_convert(f"{found.source} is not converted yet, and converting it")
            on_event(Notice(f"First use of {found.source}: converting it into {folder}"))
        # Apart, so that PyTorch's memory is given back before the model loads.
        ChildJob(convert_to_run, model, folder).finish(on_event, confirm)
        found = Ready(folder)
    return open_engine(model, found, on_event, confirm, shared)


def family_of_source(checkpoint: NeedsConversion) -> FamilyInfo:
    """It may download the small files of a hub name, or of an adapter's base."""
    return checkpoint.family or open_source(checkpoint.source, ignore).family


def bundle_for(
    checkpoint: NeedsConversion, quant: str, model: Model, *, on_event: Listener, confirm: Confirm | None
) -> Path:
    """Its current bundle at `quant`, which is converted if there is none. Meant for a process of its own."""
    usual = checkpoint.usual_folder(quant)
    own_folders = taken_names(usual)
    held = {
        each.folder: each.manifest
        for each in installed_bundles()
        if (each.manifest.quant, each.manifest.calibration) == (quant, None)
        and (each.manifest.vision_by_default or each.folder in own_folders)
    }
    if current := reusable(checkpoint, held, on_event):
        return next(iter(current))
    folder = free_name(usual)
    if usual in held:
        on_event(Notice(f"{checkpoint.source} is not what {usual} was made of: converting it into {folder}"))
    convert_to_run(model, folder, quant, on_event=on_event, confirm=confirm)
    return folder


def convert_to_run(
    model: Model, out: Path, quant: str | None = None, *, on_event: Listener, confirm: Confirm | None
) -> None:
    """Refuses before any download what would not fit. Meant for a process of its own.

    The memory is read before PyTorch loads, because the process that answers will not hold PyTorch.
    """
    require_convert("convert")
    from edge_heron.runtime.planning import allowance

    allowed = allowance(hardware_for(model))
    from edge_heron_convert.convert import ConvertOptions, convert

    gc.freeze()  # or each of the converter's collections walks all of PyTorch
    convert(model.name, out, ConvertOptions(quant, AUTO_VISION, must_fit=allowed), on_event, confirm)


def reusable(
    checkpoint: NeedsConversion, bundles: Mapping[Path, Manifest], on_event: Listener
) -> dict[Path, Manifest]:
    """A folder's bundle must record exactly the files that converting would read today.

    A manifest of format 1 records only the weights, so it never does.
    """
    if not checkpoint.local:
        return current_bundles(checkpoint.source, bundles, on_event)
    files = {path.name: path for path in open_source(checkpoint.source, ignore).files()}
    sizes = {name: path.stat().st_size if path.is_file() else None for name, path in files.items()}
    checksum = functools.cache(file_sha256)

    def is_current(manifest: Manifest) -> bool:
        recorded = manifest.source.files
        if {name: entry.bytes for name, entry in recorded.items()} != sizes:
            return False
        return all(checksum(files[name]) == entry.sha256 for name, entry in recorded.items())

    return {path: manifest for path, manifest in bundles.items() if is_current(manifest)}
