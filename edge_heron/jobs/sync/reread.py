"""Reading the stored replies again, which needs no key, no network and no money."""

from collections.abc import Iterable, Iterator
from itertools import islice

from edge_heron.events import Listener, Notice, ignore
from edge_heron.jobs.sync.ledger import read_verdict, request_for
from edge_heron.judge.outcomes import reference_fault
from edge_heron.records.judges import Judge
from edge_heron.records.verdicts import Verdict
from edge_heron.remote.chat import Reply, read_reply
from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.faults import RemoteError
from edge_heron.store import answer_thoughts, references, verdicts
from edge_heron.store.database import Store
from edge_heron.store.references import WrittenReference
from edge_heron.store.verdicts import Reading

_SAMPLE = 200


def reread(store: Store, on_event: Listener = ignore) -> int:
    """Corrects what today's reading differs on, says what changed, and returns how many things did."""
    said = []
    with store.transaction():
        for old, new, label in list(_misread_verdicts(store, verdicts.readings(store))):
            verdicts.correct_reading(store, old, new)
            said.append(f"{label}, by {old.judge.name}: was {_marks(old.verdict)}, now {_marks(new)}")
        misread = list(_misread_references(store))
        for judge, reference, text in misread:
            references.correct_reference(store, judge, reference, text)
        thoughts = answer_thoughts.answers_with_thoughts(store)
        for key, split in thoughts.items():
            answer_thoughts.move_thought(store, key, split)
    corrected = len(said) + len(misread) + len(thoughts)
    emptied, mute = (
        sum(text is None for *_, text in misread),
        sum(not s.reply.strip() for s in thoughts.values()),
    )
    for count, what in (
        (len(misread) - emptied, "references had a thought taken out; the answers to them are pending again"),
        (emptied, "references held only a thought; the next sync writes them again"),
        (len(thoughts) - mute, "answers had a thought taken out, and are pending again"),
        (mute, "answers held only a thought; the next run asks those questions again"),
    ):
        said += [f"{count} {what}"] if count else []
    for line in said:
        on_event(Notice(line))
    return corrected


def reread_hint(store: Store) -> str | None:
    """From a quick look, which may miss some."""
    if (
        any(_misread_verdicts(store, islice(verdicts.readings(store, suspect_only=True), _SAMPLE)))
        or any(_misread_references(store))
        or answer_thoughts.answers_with_thoughts(store)
    ):
        return "Warning: some stored replies were misread; a sync with `reread` corrects them for free"
    return None


def _misread_verdicts(store: Store, readings: Iterable[Reading]) -> Iterator[tuple[Reading, Verdict, str]]:
    for old in readings:
        if reply := _reply(old.judge, old.verdict.raw):
            request = request_for(store, old.judge, old.prompt)
            new = read_verdict(Endpoint(old.judge.endpoint, None), request, reply)
            # With its answer gone, a quotation could not be told from the marks.
            if request.shown and new.marks != old.verdict.marks:
                yield old, new, request.label


def _misread_references(store: Store) -> Iterator[tuple[Judge, WrittenReference, str | None]]:
    for judge, old in references.written_references(store):
        if reply := _reply(judge, old.raw):
            text = None if reference_fault(reply) else reply.split.reply.strip()
            if text != old.text:
                yield judge, old, text


def _reply(judge: Judge, raw: str) -> Reply | None:
    try:
        return read_reply(Endpoint(judge.endpoint, None), raw)
    except RemoteError:
        return None


def _marks(verdict: Verdict) -> str:
    return f"{verdict.marks.reference:g} {verdict.marks.answer:g}" if verdict.marks else "no marks"
