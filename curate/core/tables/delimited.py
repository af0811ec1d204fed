"""CSV, TSV and their kin. A row with more or fewer cells than the header is broken, not padded."""

import re
from collections.abc import Sequence
from itertools import islice

import polars as pl

from curate.core import limits
from curate.core.errors import InputError
from curate.core.limits import MIB
from curate.core.tables.csv_records import Records, requote, split_records, survey
from curate.core.tables.header import SEARCHED_ROWS, Header, blank_rows, find_header, name_columns
from curate.core.tables.sheet import Sheet, enforce_shape

_SEPARATORS = (b",", b"\t", b";", b"|")
_SEPARATOR_LINE = re.compile(rb'"?sep=([,;:|\t ^~])"?[,;\t]*\n', re.IGNORECASE)


def read_delimited(data: bytes, name: str, expected: Sequence[str], *, tabs: bool) -> Sheet:
    """`tabs` says that the name or the caller points to TSV, which settles a tie."""
    if not data.endswith(b"\n"):
        data += b"\n"
    separator, first_line, start = _locate_header(data, name, expected, tabs)
    data, records, quoting = _measure(data[start:], separator, name)

    widths = pl.Series(records.widths)
    width = widths[0]
    enforce_shape(len(widths) - 1, width, name)
    # One cell more than the header has shows whether the rows merely end in a separator.
    spare = bool((widths > width).any())
    cells = pl.read_csv(
        b"-" + separator * (width + spare - 1) + b"\n" + data if spare else data,
        has_header=False,
        separator=separator.decode(),
        quote_char='"' if quoting else None,
        infer_schema=False,
        truncate_ragged_lines=True,
    ).slice(spare)

    blank = blank_rows(cells) & (widths > 0) & (widths <= cells.width)
    whole = widths == width
    if spare and (widths.filter(~blank)[1:] == width + 1).all() and blank_rows(cells[:, -1:]).all():
        whole = widths >= width
    cells = cells[:, :width]
    lines = pl.Series("line", records.lines + (first_line + 1))
    broken = tuple(lines.filter(~whole & ~blank))
    header, keep = cells.row(0), (whole & ~blank)[1:]
    cells, lines = cells[1:], lines[1:]
    if not keep.all():
        cells, lines = cells.filter(keep), lines.filter(keep)
    return Sheet(
        name,
        "tsv" if separator == b"\t" else "csv",
        name_columns(cells, header, expected, name),
        lines,
        broken,
        decimal_comma=separator == b";",
    )


def _locate_header(
    data: bytes, name: str, expected: Sequence[str], tabs: bool
) -> tuple[bytes, int, int]:
    """The separator, and the header's line and offset."""
    limits.LINE_SIZE.enforce(data.find(b"\n"), name)
    declared = _SEPARATOR_LINE.match(data)
    skip = declared.end() if declared else 0
    head = data[skip : data.find(b"\n", skip + MIB) + 1 or None]
    separators = sorted(_SEPARATORS, key=lambda separator: tabs and separator != b"\t")

    guesses: list[tuple[Header, bytes, int, int]] = []
    for separator in [declared[1]] if declared else separators:
        records = list(islice(split_records(head, separator), SEARCHED_ROWS))
        if records and records[0][2] is None:
            limits.COLUMNS.enforce(head.count(separator, 0, head.find(b"\n")), name)
        rows = [[cell.decode().strip('"') for cell in cells or []] for _, _, cells in records]
        if header := find_header(rows, expected):
            line, start, _ = records[header.row]
            guesses.append((header, separator, line + bool(declared), start + skip))
    if not guesses:
        raise InputError(
            f"{name} has no header in its first {SEARCHED_ROWS} lines.",
            "Put the columns' names on its first line.",
        )
    return max(guesses, key=lambda guess: (guess[0].known, guess[0].agreeing))[1:]


def _measure(data: bytes, separator: bytes, name: str) -> tuple[bytes, Records, bool]:
    """Text that Polars reads rightly, its records, and whether quotes enclose cells in it."""
    if records := survey(data, separator, name):
        return data, records, True
    # Many programs write TSV with no quoting at all. Then every line has the same number of tabs.
    plain = survey(data, separator, name, quoting=False) if separator == b"\t" else None
    if plain and ((plain.widths == plain.widths[0]) | (plain.widths == 1)).all():
        return data, plain, False
    return *requote(data, separator, name), True
