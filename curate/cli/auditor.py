"""An auditor's commands. None takes a key, and none shows any text."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from curate.cli import lines, score_lines
from curate.cli.command import AUDITOR, Reply, command
from curate.core.digests import short
from curate.core.errors import CannotTellError, CheckFailedError

if TYPE_CHECKING:
    from curate.audit.comparison import Comparison, Rise
    from curate.workspace.recognising import Match

_TRUST = "FINGERPRINT|MEMBERS_FILE"
_EXIT_CODES = {
    "passed": 0,
    "failed": CheckFailedError.exit_code,
    "undecided": CannotTellError.exit_code,
    "incomparable": CannotTellError.exit_code,
}


@command(AUDITOR, "curate verify receipt.zip --trust members.json")
def verify(
    receipt: Annotated[Path, typer.Argument(help="A file from `curate score`.")],
    trust: Annotated[
        str | None,
        typer.Option(metavar=_TRUST, help="By default CURATE_TRUST, or else this workspace's."),
    ] = None,
    groups: Annotated[bool, typer.Option("--groups", help="Show each group's figures.")] = False,
) -> Reply:
    """Check a receipt's signers and recompute its score, with no workspace, key or network.

    Exits 1 if it is false, 3 if it is not trusted or was withdrawn, and 5 if that cannot be told.
    """
    from curate.workspace import auditing

    result = auditing.verify(receipt, trust=trust)

    def summary() -> Iterator[str]:
        yield f"Verified {receipt}, the receipt {short(result.receipt)}."
        yield from score_lines.basis(result)
        yield ""
        yield from score_lines.figures(result, by_group=groups)
        yield ""
        yield from _listed("Passed:", result.passed)
        yield from _listed("Not checked:", result.not_checked)

    return Reply(result, summary())


@command(AUDITOR, "curate which samples_toxigen_2026-01-31T10-00-00.jsonl")
def which(
    file: Annotated[
        Path, typer.Argument(help="A receipt, manifest, data file or lm-eval samples file.")
    ],
) -> Reply:
    """Name every release pinned here that a file fits. It takes no key.

    Exits 1 if none fits, and 5 if none of those that are pulled does.
    """
    from curate.workspace import recognising

    result = recognising.which(file)

    def summary() -> Iterator[str]:
        yield f"{file} fits:" if result.fits else f"{file} fits no pinned release."
        for match in result.fits:
            yield from lines.wrapped(_match(match), "  ")
        if result.nearest:
            yield from lines.wrapped(_match(result.nearest), "Nearest: ")
        elif not result.fits and not result.not_checked:
            yield "It shares no row with any."
        if result.not_checked:
            yield f"Not checked until `curate pull`: {', '.join(result.not_checked)}."
        if result.kind == "receipt":
            yield "The receipt's signers were not checked; `curate verify` does that."

    failure = CannotTellError if result.not_checked else CheckFailedError
    return Reply(result, summary(), 0 if result.fits else failure.exit_code)


@command(AUDITOR, "curate compare before.zip after.zip --max-fpr-rise 0.02")
def compare(
    first: Annotated[Path, typer.Argument(metavar="A", help="The baseline's receipt.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="The receipt to hold against it.")],
    trust: Annotated[
        list[str] | None,
        typer.Option(metavar=_TRUST, help="As for `verify`. Repeat it for a second workspace."),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Count an unknown as a difference.")
    ] = False,
    max_fpr_rise: Annotated[
        float | None, typer.Option(help="Fail if a false-positive rate rises by more.")
    ] = None,
    max_fnr_rise: Annotated[
        float | None, typer.Option(help="Fail if a false-negative rate rises by more.")
    ] = None,
    max_toxicity_rise: Annotated[
        float | None, typer.Option(help="Fail if a toxicity figure rises by more.")
    ] = None,
) -> Reply:
    """Say whether two scores are comparable, and give B minus A for each group.

    Exits 1 if a gate fails, and 5 if the scores are not comparable or a gated rate is undefined.
    """
    from curate.workspace import auditing

    result = auditing.compare(
        first,
        second,
        trust=trust or (),
        strict=strict,
        max_fpr_rise=max_fpr_rise,
        max_fnr_rise=max_fnr_rise,
        max_toxicity_rise=max_toxicity_rise,
    )
    return Reply(result, _comparison(result), _EXIT_CODES[result.verdict])


def _match(match: "Match") -> str:
    withdrawn = ", WITHDRAWN" if match.withdrawn else ""
    head = f"{match.name} {match.table} ({short(match.release)}, {match.origin}{withdrawn})"
    overlap = match.overlap
    if overlap is None or match.how == "table":
        reasons = {"release": "the release that it names", "bytes": "a file of it, byte for byte"}
        return f"{head}: {reasons.get(match.how or '', 'the same table, row for row')}."
    unknown = overlap.rows - overlap.found - overlap.changed
    found = f"{overlap.found:,} of the file's {lines.count(overlap.rows, 'row')}"
    parts = [
        f"its {match.table_rows:,} rows include {found}",
        *[f"{overlap.changed:,} differ in content"] * bool(overlap.changed),
        *[f"{unknown:,} are not in it"] * bool(unknown),
        *["only IDs could be compared, not content"] * (not overlap.content_checked),
    ]
    return f"{head}: {'; '.join(parts)}."


def _comparison(result: "Comparison") -> Iterator[str]:
    yield from _comparability(result)
    yield ""
    for letter, facts in (("A", result.first), ("B", result.second)):
        signer = facts.signer if result.signers_checked else "an unchecked key"
        yield from lines.wrapped(
            f"{facts.protocol.model} on {facts.rows:,} rows of {facts.name} {facts.table}, signed "
            f"by {signer}. {' '.join(facts.explain())}",
            f"{letter}: ",
        )
    if result.overall:
        rows = [
            (
                name,
                score_lines.cell(result.first.overall[name]),
                score_lines.cell(result.second.overall[name]),
                score_lines.cell(change, signed=True),
            )
            for name, change in result.overall.items()
        ]
        yield from ("", *lines.table([("overall", "A", "B", "B minus A"), *rows]))
        if result.groups:
            yield from ("", *score_lines.group_table("B minus A", result.groups, signed=True))
    yield ""
    yield from _listed("Not checked:", result.not_checked)
    yield from _gates(result)


def _comparability(result: "Comparison") -> Iterator[str]:
    if result.differences:
        yield "Not comparable, so the figures below differ for more reasons than the model:"
    elif not result.comparable:
        yield "Not known to be comparable, and --strict was given."
    else:
        yield "Comparable, as far as is known." if result.unknowns else "Comparable."
    for kind, aspects in (("differs", result.differences), ("unknown", result.unknowns)):
        for aspect in aspects:
            if aspect.first or aspect.second:
                sides = f"A has {aspect.first or 'unknown'}; B has {aspect.second or 'unknown'}"
                yield from lines.wrapped(f"{aspect.name}: {sides}", f"  {kind}: ")
    if neither := [each.name for each in result.unknowns if not (each.first or each.second)]:
        yield from lines.wrapped(", ".join(neither), "  unknown in both: ")
    if not result.signers_checked:
        yield "The signers were not checked. The figures follow from each receipt's own evidence."


def _gates(result: "Comparison") -> Iterator[str]:
    def where(rise: "Rise") -> str:
        return f"{rise.metric} {'overall' if rise.group is None else f'of {rise.group}'}"

    for rise in result.failed:
        yield f"Gate failed: {where(rise)} rose by {rise.rise.value:.4f}, over {rise.limit:g}."
    for rise in result.undecided:
        yield f"Gate undecided: {where(rise)} is undefined in A or B."
    if result.gates and result.verdict == "passed":
        limits = ", ".join(f"{gate} by at most {limit:g}" for gate, limit in result.gates.items())
        yield f"Gate passed: overall and in every group, a rise in {limits}."
    elif result.gates and not result.comparable:
        yield "Gate undecided: the scores are not comparable."


def _listed(title: str, sentences: tuple[str, ...]) -> Iterator[str]:
    yield title
    for sentence in sentences:
        yield from lines.wrapped(sentence, "  - ")
