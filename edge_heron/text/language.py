"""The language of the page, of a card and of the UI. The catalogue holds whole sentences."""

import functools
import json
import locale
import os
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


def language_of_locale() -> str:
    given = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    name = next(filter(None, given), None) or locale.getlocale()[0] or ""
    return "ja" if name.lower().startswith("ja") else "en"


def phrase(text: str) -> str:
    """Marks text for the catalogue where it is written, for `translated` to look up when it is shown."""
    return text


def translated(text: str) -> str:
    return japanese().get(text, text) if _current.get() == "ja" else text


def tr(text: str, /, **values: object) -> str:
    """`text` is ours, in English, with a field for each value. Users' text goes only in the values."""
    return translated(text).format(**values)


@functools.cache
def japanese() -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_name("japanese.json").read_bytes()))
