"""For each kind of reference, the values of that kind in an answer. Texts are plain and in lower case."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from edge_heron.records.schemas import JAPANESE
from edge_heron.scoring.rules.conclusion import DOUBT, STATES, Kind, Mention, clauses
from edge_heron.scoring.rules.words import COLOUR_KANJI, find
from edge_heron.text.amounts import Amount, amounts, as_amount, same_amount
from edge_heron.text.folding import KANJI, KATAKANA, SENTENCE_END, YES_OR_NO, content_words
from edge_heron.text.moments import Moment, in_western_years, moments
from edge_heron.text.numbers import in_digits, numbers, with_digits

RIGHT, PERHAPS, OTHER = "=", "?", "other"
"""A mention's value, if it is the reference, may be the reference, or is some other word."""
_ALONE = r"(?= ?(?:[^\w ]|$|です|(?:or|and|it|there|this|the|i)\b))"
_YES = re.compile(
    rf"\byes\b|(?<![^\Wはかと])(?:はい|ええ|うん|そう|その通り|yeah|yep|true|correct){_ALONE}", re.M
)
_NO = re.compile(rf"いいえ|(?<!\w)(?:no|nope|false|incorrect|いえ|違います){_ALONE}", re.M)
_NEGATIVE = re.compile(r"\b(?:not|no|cannot|never|nobody|none)\b|n't|ません|な[いく]|[な無]し")
_BARE = re.compile(
    r" ?(?:it|there|they|he|she)(?: is| are| does| do|'s)(?: not|n't)?"
    r"|(?:[誰何]も|特に)?(?:い|あり)ま(?:す|せん)"
)
_ASKING = re.compile(r"[^。.?\n]*(?:\?|か(?=。|$))", re.M)
_NONE = re.compile("none|いません|^ありません")
_UNIT = re.compile(rf" ?[a-zμ{KATAKANA}]+")
_OTHER_NOTATION = re.compile(r"\d(?:/\d|,\d\d?(?!\d)|分の|割\d)|\$[\d.]+[kmb]\b|dozen|half|quarter|半分")
_COUNTS = re.compile(r"何(?![度キ])(?=\w)|いくつ|how many")
_FAMILIES = (  # only one of a family can be right
    r"\b(?:red|blue|green|yellow|black|white|purple|orange|pink|brown|grey|silver|navy|beige)\b"
    r"|(?:レッド|ブルー|グリーン|イエロー|ピンク|オレンジ|グレー|シルバー|ベージュ)色?"
    rf"|(?<![{KANJI}])[{COLOUR_KANJI}](?:色い?|い|(?![{KANJI}]))",
    r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b|[月火水木金土日]曜日?",
    r"\b(?:left|right)\b|[左右]側?",
)
_OFFERED = re.compile(
    r"(\w+),? or (?:on )?(?:the |an? )?(\w+)|([^、はが。]+?)(?:と|(?:です)?か、)(\w+?)(?=[、はがのでか])"
)
_NAMED = re.compile(
    rf"\b[a-z]+(?: [a-z]+)?(?<!ing)(?<!ed)(?= is\b| has\b|$)"
    rf"|(?:[{KANJI}{KATAKANA}]+|(?<![^はが])[ぁ-ゖ]{{2,5}}?)(?=です|でし|だ|の方|が|$)"
)


@dataclass(frozen=True)
class Found:
    question: str
    text: str
    """The answer, perhaps rewritten. The mentions point into it."""
    mentions: Sequence[Mention]
    may_be_reworded: bool = False
    """With no mention of the reference, the answer could still be right."""
    kind: Kind = "word"
    extract: Callable[[str], str] = str
    """What reports show of a mention."""


