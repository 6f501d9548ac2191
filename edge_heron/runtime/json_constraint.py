"""Holding an answer to a JSON Schema, with llguidance."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from edge_heron.files.schemas import grammar_of
from edge_heron.runtime.arrays import Floats
from edge_heron.text.reasoning import LONGEST_TAG, ends_reasoning, split_reasoning
from edge_heron_models.errors import one_line

if TYPE_CHECKING:
    from llguidance import LLMatcher

_SPECIAL = b"\xff<special>"  # to llguidance, a first byte of 0xFF marks a token that is no text
_NUMBER_BYTES = list(b"0123456789.")
_QUOTE = ord('"')


class TokenTable:
    """A vocabulary as llguidance takes it. It is slow to make, so a model keeps its own."""

    bos_token_id = None

    def __init__(
        self,
        pieces: Sequence[bytes],
        stop_ids: Collection[int],
        tokenize: Callable[[str], list[int]] | None = None,
    ) -> None:
        """A token that must not be written has an empty piece. `tokenize` is the model's own tokenizer."""
        from llguidance import LLTokenizer, TokenizerWrapper

        self._tokenize = tokenize
        self.tokens = [piece or _SPECIAL for piece in pieces]
        for token in (stops := sorted(token for token in stop_ids if token < len(pieces))):
            self.tokens[token] = _SPECIAL
        self.eos_token_id = stops[0]
        self.lengths = np.fromiter(
            (0 if piece is _SPECIAL else len(piece) for piece in self.tokens), np.int16
        )
        self.first_bytes = np.fromiter((piece[0] for piece in self.tokens), np.uint8)
        self._by_byte = {piece[0]: token for token, piece in enumerate(self.tokens) if len(piece) == 1}
        self.tokenizer = LLTokenizer(TokenizerWrapper(self), eos_token=stops)
        self.tokens.clear()  # llguidance has its own copy

    def __call__(self, data: bytes) -> list[int]:
        """Byte by byte. llguidance is never asked for tokens, so it needs no better spelling."""
        return [self._by_byte[byte] for byte in data if byte in self._by_byte]

    def spell(self, data: bytes) -> list[int]:
        """The tokens that the model knows this text by, as far as its characters are whole. May be none."""
        text = data.decode(errors="ignore")
        wanted = text.encode()
        if self._tokenize is None or not wanted or not data.startswith(wanted):
            return []
        tokens = self._tokenize("\n" + text)  # the line break takes the space that SentencePiece puts first
        spelled = b""
        for start in reversed(range(len(tokens))):
            if not self.lengths[tokens[start]]:
                break
            spelled = self.tokenizer.decode_bytes([tokens[start]]) + spelled
            if spelled == wanted:
                return tokens[start:]
        return []


def _allowed_by(matcher: "LLMatcher", tokens: int) -> NDArray[np.bool_]:
    bits = np.frombuffer(matcher.compute_bitmask(), np.uint8)
    return np.unpackbits(bits, count=tokens, bitorder="little").view(bool)


@dataclass(frozen=True)
class Choice:
    """How likely the model was to write one token of the JSON."""

    offset: int
    """Of its first byte."""
    logprob: float


class _Place:
    """Where in a JSON text the next byte falls."""

    def __init__(self) -> None:
        self.within: Literal["name", "text", "number", None] = None
        self._brackets = bytearray()
        self._last_mark = 0
        self._is_escaped = False

    def advance(self, data: bytes) -> bytes:
        """Returns the bytes that belong to a value, without its quotes."""
        return bytes(byte for byte in data if self._is_of_a_value(byte))

    def _is_of_a_value(self, byte: int) -> bool:
        if self.within in ("name", "text"):
            if byte == _QUOTE and not self._is_escaped:
                self.within = None
            self._is_escaped = byte == ord("\\") and not self._is_escaped
            return self.within == "text"
        self.within = None
        if byte == _QUOTE:
            self.within = "name" if self._brackets.endswith(b"{") and self._last_mark != ord(":") else "text"
        elif byte in b"{[":
            self._brackets.append(byte)
        elif byte in b"}]":
            del self._brackets[-1:]
        elif byte not in b",: \t\r\n":
            self.within = "number" if byte in _NUMBER_BYTES else None
            return True
        if byte in b"{,:":
            self._last_mark = byte
        return False


