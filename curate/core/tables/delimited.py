"""CSV, TSV and their kin. A row with more or fewer cells than the header is broken, not padded."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from curate.core import limits
from curate.core.errors import InputError
from curate.core.limits import MIB
from curate.core.tables import margins
from curate.core.tables.csv_records import Records, requote, split_records, survey
from curate.core.tables.header import SEARCHED_ROWS, Header, Row, find_header, name_columns
from curate.core.tables.sheet import Sheet, enforce_shape

_SEPARATORS = (b",", b"\t", b";", b"|")
_SEPARATOR_LINE = re.compile(rb'"?sep=([,;:|\t ^~])"?[,;\t]*\n', re.IGNORECASE)


class _Reading(NamedTuple):
    """The top of the file, as it reads with one separator."""

    separator: bytes
    rows: list[Row]
    header: Header
    line: int
    offset: int


def read_delimited(data: bytes, name: str, expected: Sequence[str], *, tabs: bool) -> Sheet:
    """`tabs` says that the name or the caller points to TSV, which settles a tie."""
    if not data.endswith(b"\n"):
        data += b"\n"
    if len(data) > limits.ROWS.most:
        limits.ROWS.enforce(data.count(b"\n") - 1, name)
    top = _read_top(data, name, expected, tabs)
    margins.require_only_titles_above(top.rows, top.header.row, name)
    data, records, quoting = _measure(data[top.offset :], top, name)

    widths = pl.Series(records.widths)
    width = widths[0]
    enforce_shape(len(widths) - 1, width, name)
    # One cell more than the header has shows whether the rows merely end in a separator.
    spare = bool((widths > width).any())
    cells = pl.read_csv(
        b"-" + top.separator * width + b"\n" + data if spare else data,
        has_header=False,
        separator=top.separator.decode(),
        quote_char='"' if quoting else None,
        infer_schema=False,
        truncate_ragged_lines=True,
    ).slice(spare)
    header = cells.row(0)[:width]
    cells, widths = cells[1:], widths[1:]
    lines = pl.Series("line", records.lines[1:] + (top.line + 1))

    blank = margins.blank_rows(cells) & widths.is_between(1, cells.width)
    if spare and (widths.filter(~blank) > width).all() and margins.blank_rows(cells[:, -1:]).all():
        widths -= 1
    cells, whole = cells[:, :width], widths == width
    broken = tuple(lines.filter(~whole & ~blank))
    keep = whole & ~blank & ~margins.repeated_headers(cells, header)
    if not keep.all():
        cells, lines = cells.filter(keep), lines.filter(keep)
    margins.require_no_totals(cells, lines, name)
    return Sheet(
        name,
        "tsv" if top.separator == b"\t" else "csv",
        name_columns(cells, header, name),
        lines,
        broken,
        decimal_comma=top.separator == b";",
    )


def _read_top(data: bytes, name: str, expected: Sequence[str], tabs: bool) -> _Reading:
    """The reading that finds the most expected names, or else the most rows of one width."""
    declared = _SEPARATOR_LINE.match(data)
    skip = declared.end() if declared else 0
    end = data.find(b"\n", skip + MIB) + 1 or len(data)
    limits.LINE_SIZE.enforce(end - data.rfind(b"\n", 0, end - 1) - 2, name)
    head = data[skip:end]
    separators = sorted(_SEPARATORS, key=lambda separator: tabs and separator != b"\t")

    readings = []
    for separator in [declared[1]] if declared else separators:
        records = list(islice(split_records(head, separator), SEARCHED_ROWS))
        if records and records[0][2] is None:
            limits.COLUMNS.enforce(head.count(separator, 0, head.find(b"\n")), name)
        rows: list[Row] = [[_unquoted(cell) for cell in cells or []] for _, _, cells in records]
        if header := find_header(rows, expected):
            line, offset, _ = records[header.row]
            readings.append(_Reading(separator, rows, header, line + bool(declared), offset + skip))
    if not readings:
        raise InputError(
            f"{name} has no header in its first {SEARCHED_ROWS} lines.",
            "Put the columns' names on its first line.",
        )
    return max(readings, key=lambda reading: (reading.header.known, reading.header.agreeing))


def _unquoted(cell: bytes) -> str:
    return cell.decode().replace('"', "")


def _measure(data: bytes, top: _Reading, name: str) -> tuple[bytes, Records, bool]:
    """Text that Polars reads rightly, its records, and whether quotes enclose cells in it."""
    # A space after each separator is part of it only if every line has it. Otherwise it is text.
    titles = top.rows[top.header.row][1:]
    if titles and all(title and title.startswith(" ") for title in titles):
        mended, spaced = requote(data, top.separator + b" ", name)
        if _is_regular(spaced):
            return mended, spaced, True
    quoted = survey(data, top.separator, name)
    # Many programs write TSV with no quoting at all. Then every line has the same number of tabs.
    plain = survey(data, top.separator, name, quoting=False) if top.separator == b"\t" else None
    if quoted and plain and len(plain.lines) > len(quoted.lines):
        _require_quoted_breaks(quoted, plain, name)
    if quoted:
        return data, quoted, True
    if plain and _is_regular(plain):
        return data, plain, False
    return *requote(data, top.separator, name), True


def _require_quoted_breaks(quoted: Records, plain: Records, name: str) -> None:
    if plain.widths[0] > 1 and (plain.widths == plain.widths[0]).all():
        raise InputError(
            f"{name} has {len(quoted.lines) - 1:,} rows if its quotes enclose line breaks, and "
            f"{len(plain.lines) - 1:,} if they are part of the text.",
            "Save it as CSV or JSONL.",
        )


def _is_regular(records: Records) -> bool:
    """Whether each record is as wide as the header, or could be a blank line."""
    widths = records.widths
    return bool(widths[0] and ((widths == widths[0]) | (widths == 1)).all())
