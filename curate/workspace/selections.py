"""Makes manifests, and finds the pinned table that a manifest was made from."""

from dataclasses import dataclass
from pathlib import Path

from curate.core import files
from curate.core.digests import short
from curate.core.errors import CheckFailedError, InputError
from curate.core.files import StrPath
from curate.core.progress import log
from curate.manifests.manifest import Manifest, read_manifest
from curate.manifests.recipe import Exclusion, Stratify
from curate.manifests.select import derive, make_recipe, require_derivable
from curate.releases.catalog import Catalog
from curate.releases.pin import Pin
from curate.releases.table import Table
from curate.vault.envelopes import Signed
from curate.workspace import contents
from curate.workspace.handle import WorkspaceLike
from curate.workspace.outputs import require_writable
from curate.workspace.references import release_of, releases, resolve
from curate.workspace.state import State, reading

ManifestLike = Manifest | StrPath


@dataclass(frozen=True)
class Selection:
    """A manifest that is what its recipe yields from a pinned catalog."""

    manifest: Manifest
    pin: Signed[Pin]
    catalog: Catalog

    def read_rows(self, state: State) -> Table:
        """The whole table, with its text. This takes read access."""
        return contents.read_rows(state, self.pin.record, self.manifest.table)


def manifest(
    release: str,
    output: StrPath | None = None,
    *,
    table: str | None = None,
    rule: str | None = None,
    where: str | None = None,
    sample: int | None = None,
    seed: int | None = None,
    stratify: Stratify | None = None,
    balance: bool = False,
    exclude: StrPath | None = None,
    workspace: WorkspaceLike = None,
) -> Manifest:
    """Select rows of a pinned table. `exclude` is a scan's folder. This needs no key.

    It is also written to `output`, if given: as its items alone if that name ends in `.csv`.
    """
    if output is not None:
        require_writable(output)
    with reading(workspace) as state:
        found = resolve(state, release)
        found.require_not_withdrawn()
        pin = found.pin.record
        catalog = contents.read_catalog(state, pin, pin.table_name(table))
    recipe = make_recipe(
        catalog,
        rule=rule,
        where=where,
        sample=sample,
        seed=seed,
        stratify=stratify,
        balance=balance,
        exclude=None if exclude is None else _exclusion(exclude, catalog),
    )
    made = derive(catalog, pin.release, recipe)
    if output is not None:
        as_csv = Path(output).suffix.lower() == ".csv"
        files.write_bytes(output, made.to_csv() if as_csv else made.to_bytes())
    return made


def select(state: State, given: ManifestLike) -> Selection:
    """Check a manifest against its release, which must be pinned here and not withdrawn."""
    manifest = given if isinstance(given, Manifest) else read_manifest(given)
    release = release_of(state, manifest.dataset, manifest.release)
    if not release.pins:
        raise _not_pinned(state, manifest)
    release.require_not_withdrawn()
    failure = CheckFailedError(
        f"No pin of {release.label} has the manifest's table {manifest.table}, with its digest.",
        "Make the manifest again with `curate manifest`.",
    )
    for pin in reversed(release.pins):  # they can differ in their rules
        if _has_table(pin.record, manifest):
            catalog = contents.read_catalog(state, pin.record, manifest.table)
            try:
                require_derivable(manifest, catalog)
            except CheckFailedError as error:
                failure = error
            else:
                return Selection(manifest, pin, catalog)
    raise failure


def _has_table(pin: Pin, manifest: Manifest) -> bool:
    table = pin.tables.get(manifest.table)
    return table is not None and table.digest == manifest.table_digest


def _not_pinned(state: State, manifest: Manifest) -> InputError:
    twins = [r.label for r in releases(state) if r.pins and _has_table(r.pin.record, manifest)]
    return InputError(
        f"The manifest is of {manifest.dataset}@{short(manifest.release)}, which is not pinned in "
        "this workspace.",
        f"{twins[0]} has the same rows: its recipe gives the same manifest digest there."
        if twins
        else "Run `git pull`, or have a steward ingest that release.",
    )


def _exclusion(folder: StrPath, catalog: Catalog) -> Exclusion:
    from curate.contamination.summary import read_summary

    summary = read_summary(folder)
    summary.require_complete()
    if summary.table_digest != catalog.table_digest:
        raise InputError(
            f"The scan in {folder} looked for other rows: those of {summary.dataset}@"
            f"{short(summary.release)} {summary.table}.",
            "Scan again, with a hash list of this table.",
        )
    if summary.overall.too_short:
        log.warning("Items too short to scan for stay in: %s.", f"{summary.overall.too_short:,}")
    if summary.unreadable_records or summary.skipped_files:
        log.warning(
            f"The scan passed over {summary.unreadable_records:,} record(s) and "
            f"{len(summary.skipped_files):,} file(s), so items that are only there stay in."
        )
    return Exclusion(scan=summary.digest, manifest=summary.manifest, ids=summary.contaminated_ids)
