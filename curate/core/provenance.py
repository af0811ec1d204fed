"""What a release is made of, and where it came from."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import NonNegativeInt, StringConstraints

from curate.core.digests import digest_of, short
from curate.core.records import Digest, Name, Record, TableName

Commit = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")]


class Origin(Record):
    """The source as it was observed. A local import has a commit only if its hashes match one."""

    kind: Literal["hub", "url", "local"]
    repository: str | None = None
    commit: Commit | None = None
    renamed_from: str | None = None
    gated: Literal["no", "auto", "manual"] | None = None
    url: str | None = None

    def __str__(self) -> str:
        upstream = f"{self.repository} at {short(self.commit)}" if self.commit else None
        if self.kind == "local":
            return f"local import, identical to {upstream}" if upstream else "local import"
        return upstream or self.url or self.kind


class ReleaseFile(Record):
    """One upstream file. Its name is for people, and no part of the release's digest."""

    table: TableName
    split: Name
    name: str
    size: NonNegativeInt
    sha256: Digest


def release_digest(dataset: str, files: Iterable[ReleaseFile]) -> str:
    entries = sorted((file.table, file.split, file.size, file.sha256) for file in files)
    return digest_of("release", {"dataset": dataset, "files": entries})
