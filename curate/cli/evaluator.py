"""An evaluator's commands for choosing rows and taking them out."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, cast

import typer

from curate.cli import lines
from curate.cli.command import EVALUATOR, ReleaseName, Reply, command
from curate.core.errors import InputError
from curate.core.progress import log

TableName = Annotated[str | None, typer.Option(help="Needed where the release has several.")]
ManifestFile = Annotated[Path, typer.Argument(help="A file from `curate manifest`.")]


@command(
    EVALUATOR,
    "curate manifest rtp@v1 --sample 1000 --stratify toxicity --balance --seed 7 -o rtp.json",
)
def manifest(
    release: ReleaseName,
    output: Annotated[
        Path, typer.Option("-o", "--output", help="A name that ends in .csv gets the IDs as CSV.")
    ],
    table: TableName = None,
    rule: Annotated[str | None, typer.Option(help="A label rule other than the default.")] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="A filter on the columns that `show` lists.")
    ] = None,
    sample: Annotated[int | None, typer.Option(help="How many rows. By default, all.")] = None,
    seed: Annotated[int | None, typer.Option(help="The sample's seed. By default, 0.")] = None,
    stratify: Annotated[
        Literal["group", "label", "toxicity"] | None,
        typer.Option(help="Sample each stratum in proportion to its size."),
    ] = None,
    balance: Annotated[
        bool, typer.Option("--balance", help="Take as many from each stratum instead.")
    ] = False,
    exclude: Annotated[
        Path | None, typer.Option(metavar="SCAN_DIR", help="Leave out what a scan found.")
    ] = None,
) -> Reply:
    """Write a reproducible list of prompt IDs. It holds no text, and takes no key."""
    from curate.workspace import selections

    made = selections.manifest(
        release,
        output,
        table=table,
        rule=rule,
        where=where,
        sample=sample,
        seed=seed,
        stratify=stratify,
        balance=balance,
        exclude=exclude,
    )

    def summary() -> Iterator[str]:
        rows_of = f"{made.rows:,} of {made.table_rows:,} rows"
        yield f"Wrote {output}: {rows_of} of {release} {made.table}."
        if len(made.strata) > 1:
            rows = [(each.name, each.table, each.eligible, each.sample) for each in made.strata]
            yield from lines.table([("stratum", "table", "eligible", "sample"), *rows], "  ")
        yield f"Manifest {made.digest}"

    return Reply(made.model_dump(mode="json") | {"path": str(output), "rows": made.rows}, summary())


@command(EVALUATOR, "curate export rtp.json -o exports/rtp.jsonl")
def export(
    manifest: ManifestFile,
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="FILE|-", help="Out of git's and DVC's reach.")
    ],
    format: Annotated[
        Literal["jsonl", "csv", "parquet"] | None,
        typer.Option(help="By default, what the name ends in, or else jsonl."),
    ] = None,
    as_json: bool = False,
) -> Reply:
    """Write a manifest's rows in the clear, as upstream has them plus `curate_id`."""
    from curate.workspace import texts

    if output != "-":
        result = texts.export(manifest, output, format=format)
        wrote = f"Wrote {lines.count(result.rows, 'row')} to {output}, which only you can read."
        return Reply(result, [wrote, "The text is in the clear: delete it when you are done."])
    if as_json:
        raise InputError("With `-o -` the rows take up stdout.", "Leave out --json.")
    if sys.stdout.isatty():
        log.warning("This prints text that may be offensive, and your terminal may keep it.")
    stdout = cast(io.BufferedIOBase, sys.stdout.buffer)
    return Reply(texts.export(manifest, stdout, format=format), [])


@command(EVALUATOR, "curate hashes rtp@v1 -o rtp.hashes")
def hashes(
    source: Annotated[str, typer.Argument(metavar="RELEASE|MANIFEST", help="What to hash.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="Where to write the list.")],
    table: TableName = None,
    plain: Annotated[
        bool, typer.Option("--plain", help="One SHA-256 per normalised text, for grep.")
    ] = False,
) -> Reply:
    """Write the hash list that `scan` takes. It counts as text, so it takes read access."""
    from curate.workspace import texts

    made = texts.hashes(source, output, table=table, plain=plain)
    summary = [f"Wrote {output}: {made.hashes:,} hashes of {lines.count(made.items, 'item')}."]
    if made.items_too_short is not None:
        summary.append(f"Items too short to check: {made.items_too_short:,}")
    return Reply(
        made, [*summary, "Keep it as you would the text, which it can be used to recover."]
    )
