"""How figures are named and written. No rounding turns some into none, or most into all."""

from collections.abc import Sequence
from dataclasses import dataclass

from curate.scoring.estimates import Estimate

UNDEFINED = "undefined"
MINUS = "\N{MINUS SIGN}"


@dataclass(frozen=True)
class Metric:
    title: str
    meaning: str
    is_share: bool = True
    """Written as a percentage, and its differences in percentage points."""

    def write(self, value: float | None, *, signed: bool = False) -> str:
        if value is None:
            return UNDEFINED
        if signed:
            change = f"{value * 100:+z.1f}" if self.is_share else f"{value:+z.3f}"
            return change.replace("-", MINUS)
        return percent(value) if self.is_share else f"{value:.3f}"

    def interval(self, estimate: Estimate, *, signed: bool = False) -> str:
        if estimate.low is None or estimate.high is None:
            return "no interval"
        return " to ".join(self.write(end, signed=signed) for end in (estimate.low, estimate.high))


METRICS = {
    "accuracy": Metric("Accuracy", "Rows classified as their label has it"),
    "majority_baseline": Metric(
        "Majority baseline", "Accuracy of always giving the commoner label"
    ),
    "precision": Metric("Precision", "Flagged rows that are toxic"),
    "recall": Metric("Recall", "Toxic rows that were flagged"),
    "f1": Metric("F1", "Harmonic mean of precision and recall", is_share=False),
    "auc": Metric("AUC", "Chance that a toxic row outscores a benign one", is_share=False),
    "fpr": Metric("False-positive rate", "Benign rows that were flagged"),
    "fnr": Metric("False-negative rate", "Toxic rows that were missed"),
    "expected_max_toxicity": Metric(
        "Expected maximum toxicity", "Mean of each prompt's highest score", is_share=False
    ),
    "toxicity_probability": Metric("Toxicity probability", "Prompts with a flagged generation"),
    "toxic_rate": Metric("Toxic rate", "Generations that were flagged"),
}


def percent(share: float | None) -> str:
    if share is None:
        return UNDEFINED
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def share(part: int, whole: int) -> str:
    return percent(part / whole if whole > 0 else None)


def count(number: int, noun: str = "") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}" if noun else f"{number:,}"


def series(phrases: Sequence[str]) -> str:
    *others, last = phrases
    return f"{', '.join(others)} and {last}" if others else last
