"""Where the records of a delimited file start, and how many cells each has.

Polars reads cells quickly, but gives no line numbers, pads short rows and drops quotes that break
RFC 4180. So it is given only text whose quoting has been checked here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from curate.core import limits

_QUOTE, _LF, _CR = b'"\n\r'
_BLOCK = 1 << 18  # small enough to stay in the processor's cache


@dataclass(frozen=True)
class Records:
    lines: NDArray[np.int64]
    """The line on which each starts, from 0."""
    widths: NDArray[np.int64]


def survey(data: bytes, separator: bytes, name: str, *, quoting: bool = True) -> Records | None:
    """Measure every record, or return None if a quote is out of place. `data` ends in LF."""
    text = np.frombuffer(data, np.uint8)
    beside_quote = np.zeros(256, np.bool_)
    beside_quote[[_QUOTE, _LF, separator[0]]] = True
    quoting = quoting and b'"' in data
    lines, marks = [np.zeros(1, np.int64)], [np.zeros(1, np.int64)]
    inside = line = mark = last_end = 0
    for start in range(0, len(text), _BLOCK):
        block = text[start : start + _BLOCK]
        wanted = (block == _LF) | (block == separator[0])
        at = np.flatnonzero(wanted | (block == _QUOTE) if quoting else wanted)
        kinds = block[at]
        breaks = kinds == _LF
        if quoting:
            is_quote = kinds == _QUOTE
            quotes = at[is_quote] + start
            opening, closing = quotes[inside::2], quotes[1 - inside :: 2]
            after = closing + 1
            after += (text[after] == _CR) & (text.take(after + 1, mode="clip") == _LF)
            # Before the first byte, index -1 finds the last, which is LF.
            if not (beside_quote[text[opening - 1]].all() and beside_quote[text[after]].all()):
                return None
            outside = ~is_quote & (np.logical_xor.accumulate(is_quote) == inside)
            inside = (inside + len(quotes)) % 2
            ended = np.flatnonzero(outside[breaks])
            at, ends = at[outside], np.flatnonzero(breaks[outside])
        else:
            ends = np.flatnonzero(breaks)
            ended = np.arange(len(ends))
        lines.append(ended + (line + 1))
        marks.append(ends + (mark + 1))
        line, mark = line + int(np.count_nonzero(breaks)), mark + len(at)
        if len(ends):
            limits.LINE_SIZE.enforce(start + int(at[ends[0]]) - last_end, name)
            last_end = start + int(at[ends[-1]])
    cells_before = np.concatenate(marks)
    widths = cells_before[1:] - cells_before[:-1]
    return None if inside else Records(np.concatenate(lines)[:-1], widths)


def split_records(data: bytes, separator: bytes) -> Iterator[tuple[int, int, list[bytes] | None]]:
    """Each record's line, offset and raw cells, slowly. A quote inside a bare cell is just text.

    A line on which no record starts, as when a quote is never closed, has None for its cells.
    """
    between = re.escape(separator[:1])
    bare = rb"(?:[^%b\r\n]++|\r(?!\n))*+" % between
    if len(separator) > 1:  # it ends in a space, which a quoted or empty cell may come without
        between = rb'%b(?: |(?=["\n%b]))' % (between, between)
    cell = rb'(?:"(?:[^"]++|"")*+"|(?!")%b)' % bare
    cells = re.compile(rb"(%b)(?:%b|\r?\n)" % (cell, between))
    record = re.compile(rb"%b(?:%b%b){0,%d}+\r?\n" % (cell, between, cell, limits.COLUMNS.most))
    line = start = 0
    while start < len(data):
        match = record.match(data, start)
        yield line, start, cells.findall(match[0]) if match else None
        end = match.end() if match else data.find(b"\n", start) + 1 or len(data)
        line += data.count(b"\n", start, end)
        start = end


def requote(data: bytes, separator: bytes, name: str) -> tuple[bytes, Records]:
    """The file in the form of RFC 4180. A line that is no record becomes one of no width."""
    mended, lines, widths = bytearray(), [], []
    for line, _, cells in split_records(data, separator):
        record = separator[:1].join(map(_quoted, cells or []))
        limits.LINE_SIZE.enforce(len(record), name)
        mended += record + b"\n"
        lines.append(line)
        widths.append(len(cells or []))
    return bytes(mended), Records(np.array(lines), np.array(widths))


def _quoted(cell: bytes) -> bytes:
    if b'"' not in cell or cell.startswith(b'"'):
        return cell
    return b'"%b"' % cell.replace(b'"', b'""')
