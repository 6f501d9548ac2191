"""Rendering a chat template around a conversation's texts, which it never gets to see or change."""

import datetime
import functools
import re
from pathlib import Path
from typing import Any

from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from edge_heron.runtime.prompts import UnsupportedError
from edge_heron_models.errors import one_line

Outline = tuple[tuple[str, tuple[bool, ...]], ...]
"""Each message's role, and for each of its parts whether that is a text or an image."""
_TEXT = "TEXT_GOES_HERE"


class _Formatter(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        """Some templates state the date, and an answer must not depend on the day that it was asked."""
        return datetime.date(2025, 1, 1).strftime(f)


class ChatTemplate:
    def __init__(self, source: str, bos: str, eos: str, marker: str, path: Path) -> None:
        """`marker` stands where an image goes."""
        self._source, self._bos, self._eos, self._marker, self._path = source, bos, eos, marker, path
        self._cached = functools.lru_cache(64)(self._render)

    def around_texts(self, outline: Outline) -> list[str]:
        """What stands before each text, and after the last."""
        return self._cached(outline).split(_TEXT)

    def _render(self, outline: Outline) -> str:
        slots = [[_TEXT if is_text else self._marker for is_text in parts] for _, parts in outline]
        contents = [(role, "".join(each)) for (role, _), each in zip(outline, slots, strict=True)]
        problem = "it does not keep the image and the question"
        # Most templates take a string, as llama.cpp gives them; some only take a list of parts.
        for as_list in (False, True):
            messages: Any = [
                {"role": role, "content": [{"type": "text", "text": text}] if as_list else text}
                for role, text in contents
            ]
            try:
                formatter = _Formatter(self._source, self._eos, self._bos)
                text = str(formatter(messages=messages, enable_thinking=False).prompt)
            except Exception as error:  # a template can raise anything
                problem = one_line(error)
                continue
            if re.findall(f"{_TEXT}|{re.escape(self._marker)}", text) == [s for each in slots for s in each]:
                return text
        raise UnsupportedError(f"the chat template in {self._path} cannot be used: {problem}")
