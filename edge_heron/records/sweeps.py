"""A sweep and its candidates. The field names are keys of the cache's JSON and of `sweep --json`."""

from dataclasses import dataclass, fields
from typing import Annotated, Literal, get_args

from edge_heron.records.questions import QuestionId
from edge_heron_models.hashing import content_key

Preference = Literal["speed", "size", "memory"]


@dataclass(frozen=True)
class Column:
    """Makes a candidate's field a column in the terminal, in the UI and on the page."""

    heading: str
    unit: Literal["score", "bytes", "seconds", "number", "nats", "share"]
    table: Literal["main", "timing"] = "main"
    after: str | None = None
    """Another field, which stands first in the same cell."""
    is_cost: bool = False
    """Less is better, and it counts when one candidate is said to beat another."""
    axis: str | None = None
    """The title of a chart of score against it."""


@dataclass(frozen=True)
class Candidate:
    """One model at one quantization, image setting and prompt. A figure that was not measured is None."""

    model: str
    quant: str
    setting: str = ""
    """Its image setting in words, where that is not the default."""
    prompt: str | None = None
    """None asks the bare question."""
    licence: str | None = None
    calibrated: bool = False
    path: str | None = None
    stamp: str | None = None
    """Changes when the weights at `path` do."""
    mmproj: str | None = None
    flags: tuple[str, ...] = ()
    """What a command needs beside `path` to run it as it was measured."""
    run: str = ""
    """Empty where it was ruled out before it ran."""
    fingerprint: str = ""
    """Empty once its run has been replaced or removed."""
    refusal: str | None = None
    """Why it does not fit in memory."""
    failure: str | None = None
    """The error that ended it, or that kept it from answering what the others did."""
    reference: str | None = None
    """The quantization that its drift is from."""
    timing_warning: str | None = None

    score: Annotated[float | None, Column("score", "score")] = None
    bytes: Annotated[int, Column("size", "bytes", is_cost=True)] = 0
    peak_memory_bytes: Annotated[
        int | None, Column("memory", "bytes", is_cost=True, axis="peak memory, GB")
    ] = None
    latency_s: Annotated[float | None, Column("latency", "seconds", is_cost=True, axis="latency, s")] = None
    """The median for one question on a new image, alone, with the model loaded."""
    latency_noise_s: float | None = None
    """By how much that median could differ in another try."""
    joules_per_answer: Annotated[float | None, Column("J/answer", "number", is_cost=True)] = None
    mean_kl: Annotated[float | None, Column("KL", "nats")] = None
    top1_agreement: Annotated[float | None, Column("top-1", "share")] = None
    latency_p95_s: Annotated[float | None, Column("answer, p95", "number", "timing", "latency_s")] = None
    first_token_s: float | None = None
    first_token_p95_s: Annotated[
        float | None, Column("1st token, p95", "number", "timing", "first_token_s")
    ] = None
    cold_start_s: Annotated[float | None, Column("cold start", "number", "timing")] = None
    seconds_per_answer: Annotated[float | None, Column("batched", "number", "timing")] = None
    """With an image's questions batched, as `tokens_per_s` and `joules_per_answer` are."""
    tokens_per_s: float | None = None

    # These and `score` are worked out whenever it is shown, since verdicts and edits come later.
    name: str = ""
    """What tells it from the sweep's other candidates."""
    interval: tuple[float, float] | None = None
    score_at_least: float | None = None
    """The lower end of an interval that allows for how many were tried, and for questions with no score."""
    score_at_most: float | None = None
    """If every unclear answer is right."""
    excluded: str | None = None
    """Why it cannot be chosen."""
    beaten_by: str | None = None
    """One that is at least as good on every count, and better on some."""
    serve: str | None = None
    """The command that serves it as it was measured."""

    @property
    def variant(self) -> tuple[str, str, str | None]:
        """The same for candidates that differ only in their quantization."""
        return self.model, self.setting, self.prompt


COLUMNS = {
    f.name: extra for f in fields(Candidate) for extra in get_args(f.type) if isinstance(extra, Column)
}


@dataclass(frozen=True)
class SweepRecord:
    """As the cache keeps it, whatever later becomes of its runs."""

    benchmark: str
    candidates: tuple[Candidate, ...]
    max_kl: float
    max_memory: int | None = None
    max_latency: float | None = None
    machine: str | None = None
    min_score: float | None = None
    prefer: Preference | None = None
    questions: tuple[QuestionId, ...] | None = None
    """Those that were asked, where a limit left some out."""
    date: str | None = None

    @property
    def key(self) -> str:
        """The same candidates under other limits are the same sweep."""
        candidates = sorted((c.run, c.model, c.quant, c.setting) for c in self.candidates)
        return content_key(self.benchmark, candidates)

    @property
    def name(self) -> str:
        return f"sweep-{self.key[:6]}"
