"""The files in `derived/`: each pinned release's validation report, manifests and hash lists."""

from collections.abc import Collection, Iterable, Mapping

from curate.core.errors import AccessError, CheckFailedError
from curate.core.progress import log
from curate.core.provenance import Origin
from curate.manifests.select import derive, make_recipe
from curate.releases.catalog import Catalog
from curate.releases.pin import Pin
from curate.releases.spec import Spec
from curate.releases.table import Table
from curate.releases.texts import scan_texts
from curate.releases.validation.report import Report
from curate.releases.validation.suites import Suites, read_suites
from curate.workspace import contents, layout
from curate.workspace.change import Change, Changed, changing
from curate.workspace.handle import WorkspaceLike, as_workspace
from curate.workspace.references import Release, releases
from curate.workspace.state import State, is_blank


class Rebuilt(Changed):
    rebuilt: tuple[str, ...] = ()
    skipped: dict[str, str] = {}  # noqa: RUF012  (pydantic copies defaults)
    """By release, what was not rebuilt and why."""


def rebuild(*, workspace: WorkspaceLike = None) -> Rebuilt:
    """Check every pinned release's SHA-256, and make its derived files again."""
    opened = as_workspace(workspace)
    (opened.root / "derived").mkdir(exist_ok=True)  # DVC expects it, even if it stays empty
    if is_blank(opened):
        return Rebuilt()
    rebuilt, skipped = [], {}
    with changing(opened) as change:
        state = change.state
        pinned = [release for release in releases(state) if release.pins]
        absent = [release for release in pinned if _is_absent(state, release)]
        if absent and absent == pinned:
            raise contents.missing("data/")
        for release in pinned:
            if release.withdrawal or release in absent:
                skipped[release.label] = "it is withdrawn" if release.withdrawal else "not pulled"
                continue
            try:
                _rebuild(change, release)
                rebuilt.append(release.label)
            except AccessError as error:
                skipped[release.label] = f"only its manifests were rebuilt. {error.message}"
        changed = change.commit("Rebuild")
    return Rebuilt(rebuilt=tuple(rebuilt), skipped=skipped, **dict(changed))


def suites(state: State, spec: Spec, tables: Collection[str]) -> Suites:
    names = [name for name in spec.tables if name in tables]
    return read_suites(state.root / layout.EXPECTATIONS, spec, names)


def validate(state: State, release: str, origin: Origin, tables: Mapping[str, Table]) -> Report:
    from curate.releases.validation.validate import validate as run

    spec = next(iter(tables.values())).spec
    log.info("Validating %s rows.", f"{sum(table.rows.height for table in tables.values()):,}")
    return run(spec, tables, suites(state, spec, tables), release=release, origin=origin)


def put_manifests(change: Change, pin: Pin, catalogs: Iterable[Catalog]) -> None:
    for catalog in catalogs:
        if not catalog.frame.is_empty():
            manifest = derive(catalog, pin.release, make_recipe(catalog))
            path = layout.manifest(pin.dataset, pin.release, catalog.table)
            change.files.put(path, manifest.to_bytes())


def put_text_outputs(change: Change, pin: Pin, tables: Mapping[str, Table], report: Report) -> None:
    """The files that it takes the text to make."""
    from curate.contamination.hashlist import build_hash_list

    change.files.put(layout.report(pin.dataset, pin.release), report.to_json())
    for name, table in tables.items():
        hash_list = build_hash_list(
            scan_texts(table),
            dataset=pin.dataset,
            release=pin.release,
            table=name,
            table_digest=pin.tables[name].digest,
        )
        path = layout.hash_list(pin.dataset, pin.release, name)
        change.files.put(path, hash_list.to_bytes(), private=True)


def _is_absent(state: State, release: Release) -> bool:
    """Whether none of a release's files are here. One that is here must be intact."""
    conditions = {blob.path: blob.condition(state.root / blob.path) for blob in release.blobs}
    for path, condition in sorted(conditions.items()):
        if condition == "altered":
            raise contents.altered(path)
    return "intact" not in conditions.values()


def _rebuild(change: Change, release: Release) -> None:
    """The manifests come first, since they take no read access."""
    state, pin = change.state, release.pin.record
    put_manifests(change, pin, [contents.read_catalog(state, pin, name) for name in pin.tables])
    tables = contents.read_tables(pin.spec, contents.read_files(state, release))
    report = validate(state, pin.release, pin.origin, tables)
    if report.suite_digest != pin.validation.suite_digest:
        log.warning("The suites have changed since %s was pinned. Using the new ones.", pin.label)
    waived = {waiver.check for waiver in pin.waivers}
    if errors := [check for check in report.errors if check.name not in waived]:
        raise CheckFailedError(
            f"{pin.label} fails the workspace's suites.",
            "Restore the suites, pin it again with a waiver, or withdraw it.",
            errors,
        )
    put_text_outputs(change, pin, tables, report)
