"""Reject inference, indeterminate loans, choice-based samples and ratio targets."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from planted import log_odds_of, mortgages, with_outcome
from scipy.special import expit

import loanscore
from loanscore import InputError

FORMULA = "is_bad ~ x + z"


@pytest.fixture(scope="module")
def door():
    """Booked loans, and applications that a cut-off on x mostly declined."""
    x, z, luck = np.random.default_rng(0).normal(size=(3, 4000))
    everyone, is_declined = with_outcome(-1.5 + x + 0.5 * z, x=x, z=z), x + luck / 2 > 0.6
    return everyone.filter(~is_declined), everyone.filter(is_declined).drop("is_bad")


def test_a_multiplier_of_one_returns_the_known_good_bad_model_and_its_errors(door):
    booked, declined = door
    known = loanscore.fit(FORMULA, booked, errors="hc0").results
    final = loanscore.fit(FORMULA, booked, rejects=declined, multiplier=1).results
    assert dict(final.params) == pytest.approx(dict(known.params), abs=1e-9)
    assert dict(final.bse) == pytest.approx(dict(known.bse), rel=1e-3)


def test_that_holds_for_the_automatic_scorecard_with_vintages_and_weights(door):
    booked, declined = (
        part.with_columns(vintage=pl.Series(np.resize(["2004Q1", "2004Q2"], len(part))))
        for part in door
    )
    booked = booked.with_columns(w=3.0 - 2 * pl.col("is_bad"))
    known, final = (
        loanscore.build_scorecard(booked, weight="w", **extra)
        for extra in ({}, {"rejects": declined, "multiplier": 1})
    )
    assert final.predict(declined) == pytest.approx(known.predict(declined), rel=2e-3)


def test_parcelling_equals_a_good_and_a_bad_row_for_each_reject(door):
    booked, declined = door
    known, others = (sm.add_constant(part.select("x", "z").to_numpy()) for part in door)
    bad_part = expit(
        others @ sm.Logit(booked["is_bad"].to_numpy(), known).fit(disp=0).params + np.log(3)
    )
    outcomes = np.concatenate([booked["is_bad"], np.ones(len(others)), np.zeros(len(others))])
    weights = np.concatenate([np.ones(len(known)), bad_part, 1 - bad_part])
    doubled = sm.GLM(
        outcomes, np.vstack([known, others, others]), sm.families.Binomial(), freq_weights=weights
    ).fit()
    model = loanscore.fit(FORMULA, booked, rejects=declined, multiplier=3)
    assert model.results.params.to_numpy() == pytest.approx(doubled.params)

    found = model.rejects
    assert (sum(b.accepts for b in found.bands), sum(b.rejects for b in found.bands)) == (
        len(booked),
        len(declined),
    )
    assert found.bands[0].acceptance_rate > 0.95 and found.bands[-1].acceptance_rate < 0.2
    assert found.multipliers[2].reject_bad_rate == pytest.approx(bad_part.mean())
    assert found.multipliers[0].swapped_in.share == 0 < found.multipliers[3].swapped_in.share
    assert model.evaluations["development"].loans == len(booked)
    assert not found.rejects_look_safer


def test_two_stage_errors_agree_with_a_bootstrap_of_both_stages(door):
    booked, declined = door
    two_stage, resampled = (
        loanscore.fit(FORMULA, booked, rejects=declined, errors=kind, draws=400).results.bse
        for kind in ("two-stage", "bootstrap")
    )
    assert dict(two_stage) == pytest.approx(dict(resampled), rel=0.12)
    assert (
        loanscore.fit(FORMULA, booked, rejects=declined, link="probit", draws=20).fit.errors
        == "bootstrap"
    )


def test_rejects_that_look_safer_are_pointed_out(door):
    booked, declined = door
    assert loanscore.fit(
        FORMULA, booked, rejects=declined.with_columns(x=-pl.col("x"))
    ).rejects.rejects_look_safer


def test_the_real_declined_applications_lack_the_terms_of_a_loan(real_data):
    booked, declined = (real_data / "credit" / name for name in ("accepts.csv", "rejects.csv"))
    card = loanscore.build_scorecard(booked, "bad", weight="weight", rejects=declined)
    assert {found.column for found in card.specification.left_out if found.cause == "rejects"} == {
        "loan_term",
        "loan_amt",
    }
    assert card.rejects.rejects == 4233
    assert card.rejects.known_bad_rate == pytest.approx(1196 / (1196 + 4.75 * 4641))
    with pytest.raises(InputError, match="loan_amt is not known"):
        loanscore.fit("bad ~ bureau_score + loan_amt", booked, rejects=declined)


def test_indeterminate_loans_set_no_slope_but_count_in_the_level():
    loans = mortgages(8000)
    is_late = (pl.col("is_bad") == 0) & (pl.col("fico") < 700) & (pl.int_range(pl.len()) % 3 == 0)
    marked = loans.with_columns(
        status=pl.when(is_late).then(pl.lit("late")).otherwise(pl.col("is_bad").cast(str))
    )
    model = loanscore.fit("status ~ fico", marked, indeterminate_values=["late"])
    without = loanscore.fit("is_bad ~ fico", loans.filter(~is_late))
    assert model.results.params["fico"] == pytest.approx(without.results.params["fico"])
    assert model.predict(loans).mean() == pytest.approx(loans["is_bad"].mean())


@pytest.mark.parametrize("correction", ["wesml", "intercept"])
def test_a_choice_based_scorecard_is_measured_and_levelled_on_the_population(correction):
    everyone = mortgages(60_000, level=-4.3)
    drawn, rate = (
        everyone.filter((pl.col("is_bad") == 1) | (pl.int_range(pl.len()) % 12 == 0)),
        everyone["is_bad"].mean(),
    )
    card = loanscore.build_scorecard(drawn, population_rate=rate, correction=correction)
    assert card.predict(everyone).mean() == pytest.approx(rate, rel=0.05)
    assert card.evaluations["development"].bad_rate == pytest.approx(rate)
    later = mortgages(3000, seed=5, level=-4.3)
    with pytest.raises(InputError, match="population rate"):
        loanscore.evaluate(card, later)
    assert (
        loanscore.evaluate(card, later, {"table": {"population_rate": "none"}}).bad_rate
        == later["is_bad"].mean()
    )


def test_a_full_recovery_is_wholly_good_and_large_accounts_count_more():
    accounts = pl.DataFrame(
        {"kind": ["a", "a", "b", "b"], "owed": [100, 900, 50, 50], "got": [100, 450, 0, 60]}
    )
    model = loanscore.fit("lost ~ kind", accounts, recovered="got", owed="owed")
    assert model.predict(accounts) == pytest.approx([0.45, 0.45, 0.5, 0.5])


def test_the_odds_of_a_loss_against_premium_model_are_the_loss_ratio():
    policies = pl.DataFrame(
        {"kind": ["a", "a", "b", "b"], "premium": [100, 300, 200, 200], "loss": [0, 100, 500, 100]}
    )
    model = loanscore.fit("ratio ~ kind", policies, bad_amount="loss", good_amount="premium")
    assert np.exp(log_odds_of(model.predict(policies))) == pytest.approx([0.25, 0.25, 1.5, 1.5])


def test_real_recoveries_are_modelled_without_the_columns_that_restate_them(real_data):
    path = real_data / "credit" / "lgd.csv"
    card = loanscore.build_scorecard(
        path, "lgd_time", fractional=True, settings={"variables": {"event": {"use": "out"}}}
    )
    assert {variable.name for variable in card.equation.inputs} == {"LTV", "purpose1"}
    assert card.predict(path).mean() == pytest.approx(0.228, abs=5e-4)


def test_real_denials_are_modelled_without_race_or_marital_status(real_data):
    card = loanscore.build_scorecard(
        real_data / "credit" / "boston_hmda.csv", "deny", link="scobit"
    )
    causes = {found.column: found.cause for found in card.specification.left_out}
    assert causes == {"rownames": "id", "afam": "prohibited", "single": "prohibited"}
    assert card.evaluations["development"].mean_pd == pytest.approx(285 / 2380, rel=0.02)
