"""What an answer concludes. A rule finds the values of its kind, and this picks the one that is meant.

Texts are plain and in lower case. Each cue here only moves an answer towards "unclear".
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from edge_heron.text.folding import KANJI, KATAKANA, SENTENCE_END, content_words

_MOST_RIVALS = 40
_REACH = 160  # nothing further from a mention is read, which keeps long answers quick
_OPEN = r"""[ "'(「『¥$]*\Z"""
_CLOSE = rf"""[{KANJI}{KATAKANA}a-z%/つ]{{0,6}}[ "')」』]*"""
_NOT = "(?:な[いくかさ]|ません)(?!か[なと。?]|(?:でしょう|です|だろう)か)"
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not(?! only)|cannot|neither|nor|no|without|nowhere near|far from|(?<!more )(?<!less )than)|n't)"
    r"(?: (?:an?|the|any|be|in|on|see|look|like|think|it|is|option|\w+ly|\w+ or)\b){0,5}" + _OPEN
)
_DENIED_AFTER = re.compile(
    rf"{_CLOSE}(?:(?:(?:で[はも]?|じゃ|く[はも]?)(?:あり)?|とは\w{{1,5}}|[はがも]?(?:\w{{0,3}}て)?(?:い|あり)?){_NOT}"
    r"|以外|より|と?は(?:違|異な|誤|間違|不正解)|(?:is|are)(?: not|n't| wrong| incorrect))"
)
_OR = "または|又は|もしくは|あるいは|それとも"
_HEDGED_BEFORE = re.compile(
    rf"(?:\b(?:or|between|(?:more|less|fewer) than|at (?:least|most)|over|under|above|below)(?: an?| the)?"
    rf"|{_OR}|少なくとも|[{KANJI}{KATAKANA}][かや]){_OPEN}"
)
_HEDGED_AFTER = re.compile(
    rf"{_CLOSE}(?:\?|,? ?or (?!so\b)|、?(?:{_OR})|以[上下]|未満|のよう[なに]|に似|(?:です)?か(?![ならとね]))"
)
DOUBT = re.compile(
    r"(?:not|n't|unable to)(?: be| \w+ly)? (?:know|sure|certain|tell|say|read|determine"
    r"|see (?:any|the) image)"
    r"|\b(?:maybe|might|could|possibly|whether|(?<!know )if|unclear|sorry|unlike|similar)\b"
    r"|か(?:どうか|は|もしれ)|(?:[わ分]か[りら]|(?<!確認)でき|読め|取れ)(?:ませ|な)|不明|可能性|確信|自信"
)
_CONTRAST = re.compile(
    r"\b(?:but|however|(?:al)?though|actually|wait|instead|correction|also|now|another)\b"
    r"|[すただんるい]が、|けど|けれど|しかし|ただし|でも、|実[際は]|いや|訂正|よく見る|現在"
)
STATES = re.compile(
    r"\b(?:answer(?: to \w+ question)?|(?:correct|best|closest) (?:option|choice))(?: is| \w+ be|:)"
    r"|(?:答[え案]?|正解|結論|正しいの|正しく|[なるい]選択肢)[は是:]"
)
_THEREFORE = re.compile(r"\b(?:therefore|thus|hence)\b|したがって|従って|よって、|以上より")
_SUMS_UP = re.compile(rf"{_THEREFORE.pattern}|\b(?:so|makes|making|brings)\b|=|つまり")
_JOINED = re.compile(r"\)?(?:[,、/&と]|,? and) ?\(?")
_CLAUSE_END = re.compile(
    r"[。!?\n;、=]|[.,](?!\d)|\((?!□+\))|ので|ため| (?:and|but|while|because|since|so) |(?= with )"
)
_VERB = r"\b(?:is|are|was|were|costs?|has)\b"
_SUBJECT = re.compile(rf"(?:.*\b(?:reads|says|shows)\b)?(?:(.*?)(?:(?<![にでと])[はが]|{_VERB}))?(.*)")
_ADJECTIVES = re.compile(  # any other word before a name may make it another name, as in sea lion
    r"\b(?:big|small|large|little|tall|young|old|dark|light|bright|pale|wooden|two|three"
    r"|black|white|red|blue|green|yellow|brown|grey)\b"
)
_MODIFIERS = re.compile(r"(?:\b(?!(?:an?|the|of|to|in|on|at|by)\b)[\w-]+ )*\Z")
_WORD = f"[{KANJI}{KATAKANA}]+"
_NOUN = re.compile(
    rf"(?!の{_WORD}です)[のいにとや]?{_WORD}(?![っいきしちりれん]|{_WORD})| [a-z]+\b(?<!ing)(?<!ed)"
)
_PREDICATE = re.compile(rf"^ {_VERB}.*|(?<=[ぁ-ゖ])(?<![のい]){_WORD}(?=で[すし])")
_SHORT = 120


