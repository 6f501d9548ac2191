"""Moving a run to an edited version of its benchmark, or of its pictures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.events import Notice
from edge_heron.records.questions import Question, QuestionId, benchmark_key, without_rubric
from edge_heron.records.runs import IMPORTED, Asked, RetiredAnswer, Run, StoredAnswer, file_checksum
from edge_heron.store import marks, runs
from edge_heron.store.connection import Store
from edge_heron.store.inputs import run_inputs, save_inputs
from edge_heron.store.measurements import drop_measurements
from edge_heron.store.questions import drop_unused_benchmark, load_questions
from edge_heron.store.retired import add_retired, drop_retired, retired_answers
from edge_heron.text.quantities import counted
from edge_heron_models.hashing import content_key


@dataclass(frozen=True)
class Moved:
    retired: Counter[str]
    """How many answers left the run, by reason."""
    restored: int


def move_run(store: Store, run: Run, edition: str, pictures: Mapping[str, str]) -> Moved:
    """Keep the answers to what is still asked, retire the others, and take back any that fit again.

    `pictures` are those that can be read now. One that cannot is no evidence against its answers.
    """
    with store.transaction():
        inputs, held = run_inputs(store, run.name), runs.run_answers(store, run.name)
        questions = load_questions(store, edition)
        asked = questions if edition == run.benchmark else load_questions(store, run.benchmark)
        old = {question.id: question for question in asked}
        before = {**pictures, **inputs.pictures}
        known = {**inputs.pictures, **pictures}
        now = {image: known[image] for q in questions for image in q.images if image in known}
        if before != inputs.pictures:
            marks.learn_pictures(store, run, asked, before)
        current = [RetiredAnswer(key, Asked.of(old[key], before), held[key], "", True) for key in held]
        former = [each for each in reversed(retired_answers(store, run.name)) if each.revivable]
        placed = _place([*current, *former], questions, now, imported=run.fingerprint == IMPORTED)
        taken, new = set(map(id, placed.values())), {question.id: question for question in questions}
        leaving = [
            replace(each, reason=_reason(each.asked, new.get(each.question_id), now))
            for each in current
            if id(each) not in taken
        ]
        restored = [each for each in former if id(each) in taken]
        staying = {
            each.question_id
            for each in current
            if placed.get(each.question_id) is each and old[each.question_id] == new[each.question_id]
        }
        runs.drop_answers(store, run.name, held.keys() - staying)
        runs.save_run(store, replace(run, benchmark=edition))
        save_inputs(store, run.name, replace(inputs, pictures=now))
        for each in restored:
            drop_retired(store, run.name, each)
        for each in leaving:
            add_retired(store, run.name, each)
        for key in placed.keys() - staying:
            runs.add_answer(store, run.name, new[key], _under_id(placed[key].answer, key))
        renumbered = (each.answer.key for key, each in placed.items() if key != each.question_id)
        runs.delete_unheld(store, renumbered)
        drop_unused_benchmark(store, run.benchmark)
        if leaving:
            drop_measurements(store, run.name, ["drift"])
    return Moved(Counter(each.reason for each in leaving), len(restored))


def announce(store: Store, run: Run, moved: Moved) -> None:
    parts = [f"{run.name} now follows the edited {run.benchmark_name}"]
    parts += [f"retired {counted(n, 'answer')}, since {reason}" for reason, n in moved.retired.items()]
    if moved.restored:
        parts.append(f"restored {counted(moved.restored, 'retired answer')}")
    store.on_event(Notice("; ".join(parts)))


def is_on_edition(store: Store, run: Run, benchmark: Benchmark) -> bool:
    """Whether the run's questions are exactly these. A rubric that only one of them has does not count."""
    if run.benchmark == benchmark.key:
        return True
    if benchmark.missing_rules is None:
        return run.benchmark == benchmark_key(map(without_rubric, benchmark.questions))
    return benchmark.key == benchmark_key(map(without_rubric, load_questions(store, run.benchmark)))


def _place(
    answers: Sequence[RetiredAnswer],
    questions: Sequence[Question],
    pictures: Mapping[str, str],
    imported: bool,
) -> dict[QuestionId, RetiredAnswer]:
    """Each answer goes to a question that asks the same, and to its own if it can. Earlier ones go first."""

    def content(asked: Asked) -> tuple[str, ...]:
        seen = [
            digest or pictures.get(name) or name
            for name, digest in zip(asked.images, asked.pictures, strict=True)
        ]
        # A correction to edge-heron's decoding says nothing of another program's answers.
        return (asked.text, *(file_checksum(digest) if imported else digest for digest in seen))

    unanswered: dict[tuple[str, ...], dict[QuestionId, None]] = {}
    for question in questions:
        unanswered.setdefault(content(Asked.of(question, pictures)), {})[question.id] = None
    placed, displaced = {}, []
    for answer in answers:
        alike = unanswered.get(content(answer.asked), {})
        if answer.question_id in alike:
            del alike[answer.question_id]
            placed[answer.question_id] = answer
        else:
            displaced.append((answer, alike))
    for answer, alike in displaced:
        if alike:
            key = next(iter(alike))
            del alike[key]
            placed[key] = answer
    return placed


def _reason(asked: Asked, question: Question | None, pictures: Mapping[str, str]) -> str:
    if question is None or question.text != asked.text:
        return "the question was edited or removed"
    old, new = asked.pictures, Asked.of(question, pictures).pictures
    if old != new and [file_checksum(d or "") for d in old] == [file_checksum(d or "") for d in new]:
        return "edge-heron now decodes the picture differently"
    return "the picture has changed"


def _under_id(answer: StoredAnswer, key: QuestionId) -> StoredAnswer:
    """`export` gives an imported row back, so the row takes its question's new id."""
    if not answer.imported_row or answer.imported_row["question_id"] == key:
        return answer
    row = answer.imported_row | {"question_id": key}
    return StoredAnswer(content_key(IMPORTED, row), answer.text, None, row)
