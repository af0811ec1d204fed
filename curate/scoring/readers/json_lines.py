"""Harness output, one object at a time.

Such files hold far more text than numbers and can tell `0` from `0.0`, so they are not read as
tables. Nothing about their shape is trusted.
"""

import io
from collections.abc import Iterator
from typing import Any

import polars as pl
import pydantic_core

from curate.core import limits
from curate.core.tables.read import read_sheet


def parse(data: bytes) -> Any:
    """A JSON value, or `None` if these bytes are not one."""
    try:
        return pydantic_core.from_json(data, cache_strings="keys")
    except ValueError:
        return None


def objects(data: bytes, name: str = "The file") -> Iterator[tuple[int, dict[str, Any]]]:
    """The number and object of each line that is not blank. A broken line gives an empty one."""
    for number, line in enumerate(io.BytesIO(data), 1):
        limits.ROWS.enforce(number, name)
        limits.LINE_SIZE.enforce(len(line), name)
        if not line.isspace():
            value = parse(line)
            yield number, value if isinstance(value, dict) else {}


def dig(value: Any, *path: str | int) -> Any:
    """What lies at `path` in parsed JSON, or `None`."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list | tuple) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def as_line(row: dict[str, Any]) -> bytes:
    """An object as a line of JSON, which takes a fraction of its memory."""
    return pydantic_core.to_json(row, inf_nan_mode="null", fallback=str) + b"\n"


def flat_frame(lines: list[bytes], name: str) -> pl.DataFrame:
    """One flat row for each of these lines. One whose shape is unlike the others' is all null."""
    sheet = read_sheet(b"".join(lines), name, format="jsonl")
    if len(sheet.frame) == len(lines):
        return sheet.frame
    places = {line: place for place, line in enumerate(sheet.lines)}
    order = pl.Series([places.get(line + 1) for line in range(len(lines))], dtype=pl.UInt32)
    return pl.DataFrame([cells.gather(order) for cells in sheet.frame])
