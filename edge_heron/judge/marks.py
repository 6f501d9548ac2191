"""Reading the two marks out of a judge's reply. What is ambiguous is refused, never guessed."""

import re
import unicodedata

from edge_heron.records.verdicts import Marks

_MARK = r"([0-9]{1,3}(?:\.[0-9]{1,4})?)(?: ?/ ?10)?"
_HEADING = r"(?:(?:overall |final )?(?:scores?|ratings?|output)|スコア|評価|点数) ?: ?"
# A comma must have a space beside it: "7,5" may be one decimal.
_PAIR = re.compile(rf"(?:{_HEADING})?[(\[]? ?{_MARK}(?: ?, | ,| ?、 ?| ){_MARK} ?[)\]]?\.?", re.IGNORECASE)
_LABEL = r"(?:assistant|アシスタント) ?{}(?:'s)?(?: score)? ?: ?(?:score ?: ?)?"
_LABELLED = [
    re.compile(rf"(?:- )?{_LABEL.format(number)}{_MARK}点?(?: ?\([^0-9].*\))?\.?", re.IGNORECASE)
    for number in (1, 2)
]
_BEFORE_SECOND_LABEL = re.compile(rf"[,;、]? ?(?={_LABEL.format(2)})", re.IGNORECASE)


def valid_marks(reference: object, answer: object) -> Marks | None:
    """The rubric asks for 1 to 10. Judges also give 0, and dropping it would flatter the worst answers."""
    if not isinstance(reference, int | float) or not isinstance(answer, int | float):
        return None
    if (
        isinstance(reference, bool)
        or isinstance(answer, bool)
        or not (0 <= reference <= 10 and 0 <= answer <= 10)
    ):
        return None
    return Marks(float(reference), float(answer))


def read_marks(content: str) -> Marks | None:
    """The rubric asks for a first line of two numbers. Failing that, all marks in the reply must agree."""
    lines = [line for line in map(_plain, content.split("\n")) if line]
    if lines and (first := _PAIR.fullmatch(lines[0])):
        return valid_marks(float(first[1]), float(first[2]))
    marks: tuple[set[float], set[float]] = (set(), set())
    for number, line in enumerate(lines, 1):
        # Amid prose, a bare pair could be anything, such as a point in the image.
        if (pair := _PAIR.fullmatch(line)) and (":" in line or number == len(lines)):
            marks[0].add(float(pair[1]))
            marks[1].add(float(pair[2]))
        for part in _BEFORE_SECOND_LABEL.split(line):
            for found, pattern in zip(marks, _LABELLED, strict=True):
                if labelled := pattern.fullmatch(part):
                    found.add(float(labelled[1]))
    return valid_marks(*marks[0], *marks[1]) if len(marks[0]) == len(marks[1]) == 1 else None


def _plain(line: str) -> str:
    """Without Markdown, full-width forms or runs of white space."""
    line = unicodedata.normalize("NFKC", line.replace("，", "、"))
    line = re.sub(r"^\s*(```\w*\s*$|#+ )", "", line)
    # Only at a word's edge: "1*0" must not become 10.
    line = re.sub(r"(?<![0-9.*`_])[*`_]+|[*`_]+(?![0-9*`_]|\.[0-9])", "", line)
    return " ".join(line.split())
