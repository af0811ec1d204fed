"""The type of a table of JSON objects: learning it from values, and testing lines against it."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import polars as pl

from curate.core import limits

_SPACE = r"[ \t\r]*"
# Half a surrogate pair does not match, since Polars would turn it into NUL.
_WHOLE_CHARACTER = r"[0-9a-cA-CeEfF]|[dD][0-7]|[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F]"
_STRING = rf'"(?:[^"\\]|\\[^u]|\\u(?:{_WHOLE_CHARACTER}))*"'
_INTEGER = r"-?[0-9]{1,18}"
_NUMBER = rf"{_INTEGER}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{{1,2}})?"
_SCALARS: dict[pl.DataType, str] = {
    pl.Null(): "null",
    pl.Boolean(): "true|false",
    pl.Int64(): _INTEGER,
    pl.Float64(): _NUMBER,
    pl.String(): f"{_STRING}|{_NUMBER}|true|false",
}
_DTYPES = {bool: pl.Boolean(), int: pl.Int64(), float: pl.Float64(), str: pl.String()}


class RowType:
    """Widens as it is shown rows, and never narrows.

    Single values of mixed types make a column of text, so that `Sheet.typed` can point at the
    wrong ones. Objects, lists and single values do not mix: the commonest of the three at a place
    is the right one there.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.dtype = pl.Struct({})
        self._keys = 0

    def learn(self, rows: dict[int, Any]) -> set[int]:
        """Take in parsed rows by their numbers. Returns the numbers of those that cannot fit."""
        misfits = {number for number, row in rows.items() if row is None}
        self.dtype = self._widen(self.dtype, list(rows.values()), list(rows), 1, misfits)
        return misfits

    def pattern(self) -> str:
        """Matches the JSON text of rows that have this type. It leaves the syntax to a parser."""
        return f"^{_SPACE}{_pattern(self.dtype)}{_SPACE}$"

    def _widen(
        self, dtype: Any, values: list[Any], rows: Sequence[int], depth: int, misfits: set[int]
    ) -> Any:
        found = [(value, row) for value, row in zip(values, rows, strict=True) if value is not None]
        if not found:
            return dtype
        if dtype == pl.Null:
            shape = Counter(_shape(value) for value, _ in found).most_common(1)[0][0]
            dtype = pl.Struct({}) if shape is dict else pl.List(pl.Null) if shape else dtype
        shape = dict if dtype == pl.Struct else list if dtype == pl.List else None
        misfits.update(row for value, row in found if _shape(value) is not shape)
        found = [(value, row) for value, row in found if _shape(value) is shape]
        values, rows = [value for value, _ in found], [row for _, row in found]
        if shape is None:
            return _common({dtype, *(_DTYPES[kind] for kind in set(map(type, values)))})

        limits.NESTING.enforce(depth, self.name)
        if shape is list:
            owners = [row for items, row in found for _ in items]
            items = list(chain.from_iterable(values))
            return pl.List(self._widen(dtype.inner, items, owners, depth + 1, misfits))
        fields = dict(dtype.to_schema())
        keys = dict.fromkeys(chain.from_iterable(values))
        self._keys += len(keys.keys() - fields.keys())
        limits.COLUMNS.enforce(self._keys, self.name)
        limits.CELLS.enforce(len(keys) * len(values), self.name)
        for key in keys:
            cells = [value.get(key) for value in values]
            fields[key] = self._widen(fields.get(key, pl.Null()), cells, rows, depth + 1, misfits)
        return pl.Struct(fields)


def _shape(value: Any) -> type | None:
    return type(value) if isinstance(value, dict | list) else None


def _common(dtypes: set[pl.DataType]) -> pl.DataType:
    dtypes -= {pl.Null()}
    if len(dtypes) == 1:
        return dtypes.pop()
    return pl.Float64() if dtypes == {pl.Int64(), pl.Float64()} else pl.String()


def _pattern(dtype: Any) -> str:
    if dtype == pl.Struct:
        members = "|".join(
            f"{pl.escape_regex(json.dumps(field.name, ensure_ascii=False))}{_SPACE}:{_SPACE}"
            f"(?:null|{_pattern(field.dtype)})"
            for field in dtype.fields
        )
        return rf"\{{{_SPACE}(?:(?:{members})[, \t\r]*)*\}}"
    if dtype == pl.List:
        return rf"\[{_SPACE}(?:(?:null|{_pattern(dtype.inner)})[, \t\r]*)*\]"
    return _SCALARS[dtype]
