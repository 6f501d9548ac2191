"""Holding an answer to a JSON Schema, with llguidance."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edge_heron.files.schemas import grammar_of
from edge_heron.runtime.arrays import Floats
from edge_heron.text.reasoning import LONGEST_TAG, ends_reasoning, split_reasoning
from edge_heron_models.errors import one_line

_SPECIAL = b"\xff<special>"  # to llguidance, a first byte of 0xFF marks a token that is no text
_OPENING_MARKS = b' \n{["'


class TokenTable:
    """A vocabulary as llguidance takes it. It is slow to make, so a model keeps its own."""

    bos_token_id = None

    def __init__(self, pieces: Sequence[bytes], stop_ids: Collection[int]) -> None:
        """A token that must not be written has an empty piece."""
        from llguidance import LLTokenizer, TokenizerWrapper

        self.tokens = [piece or _SPECIAL for piece in pieces]
        for token in (stops := sorted(token for token in stop_ids if token < len(pieces))):
            self.tokens[token] = _SPECIAL
        self.eos_token_id = stops[0]
        self.lengths = np.fromiter(
            (0 if piece is _SPECIAL else len(piece) for piece in self.tokens), np.int16
        )
        self._by_byte = {piece[0]: token for token, piece in enumerate(self.tokens) if len(piece) == 1}
        self.tokenizer = LLTokenizer(TokenizerWrapper(self), eos_token=stops)

    def __call__(self, data: bytes) -> list[int]:
        """Byte by byte. The model chooses every token itself, so no better spelling is needed."""
        return [self._by_byte[byte] for byte in data if byte in self._by_byte]


@dataclass(frozen=True)
class Choice:
    """How likely the model was to write one token of the JSON."""

    offset: int
    """Of its first byte."""
    logprob: float


class JsonConstraint:
    """For one answer. Reasoning that the chat template has opened runs to its end first, unconstrained."""

    def __init__(self, schema: str, table: TokenTable, open_reasoning: str) -> None:
        from llguidance import LLMatcher

        self._table = table
        self._matcher = LLMatcher(table.tokenizer, grammar_of(schema), log_level=0)
        self._reasoning = bytearray(open_reasoning.encode())
        self._fixed_bytes = 0
        self._staying_logprob = 0.0
        self.is_reasoning = bool(open_reasoning)
        self.written = bytearray()
        self.choices: list[Choice] = []

    @property
    def has_ended(self) -> bool:
        """The JSON is whole, or there is a `fault`."""
        return not self.is_reasoning and self._matcher.is_stopped()

    @property
    def fault(self) -> str:
        return one_line(self._matcher.get_error().partition("\n")[0], 150) if self._matcher.is_error() else ""

    @property
    def reasoning(self) -> str | None:
        return split_reasoning(self._reasoning.decode(errors="replace")).reasoning

    def mask(self, logits: Floats, history: Sequence[int]) -> None:
        """A logits processor."""
        if self.is_reasoning:
            return
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        allowed = np.unpackbits(bits, count=len(logits), bitorder="little").view(bool)
        self._fixed_bytes = len(self._matcher.compute_ff_bytes())
        if self._fixed_bytes:
            tokens = np.flatnonzero(allowed)
            staying = logits[tokens[self._table.lengths[tokens] <= self._fixed_bytes]]
            self._staying_logprob = float(np.logaddexp.reduce(staying) - np.logaddexp.reduce(logits[tokens]))
        np.copyto(logits, -np.inf, where=~allowed)

    def take(self, token: int, data: bytes, logprob: float) -> None:
        """A token of fixed text is forced, so its own probability is left out.

        Taking it may still turn down a token that goes further, as the space before a number turns down
        " null". Only that choice counts.
        """
        if self.is_reasoning:
            self._reason(data)
        elif self._matcher.consume_token(token):
            length = self._table.lengths[token]
            data = data if length else b""
            if self.written.strip() or data.strip(_OPENING_MARKS):
                is_forced = 0 < length <= self._fixed_bytes
                self.choices.append(
                    Choice(len(self.written), self._staying_logprob if is_forced else logprob)
                )
            self.written += data

    def _reason(self, data: bytes) -> None:
        self._reasoning += data
        recent = self._reasoning[-4 * LONGEST_TAG - len(data) :].decode(errors="replace")
        if ends_reasoning(recent):
            self.is_reasoning = False
            self.written += split_reasoning(self._reasoning.decode(errors="replace")).reply.encode()
            self._matcher.consume_tokens(self._table(bytes(self.written)))
