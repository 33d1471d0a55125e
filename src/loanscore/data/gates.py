"""Quality gates: Great Expectations judges each new delivery as a whole."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from loanscore.conf.data import GateSettings, LabelSettings
from loanscore.data.agency.parts import stored_loans
from loanscore.data.check_libraries import import_suites
from loanscore.data.deliveries import Delivery, GateResult, Staging
from loanscore.data.lake import keep_quarantine
from loanscore.data.outcomes import label_columns
from loanscore.data.scratch import dropped_on_failure
from loanscore.errors import GateError
from loanscore.workspace import Workspace

if TYPE_CHECKING:
    from great_expectations.expectations.expectation import Expectation


class StoppedDeliveryError(GateError):
    """Its message holds names and totals, and nothing of any loan."""

    def __init__(self, message: str, delivery: Delivery, gate: GateResult) -> None:
        super().__init__(message)
        self.delivery, self.gate = delivery, gate

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.delivery, self.gate)

    @property
    def awaits_originations(self) -> bool:
        return self.gate.setting == "max_orphan_share"


def check_gates(staging: Staging, workspace: Workspace, gates: GateSettings) -> Staging:
    """The staging with its gate results. If a gate stops, nothing of it reaches the lake."""
    if not staging.deliveries:
        return staging
    import_suites()
    judged = []
    with dropped_on_failure(staging.folder):
        for delivery in staging.deliveries:
            results = _judge(delivery, staging.folder, gates)
            if stops := [r for r in results if not r.passed and r.severity == "stop"]:
                quarantine = keep_quarantine(delivery, staging.folder, workspace)
                message = _explain(delivery, stops[0], quarantine)
                raise StoppedDeliveryError(message, delivery, stops[0])
            judged.append(delivery.model_copy(update={"gates": results}))
    return staging.model_copy(update={"deliveries": judged})


def _judge(delivery: Delivery, root: Path, gates: GateSettings) -> list[GateResult]:
    from loanscore.schemas.suites import (
        CORE_FIELDS,
        SEASONED_AGE,
        book_suite,
        file_suite,
        loan_suite,
    )

    is_open = pl.col("exit_age").is_null()
    loans = stored_loans(delivery, root).select(
        *CORE_FIELDS,
        pl.col(CORE_FIELDS).is_null().name.prefix("lacks_"),
        label_columns(LabelSettings())[0],
        lacks_history=pl.col("first_age").is_null(),
        begins_late=pl.col("first_age") > SEASONED_AGE,
        stops_early=pl.when(is_open).then(pl.col("last_age") < pl.col("cutoff_age")),
    )
    # The flags with no nulls stay a byte wide.
    frame = loans.cast(
        {pl.selectors.exclude("^lacks_.*$"): pl.Float64, pl.selectors.matches("^lacks_"): pl.Int8}
    ).collect()
    shares, fields = _file_shares(delivery), list(CORE_FIELDS)
    suite = file_suite(gates, len(frame), [source.name for source in delivery.new_sources])
    if revision := delivery.revision:
        extracts = {f"vanished_{n}": name for n, name in enumerate(revision.vanished_shares)}
        shares |= {column: revision.vanished_shares[name] for column, name in extracts.items()}
        shares["impossible"] = revision.impossible_share
        suite += book_suite(gates, len(frame), extracts)
        # A lender need not map every field.
        lacking = delivery.not_available | delivery.implausible
        fields = [name for name in fields if frame[name].count() or name in lacking]
    return [
        *_validate(pl.DataFrame([shares]), suite),
        *_validate(frame, loan_suite(gates, len(frame), frame["is_bad"].count(), fields)),
    ]


def _file_shares(delivery: Delivery) -> dict[str, float]:
    merge, sources = delivery.merge, delivery.new_sources
    histories = merge.loans - merge.loans_without_history + merge.histories_without_origination
    shares = {f"quarantined_{n}": s.rows_quarantined / s.rows_in for n, s in enumerate(sources)}
    shares["implausible"] = max(_implausible_shares(delivery).values(), default=0.0)
    shares["orphans"] = merge.histories_without_origination / max(histories, 1)
    return shares


def _implausible_shares(delivery: Delivery) -> dict[str, float]:
    monthly = {name for source in delivery.sources for name in source.implausible_monthly}
    months = sum(source.rows_in for source in delivery.sources if source.holds("performance"))
    return {
        name: count / (months if name in monthly else delivery.merge.loans)
        for name, count in delivery.implausible.items()
    }


def _validate(frame: pl.DataFrame, suite: list[Expectation]) -> list[GateResult]:
    """A check on a column with no values has nothing to judge, and is left out."""
    import great_expectations as gx
    from great_expectations.data_context.types.base import (
        DataContextConfig,
        InMemoryStoreBackendDefaults,
        ProgressBarsConfig,
    )

    suite = [e for e in suite if not hasattr(e, "column") or frame[e.column].count()]
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    asset = context.data_sources.add_pandas("delivery").add_dataframe_asset("rows")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch(
        {"dataframe": frame.to_pandas()}
    )
    report = batch.validate(gx.ExpectationSuite("gates", expectations=suite))
    results = [_gate_result(result) for result in report.results]
    order = [e.meta["check"] for e in suite if e.meta]
    return sorted(results, key=lambda result: order.index(result.check))


def _gate_result(result: Any) -> GateResult:
    meta, bounds = result.expectation_config.meta, result.expectation_config.kwargs

    def words(figure: float) -> str:
        digits = f"{100 * figure:.3g}" if meta["is_share"] else f"{figure:,.10g}"
        return digits + "%" * meta["is_share"]

    limits = [
        f"{side} {words(bounds[name])}"
        for side, name in (("at least", "min_value"), ("at most", "max_value"))
        if bounds.get(name) is not None
    ]
    value = float(result.result["observed_value"])
    return GateResult(
        check=meta["check"],
        observed=words(value),
        limit=" and ".join(limits),
        passed=bool(result.success),
        severity=meta["severity"],
        value=value,
        setting=meta["setting"],
        advice=meta["advice"],
    )


def _explain(delivery: Delivery, gate: GateResult, quarantine: Path | None) -> str:
    sources = delivery.new_sources or delivery.sources
    names = " and ".join(source.name for source in sources[:3])
    names += f" and {len(sources) - 3} more files" * (len(sources) > 3)
    sentences = [
        f"A quality gate stopped {names}.",
        f"{gate.check}: {gate.observed}, where the limit is {gate.limit}.",
    ]
    if gate.check.startswith("Implausible"):
        shares = _implausible_shares(delivery)
        sentences.append(f"The field is {max(shares, key=shares.__getitem__)}.")
    if quarantine:
        worst = max(sources, key=lambda source: source.rows_quarantined / source.rows_in)
        reason = next(iter(worst.quarantine_reasons))
        sentences.append(f"The faulty rows are in {quarantine} (most often: {reason}).")
    sentences.append(f"{gate.advice}, or change the setting gates.{gate.setting}.")
    return " ".join([*sentences, "Nothing was stored."])
