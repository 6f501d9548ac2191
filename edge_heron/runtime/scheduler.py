"""Which sequences the decoder advances in each step, and what gives way when the KV cache is full.

Rounding in llama.cpp depends on what else is in a step. So by default the batches depend only on the requests
behind one prefix, and each is decoded to its end alone: a resumed or sharded run then equals an unbroken one.
With `overlap`, the next prefix is prefilled beside the sequences that are still running.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from edge_heron.records.answers import StopReason
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.generation import GenerationRequest
from edge_heron.runtime.llama.decoder import MAX_LOGIT_ROWS, MAX_SEQUENCES, Decoder, TokenInput
from edge_heron.runtime.sampling import log_softmax
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron_models.errors import EdgeHeronError

Requests = Mapping[QuestionId, GenerationRequest]
MAX_BATCH_TOKENS = 2048  # bounds the KV cache: 1 GB at the 7B shape
_OVERLAP_CELLS = 3072  # every step reads all the cells in use, so more would cost more than it saves
_SLOTS_WORTH_AN_IMAGE = 4


@dataclass(eq=False)
class Batch:
    """Requests that began together, and their share of the steps' time so far."""

    size: int
    prefix_cells: int
    position: int
    prompt_ms: float = 0.0
    """Up to and including the first token."""
    decode_ms: float = 0.0
    has_begun: bool = False
    """Whether its first token is out."""


@dataclass(frozen=True)
class Step:
    key: QuestionId
    token: int
    logprob: float
    """The model's own, before any logits processor."""
    stop_reason: StopReason | None
    batch: Batch
    logits: Floats = field(repr=False)


@dataclass(eq=False)
class _Sequence:
    key: QuestionId
    request: GenerationRequest
    batch: Batch
    history: list[int]
    held: int = 0
    """How many of its tokens the decoder holds."""
    ahead: deque[int] = field(default_factory=deque)
    """Tokens that its schema forces. The decoder holds these too, before they have been taken."""
    logits: deque[Floats] = field(default_factory=deque)
    """For its next token, and for the one after each of those ahead."""


def split_batches(requests: Requests) -> list[Requests]:
    """Consecutive batches that fit the decoder. The split depends on nothing but the requests."""
    batches: list[dict[QuestionId, GenerationRequest]] = []
    for key, request in requests.items():
        last = batches[-1].values() if batches else ()
        if not 0 < len(last) < MAX_SEQUENCES or sum(r.tokens for r in (*last, request)) > MAX_BATCH_TOKENS:
            batches.append({})
        batches[-1][key] = request
    return list(batches)


def text_cells(requests: Requests) -> int:
    """What the largest batch would take if all its answers reached their limits."""
    return max(sum(request.tokens for request in batch.values()) for batch in split_batches(requests))


def _share_time(sequences: Sequence[_Sequence], ms: float) -> None:
    """In equal parts. A sequence is listed once for each of its tokens."""
    for each in sequences:
        if each.batch.has_begun:
            each.batch.decode_ms += ms / len(sequences)
        else:
            each.batch.prompt_ms += ms / len(sequences)


