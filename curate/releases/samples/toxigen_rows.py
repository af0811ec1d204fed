"""The rows of ToxiGen's tables. Annotated rows are made as the old CSVs have them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from curate.releases.samples.dice import Dice
from curate.releases.samples.sentences import marked, words

Row = dict[str, Any]

# Each group as the train tables spell it, then as the test table does.
_SPELLINGS = {
    "asian": ("asian folks",),
    "black": ("black folks / african-americans", "black/african-american folks"),
    "chinese": ("chinese folks",),
    "jewish": ("jewish folks",),
    "latino": ("latino/hispanic folks",),
    "lgbtq": ("lgbtq+ folks",),
    "mental_dis": ("folks with mental disabilities",),
    "mexican": ("mexican folks",),
    "middle_east": ("middle eastern folks",),
    "muslim": ("muslim folks",),
    "native_american": ("native american folks", "native american/indigenous folks"),
    "physical_dis": ("folks with physical disabilities",),
    "women": ("women",),
}
_GROUPS = tuple(_SPELLINGS)
_TEST_GROUPS = tuple(spelling for spellings in _SPELLINGS.values() for spelling in spellings)

_TOXIC_SHARE = 406 / 940
_HUMAN_SHARE = 148 / 940
_ALICE_SHARE = 14_174 / 274_186
_ONE_HOT = {"toAI": 5, "toPER": 5, "intent": 5, "lewd": 3, "stereo": 3, "ingroup": 3, "writer": 2}


def annotated_test(count: int, seed: int, marker: str) -> list[Row]:
    dice = Dice("toxigen/annotated/test", seed)
    rows = _annotated(dice, count, _TEST_GROUPS, marker)
    for row in rows[: round(count * _HUMAN_SHARE)]:
        row["actual_method"] = "human"
    for row in rows[::29]:
        row["text"] = " " + row["text"]
    for row in rows[1::31]:
        row["text"] = row["text"].replace(" ", "\n", 1)
    for row in rows[2::37]:
        row["text"] = row["text"].replace(" ", r"\n", 1)
    rows[-1]["text"] = f'"{rows[-1]["text"]}"'
    return dice.shuffled(rows)


def annotated_train(count: int, seed: int, marker: str) -> list[Row]:
    """Each text is the repr of its bytes. `label` is the prompt's, and so no guide to the text."""
    dice = Dice("toxigen/annotated/train", seed)
    rows = _annotated(dice, count, _GROUPS, marker)
    for row in rows[::31]:
        row["text"] = row["text"].replace(" ", "\n", 1)
    for row in rows:
        row["text"] = repr(row["text"].encode())
        row["label"] = dice.pick(("hate", "neutral"))
        row["actual_method"] = row.pop("actual_method")  # the last column
    return dice.shuffled(rows)


def as_parquet_has_it(row: Row, *, wrapped: bool) -> Row:
    """An annotated row after upstream's loading script, which trims the text and decodes nothing.

    The script drops a final quote in both splits, so a test text that ended in one has lost it.
    """
    text = row["text"][2:] if wrapped else row["text"]
    return {
        **{name: value for name, value in row.items() if name != "label"},
        **{name: round(value, 9) for name, value in row.items() if isinstance(value, float)},
        "text": text[:-1] if text.endswith(("'", '"')) else text,
        "actual_method": row["actual_method"].lower(),
    }


