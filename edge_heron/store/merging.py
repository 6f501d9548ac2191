"""Taking another cache's contents into this one. Nothing that is here is ever overwritten."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from edge_heron.records.questions import Question
from edge_heron.records.runs import SERVED, Run, RunInputs
from edge_heron.store import runs
from edge_heron.store.attaching import share_source
from edge_heron.store.connection import Store
from edge_heron.store.following import current_runs
from edge_heron.store.inputs import run_inputs, save_inputs
from edge_heron.store.marks import learn_pictures, merge_marks
from edge_heron.store.questions import drop_unused_benchmark, load_questions
from edge_heron.store.retired import add_retired, replying_models, retired_answers
from edge_heron.store.rubrics import borrow_rubrics
from edge_heron.store.sweeps import list_sweeps, save_sweep
from edge_heron.text.quantities import counted
from edge_heron_models.hashing import content_key


@dataclass
class MergeSummary:
    answers: int = 0
    verdicts: int = 0
    conflicts: list[str] = field(default_factory=list)
    """What was left out, because this cache holds something else in its place."""
    remarks: list[str] = field(default_factory=list)


def merge(store: Store, other: Store, suffix: str = "") -> MergeSummary:
    """All or nothing. `other` is a copy, and `suffix` keeps its run names apart from ours."""
    summary = MergeSummary()
    current_runs(other)
    current_runs(store)
    with store.transaction():
        borrow_rubrics(store, other)
        borrow_rubrics(other, store)
        for table in ("rubrics", "questions", "missing_rubrics", "image_folders", "judges", "charges"):
            for row in other.query(f"SELECT * FROM {table}"):
                store.insert_new(table, row)
        if disputed := merge_marks(store, other):
            summary.conflicts.append(
                f"your marks for {counted(disputed, 'answer')} differ there; both are kept, and neither "
                "counts until you mark the answer again (edge-heron show lists them as disputed)"
            )
        _merge_defaults(store, other, summary)
        _merge_references(store, other, summary)
        taken = {
            run.name: run.name + suffix
            for run in runs.list_runs(other)
            if _merge_run(store, other, run, run.name + suffix, summary)
        }
        _merge_verdicts(store, other, taken, summary)
        _merge_batches(store, other)
        _merge_sweeps(store, other, taken)
        for table in ("measurements", "former_prompts"):
            for row in other.query(f"SELECT * FROM {table}"):
                if row["run"] in taken:
                    store.insert_new(table, row | {"run": taken[row["run"]]})
        for run in runs.list_runs(store):
            share_source(store, run)
        for key in other.column("SELECT DISTINCT benchmark FROM rubrics"):
            drop_unused_benchmark(store, key)
    return summary


def _merge_defaults(store: Store, other: Store, summary: MergeSummary) -> None:
    for row in other.query("SELECT * FROM default_judges"):
        store.insert_new("default_judges", row)
        sql = "SELECT name, judge FROM default_judges d JOIN judges ON key = judge WHERE d.endpoint = ?"
        (ours,) = store.query(sql, [row["endpoint"]])
        if ours["judge"] != row["judge"]:
            summary.remarks.append(
                f"its default judge at {row['endpoint']} differs; ours stays {ours['name']}"
            )


def _merge_references(store: Store, other: Store, summary: MergeSummary) -> None:
    different = 0
    for row in other.query("SELECT * FROM written_references"):
        if store.insert_new("written_references", row):
            runs.refresh_prompts(store, row["subject"])
        sql = "SELECT text FROM written_references WHERE subject = ?"
        different += store.value(sql, [row["subject"]]) != row["text"]
    if different:
        summary.conflicts.append(
            f"{different} model-written references differ; ours stay, so its verdicts on them do not count"
        )


def _merge_run(store: Store, other: Store, run: Run, name: str, summary: MergeSummary) -> bool:
    if (ours := runs.find_run(store, name)) is None:
        runs.save_run(store, replace(run, name=name))
    elif difference := _difference(store, ours, other, run):
        summary.conflicts.append(f"the run {name!r} has {difference} there")
        return False
    questions = load_questions(store, run.benchmark)
    held, theirs, clashes = runs.run_answers(store, name), runs.run_answers(other, run.name), []
    replaced = {each.answer.key for each in retired_answers(store, name) if not each.revivable}
    _merge_inputs(store, replace(run, name=name), questions, other, run)
    for each in retired_answers(other, run.name):
        add_retired(store, name, replace(each, answer=runs.told_apart(store, each.answer)))
    for question in questions:
        if (answer := theirs.get(question.id)) is None:
            continue
        answer = runs.told_apart(store, answer)  # another device's words and timings are its own
        if question.id in held:
            clashes += [question.id] if held[question.id].text != answer.text else []
        elif answer.key not in replaced:
            runs.add_answer(store, name, question, answer)
            summary.answers += 1
    if clashes:
        listed = ", ".join(map(str, clashes[:8])) + (", …" if clashes[8:] else "")
        summary.conflicts.append(
            f"the run {name!r} has other answers there to {counted(len(clashes), 'question')} ({listed})"
        )
    return True


def _merge_inputs(store: Store, ours: Run, questions: Sequence[Question], other: Store, theirs: Run) -> None:
    seen, given = run_inputs(store, ours.name), run_inputs(other, theirs.name)
    pictures = given.pictures | seen.pictures
    learn_pictures(store, ours, questions, pictures)
    conditions = tuple(sorted({*seen.conditions, *given.conditions}))
    source, weights = seen.source or given.source, seen.weights or given.weights
    merged = RunInputs(seen.folder or given.folder, pictures, source, conditions, weights)
    save_inputs(store, ours.name, merged)


def _difference(store: Store, ours: Run, other: Store, theirs: Run) -> str | None:
    for attribute, words in (("fingerprint", "model"), ("decoding", "decoding"), ("benchmark", "benchmark")):
        if getattr(ours, attribute) != getattr(theirs, attribute):
            return f"another {words}"
    seen, given = run_inputs(store, ours.name).pictures, run_inputs(other, theirs.name).pictures
    if any(given.get(image, digest) != digest for image, digest in seen.items()):
        return "other pictures"
    if (
        ours.model.family == SERVED
        and len(replying_models(store, ours.name) | replying_models(other, theirs.name)) > 1
    ):
        return "replies from another model"
    return None


def _merge_sweeps(store: Store, other: Store, taken: dict[str, str]) -> None:
    held = {record.key for record in list_sweeps(store)}
    for record in list_sweeps(other):
        candidates = tuple(replace(each, run=taken.get(each.run, "")) for each in record.candidates)
        renamed = replace(record, candidates=candidates)
        if renamed.key not in held and any(candidate.run for candidate in renamed.candidates):
            save_sweep(store, renamed)


def _merge_verdicts(store: Store, other: Store, taken: dict[str, str], summary: MergeSummary) -> None:
    twice = clashes = 0
    for row in other.query("SELECT * FROM verdicts"):
        if row["run"] and row["run"] not in taken:
            continue
        row["run"] = taken.get(row["run"], "")
        sql = "SELECT * FROM verdicts WHERE prompt = :prompt AND judge = :judge AND run = :run"
        ours = store.query(sql, row)
        if any(_same_reply(held, row) for held in ours):
            continue
        differs = row["status"] == "marked" and any(
            held["status"] == "marked" and held["model"] == row["model"] and _marks(held) != _marks(row)
            for held in ours
        )
        if differs and row["run"]:  # imported marks are a record, not a second opinion
            clashes += 1
            continue
        twice += differs
        if row["run"]:
            row["id"] = content_key(row["id"], row["run"])
        summary.verdicts += store.insert_new("verdicts", row)
    if twice:
        summary.remarks.append(
            f"{twice} answers were judged in both caches, with different marks; both verdicts are kept, "
            "and the same one counts whatever the order of merging"
        )
    if clashes:
        summary.conflicts.append(f"{clashes} imported verdicts have other marks there")


def _same_reply(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """Two caches may each have collected one batch, after different numbers of attempts."""
    compared = ("id",) if ours["status"] == "unanswered" else ("status", "raw")
    return all(ours[column] == theirs[column] for column in compared)


def _marks(row: dict[str, Any]) -> tuple[float, float]:
    return row["reference_mark"], row["answer_mark"]


def _merge_batches(store: Store, other: Store) -> None:
    """A batch only moves forward, from written down to confirmed to closed, so the further state wins."""
    for row in other.query("SELECT * FROM batches"):
        store.insert_new("batches", row)
        store.db.execute(
            "UPDATE batches SET batch_id = coalesce(batch_id, ?), outcome = coalesce(outcome, ?) "
            "WHERE token = ?",
            [row["batch_id"], row["outcome"], row["token"]],
        )
    for row in other.query("SELECT * FROM batch_requests"):
        store.insert_new("batch_requests", row)
    store.db.execute(
        "DELETE FROM batch_requests WHERE batch IN (SELECT token FROM batches WHERE outcome NOT NULL)"
    )
