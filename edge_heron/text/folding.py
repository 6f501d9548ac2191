"""Putting a text in the one form that the rules read."""

import re
import unicodedata
from functools import lru_cache

KANJI = "\u3005\u3400-\u9fff\U00020000-\U0002ffff"
HIRAGANA = "ぁ-ゖ"
KATAKANA = "ァ-ヺー"
LATIN = "a-zà-öø-ɏ"
"""These four go inside a pattern's brackets."""
_YES = "yes true はい あり 有り 有 ある いる している ○ 〇"
_NO = "no false いいえ なし 無し 無 ない いない していない ×"
YES_OR_NO = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)

_MARKUP = re.compile(
    r"\\(?:boxed|text(?:bf)?|mathbf|[()\[\]])|</?[a-z]{1,8}>|[*`{}]|(?<!\w)_+|_(?!\w)|^#+ ", re.M
)
_BULLET = re.compile(r"^(?:[-+•>] |・)", re.M)
_ITEM_NUMBER = re.compile(r"^\d{1,2}[.)] (?=[^\W\d])", re.M)
_ALIKE = str.maketrans("’‘“”−–—〜", "''\"\"---~", "\u200b\ufeff\ufe0f")
_USUAL = {"gray": "grey", "Gray": "Grey", " & ": " and ", " per cent": "%", "¢": " cents", "half a ": "0.5 "}
_USUAL |= {" degrees Celsius": "°C", "正午": "午後12時", "midnight": "12 am", "noon": "12 pm"}
_SPELLINGS = re.compile("|".join(rf"(?<![a-z]){word}" if word[0].islower() else word for word in _USUAL))
_TO_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}
_TOKEN = re.compile(
    f"[{LATIN}0-9]+(?:'[a-z]+)?|[{KATAKANA}]+|[{KANJI}]|(?<![^\\Wはがと])[{HIRAGANA}]{{2,5}}?(?=です|・|[とはが])"
)
_FILLERS = re.compile(
    r"\b(?:an?|the|(?:is )?(?:correct|made|called)|is right|is|are|was|were|be|do|does|did|can|has|have|its?"
    r"|this|that|these|those|there|they|he|she|i|we|you|in|on|of|at|to|by|for|any|some|what|which|how|many"
    r"|much|not?|none|yes|only|just|about|exactly|probably|likely|think|see|count|appears?|seems?|looks?"
    r"|like|show[sn]?|says|reads|visible|present|nobody|each|number|option|answer|final|side|price|costs?|label|logo|text"
    r"|colou?r(?:ed)?|image|picture|photo)\b(?:n?'[a-z]+)?|n't"
    r"|画像|写[真っ]|見[えら当]|確認|[思色何約誰特]|多分|答え?|正[解し]|選択肢|書[かい]"
    r"|表示|値[段札]|[価金][格額]|ラベル|の方|おそらく|たぶん|ちょうど|[こそ](?:れ|こ|ちら)|あります|います|ようで?"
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
    text = _SPELLINGS.sub(lambda found: _USUAL[found[0]], text)
    lines = (" ".join(line.split()) for line in text.splitlines())
    text = _BULLET.sub("", "\n".join(line for line in lines if line))
    unnumbered, items = _ITEM_NUMBER.subn("", text)
    return unnumbered if items > 1 else text


def as_hiragana(text: str) -> str:
    """Every character keeps its place."""
    return text.translate(_TO_HIRAGANA)


def content_words(text: str) -> list[str]:
    """What a lower-case text is about: its words and kanji, without those that any answer may have."""
    return [word.removesuffix("s") for word in _TOKEN.findall(_FILLERS.sub("・", text))]


def first_sentence(text: str) -> str:
    return next((sentence.strip() for sentence in SENTENCE_END.split(text) if sentence.strip()), "")


def without_echo(answer: str, question: str) -> str:
    """Takes out each sentence of the question that the answer repeats whole, and any like it that it asks."""
    for sentence in map(str.strip, SENTENCE_END.split(question)):
        if len(sentence) > 4 and sentence in answer:
            answer = re.sub(rf"(?<!\w){re.escape(sentence)} ?(?:[。?]|[.!]?$)", "", answer, flags=re.M)
    return _ASKS_BACK.sub("", answer).strip()
