"""Reading the stored replies again with today's parsers. It needs no key, no network and no money."""

from dataclasses import replace

from edge_heron.judge.outcomes import reference_fault, verdict_of
from edge_heron.judge.prompt import verdict_request
from edge_heron.records.judges import Judge
from edge_heron.records.runs import IMPORTED
from edge_heron.remote.chat import Reply, cut_prompt, read_reply
from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.faults import RemoteError
from edge_heron.store import references, runs, verdicts
from edge_heron.store.connection import Store
from edge_heron.store.pending import prompt_subject
from edge_heron.store.questions import run_question
from edge_heron.store.retired import retire
from edge_heron.text.reasoning import split_reasoning

_UNUSABLE = "unusable-"
"""Put before a key, so that no later run takes that answer from the cache."""


def reread_verdicts(store: Store) -> int:
    """Returns how many it corrected, as do the others here."""
    corrected = 0
    for old in verdicts.readings(store):
        # With its answer gone, a quotation could not be told from the marks.
        if (reply := _reply(old.judge, old.verdict.raw)) and (subject := prompt_subject(store, old.prompt)):
            _, question, answer = subject
            request = verdict_request(old.judge, question, answer)
            fault = cut_prompt(Endpoint(old.judge.endpoint, None), request, reply)
            new = verdict_of(reply, (question.reference, split_reasoning(answer).reply), fault)
            if new.marks != old.verdict.marks:
                verdicts.correct_reading(store, old, new)
                corrected += 1
    return corrected


def reread_references(store: Store) -> int:
    corrected = 0
    for judge, old in references.written_references(store):
        if reply := _reply(judge, old.raw):
            text = None if reference_fault(reply) else reply.split.reply.strip()
            if text != old.text:
                references.correct_reference(store, judge, old, text)
                corrected += 1
    return corrected


def reread_answers(store: Store) -> int:
    """A model's reasoning is taken out of its answer. An imported answer is left as its file has it."""
    corrected = 0
    for run in (run for run in runs.list_runs(store) if run.fingerprint != IMPORTED):
        mute = []
        for key, answer in runs.run_answers(store, run.name).items():
            split = split_reasoning(answer.text)
            if not answer.generated or answer.generated.thought or split.reply == answer.text:
                continue
            corrected += 1
            if split.reply.strip():
                generated = replace(answer.generated, text=split.reply, thought=split.reasoning)
                fixed = runs.told_apart(store, replace(answer, text=split.reply, generated=generated))
            else:
                fixed = replace(answer, key=_UNUSABLE + answer.key)
                mute.append(key)
            runs.add_answer(store, run.name, run_question(store, run.name, key), fixed)
            runs.delete_unheld(store, [answer.key])
        retire(store, run.name, mute, "it holds only the model's reasoning")
    held = "SELECT answer FROM run_answers UNION SELECT answer FROM retired_answers"
    for row in store.query(f"SELECT key, text FROM answers WHERE key NOT IN ({held})"):
        if split_reasoning(row["text"]).reply != row["text"]:
            store.db.execute("UPDATE answers SET key = ? || key WHERE key = ?", [_UNUSABLE, row["key"]])
    return corrected


def _reply(judge: Judge, raw: str) -> Reply | None:
    try:
        return read_reply(Endpoint(judge.endpoint, None), raw)
    except RemoteError:
        return None
