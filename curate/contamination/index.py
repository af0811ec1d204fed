"""A hash list arranged for scanning. It is built once and shared, unchanged, by all threads.

A window's number is its place among the list's distinct hashes. Look-ups search sorted hashes, so
no list, however it was made, can make them slow.

Finding a window nominates the texts that have it, unless it is boilerplate. That bounds the work
for each window found. A text made of boilerplate alone is nominated by one of its windows, and
must then be found whole, so it does not matter by which.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u64
from numpy.typing import NDArray

from curate.contamination.hashlist import HashList
from curate.contamination.jit import helper, i64, kernel, prefetch
from curate.contamination.rules import MANY_TEXTS
from curate.contamination.words import WINDOW, Hashes, Integers, window_counts

Numbers = NDArray[np.uint32]

ABSENT = -1
_HUGE_PAGE = 2 << 20

# A filter sets up to five bits of one cell for each hash. Looking them up beats computing them.
_BITS = np.random.default_rng(0).integers(0, 64, (2048, 5), u64)
_PATTERNS = np.bitwise_or.reduce(u64(1) << _BITS, axis=1)
_PATTERN_MASK = u64(len(_PATTERNS) - 1)


class Filter(NamedTuple):
    """A blocked Bloom filter. A hash's top bits pick its cell."""

    cells: Hashes
    shift: u64


class Windows(NamedTuple):
    hashes: Hashes
    directory: Numbers
    """Where the hashes with the same top bits start."""
    shift: u64
    sharers: Numbers
    """How many texts have each window."""
    starts: Numbers
    nominees: Numbers
    """Window `w` nominates the texts `nominees[starts[w]:starts[w + 1]]`."""


class Texts(NamedTuple):
    words: Integers
    starts: Integers
    windows: Numbers
    """Text `t` has the windows `windows[starts[t]:starts[t + 1]]`."""
    nominators: Numbers
    """How many windows nominate each text; 0 if it is all boilerplate."""


class Index(NamedTuple):
    full: Filter
    short: Filter
    """Texts of 6 or 7 words are few, so their own filter stays in the processor's cache."""
    windows: Windows
    texts: Texts


def build_index(listed: HashList) -> Index:
    words = listed.words.astype(np.int64)
    counts = window_counts(words)
    total, u32 = len(listed.hashes), np.uint32
    texts = Texts(
        words, np.append(0, counts.cumsum()), np.empty(total, u32), np.zeros(len(words), u32)
    )
    bits = max(total.bit_length() - 2, 1)
    windows = Windows(
        hashes=np.empty(total, u64),
        directory=np.zeros((1 << bits) + 1, u32),
        shift=u64(64 - bits),
        sharers=np.zeros(total, u32),
        starts=np.zeros(total + 1, u32),
        nominees=np.empty(total, u32),
    )
    order = _sorting_order(listed.hashes)
    owners = np.repeat(np.arange(len(words), dtype=u32), counts)[order]
    last_window = np.full(len(words), ABSENT)
    distinct = _number_windows(listed.hashes[order], order, owners, last_window, windows, texts)
    windows.directory.cumsum(out=windows.directory)
    windows = windows._replace(
        hashes=windows.hashes[:distinct],
        sharers=windows.sharers[:distinct],
        starts=windows.starts[: distinct + 1],
    )
    short = listed.hashes[texts.starts[:-1][words < WINDOW]]
    return Index(
        _filter(windows.hashes), _filter(short), _anchor_boilerplate(windows, texts), texts
    )


def _sorting_order(hashes: Hashes) -> Integers:
    """As `argsort`, but sooner: sort with each place in the hash's low bits, then mend the rest."""
    low = u64((1 << len(hashes).bit_length()) - 1)
    packed = hashes & ~low
    packed |= np.arange(len(hashes), dtype=u64)
    packed.sort()
    packed &= low
    nearly = packed.view(np.int64)
    return nearly[np.argsort(hashes[nearly], kind="stable")]


@kernel
def _number_windows(
    hashes: Hashes,
    order: Integers,
    owners: Numbers,
    last_window: Integers,
    windows: Windows,
    texts: Texts,
) -> int:
    """Fill in `windows` and `texts` from the sorted hashes. Returns how many are distinct."""
    window = at = 0
    while at < len(hashes):
        value, first, sharers = hashes[at], i64(windows.starts[window]), 0
        while at < len(hashes) and hashes[at] == value:
            texts.windows[order[at]] = window
            if last_window[owners[at]] != window:  # a text may repeat a window
                last_window[owners[at]] = window
                windows.nominees[first + sharers] = owners[at]
                sharers += 1
            at += 1
        windows.hashes[window], windows.sharers[window] = value, sharers
        windows.directory[i64(value >> windows.shift) + 1] += 1
        end = first + (sharers if sharers <= MANY_TEXTS else 0)
        for place in range(first, end):
            texts.nominators[windows.nominees[place]] += 1
        window += 1
        windows.starts[window] = end
    return window


def _anchor_boilerplate(windows: Windows, texts: Texts) -> Windows:
    """Let each text that no window nominates be nominated by its rarest."""
    orphans = np.flatnonzero(texts.nominators == 0)
    if not len(orphans):
        return windows
    rarity = windows.sharers[texts.windows].astype(u64) << u64(32) | texts.windows
    anchors = np.minimum.reduceat(rarity, texts.starts[:-1])[orphans].astype(np.uint32)
    order = np.argsort(anchors)
    added = np.bincount(anchors + 1, minlength=len(windows.starts)).cumsum()
    places = windows.starts[anchors[order]].astype(np.int64)
    return windows._replace(
        starts=(windows.starts + added).astype(np.uint32),
        nominees=np.insert(windows.nominees, places, orphans[order]),
    )


def _filter(hashes: Hashes) -> Filter:
    bits = max(len(hashes).bit_length() - 2, 13)
    # Aligned, so that the system can give it huge pages: its cells are read at random.
    room = np.zeros((1 << bits) + _HUGE_PAGE // 8, u64)
    cells = room[-room.ctypes.data % _HUGE_PAGE // 8 :][: 1 << bits]
    made = Filter(cells, u64(64 - bits))
    _fill(made, hashes)
    return made


@kernel
def _fill(bloom: Filter, hashes: Hashes) -> None:
    for place in range(len(hashes)):
        bloom.cells[hashes[place] >> bloom.shift] |= _PATTERNS[hashes[place] & _PATTERN_MASK]


@helper
def fetch_cell(bloom: Filter, value: u64) -> None:
    prefetch(bloom.cells, value >> bloom.shift)


@helper
def may_hold(bloom: Filter, value: u64) -> bool:
    return not _PATTERNS[value & _PATTERN_MASK] & ~bloom.cells[value >> bloom.shift]


@helper
def find_window(windows: Windows, value: u64) -> int:
    """The number of the window with this very hash, or `ABSENT`."""
    bucket = i64(value >> windows.shift)
    low, high = i64(windows.directory[bucket]), i64(windows.directory[bucket + 1])
    while low < high:
        middle = low + high >> 1
        if windows.hashes[middle] == value:
            return middle
        if windows.hashes[middle] < value:
            low = middle + 1
        else:
            high = middle
    return ABSENT