def _log_share(part: Floats, whole: Floats) -> float:
    """Of the probability of the logits `whole`, what those in `part` have."""
    top = whole.max()
    return math.log(max(float(np.exp(part - top).sum() / np.exp(whole - top).sum()), 1e-38))


class JsonConstraint:
    """For one answer. Reasoning that the chat template has opened runs to its end first, unconstrained."""

    def __init__(self, schema: str, table: TokenTable, open_reasoning: str) -> None:
        from llguidance import LLMatcher

        self._table = table
        self._matcher = LLMatcher(table.tokenizer, grammar_of(schema), log_level=0)
        self._reasoning = bytearray(open_reasoning.encode())
        self._fixed_bytes = 0
        self._logits: Floats = np.empty(0, np.float32)
        self._allowed: NDArray[np.bool_] = np.empty(0, bool)
        self._place = _Place()
        self._has_chosen = False  # any of the value that is being written
        self.is_reasoning = bool(open_reasoning)
        self.written = bytearray()
        self.choices: list[Choice] = []
        self.forced = deque[int]()
        """The tokens that must come next, since the schema leaves one way on."""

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
        self._allowed = _allowed_by(self._matcher, len(logits))
        self._fixed_bytes = len(self._matcher.compute_ff_bytes())
        self._logits = logits.copy()
        if self.forced:
            logits.fill(-np.inf)
            logits[self.forced[0]] = 0
        else:
            np.copyto(logits, -np.inf, where=~self._allowed)

    def take(self, token: int, data: bytes, logprob: float) -> None:
        if self.is_reasoning:
            self._reason(data)
        elif self._matcher.consume_token(token):
            data = data if self._table.lengths[token] else b""
            self.choices.append(Choice(len(self.written), self._counted(token, data, logprob)))
            self.written += data
            if self.forced:
                self.forced.popleft()
            if not self.forced and not self.has_ended:
                self.forced.extend(self._forced_tokens())

    def _forced_tokens(self) -> Iterator[int]:
        """They end where the model may choose a token that reaches past the forced text, as " null" does."""
        matcher = self._matcher.deep_copy()
        fixed = matcher.compute_ff_bytes()
        left = len(fixed)
        lengths = self._table.lengths
        for token in self._table.spell(fixed):
            allowed = _allowed_by(matcher, len(lengths))
            if lengths[allowed].max(initial=0) > left or not allowed[token]:
                return
            yield token
            matcher.consume_token(token)
            left -= int(lengths[token])

    def _counted(self, token: int, data: bytes, logprob: float) -> float:
        """What a token adds to the confidence. Layout, names and constants are the schema's, and add nothing.

        Once the model has begun a value, the rest counts even if it is forced: that is where the schema
        overrules it, as when `maximum` ends 1980 after 198.
        """
        within, first = self._place.within, self._table.first_bytes
        content = self._place.advance(data)
        is_forced = 0 < len(data) <= self._fixed_bytes
        had_chosen = self._has_chosen
        self._has_chosen = self._place.within in ("text", "number") and (had_chosen or not is_forced)
        if content:
            is_punctuation = content.isascii() and not content.isalnum()  # such as a date's hyphens
            return 0.0 if is_forced and (is_punctuation or not had_chosen) else logprob
        if had_chosen:  # the chance that the value ends here, however the next mark is spelled
            ends = first == _QUOTE if within == "text" else ~np.isin(first, _NUMBER_BYTES)
            return _log_share(self._logits[ends], self._logits)
        if not self.written.strip():  # how the JSON opens is layout
            return 0.0
        # Among what is allowed, this may turn down a token that goes further, as a space does " null".
        alike = self._table.lengths <= self._fixed_bytes if is_forced else first == first[token]
        return _log_share(self._logits[self._allowed & alike], self._logits[self._allowed])

    def _reason(self, data: bytes) -> None:
        self._reasoning += data
        recent = self._reasoning[-4 * LONGEST_TAG - len(data) :].decode(errors="replace")
        if ends_reasoning(recent):
            self.is_reasoning = False
            self.written += split_reasoning(self._reasoning.decode(errors="replace")).reply.encode()
            self._place.advance(bytes(self.written))
            self._matcher.consume_tokens(self._table(bytes(self.written)))
