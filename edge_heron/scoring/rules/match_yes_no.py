"""`match`, where the reference is yes or no."""

import re

from edge_heron.records.scores import Score
from edge_heron.scoring.rules.outcomes import right, unclear, wrong
from edge_heron.text.folding import content_words, first_sentence

REFERENCES = {"yes": True, "はい": True, "no": False, "いいえ": False}
_ALONE = r"(?= ?(?:[^\w ]|$|です|(?:or|and|it|there|this|the|i)\b))"
_START = r"(?:(?<!\w)|(?<=答えは)|(?<=[かと]))"
_YES = re.compile(
    rf"\byes\b|{_START}(?:はい|ええ|うん|イエス)(?![るなまっ])"
    rf"|^(?:yeah|yep|true|correct){_ALONE}|^そうです(?!ね)|^その通り",
    re.M,
)
_NO = re.compile(rf"\bno{_ALONE}|いいえ|^(?:nope|false|incorrect|いえ|いや|ノー){_ALONE}|^違います", re.M)
_DOUBT = re.compile(
    r"(?:not|n't) (?:know|sure|tell|say|clear|possible)|unclear|unknown|no idea"
    r"|\b(?:whether|if|maybe|might|may)\b"
    r"|[わ分]か[りら]|判断でき|不明|かどうか|かもしれ|か$"
)
_NEGATIVE = re.compile(r"\b(?:not|no|cannot|never|nobody|none)\b|n't|ません|ない(?:です|よう|と思|$)")
_ASKING = re.compile(r"[^。.?\n]*(?:\?|か。|か$)", re.M)
_BARE = re.compile(r"(?:it|there|they|he|she)(?: is| are| does| do|'s)(?: not|n't)?|(?:い|あり)ま(?:す|せん)")


def _restated(question: str, answer: str) -> bool | None:
    """An answer such as "It is not open", which says the question over again or its opposite."""
    asked = next((sentence for sentence in _ASKING.findall(question[:400] + "\n")), first_sentence(question))
    sentence = first_sentence(answer)
    if _DOUBT.search(sentence) or _NEGATIVE.search(asked):
        return None
    about, said = content_words(asked), set(content_words(sentence))
    if _BARE.fullmatch(sentence) or (
        about and (said >= set(about) or (about[-1] in said and said <= set(about)))
    ):
        return not _NEGATIVE.search(sentence)
    return None


def score(question: str, answer: str, wanted: bool) -> Score:
    said = {meaning for meaning, pattern in ((True, _YES), (False, _NO)) if pattern.search(answer)}
    if len(said) > 1:
        return unclear("The answer says both yes and no.", "yes, no")
    if (given := said.pop() if said else _restated(question, answer)) is None:
        return unclear("The answer says neither yes nor no.")
    word = "yes" if given else "no"
    if given == wanted:
        return right(f"The answer says {word}, as the reference does.", word)
    return wrong(f"The answer says {word}, and the reference the opposite.", word)
