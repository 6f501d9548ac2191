"""Naming a run."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.engines.engine import ModelIdentity
from edge_heron.records.decoding import Decoding
from edge_heron.records.runs import IMPORTED, SERVED, Run
from edge_heron.records.schemas import NO_SCHEMA
from edge_heron.store import runs
from edge_heron.store.attaching import attach_run, is_its_benchmark, place_of
from edge_heron.store.connection import Store
from edge_heron.store.locks import hold_run
from edge_heron.store.retired import empty_run
from edge_heron_models.hashing import content_key

_SHORT = {"max_new_tokens": "max", "no_repeat_ngram": "ngram", "temperature": "t"}


@contextmanager
def claim_name(
    store: Store,
    identity: ModelIdentity,
    benchmark: Benchmark,
    pictures: Mapping[str, str],
    decoding: Decoding,
    wanted: str | None,
    take_over: bool,
) -> Iterator[Run]:
    """A name means one model with one set of settings on one benchmark, so that no score ever blends two."""

    def difference(name: str) -> str | None:
        if (old := runs.find_run(store, name)) is None:
            return None
        if old.fingerprint != identity.fingerprint:
            return "imported answers" if old.fingerprint == IMPORTED else "another model's answers"
        if old.decoding != decoding:
            return "answers with other decoding settings"
        if not is_its_benchmark(store, old, benchmark, pictures, named=wanted is not None):
            return f"answers to another benchmark ({place_of(store, old)})"
        return None

    names = [wanted] if wanted is not None else _default_names(identity, benchmark, decoding.settings())
    with ExitStack() as held:
        with store.transaction():
            fitting = [name for name in names if not difference(name)]
            begun = [name for name in fitting if runs.find_run(store, name)]
            name = (begun or ([] if take_over else fitting) or names)[0]
            held.enter_context(hold_run(store, name))
            if (cause := difference(name)) and not take_over:
                raise runs.name_taken(store, name, f"has {cause}")
            # The weights behind a server's name may have changed, so replacing its run keeps nothing.
            if (
                take_over
                and (cause or identity.info.family == SERVED)
                and (old := runs.find_run(store, name))
            ):
                empty_run(store, old)
            run = Run(name, benchmark.key, benchmark.name, identity.fingerprint, identity.info, decoding)
            run = attach_run(store, run, benchmark, pictures)
        yield run


def _default_names(identity: ModelIdentity, benchmark: Benchmark, settings: Mapping[str, Any]) -> list[str]:
    """The plain name; one for another model of that label; and one for another benchmark of that name."""

    def value_text(value: object) -> str:
        if value is True:
            return ""
        if value == NO_SCHEMA:
            return f"-{value}"
        return str(value) if isinstance(value, int | float) else f"-{content_key(value)[:4]}"

    suffix = "".join(f"-{_SHORT.get(name, name)}{value_text(value)}" for name, value in settings.items())
    plain = f"{identity.label}{suffix}@{benchmark.name}"
    source = benchmark.source and (benchmark.source.path, benchmark.source.columns)
    place = (str(benchmark.images.resolve()), source)
    return [
        plain,
        f"{plain}-{content_key(identity.fingerprint, settings)[:6]}",
        f"{plain}-{content_key(identity.fingerprint, settings, place)[:6]}",
    ]
