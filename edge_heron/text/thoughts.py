"""Telling a reasoning model's thought from its reply, where both come in one text."""

import re
from dataclasses import dataclass

_TAG = "think|thinking|thought|reasoning|seed:think"
_OPENING = re.compile(
    rf"\s*(?:<(?:{_TAG})>|\[THINK\]|◁think▷|<\|channel\|>analysis<\|message\|>|<\|channel>(?:thought)?)", re.I
)
_CLOSING = re.compile(rf"</(?:{_TAG})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|<channel\|>", re.I)


@dataclass(frozen=True)
class Split:
    thought: str | None
    reply: str
    unfinished: bool = False
    """The thought never ended, so there is no reply."""


def starts_a_thought(text: str) -> bool:
    return _OPENING.match(text) is not None


def ends_a_thought(text: str) -> bool:
    """Whether it holds a closing tag anywhere."""
    return _CLOSING.search(text) is not None


def split_thought(text: str) -> Split:
    """A closing tag alone ends a thought too: many chat templates put the opening one in the prompt."""
    thoughts: list[str] = []
    while (opening := _OPENING.match(text)) or (not thoughts and _CLOSING.search(text)):
        start = opening.end() if opening else 0
        if (closing := _CLOSING.search(text, start)) is None:
            return Split("\n".join([*thoughts, text[start:]]).strip(), "", unfinished=True)
        thoughts.append(text[start : closing.start()])
        text = text[closing.end() :].lstrip()
    return Split("\n".join(thoughts).strip() or None, text)