def yes_or_no(question: str, answer: str, wanted: str) -> Found:
    """By the word itself, or by a clause that says the question or its opposite: "it is not open"."""
    asked = found[0] if (found := _ASKING.search(question[:400])) else question
    about = content_words(asked)
    said = [(word is _YES, *each.span()) for word in (_YES, _NO) for each in word.finditer(answer)]
    starts = {start for _, start, _ in said}
    restated = []
    for start, clause in clauses(answer):
        own = content_words(clause)
        negatives = len(_NEGATIVE.findall(clause))
        says_it = (own and own[-1] in about[-1 - bool(own[1:]) :] and {*own} <= {*about}) or _BARE.fullmatch(
            clause
        )
        end = start + len(clause)
        if says_it and negatives < 2 and not DOUBT.search(clause) and starts.isdisjoint(range(start, end)):
            restated.append((not negatives, start, end))
    if not _NEGATIVE.search(asked):
        said += restated
    elif wanted not in ("yes", "no", "はい", "いいえ"):  # はい would agree with "there is none"
        said = restated
    mentions = [Mention(RIGHT if yes == YES_OR_NO[wanted] else "not", *span) for yes, *span in said]
    return Found(question, answer, mentions, may_be_reworded=True)


def _moment_value(given: Moment, wanted: Moment, written: str) -> str:
    another = f"{given.value} {given.detail}"
    if given.value != wanted.value:
        return another
    if wanted.detail is None:  # with no a.m. or p.m., 3:00 is taken for either, and 9:00 for the morning
        is_late = wanted.kind == "time" and given.detail and wanted.value[0] > 4
        return RIGHT if not is_late else another if written.startswith(str(wanted.value[0] + 12)) else PERHAPS
    if given.detail is None:
        return PERHAPS if wanted.detail else RIGHT
    return RIGHT if given.detail == wanted.detail else another


def moment(question: str, answer: str, wanted: Moment) -> Found:
    question, answer = (in_western_years(with_digits(text)) for text in (question, answer))
    found = [each for each in moments(answer) if each.kind == wanted.kind]
    asked = {each.value for each in moments(question)}
    own = [each for each in found if each.value not in asked] or found
    mentions = [Mention(_moment_value(m, wanted, answer[m.start : m.end]), m.start, m.end) for m in own]
    return Found(question, answer, mentions, not found and any(map(str.isdigit, answer)), "measure")


def _digits(text: str) -> str:
    return "".join(in_digits(given.value) for given, *_ in amounts(text.lower())[:1])


def amount(question: str, answer: str, wanted: Amount) -> Found:
    """Numbers from the question, and those of another measure than the one asked for, are set aside."""
    answer = re.sub(r"[1一]\wも(?=\w{0,8}(?:ません|ない))", "", in_western_years(answer))
    if not (wanted.measure or wanted.counter) and "何" in question:  # 何階 asks for floors
        wanted = as_amount(in_digits(wanted.value) + question.partition("何")[2][:1]) or wanted
    asked = {given for given, *_ in amounts(question)}
    every = amounts(answer)
    own = [each for each in every if each[0] not in asked] or (every if len(every) == 1 else [])
    is_count = bool(not wanted.measure and _COUNTS.search(question))
    if (wanted.measure or is_count) and any(given.measure == wanted.measure for given, *_ in own):
        own = [each for each in own if each[0].measure == wanted.measure or each[0] == Amount(each[0].value)]
    mentions = []
    for given, start, end in own:
        unit = _UNIT.match(answer, end) if wanted.size and not given.size else None
        value = PERHAPS if unit and content_words(unit[0]) else RIGHT  # a unit that is not known
        if not same_amount(given, wanted):
            low, high = sorted((given.value, wanted.value))
            is_share = "percent" in (given.measure, wanted.measure) and high == 100 * low
            is_unread = _OTHER_NOTATION.search(answer, start, end + 4)
            value = PERHAPS if is_share or is_unread else in_digits(given.value)
        mentions.append(Mention(value, start, end))
    about = set(content_words(question))
    for start, clause in clauses(answer) if not wanted.measure else ():  # "there are no dogs"
        said = set(content_words(clause))
        if (
            _NEGATIVE.search(clause)
            and said <= about
            and (said or _NONE.search(clause))
            and not amounts(clause)
        ):
            mentions.append(Mention("0" if wanted.value else RIGHT, start, start + len(clause)))
    may_be_right = (
        (len(own) > 1 and sum(given.value for given, *_ in own) == wanted.value)
        or any(same_amount(given, wanted) for given, *_ in every)
        or any(number.weak and number.value == wanted.value for number in numbers(answer))
        or bool(_OTHER_NOTATION.search(answer))
        or bool(not wanted.value and _NEGATIVE.search(answer))
    )
    is_count = is_count and _is_japanese(question) == _is_japanese(answer)
    return Found(question, answer, mentions, may_be_right, "count" if is_count else "measure", _digits)


