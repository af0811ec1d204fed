"""The canonical text of a value, which is what IDs, digests and catalogs are made of.

It does not depend on the file's format or on a library's way of printing: a number is split into
two integers by exact IEEE 754 steps, and only integers are printed. docs/formats/ids.md defines it.
"""

import math
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal

import polars as pl

from curate.core.digests import canonical_json

_BILLION = 10**9
_FAST_BELOW = 9e9  # so that the billionths fit in 64 bits


def canonical(cells: pl.Series) -> pl.Series:
    """The canonical text of each cell. An empty string is as missing as a null: both are null."""
    dtype = cells.dtype
    if dtype == pl.Float64:
        return _numbers(cells.fill_nan(None))
    if dtype.is_float() or dtype.is_decimal():
        # By way of text, so that a narrow 0.1 stays 0.1, as it does in a declared column.
        return canonical(cells.cast(pl.String).cast(pl.Float64))
    if dtype.is_integer() or dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.String)
    if isinstance(dtype, pl.Datetime):
        return _moments(cells, zoned=dtype.time_zone is not None)
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Date):
        text = cells.cast(pl.String)
    else:
        text = pl.Series(cells.name, [_rare(cell) for cell in cells.to_list()], pl.String)
    empty = text.str.len_bytes() == 0
    return text.set(empty, None) if empty.any() else text


def _numbers(cells: pl.Series) -> pl.Series:
    """`_number` for a whole column at once."""
    size = cells.abs().rechunk()
    if not (size < _FAST_BELOW).all():
        texts = [None if cell is None else _number(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    floor = size.floor()
    fraction = ((size - floor) * 1e9).round(mode="half_to_even")
    billionths = floor.cast(pl.Int64) * _BILLION + fraction.cast(pl.Int64)
    whole, decimals = billionths // _BILLION, billionths % _BILLION
    # The added 1 keeps the zeros that follow the point.
    digits = (decimals + _BILLION).cast(pl.String).str.strip_chars_end("0").str.slice(1)
    # Most columns hold fractions alone, and printing their zeros would take a third of the time.
    text = ("0." if whole.max() == 0 else whole.cast(pl.String) + ".") + digits
    if (decimals == 0).any():
        text = text.str.strip_suffix(".")
    negative = (cells < 0) & (billionths > 0)
    return (("-" + text).zip_with(negative, text) if negative.any() else text).alias(cells.name)


def _number(value: float) -> str:
    if not math.isfinite(value):
        return str(value)
    floor = math.floor(abs(value))
    whole, billionths = divmod(floor * _BILLION + round((abs(value) - floor) * 1e9), _BILLION)
    sign = "-" if value < 0 and (whole or billionths) else ""
    return f"{sign}{whole}.{billionths:09}".rstrip("0").removesuffix(".")


def _moments(cells: pl.Series, *, zoned: bool) -> pl.Series:
    text = (cells.dt.convert_time_zone("UTC") if zoned else cells).dt.to_string("%FT%T%.9f")
    return text.str.strip_chars_end("0").str.strip_suffix(".") + ("Z" if zoned else "")


def _rare(cell: object) -> str | None:
    """Lists, objects, bytes and the like, which no spec can declare but a file may hold."""
    value = _with_text_leaves(cell)
    return canonical_json(value).decode() if isinstance(value, list | dict) else value


def _with_text_leaves(cell: object) -> dict[str, object] | list[object] | str | None:
    if isinstance(cell, Mapping):
        pairs = ((str(key), _with_text_leaves(value)) for key, value in cell.items())
        return {key: value for key, value in pairs if value is not None}
    if isinstance(cell, list):
        return [_with_text_leaves(value) for value in cell]
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float | Decimal):
        return _number(float(cell))
    if isinstance(cell, timedelta):
        return _number(cell.total_seconds())
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, bytes):
        return cell.hex()
    return None if cell is None else str(cell)
