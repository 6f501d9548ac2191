"""Bringing runs up to date with a benchmark that has been edited. No model is needed, and nothing is paid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.load import KNOWN_NAMES, load_benchmark
from edge_heron.events import Listener, Notice
from edge_heron.records.questions import JUDGE, MODEL_WRITTEN, Question
from edge_heron.records.runs import BenchmarkSource, Run
from edge_heron.store import runs
from edge_heron.store.database import Store, explained
from edge_heron.store.editions import as_asked, move_run
from edge_heron.store.inputs import run_inputs, save_inputs
from edge_heron.store.integrity import verify
from edge_heron.store.questions import load_questions
from edge_heron.store.rubrics import register_benchmark
from edge_heron.store.run_lock import hold_run
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_TABLES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".parquet")


def source_of(
    bench: str | Path,
    encoding: str | None = None,
    scorer: str | None = None,
    columns: Mapping[str, str] | None = None,
    sample: int | None = None,
) -> BenchmarkSource | None:
    """None for a named benchmark, which nobody edits. Take it before the benchmark is read."""
    path = Path(bench).expanduser()
    if (
        (isinstance(bench, str) and bench in KNOWN_NAMES)
        or not path.exists()
        or not str(path.resolve()).isprintable()
    ):
        return None
    return BenchmarkSource(str(path.resolve()), _stamp(path), encoding, scorer, dict(columns or {}), sample)


def stale_notice(store: Store, run: Run) -> Notice | None:
    """Of the runs that `run`, on a newer version of their benchmark, has left behind."""
    source = run_inputs(store, run.name).source
    others = [o for o in runs.list_runs(store) if o.benchmark_name == run.benchmark_name]
    names = [
        other.name
        for other in others
        if other.benchmark != run.benchmark
        and source
        and (run_inputs(store, other.name).source or source).path == source.path
    ]
    return _stale(names, run.benchmark_name) if names else None


def refresh(store: Store, on_event: Listener, always: bool = False) -> int:
    """Returns how many runs it moved.

    Without `always`, it moves a run only where no answer or verdict would leave it, and warns of the others.
    """
    verify(store)
    moved, edited = 0, dict[str, tuple[BenchmarkSource, list[Run]]]()
    sources = [(run, run_inputs(store, run.name).source) for run in runs.list_runs(store)]
    by_name = {run.benchmark_name: source for run, source in sources if source and always}
    for run, own in sources:
        source = own or by_name.get(run.benchmark_name)  # schema 1 kept no sources
        if source and Path(source.path).exists() and (not own or _stamp(Path(source.path)) != source.stamp):
            now = replace(source, stamp=_stamp(Path(source.path)))
            edited.setdefault(repr(now), (now, []))[1].append(run)
    for source, group in edited.values():
        try:
            with explained(store.path):
                moved += _follow(store, source, group, on_event, always)
        except (EdgeHeronError, OSError) as error:
            if always:
                raise
            on_event(
                Notice(f"Warning: {source.path} has changed, and its runs are shown as they were: {error}")
            )
    return moved


def _follow(store: Store, source: BenchmarkSource, group: list[Run], on_event: Listener, always: bool) -> int:
    reading = {name: getattr(source, name) for name in ("encoding", "scorer", "columns", "sample")}
    benchmark = load_benchmark(Path(source.path), images=False, **reading)
    stale, moved = [], 0
    for run in group:
        if not always and not _loses_nothing(load_questions(store, run.benchmark), benchmark):
            stale.append(run.name)
            continue
        with hold_run(store, run.name), store.transaction():
            key = register_benchmark(store, benchmark, [run.name])
            lacking = move_run(store, run, key) if key != run.benchmark else None
            save_inputs(store, run.name, replace(run_inputs(store, run.name), source=source))
        if lacking is not None:
            moved += 1
            rest = f"; it has no answer to {lacking} questions" if lacking else ""
            on_event(Notice(f"{run.name} now follows the edited {benchmark.name}{rest}"))
    if stale:
        on_event(_stale(stale, benchmark.name))
    return moved


def _loses_nothing(old: Sequence[Question], benchmark: Benchmark) -> bool:
    """The same is asked, and a judge would be sent the same."""

    def essence(question: Question) -> object:
        if question.scorer != JUDGE:
            return as_asked(question)
        reference = "" if question.reference_id.startswith(MODEL_WRITTEN) else question.reference
        return as_asked(question), question.context, reference, benchmark.missing_rules or question.rubric

    return set(map(essence, old)) == set(map(essence, benchmark.questions))


def _stale(names: list[str], benchmark: str) -> Notice:
    return Notice(
        f"Warning: {benchmark} has been edited, so these runs are stale: {', '.join(names)}. "
        "Bringing them up to date is free: edge-heron refresh keeps every answer whose question is unchanged"
    )


def _stamp(path: Path) -> str:
    files = [*path.iterdir()] if path.is_dir() else [path, *path.parent.glob("rule.json")]
    tables = sorted(file for file in files if file.suffix.lower() in _TABLES and file.is_file())
    return content_key([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in tables])
