"""`choice`: which option an answer means, by its letter or by its text."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules.outcomes import right, unclear, wrong
from edge_heron.scoring.rules.stance import concluded, denied, follows, hedged
from edge_heron.scoring.rules.words import find
from edge_heron.text.folding import plain
from edge_heron.text.numbers import with_digits

_LETTER = re.compile(r"(?<![A-Za-z0-9'°])(?<![A-Za-z][-.])[A-Za-z](?![A-Za-z0-9]|['-][A-Za-z]|\.[A-Za-z]\.)")
_OPENING = re.compile(r'(?:^|[\n.:!?("「]) ?\Z')
_WORD = re.compile(r"[AI] (?!(?:is|or|and|because|as|since|seems|would)\b)[a-z0-9]")
_LABEL = re.compile(r"[.):。」]|です|$", re.M)
_ENDS_LINE = re.compile(r"(?:[.)。」]|です)*$", re.M)
_AFTER_LABEL = re.compile(r"[ .):、(「]*")
_JOINED = re.compile(r"[).]? ?(?:[,、/&と]|and) ?\(?[a-z](?![a-z])")


class _Mention(NamedTuple):
    letter: str
    start: int
    end: int


def _by_text(options: Sequence[str], text: str) -> list[_Mention]:
    """An option inside a longer one that is there, as 東京 is in 東京タワー, is not meant."""
    found = [
        _Mention(letter, *span)
        for letter, option in zip(ascii_uppercase, options, strict=False)
        if option
        for span in find(option, text)
    ]
    kept: list[_Mention] = []
    for mention in sorted(found, key=lambda m: (m.start, -m.end)):
        if not kept or mention.end > kept[-1].end:
            kept.append(mention)
    return kept


def _by_letter(letters: str, text: str, lower: str, texts: Sequence[_Mention]) -> list[_Mention]:
    taken = {place for m in texts if m.end - m.start > 1 for place in range(m.start, m.end)}
    found = []
    for match in _LETTER.finditer(text):
        start, end = match.span()
        if match[0].upper() not in letters or start in taken:
            continue
        opens = follows(_OPENING, text, start)
        if match[0].islower():
            is_letter = bool(_LABEL.match(text, end)) and (opens or concluded(lower, start))
        else:
            is_letter = not (_WORD.match(text, start) and (opens or match[0] == "I"))
        if is_letter:
            found.append(_Mention(match[0].upper(), start, end))
    return found


def _meant(text: str, mentions: list[_Mention]) -> list[_Mention]:
    """A stated conclusion, or else an opening that is not the start of a list, outranks the rest."""
    mentions = [m for m in mentions if not denied(text, m.start, m.end)]
    firm = [m for m in mentions if not hedged(text, m.start, m.end) and not _JOINED.match(text, m.end)]
    if stated := [m for m in firm if concluded(text, m.start)]:
        return stated[-1:]
    if firm and (first := firm[0]).start <= 1 and _LABEL.match(text, first.end):
        rivals = [m for m in mentions if m.letter != first.letter and _LABEL.match(text, m.end)]
        if not rivals or [m for m in (first, *rivals) if _ENDS_LINE.match(text, m.end)] == [first]:
            return [first]
    return mentions


def _read(options: Sequence[str], answer: str) -> list[str]:
    """The letters of the options that the answer may mean."""
    letters = ascii_uppercase[: len(options) or None]
    text = plain(answer).replace("İ", "I")  # the one letter that lower case makes longer
    lower = text.lower()
    texts = _by_text(options, lower)
    if meant := _meant(lower, _by_letter(letters, text, lower, texts)):
        gap = _AFTER_LABEL.match(lower, meant[0].end)
        # "B. 京都" is torn between two options if 京都 is A.
        meant += [m for m in texts if gap and m.start == gap.end() and _LABEL.match(lower, m.end)]
    else:
        lower = with_digits(lower)
        meant = _meant(lower, _by_text([with_digits(option) for option in options], lower))
    return sorted({mention.letter for mention in meant})


def _bare(text: str) -> str:
    return plain(text).lower().strip(" 。.")


def score(question: Question, answer: str) -> Score:
    options = [_bare(option) for option in question.options]
    letters = list(ascii_uppercase[: len(options) or None])
    by_text = dict(zip(options, letters, strict=False))
    reference = _bare(question.reference)
    wanted = letter if (letter := reference.strip("()").upper()) in letters else by_text.get(reference)
    if wanted is None:
        return wrong("The reference is none of the options.")
    if not (whole := _bare(answer)):
        return wrong("The answer is empty.")
    if whole.upper() in letters or whole in by_text:
        meant = [whole.upper() if whole.upper() in letters else by_text[whole]]
    else:
        meant = _read(options, answer)
    if not meant:
        return unclear("The answer names none of the options.")
    if len(meant) > 1:
        return unclear("The answer names several options.", ", ".join(meant))
    if meant == [wanted]:
        return right(f"The answer chooses {wanted}, as the reference does.", wanted)
    return wrong(f"The answer chooses {meant[0]}, not {wanted}.", meant[0])
