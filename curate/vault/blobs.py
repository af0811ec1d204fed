"""The files in `data/`, as signed records describe them."""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import NonNegativeInt, StringConstraints

from curate.core.records import NAME, Digest, Record

Condition = Literal["intact", "missing", "altered"]

_PATH = rf"data(/{NAME}){{1,6}}"


class Blob(Record):
    path: Annotated[str, StringConstraints(pattern=rf"^{_PATH}$")]
    size: NonNegativeInt
    sha256: Digest
    md5: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
    """Only the name under which DVC carries the file. It proves nothing."""

    def matches(self, data: bytes) -> bool:
        return hashlib.sha256(data).hexdigest() == self.sha256

    def condition(self, file: Path) -> Condition:
        """Whether `file` holds these bytes."""
        if not file.is_file():
            return "missing"
        if file.stat().st_size != self.size:
            return "altered"
        with file.open("rb") as stream:
            found = hashlib.file_digest(stream, "sha256").hexdigest()
        return "intact" if found == self.sha256 else "altered"


def is_blob_path(path: str) -> bool:
    return re.fullmatch(_PATH, path) is not None


def describe(path: str, data: bytes) -> Blob:
    return Blob(
        path=path,
        size=len(data),
        sha256=hashlib.sha256(data).hexdigest(),
        md5=hashlib.md5(data, usedforsecurity=False).hexdigest(),
    )
