"""What comes out of answering a question."""

from dataclasses import dataclass
from typing import Any, Literal

StopReason = Literal["stop", "length", "context"]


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
        encoder = "no encoder" if self.encoder == "none" else f"encoder on {self.encoder}"
        return f"decoder on {self.decoder}{kernels}, {encoder}, {self.threads} threads"


@dataclass(frozen=True)
class Field:
    value: Any
    confidence: float | None


@dataclass(frozen=True)
class Answer:
    text: str
    """Under a schema, empty if it was cut off: half an object is never given out."""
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
    logprobs: tuple[float, ...] | None = None
    """Of each of `token_ids`, as a local model gave them: before any penalty, bias or temperature."""
    confidence: float | None = None
    """The probability that a local model gave the answer, apart from its reasoning and any forced tokens."""
    fields: dict[str, Field] | None = None
    """Under a schema: the members of the JSON object."""
