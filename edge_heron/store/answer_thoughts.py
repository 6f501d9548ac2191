"""Answers that a model gave here, and that were cached with its thought still in their text."""

from edge_heron.records.questions import question_id
from edge_heron.records.runs import StoredAnswer
from edge_heron.store.database import Store
from edge_heron.store.questions import run_question
from edge_heron.store.runs import add_answer
from edge_heron.text.thoughts import Split, split_thought


def answers_with_thoughts(store: Store) -> dict[str, Split]:
    """By key. An imported answer is left as its file has it."""
    rows = store.query(
        """
        SELECT key, text FROM answers WHERE text GLOB '*[<[◁]*'
        AND json_type(details, '$.timing') NOT NULL AND json_extract(details, '$.thought') IS NULL
        """
    )
    return {row["key"]: split for row in rows if (split := split_thought(row["text"])).reply != row["text"]}


def move_thought(store: Store, key: str, split: Split) -> None:
    """The answer is then pending again. A thought alone is no answer, so the next `run` asks anew."""
    with store.transaction():
        if not split.reply.strip():
            store.db.execute("DELETE FROM run_answers WHERE answer = ?", [key])
            store.db.execute("DELETE FROM answers WHERE key = ?", [key])
            return
        store.db.execute(
            "UPDATE answers SET text = ?, details = json_set(details, '$.thought', ?) WHERE key = ?",
            [split.reply, split.thought, key],
        )
        for row in store.query("SELECT run, question_id FROM run_answers WHERE answer = ?", [key]):
            question = run_question(store, row["run"], question_id(row["question_id"]))
            add_answer(store, row["run"], question, StoredAnswer(key, split.reply))
