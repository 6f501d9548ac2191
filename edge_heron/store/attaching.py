"""Giving a run the benchmark that a command has just read."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.sources import is_one_place, source_stamp
from edge_heron.records.runs import Run
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.editions import announce, is_on_edition, move_run
from edge_heron.store.inputs import run_inputs, save_inputs
from edge_heron.store.questions import image_folder
from edge_heron.store.rubrics import register_benchmark


def is_its_benchmark(
    store: Store, run: Run, benchmark: Benchmark, pictures: Mapping[str, str], named: bool
) -> bool:
    """Whether `benchmark` is the run's own, as it was or edited. `named` says that the user chose the run.

    A name proves nothing: two folders may both be called `test`.
    """
    inputs = run_inputs(store, run.name)
    folder = Path(inputs.folder) if inputs.folder else image_folder(store, run.benchmark)
    if inputs.source and benchmark.source:
        is_there = is_one_place(inputs.source, benchmark.source)
    else:
        is_there = folder is not None and folder.resolve() == benchmark.images.resolve()
    if is_there and run.benchmark_name == benchmark.name:
        return True
    if not is_on_edition(store, run, benchmark) or inputs.other_pictures(pictures):
        return False
    # An equal copy may be edited apart from the original, so it takes the run over only if that is gone.
    return named or inputs.source is None or source_stamp(Path(inputs.source.path)) is None


def place_of(store: Store, run: Run) -> str:
    source = run_inputs(store, run.name).source
    return source.path if source else run.benchmark_name


def attach_run(store: Store, run: Run, benchmark: Benchmark, pictures: Mapping[str, str]) -> Run:
    """Save `run`, which may be new, on this version of its benchmark. The caller holds its lock."""
    with store.transaction():
        key = register_benchmark(store, benchmark, [run.name])
        old = runs.find_run(store, run.name)
        before = replace(run, benchmark=old.benchmark if old else key)
        runs.save_run(store, before)
        folder = str(benchmark.images.resolve())
        save_inputs(
            store, run.name, replace(run_inputs(store, run.name), folder=folder, source=benchmark.source)
        )
        moved = move_run(store, before, key, pictures)
    if moved.retired or moved.restored:
        announce(store, run, moved)
    return replace(run, benchmark=key)
