"""The outcome of validating a release, as a pin embeds it.

A report locates a finding by prompt ID or by line. It never holds a cell's value or the name of a
column that the spec does not know, and no time or library version: the same files, spec and suites
give the same bytes. A check that did not run is `skipped` and says why; it is never `passed`.
"""

from typing import Annotated, Literal

from pydantic import NonNegativeInt, PositiveInt, StringConstraints

from curate.core.progress import printable
from curate.core.records import Digest, Record, TableName

EXAMPLES = 10
"""How many prompt IDs or lines a check lists. Its count covers them all."""

Severity = Literal["error", "warning"]
Status = Literal["passed", "failed", "skipped"]
CheckName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_./-]+:[A-Za-z0-9_.-]+$")]


class Line(Record):
    """A line of an upstream file, or a row where the file has no lines. The first is 1."""

    file: str
    number: PositiveInt

    def __str__(self) -> str:
        return f"{printable(self.file)}:{self.number}"


class Check(Record):
    name: CheckName
    """`TABLE:CHECK`, unique in the report. A waiver names it."""
    severity: Severity
    status: Status
    description: str
    """What should hold, in one line."""
    field: str | None = None
    count: NonNegativeInt | None = None
    """The rows, lines or columns at fault, where they were counted."""
    ids: tuple[str, ...] = ()
    lines: tuple[Line, ...] = ()
    why: str | None = None
    """Why it was skipped, or why it failed where a count does not tell."""

    def __str__(self) -> str:
        parts = [f"{self.name} {self.status}. Expected: {self.description}"]
        if self.why:
            parts.append(self.why)
        if self.count:
            places = [*self.ids, *map(str, self.lines)]
            more = ", ..." if self.count > len(places) else ""
            listed = f": {', '.join(places)}{more}" if places else ""
            parts.append(f"{self.count:,} at fault{listed}.")
        return " ".join(parts)


class TableReport(Record):
    rows: NonNegativeInt
    labels: dict[str, dict[str, NonNegativeInt]]
    """For each label rule, the rows with each label."""
    disagreements: NonNegativeInt
    """The rows to which the rules do not all give the same label."""
    checks: tuple[Check, ...]


class Report(Record):
    format: Literal["curate/validation/1"] = "curate/validation/1"
    release: Digest
    suite_digest: Digest
    tables: dict[TableName, TableReport]

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(check for table in self.tables.values() for check in table.checks)

    @property
    def errors(self) -> tuple[Check, ...]:
        """The failed checks that block a pin unless they are waived."""
        return self._failed("error")

    @property
    def warnings(self) -> tuple[Check, ...]:
        """The other failed checks."""
        return self._failed("warning")

    @property
    def skipped(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.status == "skipped")

    def _failed(self, severity: Severity) -> tuple[Check, ...]:
        return tuple(
            check
            for check in self.checks
            if check.status == "failed" and check.severity == severity
        )
