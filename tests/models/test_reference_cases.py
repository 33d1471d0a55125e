"""Published and independently computed values, to the tolerances that come with them."""

import polars as pl
import pytest

import loanscore


def effects_of(model, frame, column="estimate"):
    return dict(model.marginal_effects(frame).select("effect", column).iter_rows())


@pytest.mark.parametrize("name", ["admissions_logit", "spector_logit", "hmda_logit_ame"])
def test_logits(case, name):
    given = case(name)
    results = loanscore.fit(given.formula, given.frame).results
    assert dict(results.params) == given.near(given.expected["coef"])
    assert dict(results.bse) == given.near(given.expected["se_hessian"])
    assert results.llf == given.near(given.expected["loglik"])


@pytest.mark.parametrize("name", ["spector_logit", "hmda_logit_ame"])
def test_marginal_effects(case, name):
    given = case(name)
    model = loanscore.fit(given.formula, given.frame)
    assert effects_of(model, given.frame) == given.near(given.expected["ame"])
    assert effects_of(model, given.frame, "std_error") == given.near(given.expected["ame_se"])


def test_predictions_at_the_means(case):
    given = case("admissions_logit")
    model = loanscore.fit(given.formula, given.frame)
    means = (
        given.frame.select("gre", "gpa")
        .mean()
        .join(pl.DataFrame({"rank": [1, 2, 3, 4]}), how="cross")
    )
    assert model.predict(means.sort("rank")) == given.near(given.expected["prob_at_means_by_rank"])
    assert model.results.llnull == given.near(given.expected["loglik_null"])


def test_the_prediction_matrix(case):
    given = case("spector_logit")
    found = loanscore.fit(given.formula, given.frame).evaluations["development"].matrices[0]
    cells = [found.goods_passed, found.false_alarms, found.missed_defaults, found.bads_caught]
    assert cells == list(given.expected["prediction_matrix"].values())


def test_separation_is_named_and_fitted_by_firth(case):
    given = case("endometrial_separation")
    model = loanscore.fit(given.formula, given.frame)
    assert list(model.fit.separated) == given.expected["separated_terms"]
    assert dict(model.results.params) == given.near(given.expected["firth_coef"])
    assert dict(model.results.bse) == given.near(given.expected["firth_se"])
