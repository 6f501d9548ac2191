"""What a sync is asked to do, and what it did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edge_heron.remote.money import DEFAULT_MAX_COST as DEFAULT_MAX_COST
from edge_heron.remote.money import check_money
from edge_heron.remote.presets import PRESETS
from edge_heron_models.errors import EdgeHeronError

HOSTED_TIMEOUT_S = 120.0
PRIVATE_TIMEOUT_S = 600.0  # Ollama takes one request at a time, and may be on a CPU


@dataclass(frozen=True)
class SyncOptions:
    judge: str | None = None
    base_url: str | None = None
    runs: tuple[str, ...] = ()
    """Judge only these runs; all, if empty."""
    concurrency: int = 4
    retry_failed: bool = False
    timeout_s: float | None = None
    """For one whole reply. By default it depends on whether the endpoint is private."""
    batch: bool = False
    abandon_batches: bool = False
    """Give up on batches that the endpoint no longer knows, and make their requests pending again."""
    max_cost: float = DEFAULT_MAX_COST
    """US dollars, for this sync or this watch."""
    price: tuple[float, float] | None = None
    """US dollars for a million input and a million output tokens."""
    preset: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    api_key_env: str | None = None
    azure: bool = False
    rules: str | Path | None = None
    """A rule.json, for runs that were answered without one."""
    unclear: bool = False
    """Also have the judge say yes or no to each answer that a rule found unclear."""

    def __post_init__(self) -> None:
        check_money(self.max_cost, self.price)
        if self.timeout_s is not None and not 0 < self.timeout_s <= 1e6:
            raise EdgeHeronError("the timeout must be a number of seconds, above 0 and at most a million")
        if self.concurrency < 1:
            raise EdgeHeronError("`concurrency` must be at least 1")
        if self.preset is not None and self.preset not in PRESETS:
            raise EdgeHeronError(f"there is no preset {self.preset!r}; choose one of {', '.join(PRESETS)}")


@dataclass
class SyncSummary:
    judge: str | None = None
    marked: int = 0
    failed: int = 0
    failed_before: int = 0
    """Failures of earlier syncs, which only `retry_failed` sends again."""
    references: int = 0
    """Reference answers that the judge's model wrote."""
    in_batches: int = 0
    """Requests whose results a later sync will collect."""
    waiting: int = 0
    """Requests that a later sync will submit, once the endpoint's queue has room."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    """Of every try."""
    unstated: int = 0
    """Tries that may be billed and stated no usage. The cost has an estimate, and the cap their most."""
