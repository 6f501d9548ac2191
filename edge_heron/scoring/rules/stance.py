"""Whether a plain, lower-case answer asserts what it mentions, denies it, or offers it as one of several."""

import re

from edge_heron.text.folding import HIRAGANA, KANJI, KATAKANA

_REACH = 48
"""Only this many characters on either side are read, which keeps long answers quick."""
_OPEN = r"""[ "'(「『¥$]*\Z"""
_CLOSE = rf"""[{KANJI}{KATAKANA}a-z%/つ]{{0,6}}[ "')」』]*"""
_NOT = "(?:な[いくかさ]|ありません|ございません)(?!か[なと。?]|(?:でしょう|です|だろう)か)"
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|cannot|never|neither|nor|no|without|instead of|except|unlike|(?<!more )(?<!less )than)|n't)"
    r"(?: (?:a|an|the|any|really|actually|exactly|quite|be|to|in|at|on|see|show|contain|have|look|like|appear"
    r"|seem|think|believe|it|it's|is|this|that|there|are|option|point|pointing|colou?red|\w+ or)\b){0,5}"
    + _OPEN
)
_DENIED_AFTER = re.compile(
    rf"{_CLOSE}(?:(?:など)?(?:で[はも]?|じゃ|く[はも]?){_NOT}|以外|より|とは(?:違|異な|言えな|言えませ)|て(?:い|は(?:い)?)?(?:ません|ない)"
    r"|[はがも](?:違|誤|間違|不正解|正しくな|正しくあり|あり?ません|ない|(?:[写映]って|見えて)?い(?:ません|ない|なく)"
    r"|見(?:え|当たり|当たら)(?:ません|ない))"
    r"|(?:is|are)(?: not|n't) (?:correct|right|visible|present|shown|there|in|the answer)\b"
    r"|is (?:wrong|incorrect))"
)
_OR = "または|又は|もしくは|あるいは|それとも|ないし"
_OR_BEFORE = re.compile(
    rf"(?:\w,? or(?: an?| the| maybe| perhaps| possibly)?"
    rf"|{_OR}|(?:[^{HIRAGANA}確何誰僅静]|です|つ)か、?){_OPEN}"
)
_OR_AFTER = re.compile(
    rf"{_CLOSE}(?:,? ?or (?!so\b)|、?(?:{_OR})|(?:です)?か[、 ]?(?:[^{HIRAGANA}。.?!\n]|どうか|{_OR}))"
)
_CONCLUDES = re.compile(
    r"(?:\banswer(?: is| would be|:)|(?:答え?|正解|回答|解答)(?:は|:)|正しいのは)"
    r"(?:[:、\n]| option| 選択肢|選択肢)*" + _OPEN
)


def follows(pattern: re.Pattern[str], text: str, start: int) -> bool:
    """Whether `pattern`, which must end in \\Z, comes just before `start`."""
    return bool(pattern.search(text, max(start - _REACH, 0), start))


def denied(text: str, start: int, end: int) -> bool:
    return follows(_DENIED_BEFORE, text, start) or bool(_DENIED_AFTER.match(text, end, end + _REACH))


def hedged(text: str, start: int, end: int) -> bool:
    """As in "red or blue" and 赤か青."""
    return follows(_OR_BEFORE, text, start) or bool(_OR_AFTER.match(text, end, end + _REACH))


def concluded(text: str, start: int) -> bool:
    """As in "the answer is" and 答えは."""
    return follows(_CONCLUDES, text, start)
