"""Putting a text in the one form that the rules read."""

import re
import unicodedata
from functools import lru_cache

KANJI = "\u3005\u3400-\u9fff\U00020000-\U0002ffff"
HIRAGANA = "ぁ-ゖ"
KATAKANA = "ァ-ヺー"
LATIN = "a-zà-öø-ɏ"
"""These four go inside a pattern's brackets."""
YES_OR_NO = {
    **dict.fromkeys(("yes", "true", "はい", "あり", "有り", "有", "○", "〇"), True),
    **dict.fromkeys(("no", "false", "いいえ", "なし", "無し", "無", "×"), False),
}

_MARKUP = re.compile(
    r"\\(?:boxed|text(?:bf)?|mathbf|[()\[\]])|</?[a-z]{1,8}>|[*`{}]|(?<!\w)_+|_(?!\w)|^#+ ", re.M
)
_BULLET = re.compile(r"^(?:[-+•>] |・)", re.M)
_ITEM_NUMBER = re.compile(r"^\d{1,2}[.)] (?=[^\W\d])", re.M)
_ALIKE = str.maketrans("’‘“”−–—〜", "''\"\"---~", "\u200b\ufeff\ufe0f")
_TO_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}
_TOKEN = re.compile(f"[{LATIN}0-9]+(?:'[a-z]+)?|[{KATAKANA}]+|[{KANJI}]")
_FILLERS = re.compile(
    r"(?:an?|the|is|are|was|were|be|do|does|did|can|has|have|it|this|that|these|those|there|they|he|she|i|you"
    r"|in|on|of|at|to|any|some|what|which|not|no|yes|see|colou?r(?:ed)?|image|picture|photo|[色何画像写真])"
    r"(?:n?'[a-z]+)?"
)
_ASKS_BACK = re.compile(
    r"(?:^|(?<=[。.!?]))(?:[^。.!?\n]*(?:何\w?|いくつ|いくら|どこ|どれ)(?:です|ありますか)か?(?:[。?]|$)"
    r"| ?(?:what|which|how|where)\b[^.!?\n]*\?)",
    re.M,
)
SENTENCE_END = re.compile(r"[。!?\n]|\.(?!\w)")


@lru_cache(maxsize=16384)
def plain(text: str) -> str:
    """Without width, Markdown or runs of spaces. Case stays, since `choice` needs it."""
    text = _MARKUP.sub("", unicodedata.normalize("NFKC", text).translate(_ALIKE))
    lines = (" ".join(line.split()) for line in text.splitlines())
    text = _BULLET.sub("", "\n".join(line for line in lines if line))
    unnumbered, items = _ITEM_NUMBER.subn("", text)
    return unnumbered if items > 1 else text


def as_hiragana(text: str) -> str:
    """Every character keeps its place."""
    return text.translate(_TO_HIRAGANA)


def content_words(text: str) -> list[str]:
    """What a lower-case text is about: its English words but the commonest, its katakana words, its kanji."""
    return [word.removesuffix("s") for word in _TOKEN.findall(text) if not _FILLERS.fullmatch(word)]


def first_sentence(text: str) -> str:
    return next((sentence.strip() for sentence in SENTENCE_END.split(text) if sentence.strip()), "")


def without_echo(answer: str, question: str) -> str:
    """Takes out each sentence of the question that the answer repeats whole, and any like it that it asks."""
    for sentence in map(str.strip, SENTENCE_END.split(question)):
        if len(sentence) > 4 and sentence in answer:
            answer = re.sub(rf"(?<!\w){re.escape(sentence)} ?(?:[。?]|[.!]?$)", "", answer, flags=re.M)
    return _ASKS_BACK.sub("", answer).strip()
