"""Naming a run."""

from dataclasses import replace

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.engines.engine import ModelIdentity
from edge_heron.records.answers import Decoding
from edge_heron.records.runs import IMPORTED, Run
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.measurements import drop_measurements
from edge_heron.store.rubrics import register_benchmark
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key


def claim_name(
    store: Store,
    identity: ModelIdentity,
    benchmark: Benchmark,
    decoding: Decoding,
    wanted: str | None,
    take_over: bool,
) -> str:
    """A name means one model with one set of settings, so that no score ever blends two."""
    settings = decoding.settings()
    name = wanted if wanted is not None else _default_name(identity.label, benchmark, settings)
    longer_name = f"{name}-{content_key(identity.fingerprint, settings)[:6]}"
    key = register_benchmark(store, benchmark, (name, longer_name))
    run = Run(name, key, benchmark.name, identity.fingerprint, identity.info, decoding)
    old = runs.find_run(store, run.name)
    if old and wanted is None and not take_over and _difference(old, run):
        run = replace(run, name=longer_name)
        old = runs.find_run(store, run.name)
    if old and (difference := _difference(old, run)) and not take_over:
        raise EdgeHeronError(
            f"the run {run.name!r} in {store.path} has {difference}; choose another `name`, "
            "or pass `replace=True`"
        )
    if old and (_difference(old, run) or old.benchmark != run.benchmark):
        runs.drop_answers(store, run.name, runs.run_answers(store, run.name))
        drop_measurements(store, run.name)
    runs.save_run(store, run)
    return run.name


def _default_name(label: str, benchmark: Benchmark, settings: dict[str, int]) -> str:
    short = {"max_new_tokens": "max", "no_repeat_ngram": "ngram"}
    suffix = "".join(f"-{short[name]}{value}" for name, value in settings.items())
    return f"{label}{suffix}@{benchmark.name}"


def _difference(old: Run, new: Run) -> str | None:
    if old.fingerprint != new.fingerprint:
        return "imported answers" if old.fingerprint == IMPORTED else "another model's answers"
    if old.decoding != new.decoding:
        return "answers with other decoding settings"
    if old.benchmark != new.benchmark and old.benchmark_name != new.benchmark_name:
        return f"answers to another benchmark, {old.benchmark_name}"
    return None
