"""A row's options and reference, in the form that its scorer reads. What cannot be scored is refused."""

import json
import re
import string
import unicodedata
from collections.abc import Sequence

from edge_heron.benchmarks.hub_datasets import CHOICE_PROMPT_JA
from edge_heron.files.row import as_list, as_text, excerpt
from edge_heron.records.questions import JUDGE
from edge_heron.records.schemas import JAPANESE

LETTERS = string.ascii_uppercase
# LLaVA's instruction.
CHOICE_PROMPT_EN = "{question}\n{options}\n\nAnswer with the option's letter from the given choices directly."
_FEWEST_VOTES = 4  # each person is left out in turn, and full marks take three of the others
_SPREADSHEET_DAMAGE = {
    r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|#{3,})": "is a spreadsheet's error",
    r"\d(?:\.\d+)?E\+\d\d": "is a long number that a spreadsheet has cut short",
    r"\d\d?-{0}|{0}-\d\d".format("(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"): (
        "is a date that a spreadsheet has made of something like 3-5"
    ),
}
_LABELLED = re.compile(r"(?:^|(?<=\s))(?:\(([A-Z])\)|([A-Z])[.):：])\s*")


class UnscorableError(ValueError):
    """Its message lacks the row's place, which the caller adds."""


def read_options(cell: object) -> tuple[str, ...]:
    """From a list, or from text with `|` or a line break between them."""
    items = as_list(cell)
    if items is None:
        items = re.split(r"\||\n", cell.strip()) if isinstance(cell, str) else [cell]
    texts = ["" if item is None else _text(item, "an option") for item in items]
    while texts and not texts[-1]:
        texts.pop()
    if len(texts) == 1 or len(texts) > len(LETTERS):
        raise UnscorableError(f"a question takes 2 to {len(LETTERS)} options, not {len(texts)}")
    if "" in texts:
        raise UnscorableError(f"option {LETTERS[texts.index('')]} is empty, but a later one is not")
    return tuple(texts)


def options_inside(question: str, reference: object) -> tuple[str, ...]:
    """Those that a question lists as A, B and so on, if its reference is one of those letters."""
    labels = list(_LABELLED.finditer(question))
    while labels and (labels[0][1] or labels[0][2]) != "A":
        del labels[0]
    letters = [label[1] or label[2] for label in labels]
    if len(letters) < 2 or letters != list(LETTERS[: len(letters)]) or str(reference).strip() not in letters:
        return ()
    ends = [*(label.start() for label in labels[1:]), len(question)]
    texts = (question[label.end() : end] for label, end in zip(labels, ends, strict=True))
    return tuple(text.partition("\n")[0].strip(" ,;、") for text in texts)


def refuse_damage(cell: object, what: str) -> None:
    for pattern, fault in _SPREADSHEET_DAMAGE.items():
        if isinstance(cell, str) and re.fullmatch(pattern, cell.strip()):
            raise UnscorableError(f"{what} {cell.strip()} {fault}; type it again, in a text cell")


def whole_question(question: str, options: Sequence[str], scorer: str, prompt: str | None = None) -> str:
    if prompt is None and scorer == "choice":
        prompt = CHOICE_PROMPT_JA if JAPANESE.search(question) else CHOICE_PROMPT_EN
    lettered = "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, options, strict=False))
    default = "{question}\n{options}" if options else "{question}"
    return (prompt or default).format(question=question, options=lettered)


def read_reference(cell: object, scorer: str, options: Sequence[str] = ()) -> str:
    if scorer == "choice" and not options:
        raise UnscorableError('the scorer choice needs options, in columns A, B and so on, or in "options"')
    if is_blank(cell):
        if scorer != JUDGE:
            raise UnscorableError(f"the reference is empty, and the scorer {scorer} needs one")
        return ""
    if not options:
        refuse_damage(cell, "the reference")
    if scorer == "fields":
        return _json_object(cell)
    if scorer in ("match", "vqa"):
        return _several(cell, scorer)
    text = _text(cell, "the reference")
    return _letter(text, options) if scorer == "choice" else text


