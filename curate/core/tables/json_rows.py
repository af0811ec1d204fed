"""JSONL, and a JSON array of objects.

Polars reads a sound file. What it would refuse, misread or crash on is parsed line by line
instead, which finds the broken lines.
"""

import io
import re
from collections.abc import Iterable
from typing import Any, Literal

import polars as pl
import pydantic_core

from curate.core import limits
from curate.core.documents import parse_json
from curate.core.errors import InputError
from curate.core.tables.nested import enforce_schema, flatten, frame_from_objects
from curate.core.tables.sheet import POLARS_ERRORS, Sheet

_STRING = r'"(?:[^"\\]|\\.)*"'
# Polars turns half a surrogate pair into NUL.
_HALF_PAIR = re.compile(
    rb"\\u(?:[dD][89abAB]..(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u)[dD][c-fC-F])"
)


def read_jsonl(data: bytes, name: str) -> Sheet:
    limits.ROWS.enforce(data.count(b"\n"), name)
    lines = pl.read_lines(data, row_index_name="number", row_index_offset=1)
    limits.LINE_SIZE.enforce(lines.select(pl.col("line").str.len_bytes().max()).item(), name)
    lines = lines.filter(pl.col("line").str.contains(r"\S"))
    _enforce_nesting(lines["line"], name)
    numbers = lines["number"].cast(pl.Int64).alias("line")
    del lines

    frame = _read_sound(data, len(numbers), name)
    if frame is not None:
        return Sheet(name, "jsonl", flatten(frame, name), numbers)
    wanted = set(numbers)
    parsed = (
        (at, _parse_line(line)) for at, line in enumerate(io.BytesIO(data), 1) if at in wanted
    )
    return _from_values(parsed, name, "jsonl")


def read_json_array(data: bytes, name: str) -> Sheet:
    values = parse_json(data.decode(), name)
    if not isinstance(values, list):
        raise InputError(
            f"{name} holds one JSON value; expected a list of objects, or one object on each line.",
            "Check that it is the file you meant.",
        )
    limits.ROWS.enforce(len(values), name)
    return _from_values(enumerate(values, 1), name, "json")


def _enforce_nesting(lines: pl.Series, name: str) -> None:
    """Polars recurses, so a line that is deep enough would overflow its stack."""
    opened = lines.str.count_matches("{", literal=True) + lines.str.count_matches("[", literal=True)
    suspects = lines.filter(opened > limits.NESTING.most)
    if suspects.is_empty():
        return

    import numpy as np

    for brackets in suspects.str.replace_all(_STRING + r'|[^\[\]{}"]+|"', ""):
        codes = np.frombuffer(brackets.encode(), np.uint8)
        steps = np.where((codes == ord("[")) | (codes == ord("{")), np.int8(1), np.int8(-1))
        limits.NESTING.enforce(int(steps.cumsum(dtype=np.int32).max(initial=0)), name)


def _read_sound(data: bytes, rows: int, name: str) -> pl.DataFrame | None:
    if _HALF_PAIR.search(data):
        return None
    try:
        schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
        enforce_schema(pl.Struct(schema), rows, name)
        frame = pl.read_ndjson(data, schema=schema)
    except POLARS_ERRORS:
        return None
    return frame if frame.height == rows and not any(map(_may_hide_shapes, frame)) else None


def _may_hide_shapes(cells: pl.Series) -> bool:
    """Where text meets an object or a list in one column, Polars writes those out as text."""
    if isinstance(cells.dtype, pl.Struct):
        return any(map(_may_hide_shapes, cells.struct.unnest()))
    if isinstance(cells.dtype, pl.List):
        return _may_hide_shapes(cells.explode())
    return cells.dtype == pl.String and bool(
        cells.str.contains(r'(?s)^(\{(".*)?\}|\[([-0-9"\[{tfn].*)?\])$').any()
    )


def _parse_line(line: bytes) -> Any:
    try:
        return pydantic_core.from_json(line.removeprefix(b"\xef\xbb\xbf"), cache_strings="keys")
    except ValueError:
        return None


def _from_values(
    values: Iterable[tuple[int, Any]], name: str, format: Literal["json", "jsonl"]
) -> Sheet:
    objects, numbers, broken = [], [], []
    for number, value in values:
        if isinstance(value, dict):
            objects.append(value)
            numbers.append(number)
        else:
            broken.append(number)
    frame, misfits = frame_from_objects(objects, name)
    frame = flatten(frame, name)
    if not frame.width:
        raise InputError(
            f"No {'line' if format == 'jsonl' else 'item'} of {name} is a JSON object with values.",
            "Write one object for each row; in JSONL, each on a line of its own.",
        )
    lines = pl.Series("line", numbers, pl.Int64)
    keep = ~pl.int_range(len(lines), eager=True).is_in(list(misfits))
    broken = sorted([*broken, *lines.filter(~keep)])
    return Sheet(name, format, frame.filter(keep), lines.filter(keep), tuple(broken))
