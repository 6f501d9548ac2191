"""From the names that a sweep is given to the models that it runs."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edge_heron.device.extras import missing_for_convert
from edge_heron.device.hardware import hardware_for
from edge_heron.engines.installed import bundles_in, installed_bundles, manifest_in
from edge_heron.engines.resolve import HubPair, NeedsConversion, Ready, identify
from edge_heron.events import Confirm, Listener
from edge_heron.files.paths import data_dir, free_name, taken_names
from edge_heron.jobs.child import ChildJob
from edge_heron.jobs.reuse import reusable
from edge_heron.jobs.sweep import bundles
from edge_heron.jobs.sweep.bundles import REFERENCE
from edge_heron.jobs.sweep.drift import Reference
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.records.model import Model
from edge_heron.runtime.planning import TooLargeError
from edge_heron.text.flags import as_flags
from edge_heron_convert.importance import UNCALIBRATED, CalibrationSet
from edge_heron_models.bundle import open_bundle
from edge_heron_models.families import FAMILIES
from edge_heron_models.hashing import content_key
from edge_heron_models.manifest import MANIFEST_FILE, Manifest
from edge_heron_models.precisions import AUTO_VISION, DEFAULT_SWEEP, DEFAULT_VISION, QUANTIZATIONS

_QUANT_IN_A_NAME = re.compile(r"[-_.](i?q[0-9]\w*|b?f16|f32)$", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """A candidate that has yet to run."""

    label: str
    quant: str
    model: Model
    setting: str = ""
    licence: str | None = None
    reference: Reference | None = None
    """What its drift is measured from, where there is one."""
    refusal: str | None = None


class Entries:
    def __init__(
        self,
        sources: Sequence[str],
        options: SweepOptions,
        calibration: CalibrationSet | None,
        on_event: Listener,
        confirm: Confirm | None,
    ) -> None:
        self._options, self._calibration, self._on_event, self._confirm = (
            options,
            calibration,
            on_event,
            confirm,
        )
        self._found = {
            name: identify(Model(name), on_event) for name in sources
        }  # a mistyped one fails at once
        self._given, self._alone = [Path(name).expanduser() for name in sources], len(self._found) == 1

    def __iter__(self) -> Iterator[Entry]:
        """Converts and quantizes what is missing, as its turn comes."""
        for source, found in self._found.items():
            yield from self._of(source, found)

    def _of(self, source: str, found: Ready | NeedsConversion) -> Iterator[Entry]:
        if isinstance(found, NeedsConversion):
            current = reusable(found, self._held(), self._on_event)
            for vision in self._options.visions:
                yield from self._of_checkpoint(found, vision, current)
        elif isinstance(found.weights, Path):
            yield from self._of_bundle(found.weights)
        elif isinstance(found.weights, HubPair) and self._options.quants and ":" not in source:
            for quant in self._options.quants:
                name = f"{source}:{quant}"
                yield from self._of(name, identify(Model(name), self._on_event))
        elif pair := found.weights:
            if isinstance(pair, HubPair):
                file, licence = pair.files[0], pair.repository.licence
                model = replace(self._options.model, name=pair.pinned_name, mmproj=pair.files[-1])
            else:
                file, licence = pair.label, None
                # Only the folder is resolved: in the hub's cache, the file is a link to a nameless blob.
                model = replace(self._options.model, name=pair.parts[0].parent.resolve() / pair.parts[0].name)
            stem = Path(file).name.removesuffix(".gguf")
            quant = named[1].lower() if (named := _QUANT_IN_A_NAME.search(stem)) else "gguf"
            entry = Entry(_QUANT_IN_A_NAME.sub("", stem), quant, model, "", licence)
            yield from self._at_each_setting(entry, tiles=False, capped=True)

    def _held(self) -> dict[Path, Manifest]:
        out = self._options.out
        return (bundles_in(out, "*", "*/*") if out else {}) | _made(lambda _: True)

    def _vision_for(self, checkpoint: NeedsConversion, current: dict[Path, Manifest]) -> str:
        """That of the bundles which it already has, so that a sweep resumes with them."""
        for manifest in current.values():
            if manifest.vision_by_default or manifest.vision == DEFAULT_VISION:
                return manifest.vision
        from edge_heron.runtime.vision.encoder import best_vision

        family, quants = checkpoint.family, self._options.quants or DEFAULT_SWEEP
        return (
            best_vision(family, REFERENCE if REFERENCE in quants else quants[0]) if family else DEFAULT_VISION
        )

    def _folder_for(self, name: str, made: dict[Path, Manifest]) -> Path:
        """One whose usual names hold only these bundles. So a source that has changed gets a new one."""
        only = self._alone and len(self._options.visions) == 1
        first, usual = self._folder(name, only), self._folder(name, only=False)

        def suits(folder: Path) -> bool:
            taken = (folder / quant for quant in QUANTIZATIONS if os.path.lexists(folder / quant))
            return not folder.is_file() and all(
                path in made and made[path].quant == path.name for path in taken
            )

        suitable = list(filter(suits, [first, *taken_names(usual)]))
        begun = [folder for folder in suitable if any(path.parent == folder for path in made)]
        return next(iter(begun or suitable), free_name(usual))

    def _of_checkpoint(
        self, checkpoint: NeedsConversion, asked: str, current: dict[Path, Manifest]
    ) -> Iterator[Entry]:
        source, quants = checkpoint.source, self._options.quants or DEFAULT_SWEEP
        vision = self._vision_for(checkpoint, current) if asked == AUTO_VISION else asked
        made = {path: manifest for path, manifest in current.items() if manifest.vision == vision}
        folder = self._folder_for(f"{checkpoint.label}-{vision}", made)
        reference = folder / REFERENCE if folder / REFERENCE in made else self._among(made, REFERENCE)
        if reference is None and not (
            missing_for_convert() and all(self._among(made, quant) for quant in quants)
        ):
            reference, smallest = (
                folder / REFERENCE,
                min(quants, key=lambda q: QUANTIZATIONS[q].bits_per_weight),
            )
            try:  # apart, so that PyTorch's memory is given back before anything is measured
                arguments = (
                    source,
                    reference,
                    vision,
                    asked == AUTO_VISION,
                    smallest,
                    hardware_for(self._options.model),
                )
                ChildJob(bundles.convert_reference, *arguments).finish(self._on_event, self._confirm)
            except TooLargeError as error:
                if self._alone:
                    raise
                yield Entry(
                    checkpoint.label, smallest, self._options.model, refusal=as_flags(error.shortfall)
                )
                return
            current[reference] = manifest_in(reference)  # `auto` may come to an encoder that is also named
        yield from self._quantizations(reference, quants, folder, made)

    def _of_bundle(self, bundle: Path) -> Iterator[Entry]:
        manifest = open_bundle(bundle).manifest
        made = _made(lambda other: bundles.are_kin(other, manifest))
        weights = content_key([entry.sha256 for entry in manifest.source.files.values()])
        folder = self._folder(f"{manifest.name}-{manifest.vision}-{weights[:6]}", self._alone)
        if manifest.quant == REFERENCE and self._options.quants:
            yield from self._quantizations(bundle, self._options.quants, folder, made)
        else:
            given = {path: manifest_in(path) for path in self._given if (path / MANIFEST_FILE).is_file()}
            made = {p: m for p, m in given.items() if bundles.are_kin(m, manifest)} | made
            yield from self._bundle_entries(bundle, self._among(made, REFERENCE), folder)

    def _quantizations(
        self, reference: Path | None, quants: tuple[str, ...], folder: Path, made: dict[Path, Manifest]
    ) -> Iterator[Entry]:
        opened = open_bundle(reference) if reference else None
        made = {p: m for p, m in made.items() if opened is None or bundles.are_kin(m, opened.manifest)}
        for quant in (name for name in QUANTIZATIONS if name in quants):  # the most precise first
            bundle = None if self._options.out and opened else self._among(made, quant)
            if bundle is None:
                assert opened is not None
                bundle = bundles.derive(opened, quant, folder, self._calibration, self._on_event)
            yield from self._bundle_entries(bundle, reference, folder)

    def _bundle_entries(self, bundle: Path, f16: Path | None, folder: Path) -> Iterator[Entry]:
        reference = Reference(f16, folder) if f16 else None
        manifest, model = manifest_in(bundle), replace(self._options.model, name=bundle.resolve())
        usual = manifest.vision == DEFAULT_VISION or (
            manifest.vision_by_default and len(self._options.visions) == 1
        )
        setting = "" if usual else f"{manifest.vision} encoder"
        entry = Entry(manifest.name, manifest.quant, model, setting, manifest.licence, reference)
        tiles = FAMILIES[manifest.model.family].has_tiling
        return self._at_each_setting(entry, tiles, capped=tiles)

    def _at_each_setting(self, entry: Entry, tiles: bool, capped: bool) -> Iterator[Entry]:
        """A setting that means nothing to a model leaves it as it is."""
        for tiling in self._options.tilings if tiles else (True,):
            for tokens in self._options.image_tokens if capped and tiling else (None,):
                words = (entry.setting, "" if tiling else "untiled", f"{tokens} tokens" if tokens else "")
                model = replace(entry.model, tiling=tiling, max_image_tokens=tokens)
                yield replace(entry, model=model, setting=", ".join(filter(None, words)))

    def _folder(self, name: str, only: bool) -> Path:
        out = self._options.out
        return data_dir() / "sweeps" / name if out is None else out if only else out / name

    def _among(self, made: dict[Path, Manifest], quant: str) -> Path | None:
        wanted = self._calibration.record if self._calibration and quant not in UNCALIBRATED else None
        return next((path for path, m in made.items() if (m.quant, m.calibration) == (quant, wanted)), None)


def _made(wanted: Callable[[Manifest], bool]) -> dict[Path, Manifest]:
    return {each.folder: each.manifest for each in installed_bundles() if wanted(each.manifest)}
