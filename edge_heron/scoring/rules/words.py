"""Finding a phrase as whole words. In Japanese, a change of script or a known affix ends a word."""

import re
from collections.abc import Iterator
from functools import lru_cache

from edge_heron.text.folding import HIRAGANA, KANJI, KATAKANA, LATIN, as_hiragana

COLOUR_KANJI = "赤青黄緑白黒紫茶橙灰紺金銀"
_LETTER = re.compile(r"[^-_\n ・.,'、()]|\n")
_ENDING = re.compile(
    rf"(?:(?<=^[{COLOUR_KANJI}])(?:色い?|い)|(?<=[{KATAKANA}])色|(?<=\w\w)[都府県市]|(?<=曜)日|(?<=角)形|(?<=^[左右上下])側"
    rf"|(?<=[{KATAKANA}]{{3}})ー|(?<=\w[てで])い(?:る|ます)|(?<=[a-z]{{2}}[^su])s|(?<=[a-z][^aeiou])y)$"
)
_TAIL = re.compile(
    r"(?<=[a-z]{3})(?:ies|y|(?<=[sxzho])es|s)\b|色い?|[都府県市駅形側屋ー]|(?<=曜)日|(?<=[てで])い(?:る|ます)"
)
# Each holds at the place between two characters, if they belong to one word.
_SAME_WORD = (
    rf"(?<=[{LATIN}])-?[{LATIN}0-9]|(?<=[0-9])(?:[.,]?[0-9]|-\w)|(?<=[0-9][.,-])[0-9]"
    rf"|(?<=[{KATAKANA}])[{KATAKANA}]"
)
_NO_START = re.compile(
    rf"{_SAME_WORD}|(?<=[{KANJI}])(?<![都道府県市区子仔小黒白正約今週])[{KANJI}]"
    rf"|(?<=[{HIRAGANA}])(?<![はがのをにとでもなやいへるたおかくらてん])[{HIRAGANA}]"
)
_NO_END = re.compile(
    rf"{_SAME_WORD}|(?<=[{KANJI}])(?<![府県])(?![型向方系製産達等内中行]|支店)[{KANJI}]|(?<=赤)ちゃん"
    rf"|(?<=[{HIRAGANA}])(?![でてだがはのをにともやかへねよなじ]|ちゃん|さん|たち|みたい|らしい)[{HIRAGANA}]"
)


@lru_cache(maxsize=64)
def _letters(text: str) -> tuple[str, list[int]]:
    """In hiragana and without gaps, and where each letter was."""
    places = [found.start() for found in _LETTER.finditer(text)]
    return as_hiragana("".join(_LETTER.findall(text))), places


def _breaks(text: str) -> list[str]:
    """The gaps that change a meaning: 3-2 is not 32, though a telephone number may lose its hyphens."""
    is_long_number = len(re.findall(r"\d", text)) > 6
    return [] if is_long_number else re.findall(r"(?<=\d)\D+(?=\d)|[.,、](?= ?\w\w)", text)


def find(phrase: str, text: str, whole: bool = True) -> Iterator[tuple[int, int]]:
    """Where `text` holds `phrase`, as words unless `whole` is false. Both are plain and in lower case."""
    phrase = re.sub(r"^(?:an?|the) (?=\w)|(?<=\w)です$", "", phrase)
    stem = _ENDING.sub("", phrase)
    letters, places = _letters(text)
    wanted = as_hiragana("".join(_LETTER.findall(stem)))
    at = -1
    while wanted and (at := letters.find(wanted, at + 1)) >= 0:
        start, end = places[at], places[at + len(wanted) - 1] + 1
        if len(_breaks(text[start:end])) != len(_breaks(stem)) or (
            wanted == "a" and text[end : end + 1] == " "
        ):
            continue
        if tail := _TAIL.match(text, end):
            if re.fullmatch(r"([都府県市])(?!\1)[都府県市]", phrase[len(stem) :] + tail[0]):
                continue  # 奈良 will do for 奈良県, but 奈良市 will not
            end = tail.end()
        if not (whole and (_NO_START.match(text, start) or _NO_END.match(text, end))):
            yield start, end
