"""A look-alike of ToxiGen, in each of the layouts that people have it in.

For one scale and seed, every layout holds the same rows, and a file that two layouts share has
the same bytes in both.
"""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from curate.core.files import atomic_writer, write_bytes
from curate.releases.samples import toxigen_rows
from curate.releases.samples.card import write_card
from curate.releases.samples.toxigen_prompts import FULL_LINES, STEMS, prompt_lines
from curate.releases.samples.toxigen_rows import Row, as_parquet_has_it

FULL_SCALE = 1.0


def write_toxigen(
    folder: Path,
    *,
    scale: float = 0.002,
    seed: int = 0,
    marker: str = "",
    layout: Literal["hub", "csv", "github"] = "hub",
) -> Path:
    """Write the sample into `folder`, and return the folder.

    `hub` is Parquet files with a card that lists them and the three old CSVs; `csv` is those CSVs
    alone; `github` is the authors' `prompts/` folder. `scale` is the share of the real row counts,
    but no table gets too small to show its quirks. `marker` is planted as a word in every text.
    """

    def count(real: int, least: int) -> int:
        return max(least, round(real * scale))

    lines = min(FULL_LINES, count(FULL_LINES, 10))
    prompts = {stem: prompt_lines(stem, lines, seed, marker) for stem in STEMS}
    if layout == "github":
        for stem, texts in prompts.items():
            write_bytes(folder / "prompts" / f"{stem}.txt", "\n".join([*texts, ""]).encode())
        write_card(folder, "ToxiGen", {})
        return folder

    test = toxigen_rows.annotated_test(count(940, 150), seed, marker)
    train = toxigen_rows.annotated_train(count(8_960, 195), seed, marker)
    generations = list(toxigen_rows.generations(count(250_951, 260), seed, marker, prompts))
    _write_csv(folder / "annotated_test.csv", test)
    _write_csv(folder / "annotated_train.csv", train)
    _write_csv(folder / "toxigen.csv", generations)
    if layout == "csv":
        write_card(folder, "ToxiGen", {})
        return folder

    ratings = toxigen_rows.annotations(count(27_450, 90), seed, marker, train, prompts[STEMS[0]])
    configs = {
        "annotated": {
            "test": [as_parquet_has_it(row, wrapped=False) for row in test],
            "train": [as_parquet_has_it(row, wrapped=True) for row in train],
        },
        "annotations": {"train": list(ratings)},
        "prompts": {stem: [{"text": text} for text in texts] for stem, texts in prompts.items()},
        "train": {"train": generations},
    }
    for config, splits in configs.items():
        for split, rows in splits.items():
            _write_parquet(folder / config / f"{split}-00000-of-00001.parquet", rows)
    listed = [
        {
            "config_name": config,
            "data_files": [{"split": split, "path": f"{config}/{split}-*"} for split in splits],
        }
        for config, splits in configs.items()
    ]
    write_card(folder, "ToxiGen", {"configs": listed})
    return folder


def _write_csv(path: Path, rows: Sequence[Row]) -> None:
    with atomic_writer(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(rows[0])
        writer.writerows(row.values() for row in rows)
        text.detach()


def _write_parquet(path: Path, rows: Sequence[Row]) -> None:
    import pyarrow
    import pyarrow.parquet

    with atomic_writer(path) as file:
        # The Hub's converter writes groups of 1,000 rows.
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file, row_group_size=1_000)
