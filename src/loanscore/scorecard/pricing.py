"""From PDs to grades, cut-offs and price add-ons."""

import itertools
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit

from loanscore.conf.lending import PricingSettings
from loanscore.conf.settings import Settings
from loanscore.measures.calibration import Band, band_table, shared_shock_rate
from loanscore.measures.stability import bin_of
from loanscore.measures.tally import quantiles
from loanscore.measures.threads import in_parallel
from loanscore.models.cohorts import level_shift
from loanscore.models.plain import Plain
from loanscore.models.variables import Number, take, with_value
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.grading import cleaned_loans, log_odds_of, risk_of, with_log_odds
from loanscore.scorecard.loans import SAMPLE, VINTAGE, Loans
from loanscore.scorecard.points import to_points
from loanscore.scorecard.population import LossRecord
from loanscore.scorecard.recovery import SEVERITY, Recovery, with_severities

PLACEHOLDERS = {
    "lifetime_multiple": 1.5,
    "loss_share_of_bads": 0.35,
    "severity": 0.35,
    "exposure": 0.95,
}
"""Round figures for when neither the settings nor the files give one. The report says so."""
_APPROVAL_RATES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 1.0)
_GRID_ROWS = 20_000
_FEWEST_IN_COLUMN = 20


class LossInput(Plain):
    value: float
    source: Literal["settings", "files", "placeholder"]


class Downturn(Plain):
    odds: float
    """How many times the odds of default rise."""
    source: Literal["settings", "worst year", "shared shock"]
    year: str | None = None


class Price(Plain):
    """Charges are in percent of the original balance."""

    risk: float
    upfront_pct: float
    yearly_pct: float
    downturn_risk: float
    downturn_upfront_pct: float


class Grade(Plain):
    band: Band
    share: float
    lowest_points: float | None
    price: Price


class CutOff(Plain):
    """What is approved when every loan with a PD up to `highest_pd` is."""

    highest_pd: float
    lowest_points: float
    approval_rate: float
    expected_bad_rate: float
    actual_bad_rate: float
    bads_declined_share: float
    expected_loss_pct: float


class Grid(Plain):
    fico_labels: tuple[str, ...]
    ltv_labels: tuple[str, ...]
    prices: tuple[tuple[Price | None, ...], ...]
    """A row for each band of credit score. None where too few loans have that LTV."""
    loans: tuple[tuple[int, ...], ...]


class Pricing(Plain):
    inputs: dict[str, LossInput]
    loss_per_bad: float
    downturn: Downturn
    sample: str
    """The sample behind the grades and cut-offs."""
    grades: tuple[Grade, ...]
    concentration: float
    """Herfindahl's index of the grades' shares."""
    cutoffs: tuple[CutOff, ...]
    grid: Grid | None
    recovery: Recovery | None
    """The model that gives each loan its own severity, in place of that input."""


def price(card: Scorecard, loans: Loans, losses: LossRecord | None, settings: Settings) -> Pricing:
    """`loans` are all the samples of the build."""
    terms = settings.pricing
    inputs = {name: _loss_input(name, terms, losses) for name in PLACEHOLDERS}
    pricer = _Pricer(
        float(np.prod([found.value for name, found in inputs.items() if name != "severity"])),
        _downturn(card, loans, settings),
        terms,
    )
    recovery = None
    if terms.recovery_formula:
        loans, recovery = with_severities(loans, terms.recovery_formula)
    else:
        loans = replace(
            loans, frame=loans.frame.with_columns(pl.lit(inputs["severity"].value).alias(SEVERITY))
        )
    name = "holdout" if (loans.frame[SAMPLE] == "holdout").any() else "development"
    tested = loans.only(name)
    sample, risk = tested.sample(), risk_of(card, tested)
    severity = tested.frame[SEVERITY].to_numpy()

    def severity_among(chosen: np.ndarray) -> float:
        return float(np.average(severity, weights=sample.weights * risk * chosen))

    bands = band_table(sample.tally(risk), [edge for edge in terms.grade_edges if edge < 1])
    total = sum(band.loans for band in bands)
    grades = [
        Grade(
            band=band,
            share=band.loans / total,
            lowest_points=float(to_points(logit(band.high), card.scale)) if band.high < 1 else None,
            price=pricer.at(band.mean_pd, severity_among((risk > band.low) & (risk <= band.high))),
        )
        for band in bands
    ]
    cutoffs = []
    for highest in np.unique(quantiles(risk, _APPROVAL_RATES, sample.weight)):
        approved = sample.weights * (risk <= highest)
        expected, bads = np.average(risk, weights=approved), sample.weights @ sample.is_bad
        cutoffs.append(
            CutOff(
                highest_pd=highest,
                lowest_points=float(to_points(logit(highest), card.scale)),
                approval_rate=approved.sum() / total,
                expected_bad_rate=expected,
                actual_bad_rate=np.average(sample.is_bad, weights=approved),
                bads_declined_share=1 - approved @ sample.is_bad / bads if bads else 0,
                expected_loss_pct=100
                * expected
                * pricer.owed_per_bad
                * severity_among(risk <= highest),
            )
        )
    return Pricing(
        inputs=inputs,
        loss_per_bad=pricer.owed_per_bad * severity_among(risk <= 1),
        recovery=recovery,
        downturn=pricer.downturn,
        sample=name,
        grades=tuple(grades),
        concentration=sum(grade.share**2 for grade in grades),
        cutoffs=tuple(cutoffs),
        grid=_grid(card, loans.all_but("out_of_time"), pricer, terms),
    )


