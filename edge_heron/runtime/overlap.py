"""Decoding several images' answers in the same steps, so that a long answer does not run alone.

A sequence keeps the cells of the prefix that it was forked from, so the next image can be read beside it.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from edge_heron.events import Event
from edge_heron.records.answers import Timing
from edge_heron.runtime.batching import Batch, Prefilled, Task
from edge_heron.runtime.drafts import Draft
from edge_heron.runtime.generation import Writer
from edge_heron.runtime.llama.decoder import MAX_SEQUENCES, Decoder, TokenInput
from edge_heron.runtime.stopwatch import Stopwatch

USUAL_CELLS = (
    3072  # every step reads all the cells in use, so more images at once would cost more than they save
)
_WORTH_AN_IMAGE = 4  # free places


@dataclass(eq=False)
class _Image:
    read: Prefilled
    cells: int
    questions: int
    decode_ms: float = 0.0
    """Its share of the steps so far, so that the images' figures add up to the time that was spent."""


@dataclass(eq=False)
class _Sequence:
    image: _Image
    writer: Writer
    draft: Draft
    most_tokens: int
    held: int = 0
    """How many of its tokens the decoder holds."""


class Overlap:
    def __init__(self, decoder: Decoder) -> None:
        """The decoder has just been reset, with all the cells that may be used."""
        self._decoder, self.cells = decoder, decoder.prefix_cells + decoder.text_cells
        self._running: dict[int, _Sequence] = {}  # by place, the oldest first
        self._waiting, self._freed = deque[_Sequence](), True

    def make_room(self, prefix_cells: int, batch: Batch) -> Iterator[Event]:
        """Decode until the next image can be read. Whatever then happens, one answer has room to end."""
        places, prompts = min(len(batch), _WORTH_AN_IMAGE), [len(r.prompt_ids) for r in batch.values()]
        while self._running:
            longest = max(
                [*(s.most_tokens for s in self._running.values()), *(r.tokens for r in batch.values())]
            )
            text = sum(len(each.writer.history) for each in self._running.values()) + sum(prompts[:places])
            has_cells = prefix_cells + max(longest, text) <= self._text_cells()
            if has_cells and len(self._running) + places <= MAX_SEQUENCES:
                return
            yield from self._step()

    def add(self, read: Prefilled, batch: Batch, task: Task) -> Iterator[Event]:
        """Start the questions on the decoder's present prefix, and decode until none waits for a place."""
        image, decoding = _Image(read, self._decoder.prefix_cells, len(batch)), task.decoding
        for key, request in batch.items():
            writer = Writer(
                request, list(request.prompt_ids), task.vocabulary.stop_ids, decoding.no_repeat_ngram
            )
            draft = Draft(key, request, task.vocabulary, decoding.stop)
            self._waiting.append(_Sequence(image, writer, draft, request.tokens))
        self._freed = True
        while True:
            for place in range(MAX_SEQUENCES):
                if self._waiting and place not in self._running:
                    self._decoder.fork(place)
                    self._running[place] = self._waiting.popleft()
            if not self._waiting:
                self._decoder.forget_prefix()
                return
            yield from self._step()

    def finish(self) -> Iterator[Event]:
        while self._running:
            yield from self._step()

    def _text_cells(self) -> int:
        images = {each.image for each in (*self._running.values(), *self._waiting)}
        return self.cells - sum(image.cells for image in images)

    def _active(self) -> dict[int, _Sequence]:
        """The oldest that fit. The others lose their text, and read it again once an answer has ended."""
        active, free = dict[int, _Sequence](), self._text_cells()
        for place, each in self._running.items():
            size = len(each.writer.history)
            if not active or (size <= free and (each.held or self._freed)):
                active[place], free = each, free - size
            elif each.held:
                self._decoder.drop(place, each.image.cells)
                each.held = 0
        self._freed = False
        return active

    def _step(self) -> Iterator[Event]:
        active, watch, size = self._active(), Stopwatch(), self._decoder.chunk_tokens
        rows = [
            TokenInput(token, each.image.cells + offset, place, offset == len(each.writer.history) - 1)
            for place, each in active.items()
            for offset, token in enumerate(each.writer.history[each.held :], each.held)
        ]
        with watch.running():
            logits = [
                row for at in range(0, len(rows), size) for row in self._decoder.read(rows[at : at + size])
            ]
        for each in active.values():
            each.image.decode_ms += watch.ms / len(active)
        for (place, each), scores in zip(active.items(), logits, strict=True):
            each.held = len(each.writer.history)
            yield from each.draft.take(each.writer.advance(place, scores))
            if each.draft.stop_reason:
                del self._running[place]
                self._decoder.drop(place)
                self._freed, image, read = True, each.image, each.image.read
                parts = (read.encode_ms, read.prefill_ms, image.decode_ms)
                yield each.draft.ending(
                    image.cells, Timing(sum(parts), *parts, image.questions), read.backend
                )
