"""From the names that a sweep is given to the models that it runs."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from edge_heron.device.extras import missing_for_convert
from edge_heron.device.hardware import hardware_for
from edge_heron.engines.gguf_files import GgufPair
from edge_heron.engines.installed import bundle_at, bundles_in, installed_bundles, manifest_in
from edge_heron.engines.opening import local_files, weights_of
from edge_heron.engines.resolve import HubPair, NeedsConversion, Ready, identify
from edge_heron.events import Confirm, Listener, Notice
from edge_heron.files.paths import data_dir, free_name, taken_names
from edge_heron.jobs.child import ChildJob, JobStoppedError
from edge_heron.jobs.prepare import family_of_source, reusable
from edge_heron.jobs.sweep import bundles, pairs
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.records.model import Model
from edge_heron.records.sweeps import Candidate
from edge_heron.runtime.chat import TextOnlyError
from edge_heron.runtime.planning import TooLargeError
from edge_heron.runtime.weights import Weights
from edge_heron.text.flags import as_flags
from edge_heron_convert.importance import UNCALIBRATED, CalibrationSet
from edge_heron_models.bundle import open_bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import FAMILIES
from edge_heron_models.hashing import content_key
from edge_heron_models.manifest import Manifest
from edge_heron_models.precisions import (
    AUTO_VISION,
    DEFAULT_SWEEP,
    QUANTIZATIONS,
    REFERENCE_QUANT,
)


class Setup(NamedTuple):
    """How to open a candidate."""

    model: Model
    weights: Weights
    notes: Path
    """The folder for its model's quantizations, and for the figures of their drift."""


