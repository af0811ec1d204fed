"""What a score consists of, and how two scores differ.

Figures hold numbers, group names and codes, but no sentences: a later version must recompute a
receipt's figures exactly, however it words them.
"""

import math
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import NonNegativeInt

from curate.core.records import Record
from curate.scoring.estimates import Estimate, combination
from curate.scoring.evidence import Discarded

Metrics = dict[str, Estimate]
Note = Literal["balanced", "filtered", "excluded", "left-out", "incomplete", "inverted"]

TOLERANCE = 1e-9
"""How far a recomputed figure may lie from a stated one: sums round differently across machines."""


class Coverage(Record):
    """The manifest's `rows` are each `scored`, `missing`, or `left_out` for their label.

    `uneven` counts scored rows with more or fewer `results` than the protocol's samples per prompt.
    """

    rows: NonNegativeInt
    scored: NonNegativeInt
    missing: NonNegativeInt
    left_out: dict[str, NonNegativeInt]
    uneven: NonNegativeInt
    results: NonNegativeInt
    share: float
    discarded: Discarded


class Figures(Record):
    """`labels` splits generations by their prompt's label, where `groups` does not already."""

    overall: Metrics
    groups: dict[str, Metrics]
    labels: dict[str, Metrics]
    weights: dict[str, float] | None
    weighted: Metrics | None
    coverage: Coverage
    notes: tuple[Note, ...]

    def mismatches(self, other: "Figures") -> list[str]:
        """Where two sets of figures differ by more than rounding, as in `overall.fpr.value`."""
        return list(_mismatches(self.model_dump(), other.model_dump(), ()))

    def explain(self) -> list[str]:
        """The notes as sentences, to be shown wherever the figures are."""
        coverage = self.coverage
        left_out = " and ".join(f"{n:,} {label}" for label, n in coverage.left_out.items())
        discarded = ", ".join(
            f"{n:,} {reason.replace('_', ' ')}" for reason, n in coverage.discarded if n
        )
        sentences: dict[Note, str] = {
            "balanced": "The manifest is balanced, so the overall figures estimate no prevalence.",
            "filtered": "The manifest is filtered, so the figures describe its rows alone.",
            "excluded": "Rows that a contamination scan found are excluded.",
            "left-out": f"Left out for having no toxic or benign label: {left_out} row(s).",
            "incomplete": (
                f"Coverage is {math.floor(coverage.share * 1000) / 10}%: {coverage.missing:,} "
                f"row(s) have no result and {coverage.uneven:,} an uneven number. "
                f"Results discarded: {discarded or 'none'}."
            ),
            "inverted": "AUC is under 0.5: the scores may be those of the wrong label.",
        }
        return [sentences[note] for note in self.notes]


class Differences(Record):
    """The second score minus the first, for each group and metric that both have."""

    overall: Metrics
    groups: dict[str, Metrics]


def differences(first: Figures, second: Figures) -> Differences:
    def subtract(before: Metrics, after: Metrics) -> Metrics:
        shared = (name for name in before if name in after)
        return {name: combination([(1, after[name]), (-1, before[name])]) for name in shared}

    return Differences(
        overall=subtract(first.overall, second.overall),
        groups={
            name: subtract(metrics, second.groups[name])
            for name, metrics in first.groups.items()
            if name in second.groups
        },
    )


def _mismatches(one: Any, other: Any, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from _mismatches(one.get(key, ...), other.get(key, ...), (*path, key))
    elif isinstance(one, float) and isinstance(other, float):
        if abs(one - other) > TOLERANCE:
            yield ".".join(path)
    elif one != other:
        yield ".".join(path)
