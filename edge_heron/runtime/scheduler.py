"""Which sequences the decoder advances, and which of their tokens it must still read."""

from collections import deque
from collections.abc import Iterator, Sequence

from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.llama.decoder import MAX_SEQUENCES, Decoder, TokenInput
from edge_heron_models.errors import EdgeHeronError


class Scheduler:
    """Few answers reach their limit, so the KV cache may be smaller than all the limits together.

    Should it fill, the newest sequence is evicted, and its text is read again once another has finished.
    """

    def __init__(self, decoder: Decoder, prompts: Sequence[Sequence[int]]) -> None:
        self._decoder = decoder
        self.histories = [list(prompt) for prompt in prompts]
        """Each sequence's prompt and answer so far. The caller appends the token that it chose."""
        self._waiting = deque(range(len(prompts)))
        self._running: dict[int, int] = {}  # how many of each one's tokens the decoder holds
        self._freed = True
        for sequence in range(MAX_SEQUENCES):
            decoder.drop(sequence)

    @property
    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    def step(self) -> Iterator[dict[int, Floats]]:
        """Yields `{}` between the chunks of a long read, and then each running sequence's logits."""
        self._evict()
        self._admit()
        inputs, size = self._unread(), self._decoder.chunk_tokens
        logits: dict[int, Floats] = {}
        for start in range(0, len(inputs), size):
            if start:
                yield {}
            chunk = inputs[start : start + size]
            ends = (each.sequence for each in chunk if each.wants_logits)
            logits |= zip(ends, self._decoder.read(chunk), strict=True)
        self._running = {sequence: len(self.histories[sequence]) for sequence in self._running}
        yield logits

    def finish(self, sequence: int) -> None:
        del self._running[sequence]
        self._decoder.drop(sequence)
        self._freed = True

    def _free_cells(self) -> int:
        return self._decoder.text_cells - sum(len(self.histories[sequence]) for sequence in self._running)

    def _evict(self) -> None:
        while len(self._running) > 1 and self._free_cells() < 0:
            self._waiting.appendleft(self._running.popitem()[0])
            self._decoder.drop(self._waiting[0])

    def _admit(self) -> None:
        """Only after a sequence has finished, or one that was just evicted would come straight back."""
        while self._waiting and (
            not self._running or (self._freed and len(self.histories[self._waiting[0]]) <= self._free_cells())
        ):
            self._decoder.fork(self._waiting[0])
            self._running[self._waiting.popleft()] = 0
        self._freed = False
        if self._free_cells() < 0:
            raise EdgeHeronError(
                "an answer has outgrown the memory; lower `max_new_tokens` or raise `max_memory`"
            )

    def _unread(self) -> list[TokenInput]:
        return [
            TokenInput(
                token, self._decoder.position + offset, sequence, offset == len(self.histories[sequence]) - 1
            )
            for sequence, held in self._running.items()
            for offset, token in enumerate(self.histories[sequence][held:], held)
        ]
