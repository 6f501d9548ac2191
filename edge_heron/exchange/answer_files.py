"""Reading a file of answers that were made elsewhere."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from edge_heron.benchmarks.benchmark import COCO_PREFIX, Benchmark
from edge_heron.benchmarks.layouts import JAPANESE_COLUMNS
from edge_heron.events import Notice
from edge_heron.exchange.formats import FORMATS, PREDICTIONS
from edge_heron.files.row import TableRow, as_text, column_name, excerpt, listed
from edge_heron.files.tables import TableReader
from edge_heron.records.questions import JUDGE, Question, QuestionId
from edge_heron.records.runs import IMPORTED, StoredAnswer
from edge_heron.text.reasoning import split_reasoning
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_TEXTS = ("text", *JAPANESE_COLUMNS)
_VLMEVALKIT_FAILURE = "Failed to obtain answer via API"


def read_answers(
    path: Path, benchmark: Benchmark, reader: TableReader, form: str | None, columns: Mapping[str, str]
) -> dict[QuestionId, StoredAnswer]:
    """`columns` may name those of the `id` and the `answer`."""
    form, column, rows = _read_rows(path, benchmark, reader, form, columns)
    questions = {question.id: question for question in benchmark.questions}
    answers, failed, mismatched = {}, [], []
    prompts = 0
    for key, row in rows.items():
        if form not in ("vlmevalkit", "lmms-eval"):  # which have their own names for images
            _require_image(row, questions[key])
        if answer := _answer(row, questions[key], column):
            answers[key] = answer
        else:
            failed.append(row.place)
        prompt = next((row.columns[name] for name in FORMATS[form].asked if name in row.columns), None)
        if isinstance(prompt, str) and prompt:
            prompts += 1
            english = benchmark.english.get(key)
            if not _holds_question(prompt, questions[key]) and not (english and english.strip() in prompt):
                mismatched.append(row.place)
    if not answers:
        raise EdgeHeronError(f"{path} holds no answers, only unfinished reasoning or failed requests")
    if 2 * len(mismatched) > prompts:
        raise EdgeHeronError(
            f"{path} does not answer {benchmark.name}: {len(mismatched)} of its {prompts} prompts "
            f"do not hold the question with their id (first: {mismatched[0]}); "
            "check the benchmark and the ids"
        )
    if failed:
        what = "unfinished reasoning or a failed request"
        reader.on_event(Notice(f"Left out {len(failed)} rows that hold only {what} (first: {failed[0]})"))
    if mismatched:
        reader.on_event(
            Notice(
                f"Warning: the prompts of {len(mismatched)} answers do not hold their question (first: "
                f"{mismatched[0]}); are they answers to {benchmark.name}?"
            )
        )
    return answers


def _read_rows(
    path: Path, benchmark: Benchmark, reader: TableReader, form: str | None, columns: Mapping[str, str]
) -> tuple[str, str, dict[QuestionId, TableRow]]:
    """The format, the answers' column and the rows by question.

    A column is chosen for the whole file, so that a row which lacks its answer is an error, not another text.
    """
    if form is not None and form not in FORMATS:
        raise EdgeHeronError(f"`format` must be one of {', '.join(FORMATS)}")
    given = {role: (column_name(name),) for role, name in columns.items()}
    ids = given.get("id") or (FORMATS[form].ids if form else ("question_id", "id", "index", "doc_id"))
    table = [_with_doc_ids(row) for row in reader.rows(path, [ids])]
    present = dict.fromkeys(name for row in table for name in row.columns)
    form = form or _other_tools_format(present)
    if form and "id" not in given:
        ids = FORMATS[form].ids
    if form == "vlmevalkit" and "id" not in given:  # a data set's own ids come before its `index`, as in ours
        ids = ("id", "question_id", *ids)
    id_column = _first_of(ids, present, path, "id")
    rows = reader.keyed(table, id_column)
    if id_column == "doc_id" and "id" not in given:
        rows = _by_question(rows, benchmark)
    rows = {key: row for key, row in rows.items() if key not in benchmark.left_out}
    known = {question.id for question in benchmark.questions}
    for key, row in rows.items():
        if key not in known:
            raise row.error(f"{id_column} {excerpt(key)} is not in the benchmark {benchmark.name}")
    if "answer" in given:
        return form or "heron", _first_of(given["answer"], present, path, "answer"), rows
    form = form or _question_id_format(rows, present, benchmark)
    names = (_heron_column(rows, present, benchmark),) if form == "heron" else FORMATS[form].answers
    column = _first_of(names, present, path, "answer")
    if rivals := [name for name in (*_TEXTS, "answer", *PREDICTIONS) if name in present and name != column]:
        reader.on_event(
            Notice(
                f'{path}: took the answers from "{column}", as the format {form} has them, and ignored '
                f"{listed(rivals)}; `columns` answer=NAME chooses another"
            )
        )
    return form, column, rows


def _with_doc_ids(row: TableRow) -> TableRow:
    """lmms-eval may log the data set's own row as `doc`; its cells can then be named as `doc.id`."""
    if "doc_id" not in row.columns or not isinstance(doc := row.columns.get("doc"), dict):
        return row
    return replace(
        row, values=row.values | {f"doc.{name}": doc[name] for name in doc if "id" in name.lower()}
    )


def _first_of(names: Sequence[str], present: Collection[str], path: Path, role: str) -> str:
    if found := next((name for name in names if name in present), None):
        return found
    raise EdgeHeronError(
        f'{path} has no column "{names[0]}"; it has {listed(present)}. Give `columns` {role}=NAME'
    )