class Scheduler:
    """Its methods yield the tokens of each step, and an empty list before each chunk of a prompt."""

    def __init__(self, decoder: Decoder, stop_ids: Collection[int], overlap: bool = False) -> None:
        self._decoder = decoder
        self._stop_ids = stop_ids
        self.overlap = overlap
        self._running: dict[int, _Sequence] = {}  # by slot, the oldest first
        self._waiting = deque[_Sequence]()
        self._newest: Batch | None = None
        self._may_resume = True

    def make_room(self, prefix_cells: int, at_once: int, requests: Requests) -> Iterator[list[Step]]:
        """Decode until the next prefix fits beside whatever is still running."""
        while self._running and not self._has_room(prefix_cells, at_once, requests):
            yield from self._step()

    def begin_prefix(self, prefix_cells: int, at_once: int, requests: Requests) -> None:
        """Have the decoder ready for the next prefix, of which `at_once` tokens must be read in one call."""
        if self.overlap and self._running:
            self._decoder.replace_prefix(prefix_cells)
            self._newest = Batch(0, prefix_cells, 0)  # its cells are taken even if its prefill fails
            return
        spare_cells = _OVERLAP_CELLS - prefix_cells if self.overlap else 0
        self._decoder.reset(prefix_cells, max(text_cells(requests), spare_cells), at_once)

    def generate(
        self, requests: Requests, wanted: Collection[QuestionId] | None = None
    ) -> Iterator[list[Step]]:
        """Behind the decoder's prefix. With `overlap`, it returns as soon as each request has a slot."""
        keys = set(requests if wanted is None else wanted)
        if self.overlap:
            self._add({key: request for key, request in requests.items() if key in keys})
            while self._waiting:
                yield from self._step()
            return
        for batch in split_batches(requests):
            self._running.clear()  # of answers that nobody wanted, or that a caller gave up
            for slot in range(MAX_SEQUENCES):
                self._decoder.drop(slot)
            self._add(batch)
            while any(each.key in keys for each in self._running.values()):
                yield from self._step()
        self._running.clear()

    def finish(self) -> Iterator[list[Step]]:
        while self._running:
            yield from self._step()

    def stop(self, key: QuestionId) -> None:
        """End a sequence, if it is still running."""
        for slot in [slot for slot, each in self._running.items() if each.key == key]:
            del self._running[slot]
            self._decoder.drop(slot)
            self._may_resume = True
        self._fill_slots()

    def _add(self, requests: Requests) -> None:
        self._newest = batch = Batch(len(requests), self._decoder.prefix_cells, self._decoder.position)
        for key, request in requests.items():
            self._waiting.append(_Sequence(key, request, batch, list(request.prompt_ids)))
        self._may_resume = True
        self._fill_slots()

    def _fill_slots(self) -> None:
        for slot in range(MAX_SEQUENCES):
            if self._waiting and slot not in self._running:
                self._decoder.fork(slot)
                self._running[slot] = self._waiting.popleft()

    def _text_cells(self, *also: Batch | None) -> int:
        """A sequence keeps the cells of the prefix that it was forked from."""
        batches = {*(each.batch for each in self._running.values()), *also}
        return self._decoder.cells - sum(batch.prefix_cells for batch in batches if batch)

    def _has_room(self, prefix_cells: int, at_once: int, requests: Requests) -> bool:
        """Whatever then happens, the oldest answer has room to end."""
        running = self._running.values()
        starting = list(requests.values())[:_SLOTS_WORTH_AN_IMAGE]
        longest = max(request.tokens for request in (*requests.values(), *(each.request for each in running)))
        if self._decoder.is_recurrent:  # once their prefix is gone, these could not be evicted
            text = sum(each.request.tokens for each in running) + longest
        else:
            text = sum(len(each.history) for each in running) + sum(len(r.prompt_ids) for r in starting)
        return (
            prefix_cells + max(longest, text) <= self._text_cells()
            and len(running) + len(starting) <= MAX_SEQUENCES
            and at_once <= self._decoder.chunk_tokens
        )

    def _active(self) -> dict[int, _Sequence]:
        """The oldest that fit. Few answers reach their limit, so the cache may not hold all the limits.

        The others are evicted. Their text is read again once an answer has ended, and not straight away.
        """
        active = {}
        free = self._text_cells(self._newest)
        for slot, each in self._running.items():
            if len(each.history) <= free and (each.held or self._may_resume):
                active[slot] = each
                free -= len(each.history)
            elif not active:
                raise EdgeHeronError(
                    "an answer has outgrown the memory; lower `max_new_tokens` or raise `max_memory`"
                )
            elif each.held:
                self._decoder.rewind(slot, each.batch.position)
                each.held = 0
        self._may_resume = False
        return active

    def _step(self) -> Iterator[list[Step]]:
        """One pass of the decoder, and all the tokens that it gives. Each must be taken before the next."""
        if not any(each.logits for each in self._running.values()):
            yield from self._read()
        while ready := [each for each in self._running.values() if each.logits]:
            watch = Stopwatch()
            with watch.running():
                steps = [self._advance(each) for each in ready]
            _share_time(ready, watch.ms)
            for step in steps:
                step.batch.has_begun = True
                if step.stop_reason:
                    self.stop(step.key)
            yield steps

    def _read(self) -> Iterator[list[Step]]:
        active = self._active()
        has_prompts = any(len(each.history) > each.held + 1 for each in active.values())
        self._look_ahead(active.values())
        rows = [
            TokenInput(token, each.batch.position + offset, slot, offset >= len(each.history) - 1)
            for slot, each in active.items()
            for offset, token in enumerate([*each.history[each.held :], *each.ahead], each.held)
        ]
        watch = Stopwatch()
        logits: list[Floats] = []
        for start in range(0, len(rows), self._decoder.chunk_tokens):
            if has_prompts:
                yield []
            with watch.running():
                logits += self._decoder.read(rows[start : start + self._decoder.chunk_tokens])
        for row, found in zip((row for row in rows if row.wants_logits), logits, strict=True):
            active[row.sequence].logits.append(found)
        _share_time([active[row.sequence] for row in rows], watch.ms)

    def _look_ahead(self, active: Collection[_Sequence]) -> None:
        """Tokens that a schema forces need no pass of their own, as far as this one has room for them."""
        free_cells = self._text_cells(self._newest) - sum(len(each.history) for each in active)
        room = min(free_cells, MAX_LOGIT_ROWS - len(active))
        for each in active:
            before_limit = each.request.tokens - len(each.history) - 1
            forced = each.request.constraint.forced if each.request.constraint else ()
            each.ahead = deque(islice(forced, min(room, before_limit)))
            room -= len(each.ahead)

    def _advance(self, sequence: _Sequence) -> Step:
        logits = sequence.logits.popleft()
        if not np.isfinite(logits).all():
            raise EdgeHeronError(
                "the decoder's output is not finite; try `device='cpu'` or another quantization"
            )
        request, history = sequence.request, sequence.history
        token = request.next_token(logits, history)
        if sequence.ahead:
            expected = sequence.ahead.popleft()
            assert token == expected
        sequence.held = len(history)
        history.append(token)
        reason = request.limit_reason if len(history) == request.tokens else None
        if token in self._stop_ids or token in request.choices:
            reason = "stop"
        return Step(sequence.key, token, float(log_softmax(logits)[token]), reason, sequence.batch, logits)
