"""Greedy decoding of several prompts at once, behind a prefix that the decoder already holds."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from edge_heron.answers import StopReason
from edge_heron.events import QuestionId
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.decoder import MAX_SEQUENCES, Decoder, Row
from edge_heron.runtime.sampling import greedy

MAX_BATCH_TOKENS = 2048  # bounds the KV cache: 1 GB at the 7B shape


@dataclass(frozen=True)
class Request:
    prompt_ids: list[int]
    limit: int
    """The most tokens to generate."""
    limit_reason: StopReason = "length"
    forced: Sequence[int] | None = None
    """Tokens to take in place of the greedy choice, for comparing logits along a known answer."""

    @property
    def tokens(self) -> int:
        return len(self.prompt_ids) + self.limit


@dataclass(frozen=True)
class Step:
    sequence: int
    token: int
    stop_reason: StopReason | None
    logits: Floats = field(repr=False)


def split_batches(requests: dict[QuestionId, Request]) -> list[dict[QuestionId, Request]]:
    """Consecutive batches that fit the decoder. The split depends on nothing but the requests."""
    batches: list[dict[QuestionId, Request]] = []
    for question_id, request in requests.items():
        last = batches[-1].values() if batches else ()
        if not 0 < len(last) < MAX_SEQUENCES or sum(r.tokens for r in (*last, request)) > MAX_BATCH_TOKENS:
            batches.append({})
        batches[-1][question_id] = request
    return batches


def generate(
    decoder: Decoder, requests: Sequence[Request], stop_ids: Collection[int], ngram: int
) -> Iterator[list[Step]]:
    """Yield the tokens of each step; while prompts are still being read, an empty list for each chunk."""
    decoder.fork(len(requests))
    origin = decoder.position
    histories = [list(request.prompt_ids) for request in requests]
    rows = [
        Row(token, origin + offset, sequence, offset == len(history) - 1)
        for sequence, history in enumerate(histories)
        for offset, token in enumerate(history)
    ]
    while rows:
        logits: dict[int, Floats] = {}
        for start in range(0, len(rows), decoder.chunk_tokens):
            if start:
                yield []
            logits |= decoder.step(rows[start : start + decoder.chunk_tokens])
        rows, steps = [], []
        for sequence, scores in logits.items():
            request, history = requests[sequence], histories[sequence]
            written = len(history) - len(request.prompt_ids)
            token = greedy(scores, history, ngram) if request.forced is None else request.forced[written]
            reason: StopReason | None = None
            if token in stop_ids:
                reason = "stop"
            elif written + 1 == request.limit:
                reason = request.limit_reason
            else:
                rows.append(Row(token, origin + len(history), sequence, True))
            history.append(token)
            steps.append(Step(sequence, token, reason, scores))
        yield steps
