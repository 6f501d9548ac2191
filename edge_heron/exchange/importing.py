"""Taking in answers and verdicts that were made elsewhere, in Heron-Bench's file formats."""

import dataclasses
import json
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from edge_heron.benchmarks.benchmark import COCO_PREFIX, Benchmark
from edge_heron.benchmarks.layouts import JAPANESE_COLUMNS
from edge_heron.events import Listener, Notice, ignore
from edge_heron.exchange.answer_columns import answer_column
from edge_heron.files.row import TableRow, column_name
from edge_heron.files.tables import TableReader
from edge_heron.judge.marks import read_marks, valid_marks
from edge_heron.records.answers import Decoding
from edge_heron.records.judges import Judge, imported_judge
from edge_heron.records.prompts import prompt_key
from edge_heron.records.questions import Question, QuestionId
from edge_heron.records.runs import IMPORTED, ModelInfo, Run, StoredAnswer
from edge_heron.records.verdicts import Verdict
from edge_heron.store import runs, verdicts
from edge_heron.store.database import Store
from edge_heron.store.questions import run_question
from edge_heron.store.rubrics import register_benchmark
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key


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
) -> Import:
    reader = TableReader(on_event, encoding)
    run = Run(name, benchmark.key, benchmark.name, IMPORTED, ModelInfo(source=path.name), Decoding())
    questions = {question.id: question for question in benchmark.questions}
    rows, answers, mismatched = reader.by_id(path), {}, []
    for key, row in rows.items():
        if key not in questions:
            raise row.error(f"question_id {key} is not in the benchmark {benchmark.name}")
    column = answer_column(rows, benchmark)
    for key, row in rows.items():
        answers[key] = _read_answer(row, questions[key], column)
        prompt = row.columns.get("prompt", row.columns.get("input_text"))
        wordings = (questions[key].text, benchmark.english.get(key, questions[key].text))
        if isinstance(prompt, str) and prompt and not any(text.strip() in prompt for text in wordings):
            mismatched.append(row.place)
    if mismatched:
        on_event(
            Notice(
                f"Warning: the prompts of {len(mismatched)} answers do not hold their question (first: "
                f"{mismatched[0]}); are they answers to {benchmark.name}?"
            )
        )
    found = {}
    for key, row in reader.by_id(reviews.path).items() if reviews else ():
        if key not in answers:
            raise row.error(f"question_id {key} has no answer in {path}")
        found[key] = _read_review(row, questions[key])
    return Import(run, benchmark, answers, imported_judge(reviews.judge) if reviews else None, found)


def store_import(store: Store, new: Import, replace: bool = False) -> None:
    """All or nothing. Importing again adds what is new, and changes nothing unless `replace`."""
    name = new.run.name
    with store.transaction():
        key = register_benchmark(store, new.benchmark, [name])
        new = dataclasses.replace(new, run=dataclasses.replace(new.run, benchmark=key))
        if replace:
            runs.drop_answers(store, name, runs.run_answers(store, name))
            if new.judge:
                verdicts.drop_imported_verdicts(store, name, new.judge)
        elif conflict := _conflict(store, new):
            raise EdgeHeronError(
                f"the run {name!r} in {store.path} {conflict}; choose another `name`, or pass `replace=True`"
            )
        runs.save_run(store, new.run)
        for question in new.benchmark.questions:
            if answer := new.answers.get(question.id):
                runs.add_answer(store, name, question, answer)
        if new.judge:
            held = verdicts.run_verdicts(store, name).get(new.judge, {})
            for question in new.benchmark.questions:
                verdict, old = new.verdicts.get(question.id), held.get(question.id)
                if verdict and (old is None or old.marks != verdict.marks):
                    prompt = prompt_key(run_question(store, name, question.id), new.answers[question.id].text)
                    verdicts.add_verdict(store, new.judge, prompt, verdict, run=name)


def _conflict(store: Store, new: Import) -> str | None:
    old = runs.find_run(store, new.run.name)
    if old is None:
        return None
    if old.fingerprint != IMPORTED:
        return "was answered here, not imported"
    if old.benchmark != new.run.benchmark:
        return f"answers another benchmark, or another version of it ({old.benchmark_name})"
    for key, answer in runs.run_answers(store, old.name).items():
        if key in new.answers and new.answers[key].text != answer.text:
            return f"has another answer to question {key}"
    for key, verdict in (
        verdicts.run_verdicts(store, old.name).get(new.judge, {}) if new.judge else {}
    ).items():
        if verdict.marks and key in new.verdicts and new.verdicts[key].marks != verdict.marks:
            return f"has other marks from this judge for question {key}"
    return None


def _read_answer(row: TableRow, question: Question, column: str) -> StoredAnswer:
    image = row.columns.get("images", row.columns.get("image"))
    if isinstance(image, str) and image and _stem(image) != _stem(question.image):
        raise row.error(f"this answer is about {image}, but question {question.id} is about {question.image}")
    # What `export` gives back has the answer in "text", and nothing that could be taken for it.
    rivals = ("text", *JAPANESE_COLUMNS, *(() if column == "text" else ("answer", "prompt")))
    text = row.text(column, may_be_blank=True)
    values = {
        name: value for name, value in row.values.items() if column_name(name) not in (*rivals, "question_id")
    }
    values = {
        "question_id": question.id,
        **values,
        **({} if column == "text" else {"prompt": question.text}),
        "text": text,
    }
    return StoredAnswer(content_key(IMPORTED, values), text, imported_row=values)


def _stem(image: str) -> str:
    return unicodedata.normalize("NFC", PureWindowsPath(image).stem).removeprefix(COCO_PREFIX).casefold()


def _read_review(row: TableRow, question: Question) -> Verdict:
    category = row.optional_text("category")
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
