"""Taking in answers and verdicts that were made elsewhere."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.events import Listener, ignore
from edge_heron.exchange.answer_files import read_answers
from edge_heron.files.row import TableRow, as_text, column_name, excerpt
from edge_heron.files.tables import TableReader
from edge_heron.judge.marks import read_marks, valid_marks
from edge_heron.records.decoding import Decoding
from edge_heron.records.judges import Judge, Verdict, imported_judge
from edge_heron.records.prompts import prompt_key
from edge_heron.records.questions import JUDGE, Question, QuestionId
from edge_heron.records.runs import IMPORTED, ModelInfo, Run, StoredAnswer
from edge_heron.store import runs, verdicts
from edge_heron.store.attaching import attach_run, is_its_benchmark, place_of
from edge_heron.store.connection import Store
from edge_heron.store.inputs import current_pictures
from edge_heron.store.locks import hold_run
from edge_heron.store.questions import run_question
from edge_heron.store.retired import empty_run, retired_answers


@dataclass(frozen=True)
class Reviews:
    path: Path
    judge: str


@dataclass(frozen=True)
class Import:
    """Files that have been read and checked, and not yet stored."""

    run: Run
    benchmark: Benchmark
    answers: dict[QuestionId, StoredAnswer]
    judge: Judge | None
    verdicts: dict[QuestionId, Verdict]


def read_import(
    path: Path,
    benchmark: Benchmark,
    name: str,
    reviews: Reviews | None = None,
    on_event: Listener = ignore,
    encoding: str | None = None,
    *,
    form: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Import:
    """`form` is one of FORMATS, and `columns` may name those of the `id` and the `answer`."""
    reader = TableReader(on_event, encoding)
    run = Run(name, benchmark.key, benchmark.name, IMPORTED, ModelInfo(source=path.name), Decoding())
    questions = {question.id: question for question in benchmark.questions}
    answers = read_answers(path, benchmark, reader, form, columns or {})
    found = {}
    for key, row in reader.by_id(reviews.path).items() if reviews else ():
        if key not in answers:
            raise row.error(f"question_id {key} has no answer in {path}")
        _require_same_answer(row, answers[key], key)
        found[key] = _read_review(row, questions[key])
    return Import(run, benchmark, answers, imported_judge(reviews.judge) if reviews else None, found)


def store_import(store: Store, new: Import, replace: bool = False) -> None:
    """All or nothing. Importing again adds what is new, and changes nothing unless `replace`."""
    name, benchmark = new.run.name, new.benchmark
    pictures = current_pictures(store, benchmark, (image for q in benchmark.questions for image in q.images))
    with store.transaction(), hold_run(store, name):
        old = runs.find_run(store, name)
        if old and replace:
            empty_run(store, old)
            if new.judge:
                verdicts.drop_imported_verdicts(store, name, new.judge)
        elif old and old.fingerprint != IMPORTED:
            raise runs.name_taken(store, name, "was answered here, not imported")
        elif old and not is_its_benchmark(store, old, benchmark, pictures, named=True):
            raise runs.name_taken(store, name, f"answers another benchmark ({place_of(store, old)})")
        attach_run(store, new.run, benchmark, pictures)
        if conflict := None if replace else _conflict(store, new):
            raise runs.name_taken(store, name, conflict)
        earlier = [answer.key for answer in runs.run_answers(store, name).values()]
        for question in benchmark.questions:
            if answer := new.answers.get(question.id):
                runs.add_answer(store, name, question, answer)
        runs.delete_unheld(store, earlier)  # rows with the same answer and other columns
        if new.judge:
            held = verdicts.run_verdicts(store, name).get(new.judge, {})
            for question in new.benchmark.questions:
                verdict, known = new.verdicts.get(question.id), held.get(question.id)
                if verdict and (known is None or known.marks != verdict.marks):
                    prompt = prompt_key(run_question(store, name, question.id), new.answers[question.id].text)
                    verdicts.add_verdict(store, new.judge, prompt, verdict, run=name)


def _conflict(store: Store, new: Import) -> str | None:
    held = runs.run_answers(store, new.run.name)
    outdated = {each.answer.key: each for each in retired_answers(store, new.run.name) if each.revivable}
    for key, answer in new.answers.items():
        if key not in held and (retired := outdated.get(answer.key)):  # most likely the same old file
            return f"has retired this very answer to question {key}, since {retired.reason}"
    for key, answer in held.items():
        if key in new.answers and new.answers[key].text != answer.text:
            return f"has another answer to question {key}"
    judged = verdicts.run_verdicts(store, new.run.name).get(new.judge, {}) if new.judge else {}
    for key, verdict in judged.items():
        if verdict.marks and key in new.verdicts and new.verdicts[key].marks != verdict.marks:
            return f"has other marks from this judge for question {key}"
    return None


def _require_same_answer(review: TableRow, answer: StoredAnswer, key: QuestionId) -> None:
    """Where an answer had no id, the scripts write nothing or the question's."""
    ids = {column_name(name): value for name, value in (answer.imported_row or {}).items()}
    reviewed, ours = (as_text(value) for value in (review.columns.get("answer2_id"), ids.get("answer_id")))
    if reviewed and ours and reviewed not in (ours, str(key)):
        raise review.error(
            f"this review is of another answer: its answer2_id is {excerpt(reviewed)}, "
            f"and the answer's id is {excerpt(ours)}; give the reviews that were made of these answers"
        )


def _read_review(row: TableRow, question: Question) -> Verdict:
    category = row.optional_text("category")
    if question.scorer != JUDGE:
        raise row.error(f"question {question.id} is scored by {question.scorer}, and takes no judge's marks")
    if not question.reference:
        raise row.error(
            f"question {question.id} has no reference in the benchmark for these marks to be against"
        )
    if category is not None and category.removeprefix("llava_bench_") != question.category:
        raise row.error(f"the category is {category!r}, but question {question.id} is {question.category!r}")
    content, pair = row.optional_text("content"), row.columns.get("tuple")
    if content is None and pair is None:
        raise row.error('a review needs "tuple" or "content"')
    if pair is not None and not (isinstance(pair, list) and len(pair) == 2):
        raise row.error('"tuple" must be a list of two marks')
    # Heron-Bench's script writes [-1, -1] where it could not read the reply. That is never a mark.
    marks = (valid_marks(*pair) if pair else None) or read_marks(content or "")
    raw = json.dumps(row.values | {"question_id": question.id}, ensure_ascii=False)
    if marks is None:
        return Verdict("failed", raw, content=content, error="the review holds no two marks from 0 to 10")
    return Verdict("marked", raw, marks, content)
