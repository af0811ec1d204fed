"""Looks for the marker in a file, and inside whatever the file packs."""

import contextlib
import gzip
import io
import re
import zipfile
import zlib
from base64 import b64decode

import polars as pl
import zstandard

from tests.support.people import MARKER

_SPELLINGS = [MARKER.encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-32-le")]


def holds_marker(path):
    return path.is_file() and (MARKER in path.name or has_marker(path.read_bytes()))


def has_marker(data):
    lowered = data.lower()
    return any(word in lowered for word in _SPELLINGS) or any(map(has_marker, _packed_in(data)))


def _packed_in(data):
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from map(archive.read, archive.infolist())
    elif data.startswith(b"PAR1"):
        yield pl.read_parquet(data).write_ndjson().encode()
    elif data.startswith(b"\x1f\x8b"):
        yield gzip.decompress(data)
    elif data.startswith(b"\x28\xb5\x2f\xfd"):
        yield zstandard.ZstdDecompressor().stream_reader(data).read()
    elif data.startswith(b"\x78"):  # a loose git object
        with contextlib.suppress(zlib.error):
            yield zlib.decompress(data).partition(b"\0")[2]
    yield from map(b64decode, re.findall(rb'"payload": ?"([A-Za-z0-9+/=]+)"', data))
