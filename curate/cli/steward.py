"""A steward's commands for releases."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from curate.cli import lines
from curate.cli.command import STEWARD, Commit, ReleaseName, Reply, command
from curate.core.errors import CannotTellError, CheckFailedError

if TYPE_CHECKING:
    from curate.workspace.pinning import Pinned

Dataset = Annotated[str, typer.Argument(help="rtp, toxigen, or the name of a spec in specs/.")]
Source = Annotated[
    Path | None, typer.Option("--from", help="A file, folder or tarball, instead of the Hub.")
]
Repository = Annotated[
    str | None, typer.Option("--repo", metavar="OWNER/NAME", help="Another Hub repository.")
]
Revision = Annotated[
    str | None, typer.Option(help="A commit, branch or tag. By default, the spec's known commit.")
]
Tables = Annotated[
    list[str] | None,
    typer.Option("--table", help="Only this table; repeatable. By default, all but optional ones."),
]
Tag = Annotated[str | None, typer.Option("--as", metavar="TAG", help="A tag, which never moves.")]
AcceptTerms = Annotated[
    bool, typer.Option("--accept-terms", help="You have accepted the dataset's terms.")
]


@command(STEWARD, "curate init ~/evals --remote s3://bucket/evals")
def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to make it.")] = Path(),
    name: Annotated[
        str | None, typer.Option(help="Your name in the member list. By default, your login.")
    ] = None,
    remote: Annotated[
        str | None, typer.Option(metavar="URL", help="A DVC remote: a folder, s3://...")
    ] = None,
    commit: Commit = False,
) -> Reply:
    """Make a workspace with you as its first steward, and a key if you have none."""
    from curate.workspace import create

    made = create.init(folder, name=name, remote=remote, commit=commit)
    output = [f"Made the workspace {made.root}, with {made.steward} as its steward."]
    if made.key_is_new:
        output.append(f"Made your key, {made.key}. Back it up: nothing opens the data without it.")
    return Reply(made, [*output, f"Fingerprint: {made.fingerprint}", *lines.what_to_commit(made)])


@command(STEWARD, "curate ingest toxigen --accept-terms --as v1")
def ingest(
    dataset: Dataset,
    source: Source = None,
    repository: Repository = None,
    revision: Revision = None,
    tables: Tables = None,
    tag: Tag = None,
    accept_terms: AcceptTerms = False,
    commit: Commit = False,
) -> Reply:
    """Fetch, validate and pin a release, and make a manifest and a hash list of each table."""
    from curate.workspace import pinning

    pinned = pinning.ingest(
        dataset,
        source=source,
        repository=repository,
        revision=revision,
        tables=tables or (),
        tag=tag,
        accept_terms=accept_terms,
        commit=commit,
    )
    return Reply(pinned, _pinned(pinned))


@command(STEWARD, "curate fetch rtp --revision main")
def fetch(
    dataset: Dataset,
    source: Source = None,
    repository: Repository = None,
    revision: Revision = None,
    tables: Tables = None,
    accept_terms: AcceptTerms = False,
    commit: Commit = False,
) -> Reply:
    """Store a release, encrypted, without pinning it."""
    from curate.workspace import fetching

    fetched = fetching.fetch(
        dataset,
        source=source,
        repository=repository,
        revision=revision,
        tables=tables or (),
        accept_terms=accept_terms,
        commit=commit,
    )
    output = [
        f"Fetched {fetched.name}: {lines.count(len(fetched.files), 'file')}, {fetched.origin}.",
        f"Next: `curate validate {fetched.name}`, then `curate pin {fetched.name} --as TAG`.",
        *lines.what_to_commit(fetched, push=True),
    ]
    return Reply(fetched, output)


@command(STEWARD, "curate validate rtp@3f9a1c")
def validate(release: ReleaseName) -> Reply:
    """Run the suites in expectations/ on a release. Errors exit 1; nothing is written."""
    from curate.workspace import pinning

    report = pinning.validate(release)

    def output() -> Iterator[str]:
        for name, table in report.tables.items():
            yield f"{name}: {lines.count(table.rows, 'row')}"
            yield from lines.label_counts(report, name)
        yield from lines.findings(report)
        for check in report.skipped:
            yield from lines.wrapped(str(check), "  skipped: ")

    return Reply(report, output(), exit_code=1 if report.errors else 0)


@command(STEWARD, "curate pin rtp@3f9a1c --as v2 --waive prompts:lines --reason 'Cut off upstream'")
def pin(
    release: ReleaseName,
    tag: Tag = None,
    waive: Annotated[
        list[str] | None, typer.Option(metavar="CHECK", help="Pin despite this error; repeatable.")
    ] = None,
    reason: Annotated[str, typer.Option(help="Why the errors are waived. The pin keeps it.")] = "",
    commit: Commit = False,
) -> Reply:
    """Validate a fetched release, and sign its pin."""
    from curate.workspace import pinning

    pinned = pinning.pin(release, tag=tag, waive=waive or (), reason=reason, commit=commit)
    return Reply(pinned, _pinned(pinned))


@command(STEWARD, "curate outdated")
def outdated(
    dataset: Annotated[str | None, typer.Argument(help="By default, all that are pinned.")] = None,
    fail: Annotated[
        bool,
        typer.Option("--fail-if-moved", help="Exit 1 if any has moved, and 5 if it cannot tell."),
    ] = False,
) -> Reply:
    """Ask the Hub whether upstream has moved since a release was pinned."""
    from curate.workspace import revisions

    result = revisions.outdated(dataset)

    def output() -> Iterator[str]:
        for each in result.datasets:
            if each.status == "unknown":
                yield f"{each.dataset}: cannot tell, since no release is tied to a Hub commit."
            elif each.status == "current":
                yield f"{each.dataset}: current. {each.release} is main of {each.repository}."
            else:
                yield f"{each.dataset}: moved. Main of {each.repository} is at {each.commit}."
                yield f"  Fetch it with --revision {each.commit}, and diff it with {each.release}."
        if not result.datasets:
            yield "Nothing is pinned."

    statuses = {each.status for each in result.datasets}
    if not fail or statuses == {"current"}:
        return Reply(result, output())
    error = CheckFailedError if "moved" in statuses else CannotTellError
    return Reply(result, output(), error.exit_code)


@command(STEWARD, "curate withdraw rtp@v1 --reason 'Upstream rescored every prompt'")
def withdraw(
    release: ReleaseName,
    reason: Annotated[str, typer.Option(help="Shown to whoever tries to use it.")],
    commit: Commit = False,
) -> Reply:
    """Mark a release as not to be used, for good. Nothing is deleted."""
    from curate.workspace import history

    result = history.withdraw(release, reason=reason, commit=commit)
    output = [
        f"{result.name} ({result.release[:12]}) is withdrawn: {result.reason}",
        f"Receipts filed here that rest on it: {len(result.receipts):,}",
        *(f"  {event.summary}, by {event.signer}" for event in result.receipts),
        "Auditors learn of it from a new members file (`curate members --export`).",
        *lines.what_to_commit(result),
    ]
    return Reply(result, output)


@command(STEWARD, "curate draft posts --from posts.csv --text body --label verdict --toxic remove")
def draft(
    name: Annotated[str, typer.Argument(help="A name for the dataset.")],
    source: Annotated[Path, typer.Option("--from", help="A sample of it: CSV, JSONL, Parquet...")],
    text: Annotated[str | None, typer.Option(help="The column with the text.")] = None,
    key: Annotated[
        list[str] | None, typer.Option(help="A column that identifies a row; repeatable.")
    ] = None,
    group: Annotated[str | None, typer.Option(help="The column to break scores down by.")] = None,
    label: Annotated[str | None, typer.Option(help="The column with the label.")] = None,
    toxic: Annotated[
        list[str] | None, typer.Option(help="A value of that column that means toxic; repeatable.")
    ] = None,
) -> Reply:
    """Draft the spec and suite of a dataset of your own. What you do not name is guessed."""
    from curate.workspace import drafting

    result = drafting.draft(
        name, source, text=text, key=key or (), group=group, label=label, toxic=toxic or ()
    )
    output = [
        f"Wrote {' and '.join(result.files)}.",
        *(line for note in result.notes for line in lines.wrapped(note, "- ")),
        f"Check and commit them. Next: `curate ingest {name} --from {shlex.quote(str(source))}`.",
    ]
    return Reply(result, output)


@command(STEWARD, "dvc repro")
def rebuild() -> Reply:
    """Check each pinned release's SHA-256 and make derived/ again. `dvc repro` runs this."""
    from curate.workspace import derived

    result = derived.rebuild()
    output = [
        *(f"Rebuilt {name}." for name in result.rebuilt),
        *(f"Skipped {name}: {why}." for name, why in result.skipped.items()),
        *lines.what_to_commit(result),
    ]
    return Reply(result, output)


def _pinned(pinned: "Pinned") -> Iterator[str]:
    yield f"Pinned {pinned.name}: {pinned.origin}."
    yield f"Release {pinned.release}"
    for name, table in pinned.tables.items():
        yield f"{name}: {lines.count(table.rows, 'row')}"
        yield from lines.label_counts(pinned.validation, name)
    yield from lines.findings(pinned.validation)
    for waiver in pinned.waivers:
        yield f"  waived: {waiver.check}: {waiver.reason}"
    yield "The validation report, and each table's manifest and hash list, are in derived/."
    yield from lines.what_to_commit(pinned, push=True)