class Planner:
    def __init__(
        self,
        sources: Sequence[str],
        options: SweepOptions,
        calibration: CalibrationSet | None,
        on_event: Listener,
        confirm: Confirm | None,
    ) -> None:
        self._options = options
        self._calibration = calibration
        self._on_event = on_event
        self._confirm = confirm
        self._found: dict[str, Ready | NeedsConversion] = {}
        self._damaged: dict[str, EdgeHeronError] = {}
        for name in sources:
            try:
                self._found[name] = self._identify(name)
            except EdgeHeronError as error:
                if not Path(name).expanduser().exists():  # a mistyped name is refused before any work
                    raise
                self._damaged[name] = error
        self.errors: list[EdgeHeronError] = []
        self._alone = len(set(sources)) == 1
        self._bundle = functools.cache(_bundle_weights)
        self._pair = functools.cache(weights_of)
        self._ggufs: list[tuple[Weights, set[str]]] = []  # with keys that the same model's other files share
        self._setups: dict[tuple[str | None, str], Setup] = {}

    def __iter__(self) -> Iterator[Candidate]:
        """Converts and quantizes what is missing, as its turn comes."""
        for source, error in self._damaged.items():
            yield self._failed(_named(source), error)
        for source, found in self._found.items():
            yield from self._attempt(_named(source), self._of_source(source, found))

    def _attempt(self, blamed: Candidate, candidates: Iterator[Candidate]) -> Iterator[Candidate]:
        """An error ends only these."""
        try:
            yield from candidates
        except JobStoppedError:
            raise
        except EdgeHeronError as error:
            yield self._failed(blamed, error)

    def _failed(self, candidate: Candidate, error: EdgeHeronError) -> Candidate:
        self.errors.append(error)
        return replace(candidate, failure=as_flags(str(error)))

    def _of_source(self, source: str, found: Ready | NeedsConversion) -> Iterator[Candidate]:
        quants = self._options.quants
        if isinstance(found, NeedsConversion):
            current = reusable(found, self._held(), self._on_event)
            for vision in self._options.visions:
                yield from self._of_checkpoint(found, vision, current)
        elif isinstance(found.weights, Path):
            yield from self._of_bundle(found.weights)
        elif isinstance(found.weights, HubPair) and quants and ":" not in source:
            for quant in quants:
                yield from self._attempt(Candidate(source, quant), self._of_hub_file(f"{source}:{quant}"))
        else:
            yield from self._of_pair(source, found, quants)

    def _of_hub_file(self, name: str) -> Iterator[Candidate]:
        yield from self._of_pair(name, self._identify(name), None)

    def setup_of(self, candidate: Candidate) -> Setup:
        return self._setups[candidate.path, candidate.setting]

    def most_precise(self, weights: Weights) -> Weights:
        """Of the files at hand that hold the same model. Ask once all the candidates have been made."""
        if manifest := weights.manifest:
            given = (found.weights for found in self._found.values() if isinstance(found, Ready))
            paths = (path for path in (weights.folder, *given) if isinstance(path, Path))
            at_hand = {path: found for path in paths if (found := bundle_at(path))}
            bits = {
                path: QUANTIZATIONS[other.quant].bits_per_weight
                for path, other in (at_hand | self._held()).items()
                if bundles.are_one_model(other, manifest)
            }
            for path in sorted(bits, key=lambda path: -bits[path]):
                with suppress(EdgeHeronError):  # a damaged one is passed over
                    return self._bundle(path)
            return weights
        keys = next(keys for each, keys in self._ggufs if each is weights)
        same = [weights, *(each for each, others in self._ggufs if keys & others)]
        if beside := pairs.most_precise_beside(weights, self._mmproj()):
            same.append(self._pair(beside))
        same = [each for each in same if each.header.dimensions == weights.header.dimensions]
        # An f16 that was made from a bf16 is as large, and only a sweep's files have notes.
        return max(same, key=lambda each: (each.header.weight_bytes, not each.header.notes))

    def _identify(self, name: str) -> Ready | NeedsConversion:
        return identify(Model(name, mmproj=self._options.model.mmproj), self._on_event)

    def _mmproj(self) -> Path | None:
        given = self._options.model.mmproj
        return Path(given).expanduser().absolute() if given else None

    def _of_pair(
        self, source: str, found: Ready | NeedsConversion, quants: Sequence[str] | None
    ) -> Iterator[Candidate]:
        assert isinstance(found, Ready)
        hub = found.weights if isinstance(found.weights, HubPair) else None
        model = replace(self._options.model, name=source)
        try:
            pair = local_files(model, found, self._on_event, self._confirm, must_fit=not quants)
        except TooLargeError as error:
            assert hub is not None
            label, quant = pairs.split_name(hub.files[0])
            yield Candidate(label, quant or "gguf", refusal=as_flags(error.shortfall))
            return
        assert isinstance(pair, GgufPair)
        if pair.mmproj is None:
            raise TextOnlyError(pair.parts[0])
        if quants and Path(source).expanduser().is_dir():  # it may hold the f16 beside quantizations
            pair = pairs.most_precise_beside(self._pair(pair), self._mmproj()) or pair
        weights = self._pair(pair)
        label, named_quant = pairs.split_name(pair.parts[0].name)
        keys = {weights.origin}
        if hub:
            keys.add(f"{hub.repository.name}@{hub.repository.revision}/{label}")
            model = replace(model, name=hub.pinned_name, mmproj=hub.files[-1])
        else:  # only the folder is resolved: in the hub's cache, the file is a link to a nameless blob
            model = replace(model, name=weights.folder.resolve() / weights.path.name, mmproj=self._mmproj())
        self._ggufs.append((weights, keys))
        folder = self._folder(f"{label.lstrip('.')}-{weights.origin[:6]}", self._alone)
        licence = hub.repository.licence if hub else None
        if weights.header.is_quantized or not quants:
            if not hub or quants:
                self._say_as_it_is(weights)
            # A name can say more than the header, as Q4_K_XL does.
            quant = named_quant if named_quant and weights.header.is_quantized else weights.quant
            yield from self._at_each_setting(Candidate(label, quant, licence=licence), model, weights, folder)
            return
        for quant in (name for name in QUANTIZATIONS if name in quants):  # the most precise first
            made, opened = weights, model
            if quant != weights.quant:
                made = pairs.derive(weights, quant, folder, self._calibration, self._on_event)
                opened = replace(model, name=made.folder.resolve(), mmproj=None)
                self._ggufs.append((made, keys))
            yield from self._at_each_setting(Candidate(label, quant, licence=licence), opened, made, folder)

    def _say_as_it_is(self, weights: Weights) -> None:
        if self._options.quants or self._calibration:
            why = "it is quantized already" if weights.header.is_quantized else "`calibrate` needs `quant`"
            self._on_event(Notice(f"{weights.path} is tried as it is, since {why}"))

    def _held(self) -> dict[Path, Manifest]:
        installed = {each.folder: each.manifest for each in installed_bundles()}
        return bundles_in(self._options.out, "*", "*/*") | installed if self._options.out else installed

    def _vision_for(self, checkpoint: NeedsConversion, current: dict[Path, Manifest]) -> str:
        """That of the bundles which it already has, so that a sweep resumes with them."""
        for manifest in current.values():
            if manifest.vision_by_default or manifest.vision == manifest.family.usual_vision:
                return manifest.vision
        quants = self._options.quants or DEFAULT_SWEEP
        quant = REFERENCE_QUANT if REFERENCE_QUANT in quants else quants[0]
        return family_of_source(checkpoint).best_vision(quant)

    def _folder_for(self, name: str, made: dict[Path, Manifest]) -> Path:
        """One whose usual names hold only these bundles. So a source that has changed gets a new one."""
        only = self._alone and len(self._options.visions) == 1
        first, usual = self._folder(name, only), self._folder(name, only=False)

        def suits(folder: Path) -> bool:
            taken = (folder / quant for quant in QUANTIZATIONS if os.path.lexists(folder / quant))
            is_ours = (path in made and made[path].quant == path.name for path in taken)
            return not folder.is_file() and all(is_ours)

        suitable = list(filter(suits, [first, *taken_names(usual)]))
        begun = [folder for folder in suitable if any(path.parent == folder for path in made)]
        return next(iter(begun or suitable), free_name(usual))

    def _of_checkpoint(
        self, checkpoint: NeedsConversion, asked: str, current: dict[Path, Manifest]
    ) -> Iterator[Candidate]:
        quants = self._options.quants or DEFAULT_SWEEP
        vision = self._vision_for(checkpoint, current) if asked == AUTO_VISION else asked
        made = {path: manifest for path, manifest in current.items() if manifest.vision == vision}
        folder = self._folder_for(f"{checkpoint.label}-{vision}", made)
        usual = folder / REFERENCE_QUANT
        reference = usual if usual in made else self._among(made, REFERENCE_QUANT)
        if reference is None and not (
            missing_for_convert() and all(self._among(made, quant) for quant in quants)
        ):
            reference = usual
            smallest = min(quants, key=lambda quant: QUANTIZATIONS[quant].bits_per_weight)
            try:  # apart, so that PyTorch's memory is given back before anything is measured
                hardware = hardware_for(self._options.model)
                arguments = (checkpoint.source, reference, vision, asked == AUTO_VISION, smallest, hardware)
                ChildJob(bundles.convert_reference, *arguments).finish(self._on_event, self._confirm)
            except TooLargeError as error:
                if self._alone:
                    raise
                yield Candidate(checkpoint.label, smallest, refusal=as_flags(error.shortfall))
                return
            current[reference] = manifest_in(reference)  # `auto` may come to an encoder that is also named
        yield from self._quantizations(reference, quants, folder, made)

    def _of_bundle(self, bundle: Path) -> Iterator[Candidate]:
        manifest = self._bundle(bundle).manifest
        assert manifest is not None
        weights = content_key([entry.sha256 for entry in manifest.source.files.values()])
        folder = self._folder(f"{manifest.name}-{manifest.vision}-{weights[:6]}", self._alone)
        if manifest.quant == REFERENCE_QUANT and self._options.quants:
            yield from self._quantizations(bundle, self._options.quants, folder, self._held())
        else:
            self._say_as_it_is(self._bundle(bundle))
            yield from self._of_one_bundle(bundle, folder)

    def _quantizations(
        self, reference: Path | None, quants: tuple[str, ...], folder: Path, made: dict[Path, Manifest]
    ) -> Iterator[Candidate]:
        f16 = self._bundle(reference) if reference else None
        if f16 and f16.manifest:
            made = {path: m for path, m in made.items() if bundles.are_one_model(m, f16.manifest)}
        for quant in (name for name in QUANTIZATIONS if name in quants):  # the most precise first
            bundle = None if self._options.out and f16 else self._among(made, quant)
            if bundle is None:
                assert f16 is not None
                bundle = bundles.derive(f16, quant, folder, self._calibration, self._on_event)
            yield from self._of_one_bundle(bundle, folder)

    def _of_one_bundle(self, bundle: Path, folder: Path) -> Iterator[Candidate]:
        manifest = manifest_in(bundle)
        only_one = len(self._options.visions) == 1
        is_usual = manifest.vision == manifest.family.usual_vision or (
            manifest.vision_by_default and only_one
        )
        setting = "" if is_usual else f"{manifest.vision} encoder"
        candidate = Candidate(manifest.name, manifest.quant, setting, licence=manifest.licence)
        model = replace(self._options.model, name=bundle.resolve(), mmproj=None)
        return self._at_each_setting(candidate, model, self._bundle(bundle), folder)

    def _at_each_setting(
        self, candidate: Candidate, model: Model, weights: Weights, folder: Path
    ) -> Iterator[Candidate]:
        """A setting that means nothing to a model leaves it as it is."""
        has_tiling = weights.spec is not None and FAMILIES[weights.spec.family].has_tiling
        is_scaled = has_tiling or weights.spec is None
        calibrated = weights.calibration is not None
        for tiling in self._options.tilings if has_tiling else (True,):
            for tokens in self._options.image_tokens if is_scaled and tiling else (None,):
                words = (candidate.setting, "" if tiling else "untiled", f"{tokens} tokens" if tokens else "")
                setting = ", ".join(filter(None, words))
                opened = replace(model, tiling=tiling, max_image_tokens=tokens)
                self._setups[str(model.name), setting] = Setup(opened, weights, folder)
                placed = replace(
                    candidate,
                    setting=setting,
                    path=str(model.name),
                    mmproj=str(model.mmproj) if model.mmproj else None,
                    calibrated=calibrated,
                    bytes=sum(path.stat().st_size for path in weights.checksums),
                )
                for prompt in self._options.prompts:
                    yield replace(placed, prompt=self._options.decoding_for(prompt).prompt)

    def _folder(self, name: str, only: bool) -> Path:
        out = self._options.out
        return data_dir() / "sweeps" / name if out is None else out if only else out / name

    def _among(self, made: dict[Path, Manifest], quant: str) -> Path | None:
        wanted = self._calibration.record if self._calibration and quant not in UNCALIBRATED else None
        return next((path for path, m in made.items() if (m.quant, m.calibration) == (quant, wanted)), None)


def _bundle_weights(folder: Path) -> Weights:
    return weights_of(open_bundle(folder))


def _named(source: str) -> Candidate:
    """Stands for a source that failed before it gave a candidate."""
    if manifest := bundle_at(Path(source).expanduser()):
        return Candidate(manifest.name, manifest.quant)
    label, quant = pairs.split_name(Path(source).name)
    return Candidate(label, quant or "-")
