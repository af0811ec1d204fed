"""Columns from parsed JSON objects, and flat columns from nested ones."""

from collections import Counter
from itertools import accumulate, chain
from typing import Any

import polars as pl

from curate.core import limits
from curate.core.errors import InputError
from curate.core.tables.sheet import enforce_shape

_LARGEST_INTEGER = 2**63 - 1


def flatten(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    """Turn objects into columns such as `prompt.text`. What is inside a list stays as it is."""
    columns: dict[str, pl.Series] = {}

    def add(title: str, cells: pl.Series) -> None:
        if isinstance(cells.dtype, pl.Struct):
            for field in cells.dtype.fields:
                add(f"{title}.{field.name}", cells.struct[field.name])
        elif title in columns:
            raise InputError(
                f"{name} gives one column both inside an object and under a name with a dot.",
                "Use one form throughout.",
            )
        else:
            columns[title] = cells

    for cells in frame:
        add(cells.name, cells)
    return pl.DataFrame(columns)


def enforce_schema(dtype: Any, rows: int, name: str) -> None:
    """Hold a table's type, as a struct, to the limits on nesting, columns and cells."""
    level, depth, columns = [dtype], 0, 0
    while level:
        inner = [field.dtype for at in level if isinstance(at, pl.Struct) for field in at.fields]
        inner += [at.inner for at in level if isinstance(at, pl.List | pl.Array)]
        columns += sum(not at.is_nested() for at in level)
        depth += bool(inner)
        limits.NESTING.enforce(depth, name)
        level = inner
    enforce_shape(rows, columns, name)


def frame_from_objects(objects: list[dict[str, Any]], name: str) -> tuple[pl.DataFrame, set[int]]:
    """A row for each object, and the rows in which a value has another shape than is usual there.

    The shapes are object, list and single value. Single values of mixed types become text, so
    that `Sheet.typed` can point at the wrong ones.
    """
    builder = _Builder(name)
    columns = builder.fields(objects, list(range(len(objects))), 1)
    return pl.DataFrame(columns), builder.misfits


class _Builder:
    """Builds columns top down. `rows` gives, for each value, the row that it belongs to."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.misfits: set[int] = set()
        self.columns = 0
        self.cells = 0

    def column(self, values: list[Any], rows: list[int], depth: int) -> pl.Series:
        types = set(map(type, values)) - {type(None)}
        if not types & {dict, list}:
            return _scalars(values, types)
        if len(types) > 1:
            shapes = Counter(_shape(value) for value in values if value is not None)
            usual = shapes.most_common(1)[0][0]
            fits = [value is None or _shape(value) is usual for value in values]
            self.misfits.update(row for row, fit in zip(rows, fits, strict=True) if not fit)
            values = [value if fit else None for value, fit in zip(values, fits, strict=True)]
            return self.column(values, rows, depth)

        limits.NESTING.enforce(depth + 1, self.name)
        if dict in types:
            fields = self.fields([value or {} for value in values], rows, depth + 1)
            built = pl.DataFrame(fields).to_struct() if fields else pl.Series([{}] * len(values))
        else:
            built = self.lists([value or [] for value in values], rows, depth + 1)
        present = pl.Series([value is not None for value in values])
        return pl.select(pl.when(present).then(built)).to_series()

    def fields(
        self, objects: list[dict[str, Any]], rows: list[int], depth: int
    ) -> dict[str, pl.Series]:
        keys = dict.fromkeys(chain.from_iterable(objects))
        self.columns += len(keys)
        self.cells += len(keys) * len(objects)
        limits.COLUMNS.enforce(self.columns, self.name)
        limits.CELLS.enforce(self.cells, self.name)
        return {key: self.column([at.get(key) for at in objects], rows, depth) for key in keys}

    def lists(self, lists: list[list[Any]], rows: list[int], depth: int) -> pl.Series:
        import pyarrow as pa

        owners = [row for row, items in zip(rows, lists, strict=True) for _ in items]
        items = self.column(list(chain.from_iterable(lists)), owners, depth)
        offsets = pl.Series(list(accumulate(map(len, lists), initial=0)))
        return pl.Series(pa.LargeListArray.from_arrays(offsets.to_arrow(), items.to_arrow()))


def _shape(value: Any) -> type | None:
    return type(value) if isinstance(value, dict | list) else None


def _scalars(values: list[Any], types: set[type]) -> pl.Series:
    huge = int in types and any(type(at) is int and abs(at) > _LARGEST_INTEGER for at in values)
    if not huge and len(types) <= 1:
        return pl.Series(values)
    if not huge and types == {int, float}:
        return pl.Series(values, dtype=pl.Float64)
    return pl.Series([_as_text(value) for value in values], dtype=pl.String)


def _as_text(value: Any) -> str | None:
    if value is None or value != value:  # Python writes a missing value as NaN
        return None
    return value if type(value) is str else str(value).lower()
