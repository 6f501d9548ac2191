"""What goes into answering a question, and what comes out."""

from dataclasses import dataclass
from typing import Literal

from edge_heron_models.errors import EdgeHeronError

StopReason = Literal["stop", "length", "context"]


@dataclass(frozen=True)
class Decoding:
    """Decoding is greedy. These are its only settings."""

    max_new_tokens: int | None = None
    """None keeps the model family's own length limit."""
    no_repeat_ngram: int = 0
    """Ban any run of this many tokens from appearing twice; 0 bans nothing."""

    def __post_init__(self) -> None:
        if self.max_new_tokens is not None and self.max_new_tokens < 1:
            raise EdgeHeronError("max_new_tokens must be at least 1")
        if self.no_repeat_ngram < 0:
            raise EdgeHeronError("no_repeat_ngram must not be negative")

    def settings(self) -> dict[str, int]:
        """Only what differs from the default, so that a new setting leaves old cache keys valid."""
        named = {"max_new_tokens": self.max_new_tokens, "no_repeat_ngram": self.no_repeat_ngram}
        return {name: value for name, value in named.items() if value}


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
