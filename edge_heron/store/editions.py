"""Moving a run to an edited version of its benchmark."""

from dataclasses import replace

from edge_heron.records.questions import Question
from edge_heron.records.runs import IMPORTED, Run, StoredAnswer
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.measurements import drop_measurements
from edge_heron.store.questions import load_questions
from edge_heron_models.hashing import content_key


def as_asked(question: Question) -> tuple[str, ...]:
    """All of a question that the model sees."""
    return (question.text, *question.images)


def move_run(store: Store, run: Run, benchmark_key: str) -> int:
    """It keeps its answers to what is still asked, and their measurements. Returns how many it lacks."""
    with store.transaction():
        held, questions = runs.run_answers(store, run.name), load_questions(store, benchmark_key)
        old = {q.id: as_asked(q) for q in load_questions(store, run.benchmark) if q.id in held}
        by_wording = {wording: held[key] for key, wording in old.items()}
        runs.drop_answers(store, run.name, held)
        runs.save_run(store, replace(run, benchmark=benchmark_key))
        kept = [question for question in questions if as_asked(question) in by_wording]
        for question in kept:
            answer = (
                held[question.id]
                if old.get(question.id) == as_asked(question)
                else by_wording[as_asked(question)]
            )
            if answer.imported_row:  # `export` gives this row back
                row = answer.imported_row | {"question_id": question.id}
                answer = (
                    answer
                    if row == answer.imported_row
                    else StoredAnswer(content_key(IMPORTED, row), answer.text, None, row)
                )
            runs.add_answer(store, run.name, question, answer)
        if not kept:
            drop_measurements(store, run.name)
        elif len(kept) != len(held):
            drop_measurements(store, run.name, ["drift"])
    return len(questions) - len(kept)
