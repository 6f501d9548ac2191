"""`match`, where the reference is a word or a phrase."""

import re
from collections.abc import Sequence

from edge_heron.records.scores import Score
from edge_heron.scoring.rules.outcomes import right, unclear, wrong
from edge_heron.scoring.rules.stance import concluded, denied, hedged
from edge_heron.scoring.rules.words import COLOUR_KANJI, find
from edge_heron.text.folding import content_words, first_sentence
from edge_heron.text.numbers import with_digits

# Only one of a family can be right, so naming another takes the reference back.
_FAMILIES = [
    re.compile(pattern)
    for pattern in (
        r"\b(?:red|blue|green|yellow|black|white|purple|orange|pink|brown|gr[ae]y)\b"
        rf"|[{COLOUR_KANJI}]色?い?|レッド|ブルー|グリーン|イエロー|ピンク|オレンジ色?|グレー",
        r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b|[月火水木金土日]曜日?",
        r"\b(?:left|right)\b|[左右]側?",
    )
]
_CLAUSE_END = re.compile(r"[。.,、;!?\n]| (?:and|but|while|with) ")
_LIST_END = re.compile(r"[。.;:!?]")
_SEPARATOR = re.compile(r",? and |[,、/\n] ?|(?<![ぁ-ゖ])[やと](?![ぁ-ゖ])")
_JOINED = re.compile(r",? and |[,、/・とや \n] ?")
_AGREES = re.compile(r"(?:that's|that is|you're|you are|all) right\Z")
_REACH = 80
_MOST_MENTIONS = 20
Span = tuple[int, int]


def _around(ends: re.Pattern[str], text: str, span: Span) -> tuple[str, str]:
    start, end = span
    return ends.split(text[max(start - _REACH, 0) : start])[-1], ends.split(text[end : end + _REACH])[0]


def _is_in_a_list(text: str, span: Span, own: Sequence[str]) -> bool:
    """Three or more bare candidates, as in "Tokyo, Osaka, Kyoto"."""
    before, after = _around(_LIST_END, text, span)
    after = after.partition("など")[0]
    items = [item for item in _SEPARATOR.split(before + text[span[0] : span[1]] + after) if item]
    bare = [item for item in items if re.fullmatch(r"(?:an? )?[^\sはがをでに]{1,12}(?:です)?", item)]
    others = {item for item in bare if not any(any(find(phrase, item)) for phrase in own)}
    return len(others) >= 2 and len(bare) == len(items)


def _rival(question: str, text: str, span: Span, spans: Sequence[Span]) -> Span | None:
    """Another of the reference's family that is listed with it, or is said of the thing asked about."""
    family = next((f for f in _FAMILIES if f.fullmatch(text[span[0] : span[1]])), None)
    if family is None:
        return None
    asked = set(content_words(question))
    about = set(content_words(" ".join(_around(_CLAUSE_END, text, span))))
    for other in family.finditer(text, max(span[0] - _REACH, 0), span[1] + _REACH):
        start, end = other.span()
        if any(s < end and start < e for s, e in spans) or denied(text, start, end):
            continue
        between = text[min(end, span[1]) : max(start, span[0])].removeprefix("色")
        if _JOINED.fullmatch(between):
            return start, end
        theirs = set(content_words(" ".join(_around(_CLAUSE_END, text, (start, end)))))
        if other[0] not in question and about - asked and theirs & asked and not about & asked:
            return start, end
    return None


def score(question: str, answer: str, phrases: Sequence[str]) -> Score:
    if any(map(str.isdigit, "".join(phrases))):
        answer = with_digits(answer)
    spans = sorted({span for phrase in phrases for span in find(phrase, answer)})[:_MOST_MENTIONS]
    if not spans:
        return wrong("The answer does not hold the reference as a word.", first_sentence(answer))
    asserted = [span for span in spans if not denied(answer, *span)]
    if not asserted:
        return wrong("The answer denies the reference.", first_sentence(answer))
    for span in asserted:
        if _AGREES.search(answer, max(span[0] - 10, 0), span[1]):
            continue
        if hedged(answer, *span) or _is_in_a_list(answer, span, phrases):
            continue
        if concluded(answer, span[0]) or not _rival(question, answer, span, spans):
            return right("The answer holds the reference.", answer[span[0] : span[1]])
    return unclear("The answer names the reference only among other candidates.", first_sentence(answer))
