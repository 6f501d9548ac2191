"""Which judge, and with which request parameters."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from edge_heron_models.hashing import content_key

IMPORTED_ENDPOINT = "imported"
DEFAULT_ORDER = ("gpt-4-0125-preview", "gpt-4o-2024-11-20", "gpt-4.1-2025-04-14", "gpt-6-sol")

_HERON_BENCH_PARAMETERS = {"temperature": 0, "max_tokens": 1024}
# These refuse max_tokens, and accept a temperature only with reasoning off.
_NO_REASONING = {"temperature": 0, "reasoning_effort": "none", "max_completion_tokens": 1024}
_PARAMETERS = {"gpt-6-sol": _NO_REASONING, "gpt-6-luna": _NO_REASONING}


@dataclass(frozen=True)
class Judge:
    """Marks are comparable only where all three of these are equal."""

    name: str
    endpoint: str
    parameters: dict[str, Any] = field(hash=False)

    @cached_property
    def key(self) -> str:
        return content_key(self.endpoint, self.name, self.parameters)


def judge_named(name: str, endpoint: str) -> Judge:
    return Judge(name, endpoint, dict(_PARAMETERS.get(name, _HERON_BENCH_PARAMETERS)))


def imported_judge(name: str) -> Judge:
    return Judge(name, IMPORTED_ENDPOINT, {})
