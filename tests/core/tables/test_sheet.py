from decimal import Decimal

import polars as pl
import pytest

from curate.core.tables.sheet import Sheet

WRONG = "wrong"


def typed(cells, kind, format="csv", decimal_comma=False):
    frame = pl.DataFrame({"a": cells})
    sheet = Sheet("a", format, frame, pl.Series(range(len(frame))), decimal_comma=decimal_comma)
    values, wrong = sheet.typed("a", kind)
    assert values.filter(wrong).is_null().all()
    return [WRONG if bad else value for value, bad in zip(values, wrong, strict=True)]


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        ("number", ["0.5", "1", None], [0.5, 1.0, None]),
        ("number", [" .5\xa0", "1E-3", "+2", "\u22121"], [0.5, 0.001, 2.0, -1.0]),
        ("number", ["", " ", "NA", "nan", "#N/A", "None"], [None] * 6),
        ("number", ["inf", "1e999", "50%", "high", "#DIV/0!", "1,2,3", "true"], [WRONG] * 7),
        ("number", ["0,5", "1,250", "1,5e-3", "0.25", "1.250"], [0.5, 1.25, 0.0015, 0.25, WRONG]),
        ("number", ["1,250", "1.250"], [WRONG, 1.25]),
        (
            "number",
            pl.Series([0.1, float("nan"), float("inf")], dtype=pl.Float32),
            [0.1, None, WRONG],
        ),
        ("number", [Decimal("0.25")], [0.25]),
        ("number", [True], [WRONG]),
        ("number", [[0.5], None], [WRONG, None]),
        ("number", [None], [None]),
        ("integer", ["7", "7.0", " 1e3", "7.5", "1,250"], [7, 7, 1000, WRONG, WRONG]),
        ("integer", ["9007199254740993", "9007199254740999.0"], [2**53 + 1, WRONG]),
        ("integer", [7.0, 7.5], [7, WRONG]),
        ("integer", pl.Series([2**64 - 1], dtype=pl.UInt64), [WRONG]),
        (
            "boolean",
            ["TRUE", "false", "Yes", "0", "1.0", ""],
            [True, False, True, False, True, None],
        ),
        ("boolean", ["2", "maybe"], [WRONG, WRONG]),
        ("boolean", [1, 0, 2], [True, False, WRONG]),
        ("boolean", [True, None], [True, None]),
        ("string", [" NA", "", None], [" NA", "", None]),
        ("string", [7], ["7"]),
        ("string", [["a"]], [WRONG]),
    ],
)
def test_cells_as_a_kind(kind, cells, values):
    assert typed(cells, kind) == values


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        ("number", ["1,250", "2"], [1.25, 2.0]),
        ("number", ["1,250", "0.5"], [WRONG, 0.5]),
        ("integer", ["1.000", "1,000", "2"], [WRONG, WRONG, 2]),
    ],
)
def test_semicolons_speak_for_decimal_commas(kind, cells, values):
    assert typed(cells, kind, decimal_comma=True) == values


def test_where_a_format_has_null_no_word_stands_for_it():
    assert typed(["NA", "", "0.5"], "number", "jsonl") == [WRONG, None, 0.5]
