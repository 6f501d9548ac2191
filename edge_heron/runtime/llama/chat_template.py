"""Rendering the Jinja chat template that is inside a GGUF file."""

import datetime
import functools
import re
from pathlib import Path
from typing import Any

from llama_cpp import mtmd_cpp
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from edge_heron.records.messages import Conversation
from edge_heron.runtime.chat import UnsupportedError
from edge_heron.runtime.resizing.image_rules import ImageMarkup
from edge_heron_models.errors import one_line

IMAGE_MARKER: str = mtmd_cpp.mtmd_default_marker().decode()
"""Stands in a prefix where mtmd is to put an image."""
_TEXT = "TEXT_GOES_HERE"
_Outline = tuple[tuple[str, tuple[str, ...]], ...]
"""Each message's role, and a stand-in for each of its parts."""


class _Formatter(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        """Some templates state the date, and an answer must not depend on the day that it was asked."""
        return datetime.date(2025, 1, 1).strftime(f)


class ChatTemplate:
    """Is rendered around a conversation's words, so that it never gets to see or change them.

    It does see the white space at each end of a text, which many templates trim.
    """

    def __init__(self, source: str, bos: str, eos: str, path: Path, images: ImageMarkup) -> None:
        self._source = source
        self._bos = bos
        self._eos = eos
        self._path = path
        self._images = images
        self._cached = functools.lru_cache(64)(self._render)

    def split(self, conversation: Conversation) -> tuple[list[str], list[str]]:
        """The markup that stands before each text and after the last, and those texts."""
        texts = []
        outline = []
        for message in conversation:
            slots = []
            for part in message.parts:
                if not isinstance(part, str):
                    slots.append(IMAGE_MARKER)
                elif words := part.strip():
                    texts.append(words)
                    slots.append(part.replace(words, _TEXT))
                else:
                    slots.append(part)
            outline.append((message.role, tuple(slots)))
        return self._cached(tuple(outline)).split(_TEXT), texts

    def _render(self, outline: _Outline) -> str:
        """A processor passes a list of parts. llama.cpp passes one string, which is all that some take."""
        find_slots = re.compile(f"{_TEXT}|{re.escape(IMAGE_MARKER)}").findall
        expected = find_slots("".join(slot for _, slots in outline for slot in slots))
        placeholder, padding = self._images.placeholder, self._images.padding
        with_images = [_as_parts, _as_parts_around_images] if placeholder else []
        problem = "it does not keep the image and the question"
        for form in (*with_images, _as_string, _as_text_part):
            messages: Any = [{"role": role, "content": form(slots)} for role, slots in outline]
            try:
                formatter = _Formatter(self._source, self._eos, self._bos)
                text = str(formatter(messages=messages, enable_thinking=False).prompt)
            except Exception as error:  # a template can raise anything
                problem = one_line(error)
                continue
            if placeholder and form in with_images:
                text = text.replace(placeholder, IMAGE_MARKER)
            printed_the_list = "{'type': " in text
            if find_slots(text) == expected and not printed_the_list:
                return text.replace(IMAGE_MARKER, padding + IMAGE_MARKER + padding)
        raise UnsupportedError(f"the chat template in {self._path} cannot be used: {problem}")


def _as_parts(slots: tuple[str, ...]) -> object:
    return [{"type": "image"} if slot == IMAGE_MARKER else {"type": "text", "text": slot} for slot in slots]


def _as_parts_around_images(slots: tuple[str, ...]) -> object:
    """Gemma 4 takes a system message only as a string."""
    return _as_parts(slots) if IMAGE_MARKER in slots else _as_string(slots)


def _as_string(slots: tuple[str, ...]) -> object:
    return "".join(slots)


def _as_text_part(slots: tuple[str, ...]) -> object:
    return [{"type": "text", "text": "".join(slots)}]
