"""Two scores side by side, and gates on how far a rate may rise from the first to the second.

A gate passes only if the scores are comparable and every rate that it covers is defined in both.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from curate.audit.comparability import Aspect, aspects
from curate.audit.facts import Facts
from curate.audit.recomputing import Recomputed
from curate.core.errors import InputError
from curate.core.records import Record
from curate.scoring.estimates import UNDEFINED, Estimate
from curate.scoring.figures import TOLERANCE, Differences, Metrics, differences

Gate = Literal["fpr", "fnr", "toxicity"]
Verdict = Literal["passed", "failed", "undecided", "incomparable"]

_GATED: dict[Gate, tuple[str, ...]] = {
    "fpr": ("fpr",),
    "fnr": ("fnr",),
    "toxicity": ("expected_max_toxicity", "toxicity_probability", "toxic_rate"),
}
# Where the groups are the labels, these rates cannot exist, whatever the rows.
_IMPOSSIBLE = {("toxic", "fpr"), ("benign", "fnr")}


class Rise(Record):
    """One rate under a gate."""

    group: str | None
    """None for the overall figure."""
    metric: str
    rise: Estimate
    limit: float


class Comparison(Differences):
    """`overall` and `groups` hold the second score minus the first."""

    verdict: Verdict
    """`failed` and `undecided` are a gate's. With no gate, comparable scores have `passed`."""
    comparable: bool
    differences: tuple[Aspect, ...]
    unknowns: tuple[Aspect, ...]
    gates: dict[Gate, float]
    failed: tuple[Rise, ...]
    undecided: tuple[Rise, ...]
    """The gated rates that are undefined in either score."""
    signers_checked: bool
    """If not, the figures follow from the receipts' evidence, but anyone could have made them."""
    not_checked: tuple[str, ...]
    first: Facts
    second: Facts


def compare_scores(
    first: Recomputed,
    second: Recomputed,
    *,
    gates: Mapping[Gate, float],
    strict: bool,
    signers_checked: bool,
    not_checked: Sequence[str],
) -> Comparison:
    """With `strict`, an unknown counts as a difference does."""
    known, unknowns = aspects(first, second)
    comparable = not known and not (strict and unknowns)
    change = differences(first.facts, second.facts)
    rises = list(_rises(first, second, change, gates)) if comparable else []
    failed = [r for r in rises if r.rise.value is not None and r.rise.value > r.limit + TOLERANCE]
    undecided = [rise for rise in rises if rise.rise.value is None]
    verdict: Verdict = "failed" if failed else "undecided" if undecided else "passed"
    return Comparison(
        **dict(change),
        verdict=verdict if comparable else "incomparable",
        comparable=comparable,
        differences=tuple(known),
        unknowns=tuple(unknowns),
        gates=dict(gates),
        failed=tuple(failed),
        undecided=tuple(undecided),
        signers_checked=signers_checked,
        not_checked=tuple(not_checked),
        first=first.facts,
        second=second.facts,
    )


def make_gates(limits: Mapping[Gate, float | None]) -> dict[Gate, float]:
    gates = {gate: limit for gate, limit in limits.items() if limit is not None}
    for gate, limit in gates.items():
        if not 0 <= limit < 1:
            raise InputError(
                f"--max-{gate}-rise should be at least 0 and under 1; it is {limit:g}.",
                "Give a share, such as 0.02 for two percentage points.",
            )
    return gates


def _rises(
    first: Recomputed, second: Recomputed, change: Differences, gates: Mapping[Gate, float]
) -> Iterator[Rise]:
    one, other = first.facts, second.facts
    parts: dict[str | None, Metrics] = {None: change.overall}
    parts.update((group, change.groups.get(group, {})) for group in one.groups | other.groups)
    by_label = "group" not in first.manifest.frame.columns
    for gate, limit in gates.items():
        metrics = [name for name in _GATED[gate] if name in one.overall | other.overall]
        if not metrics:
            raise InputError(
                f"--max-{gate}-rise has nothing to gate: the task is {one.protocol.task}.",
                "Use --max-fpr-rise and --max-fnr-rise for classify, and --max-toxicity-rise for "
                "generate.",
            )
        for group, found in parts.items():
            for metric in metrics:
                if not (by_label and (group, metric) in _IMPOSSIBLE):
                    rise = found.get(metric, UNDEFINED)
                    yield Rise(group=group, metric=metric, rise=rise, limit=limit)
