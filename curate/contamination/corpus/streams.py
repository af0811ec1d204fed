"""Compressed and UTF-16 files as streams of UTF-8, in bounded memory.

A damaged stream ends early instead of raising, so that what came before is still scanned.
"""

import codecs
from collections.abc import Iterator
from typing import Any, BinaryIO

from curate.core.limits import MIB
from curate.core.streams import ChunkStream

_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # a skippable frame, which pzstd starts with
    b"\xfd7zXZ\0": "xz",
    **{b"BZh%d1AY&SY" % level: "bzip2" for level in range(1, 10)},
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_READ_SIZE = MIB // 4


def compression_of(head: bytes) -> str | None:
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


def encoding_of(head: bytes) -> str | None:
    """The encoding that a byte-order mark declares, unless it is UTF-8."""
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)


class Decoded(ChunkStream):
    """The content of `source`. Once it has ended, `damage` says whether that was too soon."""

    def __init__(self, source: BinaryIO, compression: str | None, encoding: str | None) -> None:
        self.damage: str | None = None
        self._source = source
        chunks = self._decompress(compression) if compression else iter(self._read, b"")
        if encoding:
            chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
        super().__init__(chunks)

    def _read(self) -> bytes:
        return self._source.read(_READ_SIZE)

    def _decompress(self, compression: str) -> Iterator[bytes]:
        data = self._read()
        if not data:
            self.damage = "it is empty"
        while data or (data := self._read()):
            if not (data := data.lstrip(b"\0")):  # padding may follow a member or frame
                continue
            decompressor = _decompressor(compression)
            while not decompressor.eof:
                if decompressor.needs_input and not (data or (data := self._read())):
                    self.damage = f"its {compression} stream is cut short"
                    return
                try:
                    chunk = decompressor.decompress(data, MIB)
                except Exception:  # each library has an error class of its own
                    self.damage = f"its {compression} stream is corrupt"
                    return
                data = b""
                yield chunk
            data = decompressor.unused_data


def _decompressor(compression: str) -> Any:
    """An object with the interface of `bz2.BZ2Decompressor`."""
    if compression == "gzip":
        from isal import igzip_lib

        return igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP)
    if compression == "xz":
        import lzma

        return lzma.LZMADecompressor()
    if compression == "bzip2":
        import bz2

        return bz2.BZ2Decompressor()
    return _Zstd()


class _Zstd:
    """zstandard takes no limit on output, so this limits the input: 4 KiB give 128 MiB at most."""

    def __init__(self) -> None:
        import zstandard

        self._frame = zstandard.ZstdDecompressor(max_window_size=1 << 31).decompressobj()
        self._input = memoryview(b"")

    def decompress(self, data: bytes, _most: int) -> bytes:
        pending = self._input or memoryview(data)
        self._input = pending[4096:]
        return self._frame.decompress(pending[:4096])

    @property
    def needs_input(self) -> bool:
        return not self._input

    @property
    def eof(self) -> bool:
        return self._frame.eof

    @property
    def unused_data(self) -> bytes:
        return self._frame.unused_data + self._input
