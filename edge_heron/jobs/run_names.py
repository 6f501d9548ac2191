"""Naming a run."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.engines.engine import ModelIdentity
from edge_heron.records.answers import Decoding
from edge_heron.records.runs import IMPORTED, Run, RunInputs
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.editions import move_run
from edge_heron.store.inputs import save_inputs
from edge_heron.store.measurements import drop_measurements
from edge_heron.store.rubrics import register_benchmark
from edge_heron.store.run_lock import hold_run
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_SHORT = {"max_new_tokens": "max", "no_repeat_ngram": "ngram", "temperature": "t"}


@contextmanager
def claim_name(
    store: Store,
    identity: ModelIdentity,
    benchmark: Benchmark,
    decoding: Decoding,
    wanted: str | None,
    take_over: bool,
) -> Iterator[Run]:
    """A name means one model with one set of settings, so that no score ever blends two."""
    settings = decoding.settings()
    name = wanted if wanted is not None else _default_name(identity.label, benchmark, settings)
    longer_name = f"{name}-{content_key(identity.fingerprint, settings)[:6]}"
    with ExitStack() as held:
        with store.transaction():
            key = register_benchmark(store, benchmark, (name, longer_name))
            run = Run(name, key, benchmark.name, identity.fingerprint, identity.info, decoding)
            old = runs.find_run(store, run.name)
            if old and wanted is None and not take_over and _difference(old, run):
                run = replace(run, name=longer_name)
                old = runs.find_run(store, run.name)
            held.enter_context(hold_run(store, run.name))
            if old:
                _succeed(store, old, run, take_over)
            runs.save_run(store, run)
        yield run


def _succeed(store: Store, old: Run, new: Run, take_over: bool) -> None:
    if difference := _difference(old, new):
        if not take_over:
            raise EdgeHeronError(
                f"the run {old.name!r} in {store.path} has {difference}; choose another `name`, "
                "or pass `replace=True`"
            )
        runs.drop_answers(store, old.name, runs.run_answers(store, old.name))
        drop_measurements(store, old.name)
        save_inputs(store, old.name, RunInputs())
    elif old.benchmark != new.benchmark:
        move_run(store, old, new.benchmark)


def _default_name(label: str, benchmark: Benchmark, settings: Mapping[str, Any]) -> str:
    def value_text(value: object) -> str:
        return "" if value is True else f"-{content_key(value)[:4]}" if isinstance(value, str) else str(value)

    suffix = "".join(f"-{_SHORT.get(name, name)}{value_text(value)}" for name, value in settings.items())
    return f"{label}{suffix}@{benchmark.name}"


def _difference(old: Run, new: Run) -> str | None:
    if old.fingerprint != new.fingerprint:
        return "imported answers" if old.fingerprint == IMPORTED else "another model's answers"
    if old.decoding != new.decoding:
        return "answers with other decoding settings"
    if old.benchmark != new.benchmark and old.benchmark_name != new.benchmark_name:
        return f"answers to another benchmark, {old.benchmark_name}"
    return None
