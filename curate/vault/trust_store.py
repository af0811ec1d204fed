"""What a person has trusted and seen, kept in their own config folder.

It is filed under the checkout's path, never under anything that the repository says of itself.
"""

import os
from pathlib import Path
from typing import Literal

from curate.core import files, limits
from curate.core.digests import sha256
from curate.core.records import Digest, Record, parse_record
from curate.vault.envelopes import Wire


class Memory(Record):
    format: Literal["curate/trust/1"] = "curate/trust/1"
    lists: tuple[Wire, ...]
    rejected: tuple[Digest, ...] = ()
    """Member lists on the losing side of a fork."""
    withdrawals: tuple[Wire, ...] = ()
    tags: dict[str, Digest] = {}  # noqa: RUF012  (pydantic copies defaults)
    """The release that each `dataset@tag` named when it was first seen."""


def default_config() -> Path:
    if folder := os.environ.get("CURATE_CONFIG_DIR"):
        return Path(folder).expanduser()
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "curate"


def recall(config: Path, checkout: Path) -> Memory | None:
    path = _path(config, checkout)
    if not path.exists():
        return None
    hint = "Delete it, and run `curate trust FINGERPRINT` again."
    return parse_record(Memory, files.read_bytes(path, limits.MANIFEST_SIZE), path, hint)


def remember(config: Path, checkout: Path, memory: Memory) -> None:
    files.write_bytes(_path(config, checkout), memory.to_json(), private=True)


def _path(config: Path, checkout: Path) -> Path:
    return config / "trust" / f"{sha256(os.fsencode(checkout.resolve()))[:32]}.json"
