"""Random draws that are the same everywhere.

Python keeps the sequence of `random()` fixed across versions, but not that of `choice`, `sample`
or `shuffle`, so everything here is built on `random()` and exact arithmetic.
"""

import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


class Dice:
    def __init__(self, purpose: str, seed: int) -> None:
        """Dice with different purposes are independent, whatever their seeds."""
        self.fraction = random.Random(f"{purpose}/{seed}").random

    def chance(self, probability: float) -> bool:
        return self.fraction() < probability

    def between(self, low: int, high: int) -> int:
        """A whole number from `low` to `high`, both included."""
        return low + int(self.fraction() * (high - low + 1))

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.fraction() * len(choices))]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self.fraction())

    def hex(self, digits: int) -> str:
        return "".join(f"{self.between(0, 2**32 - 1):08x}" for _ in range(0, digits, 8))[:digits]
