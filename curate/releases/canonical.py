"""The canonical text of a value, which is what IDs, digests and catalogs are made of.

It does not depend on the file's format or on a library's way of printing: a number is split into
two integers by exact IEEE 754 steps, and only integers are printed. docs/formats/ids.md defines it.
"""

import json
import math
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal

import polars as pl

_BILLION = 10**9
_FAST_BELOW = 2.0**62


def canonical(cells: pl.Series) -> pl.Series:
    """The canonical text of each cell. An empty string is as missing as a null: both are null."""
    dtype = cells.dtype
    if dtype.is_float() or dtype.is_decimal():
        return _numbers(cells.cast(pl.Float64))
    if dtype.is_integer() or dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.String)
    if dtype.is_temporal() and dtype != pl.Date:
        # Python's own types have a narrower range, and would lose the nanoseconds.
        return _ticks(cells)
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Date):
        text = cells.cast(pl.String)
    else:
        text = pl.Series(cells.name, [_rare(cell) for cell in cells.to_list()], pl.String)
    empty = text.str.len_bytes() == 0
    return text.set(empty, None) if empty.any() else text


def _numbers(cells: pl.Series) -> pl.Series:
    if not (cells.abs() < _FAST_BELOW).all():
        texts = [None if cell is None else _number(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    size = cells.abs()
    floor = size.floor()
    billionths = ((size - floor) * 1e9).round(mode="half_to_even").cast(pl.Int64)
    whole = floor.cast(pl.Int64) + (billionths == _BILLION).cast(pl.Int64)
    # The leading 1 keeps the zeros that follow the point.
    decimals = (billionths % _BILLION + _BILLION).cast(pl.String).str.slice(1)
    text = (whole.cast(pl.String) + "." + decimals).str.strip_chars_end("0").str.strip_suffix(".")
    negative = (cells < 0) & (text != "0")
    return ("-" + text).zip_with(negative, text).alias(cells.name) if negative.any() else text


def _number(value: float) -> str:
    if not math.isfinite(value):
        return str(value)
    floor = math.floor(abs(value))
    whole, billionths = divmod(floor * _BILLION + round((abs(value) - floor) * 1e9), _BILLION)
    sign = "-" if value < 0 and (whole or billionths) else ""
    return f"{sign}{whole}.{billionths:09}".rstrip("0").removesuffix(".")


def _ticks(cells: pl.Series) -> pl.Series:
    unit = getattr(cells.dtype, "time_unit", "ns")
    nanoseconds = cells.to_physical().cast(pl.Int128) * {"ms": 10**6, "us": 10**3, "ns": 1}[unit]
    return nanoseconds.cast(pl.String)


def _rare(cell: object) -> str | None:
    """Bytes, lists and objects, which no spec can declare but a file may hold."""
    if cell is None:
        return None
    if isinstance(cell, bytes):
        return cell.hex()
    return json.dumps(_leaves(cell), sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def _leaves(cell: object) -> object:
    if isinstance(cell, Mapping):
        return {str(key): _leaves(value) for key, value in cell.items() if value is not None}
    if isinstance(cell, list):
        return [_leaves(value) for value in cell]
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float | Decimal):
        return _number(float(cell))
    if isinstance(cell, bytes):
        return cell.hex()
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return _number(cell.total_seconds())
    return None if cell is None else str(cell)
