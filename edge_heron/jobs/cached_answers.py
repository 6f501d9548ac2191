"""Deciding which stored answers and measurements a run may keep or take."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from edge_heron.engines.engine import Engine
from edge_heron.records.decoding import Decoding
from edge_heron.records.questions import Question, QuestionId
from edge_heron.records.runs import SERVED, Run, StoredAnswer
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.inputs import run_inputs, save_inputs
from edge_heron.store.measurements import drop_measurements, inherit_measurements
from edge_heron.store.retired import REPLACED, retire
from edge_heron_models.hashing import content_key


def answer_key(engine: Engine, decoding: Decoding, question: Question, digests: Sequence[str]) -> str:
    """Covers all that could change the answer. `digests` are those of the question's images."""
    model = engine.identity.fingerprint
    if engine.revision:
        model = content_key(model, "revision", engine.revision)
    # How a schema is put into words may change from one release to the next.
    asked = decoding.asked(question.text) if decoding.enforced_schema else question.text
    return content_key(model, *digests, engine.prompt(asked), decoding.settings())


def take_from_cache(
    store: Store,
    run: Run,
    chosen: Mapping[QuestionId, Question],
    keys: Mapping[QuestionId, str],
    only_under: str | None,
) -> set[QuestionId]:
    """Returns the chosen questions that have an answer. `keys` lacks those whose image cannot be read.

    With `only_under`, an answer that was timed under other conditions is not kept.
    """
    held = runs.run_answers(store, run.name)
    if run.model.family == SERVED:  # nothing tells whether another run's server had these weights
        return chosen.keys() & keys.keys() & held.keys()

    def is_timed_right(answer: StoredAnswer) -> bool:
        return only_under is None or answer.conditions == only_under

    stale = {key for key, answer in held.items() if key in keys and keys[key] != runs.plain_key(answer)}
    retire(store, run.name, stale, "the model would now be given another prompt or picture")
    readable = [key for key in chosen if key in keys]
    replaced = {key for key in readable if key in held and not is_timed_right(held[key])} - stale
    retire(store, run.name, replaced, REPLACED)
    done = {key for key in readable if key in held} - stale - replaced
    taken = set()
    for key in readable:
        if key not in done and (cached := runs.find_answer(store, keys[key])) and is_timed_right(cached):
            runs.add_answer(store, run.name, chosen[key], cached)
            taken.add(key)
    if taken:
        inherit_measurements(store, run.name)
    return done | taken


def set_conditions(store: Store, run: Run, conditions: str, may_differ: bool) -> bool:
    """From now on, only figures from these conditions count. Returns whether the run has any.

    Figures from a release that recorded no conditions stand, unless today's `may_differ` from them.
    """
    inputs = run_inputs(store, run.name)
    timed_under = {answer.conditions for answer in runs.run_answers(store, run.name).values()}
    if None in timed_under and not inputs.conditions and not may_differ:
        return True
    save_inputs(store, run.name, replace(inputs, conditions=(conditions,)))
    if not timed_under:  # whatever was measured was of answers that it no longer has
        drop_measurements(store, run.name)
    return conditions in timed_under