def words(question: str, answer: str, phrases: Sequence[str]) -> Found:
    if any(map(str.isdigit, "".join(phrases))):
        answer = in_western_years(with_digits(answer))
    answer = re.sub(r"(?<=\()[月火水木金土日](?=\))", r"\g<0>曜日", answer)
    spans = sorted({span for phrase in phrases for span in find(phrase, answer)})
    mentions = [Mention(RIGHT, *span) for span in spans]
    taken = {place for start, end in spans for place in range(start, end)}
    family = next((each for each in _FAMILIES if any(re.fullmatch(each, p) for p in phrases)), None)
    pairs = ([word for word in pair if word] for pair in _OFFERED.findall(question[:400]))
    offered = [
        word for pair in pairs if any(any(find(p, " | ".join(pair))) for p in phrases) for word in pair
    ]
    if family:
        scripts = {phrase.isascii() for phrase in phrases}  # red may be 赤
        named = re.finditer(family, answer)
        others = [(each[0][0] if each[0].isascii() in scripts else PERHAPS, *each.span()) for each in named]
    else:
        others = [(OTHER, *span) for span in _named(question, answer, spans)]
        others += [(word, *span) for word in offered for span in find(word, answer)]
    mentions += [Mention(*each) for each in others if taken.isdisjoint(range(each[1], each[2]))]
    may_be_right = (  # spelled otherwise, in another language, or somewhere in a long description
        any(_resembles(phrase, answer) for phrase in phrases if not spans)
        or all(_may_translate(phrase, answer) for phrase in phrases)
        or (len(SENTENCE_END.findall(answer)) > 2 and len(set(content_words(answer))) > 12)
    )
    return Found(question, answer, mentions, may_be_right)


def _is_japanese(text: str) -> bool:
    return bool(JAPANESE.search(text))


def _may_translate(phrase: str, answer: str) -> bool:
    if re.search(r"\d", phrase) or _is_japanese(phrase) == _is_japanese(answer):
        return False
    return _is_japanese(answer) or bool(re.search("[a-z]{3}", answer))


def _resembles(phrase: str, answer: str) -> bool:
    """Inside a longer Japanese word, in kana, cut short as Feb is, or with a word spelled otherwise."""
    if len(parts := re.findall(r"\d{1,9}", phrase)[:3]) > 1:  # such as a month, or a date with its time
        given = map(int, re.findall(r"\d{1,9}", answer))
        return all(int(part) in given for part in parts)  # in that order
    if not phrase.isascii():
        return any(find(phrase, answer, whole=False)) or bool(re.match("[ぁ-ゖ]{3,}(?:色|です)", answer))
    wanted = content_words(phrase)
    said = [word for word in content_words(answer) if len(word) > 2 and word.isalpha()]
    return bool(wanted) and all(any(each.startswith(word) for word in said) for each in wanted)


def _named(question: str, answer: str, spans: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Words given as an answer: before the reference, in a list with it, or as the stated one."""
    about = set(content_words(question))
    first = spans[0][1] if spans else len(answer)
    stop = found.start() if (found := SENTENCE_END.search(answer, first)) else len(answer)
    for start, clause in clauses(answer):
        new = [word for word in content_words(clause) if word not in about]
        for name in _NAMED.finditer(clause) if 0 < len(new) < 9 else ():
            is_listed = start < stop and clause.removesuffix("です").strip() in (name[0], f"a {name[0]}")
            is_whole = new == [word for word in content_words(name[0]) if word not in about]
            if is_whole and (start < first or is_listed or STATES.search(clause) or "のは" in clause):
                yield start + name.start(), start + name.end()
