"""The user's own marks. Each belongs to what the user saw, so it serves every run that gave that answer."""

from collections.abc import Mapping, Sequence

from edge_heron.records.questions import MODEL_WRITTEN, Question, QuestionId
from edge_heron.records.runs import Run, file_checksum
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.inputs import run_inputs
from edge_heron_models.hashing import content_key


def mark_subject(run: Run, question: Question, answer: str, pictures: Mapping[str, str]) -> str:
    """A picture that is not at hand is known only by its name in its benchmark."""
    seen = [file_checksum(pictures[i]) if i in pictures else (run.benchmark_name, i) for i in question.images]
    # A reference that a judge's model writes later does not undo a mark.
    reference = "" if question.reference_id.startswith(MODEL_WRITTEN) else question.reference
    return content_key(seen, question.text, reference, answer.strip(), question.highest_mark)


def set_mark(store: Store, subject: str, points: float | None) -> None:
    """None takes the mark away. Where a merge brought two, this settles it, and later merges know that."""
    with store.transaction():
        is_disputed = len(_points(store, subject)) > 1
        change = "UPDATE marks SET overruled = 1" if is_disputed else "DELETE FROM marks"
        store.db.execute(f"{change} WHERE subject = ? AND NOT overruled", [subject])
        if points is not None:
            store.db.execute("INSERT OR REPLACE INTO marks VALUES (?, ?, 0)", [subject, points])


def run_marks(
    store: Store, name: str, questions: Sequence[Question], answers: Mapping[QuestionId, str]
) -> dict[QuestionId, list[float]]:
    """An answer has several where merged caches disagree."""
    run = runs.find_run(store, name)
    if run is None or not store.query("SELECT 1 FROM marks LIMIT 1"):
        return {}
    pictures = run_inputs(store, name).pictures
    subjects = {q.id: mark_subject(run, q, answers[q.id], pictures) for q in questions if q.id in answers}
    return {key: points for key, subject in subjects.items() if (points := _points(store, subject))}


def learn_pictures(
    store: Store, run: Run, questions: Sequence[Question], pictures: Mapping[str, str]
) -> None:
    """Marks that were given while the run's pictures were not known now belong to `pictures`."""
    answers = runs.answer_texts(store, run.name)
    marked = run_marks(store, run.name, questions, answers)
    for question in (question for question in questions if question.id in marked):
        if not _points(store, subject := mark_subject(run, question, answers[question.id], pictures)):
            for points in marked[question.id]:
                store.insert_new("marks", {"subject": subject, "points": points, "overruled": 0})


def merge_marks(store: Store, other: Store) -> int:
    """Returns how many answers have marks that disagree, among those that `other` has marked."""
    theirs = other.query("SELECT * FROM marks WHERE NOT overruled")
    for row in theirs:
        store.insert_new("marks", row)
    return sum(len(_points(store, subject)) > 1 for subject in {row["subject"] for row in theirs})


def _points(store: Store, subject: str) -> list[float]:
    sql = "SELECT points FROM marks WHERE subject = ? AND NOT overruled ORDER BY points"
    return store.column(sql, [subject])
