"""Giving a run the benchmark that a command has just read."""

import json
from collections.abc import Mapping
from dataclasses import replace

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.sources import is_gone, is_one_place
from edge_heron.records.runs import Run, file_checksum
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.editions import announce, is_on_edition, move_run
from edge_heron.store.inputs import pictures_folder, run_inputs, save_inputs
from edge_heron.store.rubrics import register_benchmark


def is_its_benchmark(
    store: Store, run: Run, benchmark: Benchmark, pictures: Mapping[str, str], named: bool
) -> bool:
    """Whether `benchmark` is the run's own, as it was or edited. `named` says that the user chose the run.

    A name proves nothing: two folders may both be called `test`.
    """
    inputs = run_inputs(store, run.name)
    folder = pictures_folder(store, run, inputs)
    if inputs.source and benchmark.source:
        is_there = is_one_place(inputs.source, benchmark.source)
    else:
        is_there = folder is not None and folder.resolve() == benchmark.images.resolve()
    if is_there and run.benchmark_name == benchmark.name:
        return True
    is_equal = is_on_edition(store, run, benchmark) and not inputs.other_pictures(pictures)
    if inputs.source is None:
        return is_equal
    if not is_gone(inputs.source):  # an equal copy may be edited apart from the original
        return is_equal and named
    seen = set(map(file_checksum, inputs.pictures.values()))
    return is_equal or 2 * len(seen.intersection(map(file_checksum, pictures.values()))) > len(seen)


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
        inputs = replace(run_inputs(store, run.name), folder=folder, source=benchmark.source)
        save_inputs(store, run.name, inputs)
        share_source(store, before)
        moved = move_run(store, before, key, pictures)
        share_source(store, replace(run, benchmark=key))
    if moved.retired or moved.restored:
        announce(store, run, moved)
    return replace(run, benchmark=key)


def share_source(store: Store, run: Run) -> None:
    """Runs with the same questions and pictures, whose own benchmark is gone, now follow this one's."""
    ours = run_inputs(store, run.name)
    if ours.source is None:
        return
    elsewhere = store.column(
        """
        SELECT name FROM runs JOIN run_inputs ON run = name
        WHERE benchmark = ? AND json_extract(inputs, '$.source.path') != json_extract(?, '$')
        """,
        [run.benchmark, json.dumps(ours.source.path)],
    )
    for name in elsewhere if elsewhere and not is_gone(ours.source) else ():
        theirs = run_inputs(store, name)
        if theirs.source and is_gone(theirs.source) and not theirs.other_pictures(ours.pictures):
            unread = replace(ours.source, stamp="")
            save_inputs(store, name, replace(theirs, folder=ours.folder, source=unread))
