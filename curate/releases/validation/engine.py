"""The one place that meets Great Expectations.

Its results and exceptions quote cells, so none is kept: only a verdict, a count and row numbers
leave this module.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from curate.core.errors import InputError
from curate.releases.validation.report import EXAMPLES
from curate.releases.validation.suites import Expectation


@dataclass(frozen=True)
class Outcome:
    success: bool
    raised: bool = False
    count: int | None = None
    """The unexpected rows, for an expectation that judges each row."""
    rows: tuple[int, ...] = ()
    """The positions of the first of them."""


def run_expectations(
    frame: pl.DataFrame, expectations: Sequence[Expectation], suite: str
) -> list[Outcome]:
    """The outcome of each expectation, in their order. `suite` says whose they are, in messages."""
    with warnings.catch_warnings(action="ignore"):
        built = [_build(number, each, suite) for number, each in enumerate(expectations)]
        batch = _batch(frame)
        # Counting and listing rows takes three times as long as a verdict, and most need neither.
        outcomes = _run(batch, built, {"result_format": "BOOLEAN_ONLY"})
        again = [
            built[number]
            for number, each in enumerate(expectations)
            if not outcomes[number].success or each.kwargs.mostly is not None
        ]
        detailed = {"result_format": "SUMMARY", "partial_unexpected_count": EXAMPLES}
        outcomes |= _run(batch, again, detailed)
    return [outcomes[number] for number in range(len(built))]


def _build(number: int, expectation: Expectation, suite: str) -> Any:
    import great_expectations as gx

    kind = getattr(gx.expectations, expectation.type.title().replace("_", ""))
    arguments = expectation.kwargs.model_dump(mode="json", by_alias=True, exclude_none=True)
    try:
        return kind(**arguments, meta={"number": number})
    except (ValueError, gx.exceptions.GreatExpectationsError):
        given = ", ".join(arguments) or "none"
        raise InputError(
            f"In {suite}, Great Expectations refuses the arguments of {expectation.type}: {given}.",
            "Correct them; https://greatexpectations.io/expectations lists what each one takes.",
        ) from None


def _batch(frame: pl.DataFrame) -> Any:
    import great_expectations as gx
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    source = gx.get_context(config, mode="ephemeral").data_sources.add_pandas("release")
    whole = source.add_dataframe_asset("table").add_batch_definition_whole_dataframe("rows")
    return whole.get_batch({"dataframe": frame.to_pandas()})


def _run(batch: Any, built: list[Any], result_format: dict[str, Any]) -> dict[int, Outcome]:
    import great_expectations as gx

    if not built:
        return {}
    results = batch.validate(gx.ExpectationSuite("suite", built), result_format=result_format)
    return {each.expectation_config.meta["number"]: _outcome(each) for each in results.results}


def _outcome(result: Any) -> Outcome:
    # An exception is described either at the top or under the metric that raised it.
    info = result.exception_info or {}
    if info.get("raised_exception", bool(info)):
        return Outcome(success=False, raised=True)
    count = result.result.get("unexpected_count")
    rows = result.result.get("partial_unexpected_index_list") or ()
    return Outcome(
        success=bool(result.success),
        count=None if count is None else int(count),
        rows=tuple(int(row) for row in rows),
    )
