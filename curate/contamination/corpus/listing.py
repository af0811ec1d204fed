"""From paths, folders, globs and URLs to the files that they name. fsspec is met here."""

import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from curate.core import limits
from curate.core.errors import CurateError, InputError, UnreachableError
from curate.core.files import reason

# What file systems call the things that change with a file's content.
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "blob_id", "mtime", "LastModified", "Last-Modified")
# fsspec raises these without the system's own words.
_REASONS = {FileNotFoundError: "there is no such file", PermissionError: "permission denied"}


@dataclass(frozen=True)
class Location:
    name: str
    """For people and for results. It holds no password or signature from a URL."""
    path: str
    url: str | None
    """The URL that led here, which says what file system `path` is on. None if it is local."""
    size: int
    version: str
    named: bool
    """Whether the user named this file, and not only a folder above it."""

    @property
    def is_http(self) -> bool:
        return self.url is not None and _is_http(self.path)


def find_files(corpus: Sequence[str], leave_out: Sequence[Path] = ()) -> list[Location]:
    """Each file once, in the order of names. Folders' hidden files are passed over."""
    unwanted = [os.path.realpath(path) for path in leave_out]
    found: dict[tuple[str, str], Location] = {}
    for source in corpus:
        with _translated(source, remote="://" in source):
            files = _remote(source) if "://" in source else _local(source)
            count = 0
            for count, file in enumerate(files, 1):
                limits.CORPUS_FILES.enforce(max(count, len(found)), "The corpus")
                if file.url or file.path not in unwanted:
                    found.setdefault((file.name if file.url else "", file.path), file)
        if not count:
            raise InputError(f"There is no file in {_shown(source)}.", "Check the path.")
    return sorted(found.values(), key=lambda file: file.name)


@contextmanager
def open_file(location: Location, *, seekable: bool = True) -> Iterator[BinaryIO]:
    """Open a file. Errors of its file system are translated, in the block too."""
    with _translated(location.name, remote=location.url is not None):
        if location.url is None:
            file = Path(location.path).open("rb")  # noqa: SIM115
        else:
            # Not every web server can serve a part of a file, so ask for that only when needed.
            options = {"block_size": 0} if location.is_http and not seekable else {}
            system, _ = _file_system(location.url)  # an archive's closes once it is let go of
            file = system.open(location.path, "rb", **options)
        with file:
            yield file


def _local(source: str) -> Iterator[Location]:
    source = os.path.expanduser(source)  # noqa: PTH111
    literal = os.path.lexists(source) or not glob.has_magic(source)
    for match in [source] if literal else sorted(glob.glob(source, recursive=True)):  # noqa: PTH207
        yield from _walk(match, set(), named=True)


def _walk(path: str, above: set[str], *, named: bool) -> Iterator[Location]:
    with _translated(path, remote=False):
        status, real = Path(path).stat(), os.path.realpath(path)
        if stat.S_ISREG(status.st_mode):
            yield Location(_shown(path), real, None, status.st_size, str(status.st_mtime_ns), named)
        elif not stat.S_ISDIR(status.st_mode):
            raise InputError(f"{_shown(path)} is not a regular file.", "Save it to one first.")
        elif real not in above:  # links are followed, but not in circles
            for child in sorted(Path(path).iterdir()):
                if not child.name.startswith("."):
                    yield from _walk(str(child), above | {real}, named=False)


def _remote(url: str) -> Iterator[Location]:
    system, root = _file_system(url)
    if glob.has_magic(root.partition("?")[0] if _is_http(root) else root):
        matches = system.glob(root, detail=True)
    else:
        matches = {root: system.info(root)}
    for match, info in matches.items():
        named = info["type"] != "directory" and not match.endswith("/")
        for path, details in ({match: info} if named else system.find(match, detail=True)).items():
            if not named and "/." in "/" + path.removeprefix(match):
                continue
            details = details if details.get("size") is not None else system.info(path)
            version = str([details[key] for key in _VERSION_KEYS if key in details])
            name = "::".join([system.unstrip_protocol(path), *url.split("::")[1:]])
            yield Location(_shown(name), path, url, details.get("size") or 0, version, named)


def _file_system(url: str) -> Any:
    import fsspec

    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError):
        raise InputError(
            f"Nothing is installed that reads {_shown(url)}.",
            "Check the URL, and install fsspec's package for it. For S3 that is the s3 extra.",
        ) from None


@contextmanager
def _translated(name: str, *, remote: bool) -> Iterator[None]:
    try:
        yield
    except CurateError:
        raise
    except Exception as error:
        # fsspec reports a web server that is down as a missing file, with the truth as its cause.
        down = isinstance(error.__cause__, OSError) and _is_http(name)
        if remote and (down or not isinstance(error, FileNotFoundError | PermissionError)):
            raise UnreachableError(
                f"Cannot read {_shown(name)}: {type(error.__cause__ or error).__name__}.",
                "Check the connection and the credentials; the same command resumes the scan.",
            ) from None
        if not isinstance(error, OSError):
            raise
        why = _REASONS.get(type(error)) or reason(error)
        raise InputError(
            f"Cannot read {_shown(name)}: {why}.", "Check the path and its permissions."
        ) from None


def _is_http(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def _shown(name: str) -> str:
    name = re.sub(r"(?<=://)[^/@]*:[^/@]*@", "", name)
    name = re.sub(r"(https?://[^?]*)\?.*", r"\1", name)
    return os.fsencode(name).decode(errors="backslashreplace")
