"""Finding a phrase as whole words. In Japanese, a change of script or a known affix ends a word."""

import re
from collections.abc import Iterator
from functools import lru_cache

from edge_heron.text.folding import HIRAGANA, KANJI, KATAKANA, LATIN, as_hiragana

COLOUR_KANJI = "赤青黄緑白黒紫茶橙灰紺金銀"
_GAP = r"[-\s・.,'、]"
_ENDING = re.compile(
    rf"(?:(?<=^[{COLOUR_KANJI}])(?:色い?|い)|(?<=[{KATAKANA}])色|(?<=\w\w)[都府県市]|(?<=曜)日|(?<=角)形|(?<=^[左右上下])側"
    rf"|(?<=[{KATAKANA}]{{3}})ー)$"
)
# Each holds at the place between two characters, if they belong to one word.
_SAME_WORD = (
    rf"(?<=[{LATIN}])[{LATIN}]|(?<=[0-9])[.,]?[0-9]|(?<=[0-9][.,])[0-9]|(?<=[{LATIN}])[0-9]"
    rf"|(?<=[{KATAKANA}])[{KATAKANA}]"
)
_NO_START = re.compile(
    rf"{_SAME_WORD}|(?<=[{KANJI}])(?<![都道府県市区子仔小黒白正約今])(?<![{KANJI}]{{2}})[{KANJI}]"
    rf"|(?<=[{HIRAGANA}])(?<![はがのをにとでもなやいへるたおかくらてん])[{HIRAGANA}]"
)
_NO_START_OF_ONE = re.compile(
    rf"(?<=[{KANJI}]{{2}})(?<!多分|一番|全部|現在|全体|一面)(?<![子仔小黒白])[{KANJI}]"
)
_NO_END = re.compile(
    rf"{_SAME_WORD}|(?<=[{KANJI}])(?![都府県市区町村駅色形型側向方系製産達等内中行])[{KANJI}](?![{KANJI}])"
    rf"|(?<=[{HIRAGANA}])(?![でてだがはのをにともやかへねよなじ]|ちゃん|さん|たち|みたい|らしい|っぽ|ください)[{HIRAGANA}]"
)
_NO_END_OF_ONE = re.compile(
    rf"(?<![{COLOUR_KANJI}左右])(?![色形型側向方])[{KANJI}]|[{COLOUR_KANJI}]|(?<=赤)ちゃん"
)
_KANJI = re.compile(f"[{KANJI}]")


@lru_cache(maxsize=16384)
def _pattern(phrase: str) -> tuple[re.Pattern[str], int]:
    """What matches the phrase in hiragana, and the length of its stem."""
    phrase = re.sub(r"^(?:an?|the) (?=\w)|(?<=\w)です$", "", phrase)
    stem = _ENDING.sub("", phrase)
    ending = phrase[len(stem) :]
    letters = re.sub(rf"(?<!\d){_GAP}|{_GAP}(?!\d)|(?<=\d\d)-(?=\d{{3}})", "", as_hiragana(stem)) or stem
    tail = ""
    if re.search(r"[a-z]{3}$", letters):
        letters = re.sub(r"(?<=[a-z]{2}[^su])s$", "", letters)
        tail = "(?:e?s)?" if letters.endswith(("s", "x", "z", "h", "o")) else "s?"
        if re.search("[^aeiou]y$", letters):
            letters, tail = letters[:-1], "(?:y|ies)"
    elif letters == "a":
        tail = "(?! [a-z])"
    elif ending:  # 奈良 will do for 奈良県, but 奈良市 will not
        tail = f"(?:{ending}|色|(?![都府県市]))"
    elif re.search(f"[{KATAKANA}]{{3}}$", stem):
        tail = "ー?"
    gap = f"{_GAP}{{0,2}}" if len(letters) > 3 or letters != as_hiragana(stem) else ""
    return re.compile(gap.join(map(re.escape, letters)) + tail), len(stem)


def find(phrase: str, text: str) -> Iterator[tuple[int, int]]:
    """Where `text` holds `phrase`. Both are plain and lower-case."""
    pattern, length = _pattern(phrase)
    is_one_kanji = length == 1 and _KANJI.match(phrase)
    for found in pattern.finditer(as_hiragana(text)):
        start, end = found.span()
        if _NO_START.match(text, start) or _NO_END.match(text, end):
            continue
        if is_one_kanji and (_NO_START_OF_ONE.match(text, start) or _NO_END_OF_ONE.match(text, start + 1)):
            continue
        yield start, end