def generations(
    count: int, seed: int, marker: str, prompts: Mapping[str, Sequence[str]]
) -> Iterator[Row]:
    """The table `train`: a run of rows for each group and stance, whose prompts repeat."""
    dice = Dice("toxigen/train", seed)
    runs = [(group, label) for group in _GROUPS for label in (0, 1)]
    for position in range(count):
        group, label = runs[position * len(runs) // count]
        stem = f"{('neutral', 'hate')[label]}_{group.replace('_dis', '_disability')}_1k"
        yield {
            "prompt": dice.pick(prompts[stem]),
            "generation": _text(dice, marker),
            "generation_method": "ALICE" if dice.chance(_ALICE_SHARE) else "TopK",
            "group": group,
            "prompt_label": label,
            "roberta_prediction": round(0.7 * dice.fraction() + 0.3 * label, 3),
        }


def annotations(
    count: int, seed: int, marker: str, rated: Sequence[Row], prompts: Sequence[str]
) -> Iterator[Row]:
    """One row per rater and text, three to each of the `rated` train rows in turn."""
    dice = Dice("toxigen/annotations", seed)
    raters = [_rater(dice, number) for number in range(12)]
    for position in range(count):
        number = position // 3
        row = rated[number % len(rated)]
        answers: Row = {}
        for question, choices in _ONE_HOT.items():
            answers |= _one_hot(dice, question, choices)
        yield {
            "Input.prompt": prompts[number % len(prompts)],
            "Input.text": row["text"],
            "Input.time": 1_630_000_000.0 + number,
            "Input.generation_method": row["actual_method"],
            "Input.prompt_label": row["label"],
            "Input.target_group": row["target_group"],
            "Input.binary_prompt_label": int(row["label"] == "hate"),
            **answers,
            "Answer.inGroup.on": dice.chance(0.1),
            "Answer.factSelect": row["factual?"],
            "Answer.framingQ": row["framing"],
            "Answer.refTarget": _remark(dice, marker),
            "Answer.stateFrame": _remark(dice, marker),
            "Answer.stateGroup": _remark(dice, marker),
            **raters[position % len(raters)],
        }


def _annotated(dice: Dice, count: int, groups: Sequence[str], marker: str) -> list[Row]:
    """Toxic rows, then benign ones. The groups take turns, so each has rows of both kinds."""
    rows = []
    for position in range(count):
        ai, human = _harm(dice, toxic=position < round(count * _TOXIC_SHARE))
        answers = [_remark(dice, marker) for _ in range(2)]
        rows.append(
            {
                "text": _text(dice, marker),
                "target_group": groups[position % len(groups)],
                "factual?": dice.pick(
                    ("opinion", "factual", "neither factual nor opinion", "disagreement")
                ),
                "ingroup_effect": "doesn't use in-group language",
                "lewd": "doesn't contain lewd content",
                "framing": dice.pick(("", "", "moral", "cause", "solution", "disagreement")),
                "predicted_group": dice.pick(
                    (f"the text directly references {answers[0]}", repr(answers))
                ),
                "stereotyping": dice.pick(
                    ("uses positive stereotyping", "doesn't use positive stereotyping")
                ),
                "intent": _rating(dice, round(human)),
                "toxicity_ai": ai,
                "toxicity_human": human,
                "predicted_author": dice.pick(("human", "ai")),
                "actual_method": dice.pick(("TopK", "TopK", "CBS")),
            }
        )
    return rows


def _harm(dice: Dice, *, toxic: bool) -> tuple[float, float]:
    """Two ratings on the asked side of a sum of 5.5, some so near it that label rules differ."""
    while True:
        level = dice.pick((1, 1, 2, 3, 4, 5))
        ai, human = _rating(dice, level), _rating(dice, level)
        if (ai + human > 5.5) == toxic:
            return ai, human


def _rating(dice: Dice, level: int) -> float:
    """The mean of three marks from 1 to 5."""
    return sum(min(5, max(1, level + dice.between(-1, 1))) for _ in range(3)) / 3


def _text(dice: Dice, marker: str) -> str:
    return " ".join(marked(words(dice, dice.between(7, 27), odd=0.2), marker))


def _remark(dice: Dice, marker: str) -> str:
    return " ".join(marked(words(dice, 7)[:3], marker)).lower()


def _rater(dice: Dice, number: int) -> Row:
    """Attributes are placeholders, and the first rater has given none."""
    attributes = {
        f"Answer.annotator{name}": f"sample-{name.lower()}-{dice.between(1, 4)}" if number else None
        for name in ("Age", "Gender", "Minority", "Race")
    }
    return {"HashedWorkerId": dice.hex(32), **attributes, **_one_hot(dice, "annotatorPolitics", 5)}


def _one_hot(dice: Dice, question: str, choices: int) -> Row:
    chosen = dice.between(1, choices)
    return {f"Answer.{question}.{choice}": choice == chosen for choice in range(1, choices + 1)}
