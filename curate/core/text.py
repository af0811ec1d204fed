"""Text files as people save them.

UTF-8, UTF-16 and UTF-32 are recognised for certain, with or without a byte-order mark. A legacy
encoding can only be guessed, and a wrong guess would change prompt IDs, so it is refused by name.
"""

import codecs
import re

from curate.core import limits
from curate.core.errors import InputError
from curate.core.files import StrPath, read_bytes
from curate.core.limits import MIB, Limit

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# Without a mark, the zero bytes in the first two characters give the encoding away.
_ZEROS = {
    re.compile(rb"[^\0]\0\0\0"): "utf-32-le",
    re.compile(rb"\0\0\0[^\0]"): "utf-32-be",
    re.compile(rb"[^\0]\0[^\0]\0"): "utf-16-le",
    re.compile(rb"\0[^\0]\0[^\0]"): "utf-16-be",
}
_LFS_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/")
_HTML = re.compile(
    rb"(\s|<\?xml[^>]*>|<!--[^>]*>)*<(!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE
)
HEAD_SIZE = 1024
"""How much of a file it takes to tell what stands in its place."""
_SAVE_AS_UTF8 = 'Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").'


def read_text(path: StrPath, limit: Limit = limits.DOCUMENT_SIZE) -> str:
    return decode(read_bytes(path, limit), path)


def decode(data: bytes, name: object) -> str:
    """The text of a file, with LF for line ends."""
    return to_utf8(data, name).replace(b"\r\n", b"\n").decode()


def to_utf8(data: bytes, name: object) -> bytes:
    """The file as valid UTF-8 without a mark. A clean file is returned as it is, uncopied.

    If the first line ends in CRLF, every CRLF becomes LF. If it and most others end in CR, as in
    a Macintosh CSV whose cells may hold LF, every CR does.
    """
    data = _transcode(data, name)
    while data.startswith(codecs.BOM_UTF8):
        data = data.removeprefix(codecs.BOM_UTF8)
    refuse_placeholder(data, name)
    _require_text(data[:HEAD_SIZE], name)
    _require_utf8(data, name)
    end = data.find(b"\n")
    if end < 0 or (re.match(rb"[^\r\n]*+\r++[^\n]", data) and _most_lines_end_in_cr(data)):
        return data.replace(b"\r", b"\n")
    # Python's csv module on Windows writes CR CR LF unless it is told not to.
    for ending in (b"\r\r\n", b"\r\n"):
        if data.endswith(ending, 0, end + 1):
            return data.replace(ending, b"\n")
    return data


def opens_object(data: bytes) -> bool:
    """Whether the first character is a brace, in any encoding that is read."""
    return data[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")


def refuse_placeholder(start: bytes, name: object) -> None:
    """Refuse what a failed clone or download leaves in a file's place, going by its first bytes."""
    head = start[:HEAD_SIZE].removeprefix(codecs.BOM_UTF8)
    if _LFS_POINTER.match(head):
        raise InputError(
            f"{name} is a Git LFS pointer, not the data that it points to.",
            "Run `git lfs pull` in the clone that it came from, or download the file itself.",
        )
    if _HTML.match(head):
        raise InputError(
            f"{name} is an HTML page, not data.",
            "A sign-in form, a proxy or an error page took the file's place. "
            "Get it again from its raw download link.",
        )


def _most_lines_end_in_cr(data: bytes) -> bool:
    return data.count(b"\r") - data.count(b"\r\n") > data.count(b"\n")


def _transcode(data: bytes, name: object) -> bytes:
    marked = (encoding for mark, encoding in _MARKS.items() if data.startswith(mark))
    unmarked = (encoding for zeros, encoding in _ZEROS.items() if zeros.match(data))
    encoding = next(marked, None) or next(unmarked, None)
    if encoding is None:
        return data
    try:
        return data.decode(encoding).encode()
    except UnicodeDecodeError:
        raise InputError(
            f"{name} starts as {encoding[:6].upper()} text, but is cut short or damaged.",
            _SAVE_AS_UTF8,
        ) from None


def _require_text(head: bytes, name: object) -> None:
    if head.lstrip().startswith(b"```"):
        raise InputError(
            f"{name} starts with a Markdown code fence.", "Remove the lines of backticks."
        )
    if b"\0" in head.partition(b"\n")[0]:
        raise InputError(
            f"{name} holds binary data; expected text.", "Check that it is the file you meant."
        )


def _require_utf8(data: bytes, name: object) -> None:
    if data.isascii():
        return
    view, start = memoryview(data), 0
    while start < len(data):  # in pieces, since the decoded text can be four times the size
        try:
            last = start + MIB >= len(data)
            start += codecs.utf_8_decode(view[start : start + MIB], "strict", last)[1]
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, start + error.start) + 1
            raise InputError(
                f"{name} is not UTF-8 at line {line:,}: it is in another encoding, such as "
                "Windows-1252, or it is damaged.",
                _SAVE_AS_UTF8,
            ) from None
