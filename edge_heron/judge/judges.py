"""Which judge, and with which request parameters."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from edge_heron.judge.presets import PRESETS, UNKNOWN, Price
from edge_heron_models.hashing import content_key

IMPORTED_ENDPOINT = "imported"


@dataclass(frozen=True)
class Judge:
    """Marks are comparable only where name, endpoint and parameters are all equal."""

    name: str
    endpoint: str
    parameters: dict[str, Any] = field(hash=False)
    price: Price | None = field(default=None, compare=False)

    @cached_property
    def key(self) -> str:
        return content_key(self.endpoint, self.name, self.parameters)


def judge_named(name: str, endpoint: str, preset: str | None = None) -> Judge:
    """`preset` is the model behind a name that says nothing of it, such as an Azure deployment's."""
    known = PRESETS.get(preset or name, UNKNOWN)
    return Judge(name, endpoint, dict(known.parameters), known.price)


def imported_judge(name: str) -> Judge:
    return Judge(name, IMPORTED_ENDPOINT, {})


def judge_labels(judges: Collection[Judge]) -> dict[Judge, str]:
    """Two endpoints can serve one model name; the start of the judge's key tells them apart."""
    names = [judge.name for judge in judges]
    return {j: j.name if names.count(j.name) == 1 else f"{j.name}@{j.key[:6]}" for j in judges}