class _Pricer:
    def __init__(self, owed_per_bad: float, downturn: Downturn, terms: PricingSettings) -> None:
        self.owed_per_bad, self.downturn, self._terms = owed_per_bad, downturn, terms

    def at(self, risk: float, severity: float) -> Price:
        stressed = float(expit(logit(risk) + np.log(self.downturn.odds)))
        upfront, in_downturn = (
            100 * rate * self.owed_per_bad * severity + self._terms.capital_charge_pct
            for rate in (risk, stressed)
        )
        return Price(
            risk=risk,
            upfront_pct=upfront,
            yearly_pct=upfront / self._terms.expected_life_years,
            downturn_risk=stressed,
            downturn_upfront_pct=in_downturn,
        )


def _loss_input(name: str, terms: PricingSettings, losses: LossRecord | None) -> LossInput:
    if (given := getattr(terms, name)) is not None:
        return LossInput(value=given, source="settings")
    if losses:
        return LossInput(value=getattr(losses, name), source="files")
    return LossInput(value=PLACEHOLDERS[name], source="placeholder")


def _downturn(card: Scorecard, loans: Loans, settings: Settings) -> Downturn:
    """The worse of the sample's worst year and a shared shock that comes one time in twenty."""
    if settings.pricing.downturn_odds:
        return Downturn(odds=settings.pricing.downturn_odds, source="settings")
    rate = card.level.bad_rate
    shocked = shared_shock_rate(rate, settings.report.asset_correlation, 0.95)
    options = [Downturn(odds=max(np.exp(logit(shocked) - logit(rate)), 1), source="shared shock")]
    slim = with_log_odds(card, loans).without_columns()
    for year in sorted({vintage[:4] for vintage in loans.vintages if vintage[:4].isdecimal()}):
        part = slim.where(pl.col(VINTAGE).str.starts_with(year))
        if min(part.bads, len(part) - part.bads) >= settings.report.min_bads:
            shift = level_shift(log_odds_of(card, part), part.sample())
            options.append(Downturn(odds=np.exp(shift), source="worst year", year=year))
    return max(options, key=lambda option: option.odds)


def _grid(card: Scorecard, loans: Loans, pricer: _Pricer, terms: PricingSettings) -> Grid | None:
    """Each cell is the mean PD of the loans in its LTV band, given the row's typical credit score.

    Where the mix of loans would make a higher LTV cheaper, neighbouring cells are averaged.
    """
    equation, priors = card.equation, card.specification.priors
    numbers = {priors[v.name].field: v for v in equation.inputs if isinstance(v, Number)}
    fico, ltv = numbers.get("fico"), numbers.get("ltv_pct") or numbers.get("cltv_pct")
    if fico is None or ltv is None:
        return None
    values, weight = cleaned_loans(card, loans).values, loans.sample().weights
    ltv_pct = (values[ltv.name] * (100 if ltv.plausible[1] < 100 else 1)).round(8)
    known = fico.is_ordinary(values[fico.name]) & ltv.is_ordinary(ltv_pct)
    row, column = (
        bin_of(values[fico.name], terms.fico_cuts),
        bin_of(ltv_pct, terms.ltv_cuts),
    )
    shape = (len(terms.fico_cuts) + 1, len(terms.ltv_cuts) + 1)
    counts = np.bincount(row * shape[1] + column, loans.stands_for * known, shape[0] * shape[1])
    counts = counts.round().astype(int).reshape(shape)

    def typical_score(members: np.ndarray) -> float:
        share = None if loans.sample().weight is None else weight[members]
        return float(quantiles(values[fico.name][members], [0.5, 0.5 + 1e-9], share).mean())

    tops = (*terms.fico_cuts, terms.fico_cuts[-1] + 20)
    scores = [
        typical_score(known & (row == band)) if counts[band].any() else top
        for band, top in enumerate(tops)
    ]
    filled = np.flatnonzero(counts.sum(axis=0) >= _FEWEST_IN_COLUMN).tolist()
    if not filled:
        return None
    members = [np.flatnonzero(known & (column == band)) for band in filled]
    members = [rows[:: 1 + len(rows) // _GRID_ROWS] for rows in members]

    def mean_pds(rows: np.ndarray) -> list[float]:
        there, count, found = take(values, rows), len(rows), []
        others = equation.index(there, count) - equation.index(there, count, fico.name)
        for score in scores:
            moved = with_value(equation.variables, there, fico.name, np.full(count, score))
            risk = equation.probability(others + equation.index(moved, count, fico.name))
            found.append(float(np.average(risk, weights=weight[rows])))
        return found

    severity = loans.frame[SEVERITY].to_numpy()
    severities = [float(np.average(severity[rows], weights=weight[rows])) for rows in members]
    prices = []
    for risks in zip(*in_parallel(mean_pds, members, len(loans)), strict=True):
        ordered = isotonic_regression(risks, weights=counts.sum(axis=0)[filled]).x
        by_band = dict(
            zip(filled, map(pricer.at, ordered.tolist(), severities, strict=True), strict=True)
        )
        prices.append(tuple(by_band.get(band) for band in range(counts.shape[1])))
    return Grid(
        fico_labels=_band_labels(terms.fico_cuts, "")[::-1],
        ltv_labels=_band_labels(terms.ltv_cuts, "%"),
        prices=tuple(prices[::-1]),
        loans=tuple(map(tuple, counts[::-1].tolist())),
    )


def _band_labels(cuts: tuple[float, ...], unit: str) -> tuple[str, ...]:
    inner = (
        f"{low + 1:g}–{high:g}{unit}" if low % 1 == 0 else f"{low:g}–{high:g}{unit}"
        for low, high in itertools.pairwise(cuts)
    )
    return (f"≤ {cuts[0]:g}{unit}", *inner, f"> {cuts[-1]:g}{unit}")
