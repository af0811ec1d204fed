"""Parquet. A few bytes can stand for billions of cells, so the footer is checked first."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from curate.core import limits
from curate.core.errors import InputError
from curate.core.tables.nested import enforce_schema, flatten
from curate.core.tables.sheet import POLARS_ERRORS, Sheet, enforce_shape


def read_parquet(data: bytes, name: str) -> Sheet:
    try:
        _enforce_footer(data, name)
        enforce_schema(pl.Struct(pl.read_parquet_schema(data)), 0, name)
        frame = flatten(pl.read_parquet(data), name)
        frame = frame.with_columns(
            (pl.selectors.categorical() | pl.selectors.enum()).cast(pl.String)
        )
    except (*POLARS_ERRORS, pa.ArrowException, OSError, ValueError):
        raise InputError(
            f"{name} starts as Parquet, but is cut short or damaged.", "Copy or download it again."
        ) from None
    # Cells that repeat a dictionary's entry share its memory until something works on them.
    limits.DECOMPRESSED_SIZE.enforce(sum(map(_text_size, frame)), name)
    lines = pl.int_range(1, frame.height + 1, eager=True).alias("line")
    return Sheet(name, "parquet", frame, lines)


def _enforce_footer(data: bytes, name: str) -> None:
    footer = pq.read_metadata(pa.BufferReader(data))
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    rows = max(footer.num_rows, sum(group.num_rows for group in groups))
    enforce_shape(rows, footer.num_columns, name)
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    limits.CELLS.enforce(sum(chunk.num_values for chunk in chunks), name)
    limits.DECOMPRESSED_SIZE.enforce(sum(chunk.total_uncompressed_size for chunk in chunks), name)


def _text_size(cells: pl.Series) -> int:
    if isinstance(cells.dtype, pl.Struct):
        return sum(map(_text_size, cells.struct.unnest()))
    if isinstance(cells.dtype, pl.List | pl.Array):
        return _text_size(cells.explode())
    if cells.dtype not in (pl.String, pl.Binary):
        return 0
    return int(cells.cast(pl.Binary).bin.size().cast(pl.Int64).sum())
