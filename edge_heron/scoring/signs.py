"""Signs of trouble in an answer that need no reference."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

from edge_heron.text.folding import HIRAGANA, KANJI, KATAKANA, SENTENCE_END
from edge_heron.text.json_objects import whole_object
from edge_heron.text.reasoning import split_reasoning

_REPEATS = 3
_SHORTEST_LOOP = 24
_LONGEST_COUNT = 32  # more than a calendar's days
_JAPANESE = re.compile(f"[{HIRAGANA}{KATAKANA}{KANJI}]")
_HIRAGANA = re.compile(f"[{HIRAGANA}]")
_ENGLISH_GRAMMAR = re.compile(r"\b(?:is|are|was|were|has|have|shows?|it's|(?:I|It|There|This) [a-z]+)\b")
_CHINESE_GRAMMAR = re.compile("[这们个图张样吗么]|[是有在的].{0,12}[，。]")
_OTHER_SCRIPT = re.compile("[\u0400-\u04ff\u0600-\u06ff\u0900-\u097f\u0e00-\u0e7f\uac00-\ud7af]")
_LEAD_IN = re.compile("^(?:そして|それでは|では|また|質問|question)(?=.{4})")
_QUOTED = re.compile(r'「[^「」]*」|"[^"]*"|“[^“”]*”')
_ANY_LANGUAGE = re.compile(
    r"[英国]語|日本語|[英和翻]訳|訳し|[き字]起こ|読み取|抽出|書き出|[何と]書[かい]|"
    r"(?:in|into|to) (?:english|japanese|chinese|korean)|translat|transcri|\bocr\b|json|\btext\b|\bsay\?",
    re.I,
)


def _ends_in_a_loop(text: str) -> bool:
    """A model that loops goes on until it is stopped, perhaps within a character."""
    text = text.rstrip("\ufffd \n。.")
    ending, found = text[-_SHORTEST_LOOP // 2 :], len(text) - _SHORTEST_LOOP // 2
    for _ in range(8):  # the ending may come several times in one turn of the loop
        if (found := text.rfind(ending, 0, max(found + len(ending) - 1, 0))) < 0:
            return False
        period = len(text) - len(ending) - found
        tail = text[-max(_REPEATS * period, _SHORTEST_LOOP) :]
        if len(tail) >= max(_REPEATS * period, _SHORTEST_LOOP) and tail[period:] == tail[:-period]:
            return True
    return False


def _counts_on(text: str) -> bool:
    """It ends by counting upwards, with the same text between the numbers."""
    pieces = re.split(r"(\d{1,9})", text[-4000:])[:-2]  # the last number may be cut short
    numbers, between = [int(each) for each in pieces[1::2]][-_LONGEST_COUNT:], pieces[2::2][-_LONGEST_COUNT:]
    steps = {after - before for before, after in pairwise(numbers)}
    return len(numbers) == _LONGEST_COUNT and steps == {1} and len(set(between)) == 1


def _repeats_sentences(text: str) -> bool:
    """A third of the text is sentences that it has said twice already."""
    counts = Counter(sentence.strip() for sentence in SENTENCE_END.split(text) if '":' not in sentence)
    spare = sum(len(sentence) * (count - 1) for sentence, count in counts.items() if count >= _REPEATS)
    return spare >= max(_SHORTEST_LOOP, len(text) / 3)


def _in_another_language(question: str, reply: str) -> bool:
    """Only a sentence has a language: a name, a number or a letter has none."""
    reply = _QUOTED.sub("", reply)
    japanese, latin = len(_JAPANESE.findall(reply)), len(re.findall("[A-Za-z]+", reply))
    asked = _QUOTED.sub("", question)
    if not _JAPANESE.search(asked):
        other = len(_HIRAGANA.findall(reply)) >= 3 and japanese > 2 * latin
    elif not _HIRAGANA.search(asked):
        other = False
    else:
        other = (
            (latin >= 3 and latin > japanese and bool(_ENGLISH_GRAMMAR.search(reply)))
            or (japanese >= 8 and not _HIRAGANA.search(reply) and bool(_CHINESE_GRAMMAR.search(reply)))
            or len(_OTHER_SCRIPT.findall(reply)) > max(japanese, 7)
        )
    return other and not _ANY_LANGUAGE.search(question)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).lower())


def _is_echo(question: str, reply: str) -> bool:
    """The reply is the question's own words and nothing new. An option that it picks is no echo."""
    left, asked = _letters(reply), _letters(question)
    if not set(_LEAD_IN.sub("", left)) <= set(asked):  # most replies, and quick to tell
        return False
    lines = re.sub(r"(?m)^\(?[A-Z][.):] ?.*$", "", unicodedata.normalize("NFKC", question))
    sentences = [said for sentence in SENTENCE_END.split(lines) if len(said := _letters(sentence)) > 3]
    if left and left in asked:
        several_lines = reply.strip().count("\n") > 1
        return several_lines or any(
            said in left or (said.endswith(left) and 2 * len(left) > len(said)) for said in sentences
        )
    left = _LEAD_IN.sub("", left)
    repeated = [said for said in sentences if said in left]
    for said in repeated:
        left = left.replace(said, "")
    return any(said.startswith(left) for said in repeated)


def signs(question: str, answer: str) -> frozenset[str]:
    """Any of "empty", "looping", "wrong_language" and "echo"."""
    if whole_object(answer) is not None:  # a list may well repeat, and its names are the prompt's
        return frozenset()
    reply = split_reasoning(answer).reply
    found = {
        "empty": not reply.strip(" \t\r\n\u3000\u200b\ufffd.。、,…"),
        "looping": _ends_in_a_loop(answer) or _counts_on(answer) or _repeats_sentences(answer),
        "wrong_language": _in_another_language(question, reply),
        "echo": _is_echo(question, reply),
    }
    return frozenset(sign for sign, shown in found.items() if shown)
