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
from curate.core.tables.nested import flatten, frame_from_objects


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


def flat_frame(rows: list[dict[str, Any]], name: str) -> pl.DataFrame:
    """One flat row for each object. A value of an unusual shape is null."""
    return flatten(frame_from_objects(rows, name)[0], name)
