"""What a model's tokens mean to the code that chooses and prints them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from edge_heron_models.errors import EdgeHeronError

_LONGEST_CHARACTER = 4  # in UTF-8


@dataclass(frozen=True)
class Vocabulary:
    size: int
    token_bytes: Callable[[int, bool], bytes]
    """The UTF-8 that a token adds to an answer, given whether it is the first."""
    stop_ids: Collection[int]
    sentencepiece: bool = False
    suppressed: tuple[int, ...] = ()
    """Tokens that the model must never write."""

    def spellings(self, letter: str) -> tuple[int, ...]:
        """Every token that is this letter alone: with a space before it or without, or as a raw byte."""
        if not (tokens := self._short_tokens.get(letter.encode())):
            raise EdgeHeronError(f"the model has no one token for the choice {letter!r}; drop `constrained`")
        return tuple(tokens)

    @cached_property
    def _short_tokens(self) -> dict[bytes, list[int]]:
        found: dict[bytes, list[int]] = {}
        for token in sorted(set(range(self.size)).difference(self.suppressed)):
            if 0 < len(text := self.token_bytes(token, False).removeprefix(b" ")) <= _LONGEST_CHARACTER:
                found.setdefault(text, []).append(token)
        return found
