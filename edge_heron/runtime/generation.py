"""Greedy decoding of several prompts at once, behind a prefix that the decoder already holds."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from edge_heron.answers import StopReason
from edge_heron.events import QuestionId
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.decoder import MAX_SEQUENCES, Decoder, Row
from edge_heron.runtime.sampling import greedy
from edge_heron_models.errors import EdgeHeronError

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
    """Yield the tokens of each step; while prompts are still being read, an empty list for each chunk.

    Few answers reach their limit, so the KV cache may be smaller than all the limits together. Should it
    fill, the last sequence steps out, and reads its text again once another has ended.
    """
    for sequence in range(MAX_SEQUENCES):
        decoder.drop(sequence)
    histories = [list(request.prompt_ids) for request in requests]
    waiting, may_enter = deque(range(len(requests))), True
    read: dict[int, int] = {}  # of each sequence under way, the tokens that the decoder holds

    def cells() -> int:
        return sum(len(histories[sequence]) for sequence in read)

    while read or waiting:
        while len(read) > 1 and cells() > decoder.text_cells:
            waiting.appendleft(read.popitem()[0])
            decoder.drop(waiting[0])
        while waiting and (
            not read or (may_enter and cells() + len(histories[waiting[0]]) <= decoder.text_cells)
        ):
            decoder.fork(waiting[0])
            read[waiting.popleft()] = 0
        if cells() > decoder.text_cells:
            raise EdgeHeronError(
                "an answer has outgrown the memory; lower --max-new-tokens or raise --max-memory"
            )
        rows = [
            Row(token, decoder.position + offset, sequence, offset == len(histories[sequence]) - 1)
            for sequence, held in read.items()
            for offset, token in enumerate(histories[sequence][held:], held)
        ]
        logits: dict[int, Floats] = {}
        for start in range(0, len(rows), decoder.chunk_tokens):
            if start:
                yield []
            chunk = rows[start : start + decoder.chunk_tokens]
            logits |= zip(
                (row.sequence for row in chunk if row.wants_logits), decoder.read(chunk), strict=True
            )
        steps = []
        for sequence, scores in logits.items():
            read[sequence] = len(histories[sequence])
            steps.append(_choose(sequence, requests[sequence], histories[sequence], scores, stop_ids, ngram))
            if steps[-1].stop_reason:
                del read[sequence]
                decoder.drop(sequence)
        may_enter = any(step.stop_reason for step in steps)
        yield steps


def _choose(
    sequence: int, request: Request, history: list[int], logits: Floats, stop_ids: Collection[int], ngram: int
) -> Step:
    """Adds the token to `history`."""
    written = len(history) - len(request.prompt_ids)
    token = greedy(logits, history, ngram) if request.forced is None else request.forced[written]
    history.append(token)
    if token in stop_ids:
        return Step(sequence, token, "stop", logits)
    return Step(sequence, token, request.limit_reason if written + 1 == request.limit else None, logits)
