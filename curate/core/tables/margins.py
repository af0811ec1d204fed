"""The rows that people put around a table's data: titles, blank rows, headers again and totals."""

import re
from collections.abc import Sequence

import polars as pl

from curate.core.errors import InputError
from curate.core.tables.header import Row

_NUMBER = re.compile(r"\s*[-+]?[0-9.,]+([eE][-+]?[0-9]+)?\s*")
_TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum|average)\s*:?\s*", re.IGNORECASE)


def blank_rows(frame: pl.DataFrame) -> pl.Series:
    """Which rows of text hold nothing but white space."""
    blank = pl.repeat(True, frame.height, eager=True)
    for cells in frame:
        blank &= ~cells.str.contains(r"\S").fill_null(False)
        if not blank.any():
            break
    return blank


def repeated_headers(frame: pl.DataFrame, header: Row) -> pl.Series:
    """Which rows are the header again, as when files were joined. One column is too few to tell."""
    same = pl.repeat(frame.width > 1, frame.height, eager=True)
    for cells, title in zip(frame, header, strict=True):
        same &= cells.eq_missing(title) | cells.eq_missing(f"\ufeff{title}")
        if not same.any():
            break
    return same


def require_only_titles_above(rows: Sequence[Row], header: int, name: str) -> None:
    """Refuse to pass over rows of data, as a sorted or shuffled file has above its header."""
    below = {_pattern(row) for row in rows[header + 1 :]}
    for pattern in map(_pattern, rows[:header]):
        if pattern in below and len(pattern) - pattern.count("empty") > 1:
            raise InputError(
                f"{name} has rows above its header that look like data.",
                "Move the header to the top, or remove those rows.",
            )


def require_no_totals(frame: pl.DataFrame, lines: pl.Series, name: str) -> None:
    """Refuse a last row that has a word such as "Total", and otherwise only numbers."""
    if frame.is_empty():
        return
    row = frame.row(-1)
    kinds = _pattern(row)
    words = [cell or "" for cell, kind in zip(row, kinds, strict=True) if kind == "text"]
    if len(words) == 1 and _TOTAL.fullmatch(words[0]) and "number" in kinds:
        raise InputError(
            f"{name} ends in a row of totals, at line {lines[-1]:,}.",
            "Remove that row. If it is data, move it up.",
        )


def _pattern(row: Row) -> tuple[str, ...]:
    return tuple(
        "empty" if not (cell and cell.strip()) else "number" if _NUMBER.fullmatch(cell) else "text"
        for cell in row
    )
