"""Drawing a sample, the same on every machine.

No random generator and no floating point is involved. With the same seed, a larger sample contains
a smaller one: rows are taken in a fixed order, and no stratum's share shrinks as the sample grows.
"""

import heapq
from collections.abc import Sequence
from fractions import Fraction
from hashlib import sha256

import polars as pl


def ranks(ids: pl.Series, seed: int) -> pl.Series:
    """A key for each ID. Rows are drawn in the order of their keys."""
    messages = (f"curate/rank/1\n{seed}\n" + ids).cast(pl.Binary).to_list()
    return pl.Series("rank", [sha256(message).digest() for message in messages], pl.Binary)


def allocate(total: int, weights: Sequence[int]) -> list[int]:
    """Share out `total` in proportion to `weights`, by the method of Sainte-Laguë.

    Each place goes to the greatest `weight / (2 * share + 1)`, and in a tie to the first. Rounding
    by largest remainder would not do: there a stratum can lose a place when `total` grows.
    """
    # The places whose quotient exceeds a threshold are the first to be given out, so they can be
    # counted at once. This threshold leaves fewer than two places for each stratum to the loop.
    settled, whole = max(total - len(weights), 0), sum(weights)
    shares = [(2 * weight * settled + whole - 1) // (2 * whole) for weight in weights]

    def claim(at: int) -> tuple[Fraction, int]:
        return -Fraction(weights[at], 2 * shares[at] + 1), at

    claims = sorted(map(claim, range(len(weights))))
    for _ in range(total - sum(shares)):
        _, winner = claims[0]
        shares[winner] += 1
        heapq.heapreplace(claims, claim(winner))
    return shares