def letter_at(cell: object, options: Sequence[str]) -> str:
    """From an option's position, counted from 0."""
    text = _text(cell, "the answer's index").removesuffix(".0")
    if text not in map(str, range(len(options))):
        raise UnscorableError(f"the answer's index is {excerpt(text)!r}, not from 0 to {len(options) - 1}")
    return LETTERS[int(text)]


def is_blank(cell: object) -> bool:
    text = as_text(cell)
    return cell is None or cell == [] or (text is not None and not text.strip())


def is_json_object(cell: object) -> bool:
    """Or is meant as one, so that a slip in it is reported. A set such as {1, 2} is not."""
    return isinstance(cell, dict) or (
        isinstance(cell, str) and bool(re.match(r"""\s*\{\s*["'“][^\n]*?:""", cell))
    )


def _text(cell: object, what: str) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if (text := as_text(cell)) is None:
        raise UnscorableError(f"{what} must be text or a number, not {excerpt(cell)}")
    return text.strip()


def _letter(reference: str, options: Sequence[str]) -> str:
    """A letter wins over an option that reads like one, as it does in every published table."""
    letters, wanted = LETTERS[: len(options)], _folded(reference)
    if len(wanted) == 1 and wanted.upper() in letters:
        return wanted.upper()
    pairs = list(zip(letters, options, strict=True))
    found = (
        [letter for letter, text in pairs if text == reference]
        or [letter for letter, text in pairs if _folded(text) == wanted]
        or [
            letter
            for letter, text in pairs
            if re.fullmatch(rf"\(?{letter.lower()}[.):]\s*({re.escape(_folded(text))})?", wanted)
        ]
    )
    if len(found) > 1:
        raise UnscorableError(f"the reference is the text of both {found[0]} and {found[1]}; give its letter")
    if not found:
        remedy = "; if it counts from 0, name its column with `columns` answer_index=NAME"
        raise UnscorableError(
            f"the reference {excerpt(reference)!r} is neither a letter from A to {letters[-1]} "
            f"nor an option's text{remedy if wanted.isdigit() else ''}"
        )
    return found[0]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _several(cell: object, scorer: str) -> str:
    items = as_list(cell)
    if isinstance(cell, str) and not (items and all(isinstance(item, str) for item in items)):
        items = None  # "[1, 2]" may be the answer itself
    if items is None:
        answers = re.split("[|｜]", _text(cell, "the reference"))
    else:  # VQA v2 has a record for each person
        people = [item.get("answer", item) if isinstance(item, dict) else item for item in items]
        answers = [_text(answer, "an answer").replace("|", " ") for answer in people]
    answers = [answer.strip() for answer in answers if answer.strip()]
    if not answers:
        raise UnscorableError(f"the reference is empty, and the scorer {scorer} needs one")
    for answer in answers if scorer == "match" else ():
        if (date := re.fullmatch(r"0?(1[012]|[1-9])/0?(1[012]|[1-9])/\d{4}", answer)) and date[1] != date[2]:
            raise UnscorableError(f"the date {answer} may be day first or month first; put the year first")
    if scorer == "vqa" and len(answers) < _FEWEST_VOTES:
        raise UnscorableError(
            f"the scorer vqa needs the answers of {_FEWEST_VOTES} or more people, with | between them; "
            "for one right answer, use match"
        )
    return "|".join(answers)


def _json_object(cell: object) -> str:
    try:
        value = json.loads(cell) if isinstance(cell, str) else cell
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
        text.encode()
    except (ValueError, TypeError, RecursionError):
        value = text = ""
    if not isinstance(value, dict) or not value:
        raise UnscorableError(
            f"the scorer fields needs a JSON object as the reference, not {excerpt(cell)!r}"
        )
    return text
