"""Bringing runs up to date with their benchmark's files. Every reader of scores takes its runs from here."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.benchmarks.sources import source_stamp
from edge_heron.records.runs import BenchmarkSource, Run, RunInputs
from edge_heron.store import runs
from edge_heron.store.connection import Store, explained
from edge_heron.store.editions import Moved, announce, is_on_edition, move_run
from edge_heron.store.inputs import current_pictures, pictures_folder, run_inputs, save_inputs
from edge_heron.store.integrity import verify
from edge_heron.store.locks import RunInUseError, hold_run
from edge_heron.store.questions import load_questions
from edge_heron.store.rubrics import register_benchmark
from edge_heron_models.errors import EdgeHeronError


def current_runs(store: Store, names: Sequence[str] = (), reread: bool = False) -> list[Run]:
    """The runs so named, or all of them. One that cannot be brought up to date is put in `store.withheld`.

    A benchmark that is not on this machine is taken to be unchanged. `reread` reads even unchanged tables.
    """
    follower = _Follower(store, reread)
    return [follower.follow(run) for run in verify(store, names)]


def current_run(store: Store, name: str) -> Run:
    """Refuses a run whose scores are withheld."""
    (run,) = current_runs(store, [name])
    require_current(store, [run])
    return run


def require_current(store: Store, chosen: Sequence[Run] | None = None) -> None:
    """Refuses if scores are withheld from one of these runs, or by default from any that was read."""
    for name in store.withheld if chosen is None else (run.name for run in chosen):
        if cause := store.withheld.get(name):
            raise EdgeHeronError(f"the run {name!r} has no current scores: {cause}")


class _Follower:
    """Each table and each picture is looked at once, however many runs share it."""

    def __init__(self, store: Store, reread: bool) -> None:
        self._store, self._reread = store, reread
        self._stamps: dict[str, str | None] = {}
        self._tables: dict[str, Benchmark | EdgeHeronError] = {}
        self._pictures: dict[tuple[str, Path], dict[str, str]] = {}

    def follow(self, run: Run) -> Run:
        store = self._store
        store.withheld.pop(run.name, None)
        store.unchecked.pop(run.name, None)
        try:
            self._follow(run)
        except RunInUseError:
            store.withheld[run.name] = f"{run.benchmark_name} was edited, and a command is still answering it"
        except (EdgeHeronError, OSError) as error:
            store.withheld[run.name] = f"{run.benchmark_name} has changed, and cannot be followed: {error}"
        return runs.find_run(store, run.name) or run

    def _follow(self, run: Run) -> None:
        store, inputs = self._store, run_inputs(self._store, run.name)
        edited = self._edited(inputs.source) if inputs.source else None
        folder = self._folder(run, inputs, edited)
        pictures = self._pictures_in(folder, run, edited) if folder else {}
        if inputs.source and self._stamps[inputs.source.path] is None:
            store.unchecked[run.name] = inputs.source.path
        elif folder and not edited and (absent := inputs.pictures.keys() - pictures.keys()):
            store.unchecked[run.name] = str(folder / min(absent))
        outdated = bool(edited and not is_on_edition(store, run, edited)) or any(
            inputs.pictures.get(image, digest) != digest for image, digest in pictures.items()
        )
        if not outdated and not edited and pictures.keys() <= inputs.pictures.keys():
            return
        try:
            with explained(store.path), store.transaction(), hold_run(store, run.name):
                moved = self._move(run.name, inputs, edited, folder, pictures)
        except (EdgeHeronError, OSError):
            if outdated:
                raise
            return  # there was only a note to make, and the scores stand without it
        if moved is None:
            if latest := runs.find_run(store, run.name):
                self._follow(latest)
            return
        if outdated or moved.restored:
            announce(store, run, moved)
        if folder and (absent := run_inputs(store, run.name).pictures.keys() - pictures.keys()):
            store.unchecked.setdefault(run.name, str(folder / min(absent)))

    def _move(
        self,
        name: str,
        inputs: RunInputs,
        edited: Benchmark | None,
        folder: Path | None,
        pictures: dict[str, str],
    ) -> Moved | None:
        """None where another command has changed the run since `inputs` were read."""
        store = self._store
        if runs.find_run(store, name) is None or run_inputs(store, name) != inputs:
            return None
        key = register_benchmark(store, edited, [name]) if edited else None
        run = runs.require_run(store, name)  # which may just have been given its rubric
        source = inputs.source
        if source and edited and edited.source:
            source = replace(source, stamp=edited.source.stamp)
        save_inputs(store, name, replace(inputs, folder=str(folder) if folder else None, source=source))
        return move_run(store, run, key or run.benchmark, pictures)

    def _edited(self, source: BenchmarkSource) -> Benchmark | None:
        if source.path not in self._stamps:
            self._stamps[source.path] = source_stamp(Path(source.path))
        stamp = self._stamps[source.path]
        if stamp is None or (stamp == source.stamp and not self._reread):
            return None
        if (key := repr(replace(source, stamp="", images=None))) not in self._tables:
            reading = {name: getattr(source, name) for name in ("encoding", "scorer", "columns", "sample")}
            try:
                self._tables[key] = load_benchmark(Path(source.path), images=False, **reading)
            except EdgeHeronError as error:
                self._tables[key] = error
        if isinstance(found := self._tables[key], EdgeHeronError):
            raise found
        return found

    def _folder(self, run: Run, inputs: RunInputs, edited: Benchmark | None) -> Path | None:
        if edited and inputs.source and not inputs.source.images:
            return edited.images.resolve()
        return pictures_folder(self._store, run, inputs)

    def _pictures_in(self, folder: Path, run: Run, edited: Benchmark | None) -> dict[str, str]:
        key = (edited.key if edited else run.benchmark, folder)
        if key not in self._pictures:
            questions = edited.questions if edited else load_questions(self._store, run.benchmark)
            # They are only hashed, so a link may lead anywhere.
            place = Benchmark(run.benchmark_name, folder, (), root=Path(folder.resolve().anchor))
            images = (image for question in questions for image in question.images)
            self._pictures[key] = current_pictures(self._store, place, images) if folder.is_dir() else {}
        return self._pictures[key]
