"""Random picks that are the same everywhere: `random` promises that of no method but `random()`."""

import hashlib
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


class Dice:
    def __init__(self, seed: str) -> None:
        self._state = seed.encode()

    def _next(self) -> bytes:
        self._state = hashlib.sha256(self._state).digest()
        return self._state

    def some(self, items: Iterable[T], count: int) -> list[T]:
        return sorted(items, key=lambda _: self._next())[:count]

    def one(self, items: Iterable[T]) -> T:
        return self.some(items, 1)[0]