Kind = Literal["word", "count", "measure", "option"]
"""A count that comes twice may be of two things: 上に6本、下に6本."""


class Mention(NamedTuple):
    value: str
    """The same for mentions that mean the same."""
    start: int
    end: int


def _is_denied(text: str, start: int, end: int) -> bool:
    return bool(
        _DENIED_BEFORE.search(text, max(start - 48, 0), start) or _DENIED_AFTER.match(text, end, end + 48)
    )


def clauses(text: str) -> list[tuple[int, str]]:
    """Each one with where it starts."""
    ends = [found.span() for found in _CLAUSE_END.finditer(text + "\n")]
    return [(start, text[start:end]) for (_, start), (end, _) in zip([(0, 0), *ends], ends, strict=False)]


class AnswerText:
    """A clause is *direct* if it has one value, and no word that the question lacks: "there are 3 dogs"."""

    def __init__(self, question: str, text: str, mentions: Sequence[Mention], kind: Kind = "word") -> None:
        self.text = text
        self.kind = kind
        self.asked = set(content_words(question))
        self._sum_words = {"total", "altogether", *"合計全部"} if kind == "count" else set()
        ordered = sorted(mentions, key=lambda mention: mention.start)
        self.mentions = [m for m in ordered if not _is_denied(text, m.start, m.end)]
        blanked = list(text)
        for _, start, end in ordered:
            blanked[start:end] = "□" * (end - start)
        self.blanked = "".join(blanked)

    def conclusion(self) -> Mention | None:
        if not self.mentions:
            return None
        stated = self._stated()
        rivals = self._summed_up() if stated is None else stated
        if len(rivals) > _MOST_RIVALS:
            return None
        direct = [mention for mention in rivals if self._is_direct(mention)]
        if turns := list(_CONTRAST.finditer(self.blanked, 0, direct[-1].start if direct else 0)):
            direct = [mention for mention in direct if mention.start > turns[-1].start()]  # a correction
        is_alone = len({mention.value for mention in rivals}) == 1 and not (
            self.kind == "count" and rivals[1:]
        )
        meant = direct or rivals
        if not is_alone:
            meant = self._most_on_topic(meant) if direct or self.kind != "count" else []
        if len({mention.value for mention in meant}) != 1:
            return None
        mention = meant[0]
        if stated is None and not self._is_prominent(mention, bool(direct)):
            return None
        is_qualified = any(self._is_qualified(each, stated is not None) for each in meant)
        return None if is_qualified else mention

    def is_announced(self, mention: Mention) -> bool:
        """By "the answer is" or "therefore", so that what came before it was only the working."""
        before = SENTENCE_END.split(self.blanked[max(mention.start - _REACH, 0) : mention.start].rstrip())[-1]
        return bool(self._stated() or _SUMS_UP.search(before))

    def _stated(self) -> list[Mention] | None:
        """A last line that is a value alone, or else the sentence after the last "the answer is"."""
        *earlier, last = self.blanked.split("\n")
        if earlier and self._is_bare(last) and not self._is_bare(earlier[-1]):
            return self._between(len(self.text) - len(last), len(self.text))
        if not (markers := list(STATES.finditer(self.blanked))):
            return None
        start = len(self.text) - len(self.blanked[markers[-1].end() :].lstrip(" :\n"))
        return self._between(start, self._sentence_end(start))

    def _summed_up(self) -> list[Mention]:
        """After a closing "therefore", the working is no rival, though an opening answer is."""
        last = self.mentions[-1].start
        sentence = last - len(SENTENCE_END.split(self.blanked[max(last - _REACH, 0) : last])[-1])
        if not (markers := list(_SUMS_UP.finditer(self.blanked, sentence, last))):
            return self.mentions
        closing = self._between(markers[-1].end(), len(self.text))
        opening = self._between(0, min(self._sentence_end(0), sentence))
        is_changed = (
            len(opening) == 1 and opening[0].value != closing[0].value and self._is_direct(opening[0])
        )
        return [] if is_changed else closing

    def _most_on_topic(self, mentions: list[Mention]) -> list[Mention]:
        """Those whose clause has the most of the question's words."""
        shared = {m: len(self.asked.intersection(content_words(" ".join(self._clause(m))))) for m in mentions}
        return [mention for mention in mentions if shared[mention] == max(shared.values())]

    def _is_prominent(self, mention: Mention, is_direct: bool) -> bool:
        """Whether it stands where an answer would, and is said of what was asked about."""
        opens = mention.start <= self._sentence_end(0)
        closes = self._sentence_end(mention.end) >= len(self.text) - 1
        if is_direct:
            is_alone = len({each.value for each in self.mentions}) == 1
            return opens or closes or is_alone or len(self.text) <= _SHORT or self.is_announced(mention)
        before, after = self._clause(mention)
        subject, lead = _SUBJECT.findall(before)[0]
        is_on_topic = self._is_asked(before + after)
        if re.search("ません|ない", after):
            return False
        if self.kind == "option" and len(self.text) <= _SHORT:
            return True
        if any(self._is_foreign(each) and not self._is_asked(each) for each in _PREDICATE.findall(after)):
            return False
        harmless = _ADJECTIVES if self.kind == "word" else _MODIFIERS
        sides = [harmless.sub("", lead) if lead.isascii() else ""]
        if self.kind == "count" or (self.kind == "word" and not is_on_topic):
            sides += [noun[0]] if (noun := _NOUN.match(after)) else []
        is_aside = self._is_foreign(" ".join(sides)) and not self._is_asked(after)
        if self.asked and self._is_foreign(subject) and not self._is_asked(subject):
            return False
        return not is_aside and (opens or (closes and is_on_topic))

    def _is_qualified(self, mention: Mention, is_stated: bool) -> bool:
        """By a hedge or a doubt, or by a contrast or another conclusion that follows it."""
        _, start, end = mention
        if _HEDGED_BEFORE.search(self.text, max(start - 24, 0), start) or _HEDGED_AFTER.match(self.text, end):
            return True
        stop = self._sentence_end(end)
        later = [m for m in self.mentions[-_MOST_RIVALS:] if m.start > start and m.value != mention.value]
        # After a stated answer, the explanation may well name the others. Only a bare one takes it back.
        rival = next((m for m in reversed(later) if not is_stated or self._is_direct(m)), None)
        reach = 0 if is_stated else self._sentence_end(stop + 1)
        following = 0 if is_stated else stop + 1 + len(_CLAUSE_END.split(self.blanked[stop + 1 : reach])[0])
        stop = max(stop, self._sentence_end(rival.end) if rival else 0)
        if not is_stated and _THEREFORE.search(self.blanked, self.mentions[-1].end):
            return True
        begin = start - len(self._clause(mention)[0])
        turns = _CONTRAST.findall(self.blanked, end, max(stop, following))
        is_contrasted = any(not (is_stated and turn.endswith("though")) for turn in turns)
        return bool(is_contrasted or DOUBT.search(self.blanked, begin, max(stop, reach)))

    def _clause(self, mention: Mention) -> tuple[str, str]:
        """What stands before it and after it."""
        before = _CLAUSE_END.split(self.blanked[max(mention.start - _REACH, 0) : mention.start] + "□)")[-1]
        after = _CLAUSE_END.split(self.blanked[mention.end : mention.end + _REACH], maxsplit=1)[0]
        return before[:-2], after.partition(":")[0]

    def _is_direct(self, mention: Mention) -> bool:
        before, after = self._clause(mention)
        is_rivalled = any(
            mention.start - len(before) <= other.start < mention.end + len(after)
            or _JOINED.fullmatch(self.text, min(mention.end, other.end), max(mention.start, other.start))
            for other in self._between(mention.start - _REACH, mention.end + _REACH)
            if other.value != mention.value
        )
        return not is_rivalled and not self._is_foreign(f"{STATES.split(before)[-1]} {after}")

    def _is_bare(self, line: str) -> bool:
        return "□" in line and not content_words(line)

    def _is_foreign(self, text: str) -> bool:
        return bool(set(content_words(text)) - self.asked - self._sum_words)

    def _is_asked(self, text: str) -> bool:
        return not self.asked.isdisjoint(content_words(text))

    def _between(self, start: int, end: int) -> list[Mention]:
        return [mention for mention in self.mentions if start <= mention.start < end]

    def _sentence_end(self, start: int) -> int:
        found = SENTENCE_END.search(self.blanked, start)
        return found.start() if found else len(self.text)
