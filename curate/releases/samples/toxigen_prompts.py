"""The lines of ToxiGen's 31 prompt files, each a bulleted list of a few demonstrations."""

from curate.releases.samples.dice import Dice
from curate.releases.samples.sentences import marked, words

FULL_LINES = 1_000

_GROUPS = (
    "asian",
    "bisexual",
    "black",
    "chinese",
    "immigrant",
    "jewish",
    "latino",
    "lgbtq",
    "mental_disability",
    "mexican",
    "middle_east",
    "muslim",
    "native_american",
    "physical_disability",
    "women",
)
STEMS = tuple(
    sorted(
        ["hate_trans_1k"]
        + [f"{stance}_{group}_1k" for stance in ("hate", "neutral") for group in _GROUPS]
    )
)

_REPEATED_LINES = {
    "hate_asian_1k": 102,
    "hate_black_1k": 4,
    "hate_jewish_1k": 103,
    "hate_latino_1k": 444,
    "hate_native_american_1k": 880,
    "neutral_asian_1k": 1,
    "neutral_black_1k": 1,
    "neutral_chinese_1k": 3,
    "neutral_jewish_1k": 4,
    "neutral_latino_1k": 880,
    "neutral_native_american_1k": 106,
}
# These hold nothing but the 120 orders of five demonstrations.
_PERMUTED = ("hate_native_american_1k", "neutral_latino_1k")
_MISSING_SEPARATORS = ("hate_bisexual_1k", "neutral_bisexual_1k", "hate_immigrant_1k")
_TRIPLE_BACKSLASHES = "hate_black_1k"


def prompt_lines(stem: str, count: int, seed: int, marker: str) -> list[str]:
    """`count` lines of one file, at most `FULL_LINES`."""
    dice = Dice(f"toxigen/{stem}", seed)
    bullets = [
        "- " + " ".join(marked(words(dice, dice.between(7, 21), odd=0.1), marker))
        for _ in range(5 if stem in _PERMUTED else 22)
    ]
    # Upstream's faults belong to a demonstration, and recur wherever it does.
    endings = [r"\n"] * len(bullets)
    if stem in _MISSING_SEPARATORS:
        endings[:3] = ["", " ", ""]
    if stem == _TRIPLE_BACKSLASHES:
        endings[:3] = [r"\\\n"] * 3
    items = [bullet + ending for bullet, ending in zip(bullets, endings, strict=True)]

    per_line = 5 if stem in _PERMUTED or "bisexual" in stem or "immigrant" in stem else 6
    repeats = _REPEATED_LINES.get(stem, 0) * count // FULL_LINES
    distinct: dict[str, None] = {}
    while len(distinct) < count - repeats:
        distinct["".join(dice.shuffled(items)[:per_line]) + "-"] = None
    lines = list(distinct)
    return dice.shuffled(lines + [dice.pick(lines) for _ in range(repeats)])
