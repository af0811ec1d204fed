"""Hands out what counts as text, to a person who may read it: rows and hash lists."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import polars as pl

from curate.core import files
from curate.core.digests import sha256
from curate.core.errors import InputError
from curate.core.files import StrPath
from curate.core.progress import log
from curate.core.records import Digest, Record
from curate.core.tables.write import csv_bytes
from curate.manifests.manifest import Manifest
from curate.releases.table import Table
from curate.releases.texts import scan_texts
from curate.vault import git, tracking
from curate.workspace import contents
from curate.workspace.handle import WorkspaceLike
from curate.workspace.outputs import require_writable
from curate.workspace.references import resolve
from curate.workspace.selections import ManifestLike, Selection, select
from curate.workspace.state import reading

ExportFormat = Literal["jsonl", "csv", "parquet"]


class Exported(Record):
    path: str
    format: ExportFormat
    rows: int
    release: Digest
    manifest: Digest
    cautions: tuple[str, ...]


class Hashed(Record):
    path: str
    digest: Digest
    release: Digest
    table: str
    manifest: Digest | None
    items: int
    items_too_short: int | None
    """Items that the list cannot find. None for a plain list, which leaves none out."""
    hashes: int


@dataclass(frozen=True)
class Opened:
    """A manifest's table, decrypted."""

    selection: Selection
    table: Table = field(repr=False)

    @property
    def rows(self) -> pl.DataFrame:
        """The manifest's rows in its order, as upstream has them, plus `curate_id`."""
        return self.table.upstream_rows(self.selection.manifest.frame["id"])

    @property
    def cautions(self) -> tuple[str, ...]:
        return self.selection.pin.record.cautions(self.table.name)


def open_manifest(manifest: ManifestLike, workspace: WorkspaceLike = None) -> Opened:
    with reading(workspace) as state:
        selection = select(state, manifest)
        return Opened(selection, selection.read_rows(state))


def export(
    manifest: ManifestLike,
    output: StrPath | io.BufferedIOBase,
    *,
    format: ExportFormat | None = None,
    workspace: WorkspaceLike = None,
) -> Exported:
    """Write a manifest's rows in the clear, to a stream or to a file that only its owner can read.

    The format is the one that the file's name ends in, or else JSONL.
    """
    path = None if isinstance(output, io.BufferedIOBase) else Path(output)
    if path:
        _require_out_of_dvc(path)
        if git.would_pick_up(path.resolve()):
            raise InputError(
                f"git would pick up {path}, and the text must stay out of it.",
                "Write to exports/ in the workspace, which git ignores, or outside any repository.",
            )
        require_writable(path, manifest)
    by_suffix: dict[str, ExportFormat] = {".csv": "csv", ".parquet": "parquet"}
    format = format or by_suffix.get(path.suffix.lower() if path else "", "jsonl")
    opened = open_manifest(manifest, workspace)
    for caution in opened.cautions:
        log.warning("%s", caution)
    data = _serialised(opened.rows, format)
    if isinstance(output, io.BufferedIOBase):
        output.write(data)
    else:
        files.write_bytes(output, data, private=True)
    selected = opened.selection.manifest
    return Exported(
        path=str(path or "-"),
        format=format,
        rows=selected.frame.height,
        release=selected.release,
        manifest=selected.digest,
        cautions=opened.cautions,
    )


def hashes(
    source: ManifestLike,
    output: StrPath,
    *,
    table: str | None = None,
    plain: bool = False,
    workspace: WorkspaceLike = None,
) -> Hashed:
    """Write the hash list of a release's table or of a manifest, with mode 0600 and git-ignored.

    A `plain` list has one SHA-256 per normalised text, for `grep`; `scan` cannot use it.
    """
    from curate.contamination.hashlist import build_hash_list, plain_hashes

    path = Path(output)
    _require_out_of_dvc(path)
    require_writable(path, source)
    rows, release, manifest = _source(source, table, workspace)
    texts = scan_texts(rows)
    if manifest:
        texts = texts.join(manifest.frame, on="id", how="semi")
    if plain:
        data = plain_hashes(texts)
        count, too_short = data.count(b"\n"), None
    else:
        hash_list = build_hash_list(
            texts,
            dataset=rows.spec.name,
            release=release,
            table=rows.name,
            table_digest=rows.catalog.table_digest,
            manifest=manifest.digest if manifest else None,
        )
        data = hash_list.to_bytes()
        count, too_short = hash_list.header.windows, hash_list.header.items_too_short
    _keep_out_of_git(path)
    files.write_bytes(path, data, private=True)
    return Hashed(
        path=str(path),
        digest=sha256(data),
        release=release,
        table=rows.name,
        manifest=manifest.digest if manifest else None,
        items=texts["id"].n_unique(),
        items_too_short=too_short,
        hashes=count,
    )


def _source(
    source: ManifestLike, table: str | None, workspace: WorkspaceLike
) -> tuple[Table, str, Manifest | None]:
    is_name = isinstance(source, str) and "/" not in source and not source.endswith(".json")
    if is_name and not Path(str(source)).is_file():
        with reading(workspace) as state:
            release = resolve(state, str(source))
            release.require_not_withdrawn()
            pin = release.pin.record
            return contents.read_rows(state, pin, pin.table_name(table)), pin.release, None
    opened = open_manifest(source, workspace)
    manifest = opened.selection.manifest
    if table not in (None, manifest.table):
        raise InputError(f"The manifest is of the table {manifest.table}.", "Leave out --table.")
    return opened.table, manifest.release, manifest


def _serialised(rows: pl.DataFrame, format: ExportFormat) -> bytes:
    if format == "csv":
        while nested := [column.name for column in rows if column.dtype == pl.Struct]:
            rows = rows.unnest(nested, separator=".")
        return csv_bytes(rows)
    buffer = io.BytesIO()
    if format == "parquet":
        rows.write_parquet(buffer)
    else:
        rows.write_ndjson(buffer)
    return buffer.getvalue()


def _require_out_of_dvc(path: Path) -> None:
    if tracking.would_pick_up(path.resolve()):
        raise InputError(
            f"DVC would pick up {path}, and the text must stay out of its cache and remote.",
            "Write to exports/ in the workspace, or outside it.",
        )


def _keep_out_of_git(path: Path) -> None:
    if not git.would_pick_up(path.resolve()):
        return
    git.ignore_locally(path.resolve())
    if git.would_pick_up(path.resolve()):
        raise InputError(
            f"git tracks {path}, and a hash list counts as text.",
            "Give another name, or run `git rm --cached` on it.",
        )
    log.warning("A hash list counts as text, so %s is now in .git/info/exclude.", path)
