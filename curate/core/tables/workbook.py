"""Excel workbooks. The table is on the one visible worksheet that has the expected columns."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence

import fastexcel
import polars as pl

from curate.core import limits
from curate.core.errors import InputError
from curate.core.tables.compression import enforce_expansion
from curate.core.tables.header import SEARCHED_ROWS, blank_rows, find_header, name_columns
from curate.core.tables.sheet import POLARS_ERRORS, Sheet, enforce_shape

_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,9})([0-9]{1,12})["']""")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def read_workbook(data: bytes, name: str, expected: Sequence[str]) -> Sheet:
    try:
        _enforce_limits(data, name)
        book = fastexcel.read_excel(data)
        grids = [_grid(book, at) for at in range(len(book.sheet_names))]
    except (*_ZIP_ERRORS, *POLARS_ERRORS, fastexcel.FastExcelError):
        raise InputError(
            f"{name} starts as a workbook, but is cut short or damaged.", "Save it again."
        ) from None

    guesses = [(find_header(grid.head(SEARCHED_ROWS).rows(), expected), grid) for grid in grids]
    tables = [(header, grid) for header, grid in guesses if header]
    most = max((header.known for header, _ in tables), default=0)
    tables = [(header, grid) for header, grid in tables if header.known == most]
    if len(tables) != 1:
        raise InputError(
            f"{name} has {len(tables)} worksheets that could hold the table; expected one.",
            "Save the worksheet that you mean as a file of its own.",
        )
    header, grid = tables[0]
    cells = grid[header.row + 1 :]
    keep = ~blank_rows(cells)
    lines = pl.int_range(header.row + 2, grid.height + 1, eager=True).alias("line")
    frame = name_columns(cells.filter(keep), grid.row(header.row), expected, name)
    return Sheet(name, "xlsx", frame, lines.filter(keep))


def _enforce_limits(data: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        limits.ARCHIVE_MEMBERS.enforce(len(members), name)
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(
                f"{name} is a ZIP archive, but no xlsx workbook.",
                "Unpack it, or save the table as xlsx or CSV.",
            )
        enforce_expansion(len(data), sum(member.file_size for member in members), name)
        for member in members:
            # Reading checks the size that the member claims. And a worksheet is laid out in memory
            # up to its furthest cell, however few cells it has.
            places = _CELL.findall(archive.read(member))
            rows = max((int(row) for row in {row for _, row in places}), default=0)
            columns = max(map(_column_number, {column for column, _ in places}), default=0)
            enforce_shape(rows, columns, name)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _grid(book: fastexcel.ExcelReader, index: int) -> pl.DataFrame:
    """A worksheet's cells as text, from its first row. A hidden one has none."""
    sheet = book.load_sheet(index, header_row=None, skip_rows=0, dtypes="string")
    if sheet.visible != "visible" or not sheet.width:
        return pl.DataFrame()
    numbers = book.load_sheet(index, header_row=None, skip_rows=0, dtypes="float").to_polars()
    return pl.DataFrame(list(map(_unrounded, sheet.to_polars(), numbers)))


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, fastexcel rounds to nine decimals, which can carry a score across a threshold."""
    rounded = text.cast(pl.Float64, strict=False) != numbers
    return numbers.cast(pl.String).zip_with(rounded.fill_null(False), text)
