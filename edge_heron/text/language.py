"""The language of the page, of a card and of the UI. The catalogue holds whole sentences."""

import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

LANGUAGES = ("en", "ja")
_current = ContextVar("language", default="en")


@contextmanager
def language(name: str) -> Iterator[None]:
    token = _current.set(name)
    try:
        yield
    finally:
        _current.reset(token)


def current_language() -> str:
    return _current.get()


def tr(text: str, /, **values: object) -> str:
    """`text` is ours, in English, with a field for each value. Users' text goes only in the values."""
    return (japanese().get(text, text) if _current.get() == "ja" else text).format(**values)


@functools.cache
def japanese() -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_name("japanese.json").read_bytes()))
