"""`choice`: which option an answer means, by its letter or by its text."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules import kinds
from edge_heron.scoring.rules.conclusion import STATES, AnswerText, Mention
from edge_heron.scoring.rules.outcomes import right, unclear, wrong
from edge_heron.scoring.rules.words import find
from edge_heron.text.folding import plain
from edge_heron.text.language import tr
from edge_heron.text.numbers import with_digits

_LETTER = re.compile(
    r"(?<![A-Za-z0-9'°])(?<![A-Za-z][-.])"
    r"(?:(?![AI] (?!(?:is|or|and|because|as|since|has)\b)[a-z0-9])[A-Z]|[a-z](?=[.():。」]|です|$))"
    r"(?![A-Za-z0-9]|['-][A-Za-z]|\.[A-Za-z]\.)",
    re.M,
)
_AFTER_LETTER = re.compile(r"[ .):、(「の-]*")


def _mentions(options: Sequence[str], text: str) -> list[Mention]:
    """A letter takes in its own option's text after it. An option inside a longer one is not meant."""
    by_letter = dict(zip(ascii_uppercase, options, strict=False))
    lower = text.lower()
    texts = {key: each for key, each in by_letter.items() if not re.fullmatch(r"\(?[a-z]?\)?", each)}
    found = [Mention(key, *span) for key, each in texts.items() for span in find(each, lower)]
    ends = {(mention.value, mention.start): mention.end for mention in found}
    letters = []
    for letter in _LETTER.finditer(text):
        if (key := letter[0].upper()) in by_letter or not options:
            gap = _AFTER_LETTER.match(lower, letter.end())
            assert gap
            own = by_letter.get(key, "").lstrip("(")
            end = gap.end() + len(own) if own and lower.startswith(own, gap.end()) else letter.end()
            stops = (ends[other, gap.end()] for other in texts if (other, gap.end()) in ends)
            if any(not lower.startswith(" ", stop) for stop in stops):
                end = max(end, gap.end())  # the full stop in "B. 京都" ends no sentence
            letters.append(Mention(key, letter.start(), max(end, ends.get((key, gap.end()), 0))))
    kept: list[Mention] = []
    for mention in sorted(letters + found, key=lambda m: (m.start, -m.end)):
        if not kept or mention.end > kept[-1].end:
            kept.append(mention)
    return kept


def _bare(text: str) -> str:
    return plain(text).lower().strip(" 。.")


def score(question: Question, answer: str) -> Score:
    options = [_bare(option) for option in question.options]
    letters = list(ascii_uppercase[: len(options) or None])
    by_text = dict(zip(options, letters, strict=False))
    reference = _bare(question.reference)
    wanted = letter if (letter := reference.strip("()").upper()) in letters else by_text.get(reference)
    if wanted is None:
        return wrong(tr("The reference is none of the options."))
    if not (whole := _bare(answer)):
        return wrong(tr("The answer is empty."))
    meant = letter if (letter := whole.strip("()").upper()) in letters else by_text.get(whole)
    if not meant:
        text = plain(answer).replace("İ", "I")  # the one letter that lower case makes longer
        if markers := list(STATES.finditer(text.lower())):  # the working before it decides nothing
            text = text[text.rfind("\n", 0, markers[-1].start()) + 1 :]
        if not text.isascii() or not re.search(r"\b[B-HJ-Z]\b|\(A\)", text):
            text, options = with_digits(text), [with_digits(option) for option in options]
        asked = plain(question.text).lower()
        mentions = _mentions(options, text)
        if not mentions and sorted(options) == ["no", "yes"]:  # it may say the question over again
            said = kinds.yes_or_no(asked, text.lower(), "yes").mentions
            mentions = [m._replace(value=by_text["yes" if m.value == kinds.RIGHT else "no"]) for m in said]
        read = AnswerText(asked, text.lower(), mentions, "option")
        if not (conclusion := read.conclusion()):
            named = ", ".join(sorted({mention.value for mention in read.mentions}))
            if named:
                return unclear(tr("The answer does not plainly choose one option."), named)
            return unclear(tr("The answer names none of the options."))
        meant = conclusion.value
    if meant == wanted:
        return right(tr("The answer chooses {wanted}, as the reference does.", wanted=wanted), wanted)
    return wrong(tr("The answer chooses {meant}, not {wanted}.", meant=meant, wanted=wanted), meant)
