"""Telling a model's reasoning from its reply, where both come in one text."""

import re
from dataclasses import dataclass

TAG_STARTS = ("<", "[", "◁")
LONGEST_TAG = 32
_TAG = "think|thinking|thought|reasoning|seed:think"
_OPENING = re.compile(
    rf"\s*(?:<(?:{_TAG})>|\[THINK\]|◁think▷|<\|channel\|>analysis<\|message\|>|<\|channel>(?:thought)?)", re.I
)
_CLOSING = re.compile(rf"</(?:{_TAG})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|<channel\|>", re.I)


@dataclass(frozen=True)
class Split:
    reasoning: str | None
    reply: str
    unfinished: bool = False
    """The reasoning never ended, so there is no reply."""


def starts_reasoning(text: str) -> bool:
    return _OPENING.match(text) is not None


def ends_reasoning(text: str) -> bool:
    """Whether it holds a closing tag anywhere."""
    return _CLOSING.search(text) is not None


def split_reasoning(text: str) -> Split:
    """A closing tag alone ends the reasoning too: many chat templates put the opening one in the prompt."""
    passages: list[str] = []
    while (opening := _OPENING.match(text)) or (not passages and _CLOSING.search(text)):
        start = opening.end() if opening else 0
        if (closing := _CLOSING.search(text, start)) is None:
            return Split("\n".join([*passages, text[start:]]).strip(), "", unfinished=True)
        passages.append(text[start : closing.start()])
        text = text[closing.end() :].lstrip()
    return Split("\n".join(passages).strip() or None, text)


def is_reasoning_tag(token_text: str) -> bool:
    """Other special tokens are left out of an answer, but these must stay until it has been split."""
    return split_reasoning(token_text).reply != token_text


def open_reasoning(markup: str) -> str:
    """The opening tag that ends a chat template's markup, or nothing."""
    text = markup.rstrip()
    endings = (text[-length:] for length in range(1, LONGEST_TAG + 1))
    return next(
        (ending for ending in endings if split_reasoning(ending) == Split("", "", unfinished=True)), ""
    )
