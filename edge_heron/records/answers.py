"""What goes into answering a question, and what comes out."""

import math
from dataclasses import dataclass, fields
from typing import Any, Literal

from edge_heron_models.errors import EdgeHeronError

StopReason = Literal["stop", "length", "context"]
QUESTION_FIELD = "{question}"
DEFAULT_MAX_NEW_TOKENS = 256
"""For every model, local or served, but one whose own protocol sets a limit."""


@dataclass(frozen=True)
class Decoding:
    """The settings of a run. The defaults decode greedily from the bare question."""

    max_new_tokens: int | None = None
    """None is `DEFAULT_MAX_NEW_TOKENS`, or the limit in the model's own protocol."""
    no_repeat_ngram: int = 0
    """Ban any run of this many tokens from appearing twice; 0 bans nothing."""
    system: str | None = None
    prompt: str | None = None
    """Text around the question, which takes the place of `{question}`."""
    temperature: float = 0.0
    seed: int = 0
    constrained: bool = False
    """Answer a multiple-choice question with the likeliest of its letters."""
    overlap: bool = False
    """Decode several images' answers together. Rounding then depends on where a run began."""
    stop: tuple[str, ...] = ()
    """The answer ends before the first of these texts."""

    def __post_init__(self) -> None:
        if self.max_new_tokens is not None and self.max_new_tokens < 1:
            raise EdgeHeronError("max_new_tokens must be at least 1")
        if self.no_repeat_ngram < 0:
            raise EdgeHeronError("no_repeat_ngram must not be negative")
        if self.prompt is not None and QUESTION_FIELD not in self.prompt:
            raise EdgeHeronError(f"`prompt` must hold {QUESTION_FIELD}, where each question goes")
        if not 0 <= self.temperature < math.inf:
            raise EdgeHeronError("`temperature` must be a number, 0 or more")
        if not 0 <= self.seed < 2**32:
            raise EdgeHeronError(f"`seed` must be from 0 to {2**32 - 1}")
        object.__setattr__(self, "temperature", float(self.temperature))  # 1 and 1.0 are one cache key
        object.__setattr__(self, "system", self.system or None)
        stops = [self.stop] if isinstance(self.stop, str) else self.stop
        object.__setattr__(self, "stop", tuple(filter(None, stops)))

    def asked(self, question: str) -> str:
        """Not str.format: a prompt may hold other braces, such as an example of JSON."""
        return question if self.prompt is None else self.prompt.replace(QUESTION_FIELD, question)

    def settings(self) -> dict[str, Any]:
        """Only what differs from the default, so that a new setting leaves old cache keys valid."""
        return {
            each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default
        }


@dataclass(frozen=True)
class Timing:
    """An image's questions share its encoding and prefill, so `batch_size` answers repeat those times.

    Of a served model, only the total is known.
    """

    total_ms: float
    encode_ms: float | None = None
    prefill_ms: float | None = None
    decode_ms: float | None = None
    batch_size: int = 1


@dataclass(frozen=True)
class Backend:
    """What really ran, as the libraries report it."""

    decoder: str
    encoder: str
    threads: int | None
    kernels: str | None = None
    """Whose matrix products the decoder used. Each rounds a little differently."""
    max_cells: int | None = None
    """The size that memory held the KV cache to, where it did; answers may then be batched otherwise."""

    def __str__(self) -> str:
        kernels = "" if self.kernels in (None, "llama.cpp") else f" ({self.kernels} kernels)"
        return f"decoder on {self.decoder}{kernels}, encoder on {self.encoder}, {self.threads} threads"


@dataclass(frozen=True)
class Answer:
    text: str
    token_ids: tuple[int, ...] | None
    """All that was generated, the stop token included. None, here and below, where a server does not say."""
    image_tokens: int | None
    prompt_tokens: int | None
    answer_tokens: int | None
    stop_reason: StopReason
    timing: Timing
    backend: Backend
    thought: str | None = None
    """What a reasoning model wrote before `text`. It is kept, and never scored or sent to a judge."""
