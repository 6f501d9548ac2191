"""Decoding several prompts at once, behind a prefix that the decoder already holds."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from edge_heron.records.answers import StopReason
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.llama.decoder import MAX_SEQUENCES, Decoder
from edge_heron.runtime.sampling import Chooser, Sampling, next_token
from edge_heron.runtime.scheduler import Scheduler

MAX_BATCH_TOKENS = 2048  # bounds the KV cache: 1 GB at the 7B shape


@dataclass(frozen=True)
class GenerationRequest:
    prompt_ids: list[int]
    limit: int
    """The most tokens to generate."""
    limit_reason: StopReason = "length"
    forced: Sequence[int] | None = None
    """Tokens to take in place of the model's choice, for comparing logits along a known answer."""
    sampling: Sampling = field(default_factory=Sampling)
    open_thought: str = ""
    """The tag with which the prompt has begun a thought, if it has."""
    overflow: str = ""
    """Where only memory set the limit: why an answer that reaches it fails, and is not cached as cut off."""

    @property
    def tokens(self) -> int:
        return len(self.prompt_ids) + self.limit


@dataclass(frozen=True)
class Step:
    sequence: int
    token: int
    stop_reason: StopReason | None
    logits: Floats = field(repr=False)


def split_batches(requests: dict[QuestionId, GenerationRequest]) -> list[dict[QuestionId, GenerationRequest]]:
    """Consecutive batches that fit the decoder. The split depends on nothing but the requests."""
    batches: list[dict[QuestionId, GenerationRequest]] = []
    for question_id, request in requests.items():
        last = batches[-1].values() if batches else ()
        if not 0 < len(last) < MAX_SEQUENCES or sum(r.tokens for r in (*last, request)) > MAX_BATCH_TOKENS:
            batches.append({})
        batches[-1][question_id] = request
    return batches


class Writer:
    """Chooses one sequence's tokens, and adds them to its `history`."""

    def __init__(
        self, request: GenerationRequest, history: list[int], stop_ids: Collection[int], ngram: int
    ) -> None:
        self._request, self.history, self._stop_ids, self._ngram = request, history, stop_ids, ngram
        self._chooser = Chooser(request.sampling.choices, stop_ids) if request.sampling.choices else None

    def advance(self, sequence: int, logits: Floats) -> Step:
        request, history = self._request, self.history
        written = len(history) - len(request.prompt_ids)
        last = written + 1 == request.limit
        if self._chooser:
            token, stopped = self._chooser.step(logits, last)
        else:
            token = (
                request.forced[written]
                if request.forced
                else next_token(logits, history, self._ngram, request.sampling)
            )
            stopped = token in self._stop_ids
        history.append(token)
        return Step(sequence, token, "stop" if stopped else request.limit_reason if last else None, logits)


def generate(
    decoder: Decoder, requests: Sequence[GenerationRequest], stop_ids: Collection[int], ngram: int
) -> Iterator[list[Step]]:
    """Yield the tokens of each step; while prompts are still being read, an empty list for each chunk."""
    scheduler = Scheduler(decoder, [request.prompt_ids for request in requests])
    writers = [Writer(*each, stop_ids, ngram) for each in zip(requests, scheduler.histories, strict=True)]
    while scheduler.busy:
        for logits in scheduler.step():
            steps = [writers[sequence].advance(sequence, scores) for sequence, scores in logits.items()]
            for step in (step for step in steps if step.stop_reason):
                scheduler.finish(step.sequence)
            yield steps