def _answer(row: TableRow, question: Question, column: str) -> StoredAnswer | None:
    """None where the row records a failure."""
    cell = row.columns.get(column)
    while column in FORMATS["lmms-eval"].answers and isinstance(cell, list) and len(cell) == 1:
        (cell,) = cell
    whole = as_text(cell)
    split = split_reasoning(row.text(column) if whole is None else whole)
    if (
        split.unfinished
        or (split.reasoning and not split.reply)
        or split.reply.startswith(_VLMEVALKIT_FAILURE)
    ):
        return None
    # What `export` gives back has the answer in "text", and nothing that could be taken for it.
    rivals = (*_TEXTS, "question_id", *(() if column == "text" else (column, "answer", "prompt", "resps")))
    values = {
        "question_id": question.id,
        **{name: value for name, value in row.values.items() if column_name(name) not in rivals},
        **({} if column == "text" else {"prompt": question.text}),
        **({"thought": split.reasoning} if split.reasoning else {}),
        "text": split.reply,
    }
    return StoredAnswer(content_key(IMPORTED, values), split.reply, imported_row=values)


def _require_image(row: TableRow, question: Question) -> None:
    image = row.columns.get("images", row.columns.get("image"))
    if isinstance(image, str) and image and _stem(image) not in map(_stem, question.images):
        raise row.error(
            f"this answer is about {excerpt(image)}, but question {question.id} is about {question.image}"
        )


def _stem(image: str) -> str:
    return unicodedata.normalize("NFC", PureWindowsPath(image).stem).removeprefix(COCO_PREFIX).casefold()


def _by_question(rows: Mapping[QuestionId, TableRow], benchmark: Benchmark) -> dict[QuestionId, TableRow]:
    """From rows by `doc_id`, which a table made by hand may have taken as its ids. The prompts decide."""
    by_id = {question.id: question for question in benchmark.questions}
    by_position: dict[QuestionId, Question] = dict(enumerate(benchmark.questions))
    readings = {
        tuple(questions[key].id for key in rows)
        for questions in (by_position, by_id)
        if all(key in questions and _fits(row, questions[key]) for key, row in rows.items())
    }
    if len(readings) != 1:
        how = "fit both the ids and the order" if readings else "fit neither the ids nor the order"
        raise EdgeHeronError(
            f"{next(iter(rows.values())).path}: its doc_id and prompts {how} of the questions in "
            f"{benchmark.name}; name a column of their ids with `columns` id=NAME"
        )
    return dict(zip(readings.pop(), rows.values(), strict=True))


def _fits(row: TableRow, question: Question) -> bool:
    prompt = row.columns.get("input")
    return not isinstance(prompt, str) or not prompt or _holds_question(prompt, question)


def _holds_question(prompt: str, question: Question) -> bool:
    """Each program words the options, the instruction and the places of images in its own way."""
    if question.scorer == JUDGE:
        return question.text.strip() in prompt
    lines = (
        question.text.rpartition("\nA. ")[0].split("\n")
        if question.options
        else question.text.split("\n")[:1]
    )
    return all(piece.strip() in prompt for piece in re.split(r"<image ?\d*>", lines[-1]))


def _other_tools_format(present: Collection[str]) -> str | None:
    """These two are known by their header alone. The others share `question_id`."""
    if "doc_id" in present and not {*FORMATS["lmms-eval"].answers}.isdisjoint(present):
        return "lmms-eval"
    # VLMEvalKit keeps a data set's own columns, which may include an id; a file with "text" is an export.
    is_an_export = "question_id" in present and "text" in present
    if "index" in present and "prediction" in present and not is_an_export:
        return "vlmevalkit"
    return None


def _question_id_format(
    rows: Mapping[QuestionId, TableRow], present: Collection[str], benchmark: Benchmark
) -> str:
    """The answers are in `text`, unless that is the question. `answer` is last: it is often the key."""
    if "input_text" in present and "text" in present:
        return "llm-jp-eval-mm"
    questions = {question.id: question for question in benchmark.questions}
    # LLaVA-Bench's scripts add the answer to the question's own row, so only the words tell the two apart.
    wordings = {key: (questions[key].text, benchmark.english.get(key, ...)) for key in rows}
    holds_questions = _mostly(
        [any(row.columns.get(name) in wordings[key] for name in _TEXTS) for key, row in rows.items()]
    )
    if any(name in present for name in _TEXTS) and not holds_questions:
        return "heron"
    holds_key = _mostly([row.columns.get("answer") == questions[key].reference for key, row in rows.items()])
    if "prediction" in present or (
        any(name in present for name in PREDICTIONS) and (holds_key or "answer" not in present)
    ):
        return "predictions"
    if "answer" in present and "input_text" not in present:
        return "llava"
    if holds_questions and "category" in present:
        path = next(iter(rows.values())).path
        raise EdgeHeronError(f'{path} holds the questions, not answers; put each answer in "text"')
    return "heron"


def _heron_column(rows: Mapping[QuestionId, TableRow], present: Collection[str], benchmark: Benchmark) -> str:
    """A translated file keeps its Japanese beside an English `text`."""
    path, english = next(iter(rows.values())).path, benchmark.english
    japanese = next((name for name in JAPANESE_COLUMNS if name in present), None)
    if japanese and benchmark.language != "en":
        return japanese
    if japanese and "text" not in present:
        raise EdgeHeronError(f"{path} holds Japanese answers, and {benchmark.name} is in English")
    if _mostly([row.columns.get("prompt") == english.get(key, ...) for key, row in rows.items()]):
        raise EdgeHeronError(f"{path} answers the English questions, and {benchmark.name} is in Japanese")
    return "text"


def _mostly(findings: Sequence[bool]) -> bool:
    return 2 * sum(findings) > len(findings)
