"""The user's own marks. Each belongs to what the user saw, so it serves every run that gave that answer."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

from edge_heron.records.questions import MODEL_WRITTEN, Question, QuestionId
from edge_heron.records.runs import Run, file_checksum
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.inputs import run_inputs
from edge_heron_models.hashing import content_key

_KEY = "benchmark_name = ? AND subject = ? AND shown = ?"


@dataclass(frozen=True)
class MarkKey:
    benchmark_name: str
    subject: str
    shown: str


def mark_key(run: Run, question: Question, answer: str, pictures: Mapping[str, str]) -> MarkKey:
    subject = content_key(question.images, question.text, answer.strip(), question.highest_mark)
    # A reference that a judge's model writes later does not undo a mark.
    reference = "" if question.reference_id.startswith(MODEL_WRITTEN) else question.reference
    checksums = [file_checksum(pictures.get(image, "")) for image in question.images]
    return MarkKey(run.benchmark_name, subject, content_key(checksums, reference))


def set_mark(store: Store, key: MarkKey, points: float | None) -> None:
    """None takes the mark away. Where a merge brought two, this settles it, and later merges know that."""
    with store.transaction():
        is_disputed = len(_points(store, key)) > 1
        change = "UPDATE marks SET overruled = 1" if is_disputed else "DELETE FROM marks"
        store.db.execute(f"{change} WHERE {_KEY} AND NOT overruled", astuple(key))
        if points is not None:
            store.db.execute("INSERT OR REPLACE INTO marks VALUES (?, ?, ?, ?, 0)", [*astuple(key), points])


def run_marks(
    store: Store, name: str, questions: Sequence[Question], answers: Mapping[QuestionId, str]
) -> dict[QuestionId, list[float]]:
    """An answer has several where merged caches disagree."""
    run = runs.find_run(store, name)
    if run is None or not has_marks(store, run):
        return {}
    pictures = run_inputs(store, name).pictures
    keys = {q.id: mark_key(run, q, answers[q.id], pictures) for q in questions if q.id in answers}
    return {question: points for question, key in keys.items() if (points := _points(store, key))}


def learn_pictures(
    store: Store, run: Run, questions: Sequence[Question], pictures: Mapping[str, str]
) -> None:
    """Marks that were given while the run's pictures were not known now belong to `pictures`."""
    answers = runs.answer_texts(store, run.name)
    marked = run_marks(store, run.name, questions, answers)
    for question in (question for question in questions if question.id in marked):
        if not _points(store, key := mark_key(run, question, answers[question.id], pictures)):
            for points in marked[question.id]:
                store.insert_new("marks", vars(key) | {"points": points, "overruled": 0})


def merge_marks(store: Store, other: Store) -> int:
    """Returns how many answers have marks that disagree, among those that `other` has marked."""
    keys = set()
    for row in other.query("SELECT * FROM marks WHERE NOT overruled"):
        store.insert_new("marks", row)
        keys.add(MarkKey(row["benchmark_name"], row["subject"], row["shown"]))
    return sum(len(_points(store, key)) > 1 for key in keys)


def has_marks(store: Store, run: Run) -> bool:
    return bool(store.query("SELECT 1 FROM marks WHERE benchmark_name = ? LIMIT 1", [run.benchmark_name]))


def _points(store: Store, key: MarkKey) -> list[float]:
    sql = f"SELECT points FROM marks WHERE {_KEY} AND NOT overruled ORDER BY points"
    return [points for (points,) in store.db.execute(sql, list(vars(key).values())).fetchall()]
