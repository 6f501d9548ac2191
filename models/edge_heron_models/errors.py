"""Expected failures. Each message is one line: what happened, and what to do next."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class EdgeHeronError(Exception):
    """A failure that the user can act on. Anything else is a bug, and keeps its traceback."""


class OfflineError(EdgeHeronError):
    """The network could not be reached; the same command will work once it can."""


def one_line(problem: object, limit: int = 300) -> str:
    """Another library's message, made fit to quote inside one of ours."""
    text = " ".join(str(problem).split())
    if not text and isinstance(problem, BaseException):
        return type(problem).__name__
    return text if len(text) <= limit else text[: limit - 1] + "…"


def first_problem(error: ValidationError) -> str:
    """The first thing that pydantic refused, as `field: reason`."""
    detail = error.errors()[0]
    field = ".".join(str(part) for part in detail["loc"])
    reason = detail["msg"].removeprefix("Value error, ")
    return f"{field}: {reason}" if field else reason
