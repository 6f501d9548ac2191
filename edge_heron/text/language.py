"""The language in which reports are worded. Only the page is ever asked for in another than English."""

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


def tr(text: str, /, **values: object) -> str:
    """`text` is ours, in English, with a field for each value. Users' text goes only in the values."""
    return (japanese().get(text, text) if _current.get() == "ja" else text).format(**values)


@functools.cache
def japanese() -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_name("japanese.json").read_bytes()))
