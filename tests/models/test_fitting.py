import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from planted import log_odds_of, mortgages, with_outcome
from scipy import optimize
from scipy.special import expit

import loanscore
from loanscore import InputError

FORMULA = "is_bad ~ fico + I(ltv_pct**2) + ltv_pct + C(purpose) + fico:C(purpose)"


@pytest.fixture(scope="module")
def loans():
    return mortgages(4000).drop("dti_pct").with_columns(branch=pl.int_range(pl.len()) % 60)


def close(found, expected, rel=1e-6):
    assert dict(found) == pytest.approx(dict(expected), rel=rel)


def test_terms_are_named_and_estimated_as_statsmodels_does(loans):
    ours, theirs = (
        loanscore.fit(FORMULA, loans).results,
        smf.logit(FORMULA, loans.to_pandas()).fit(disp=0),
    )
    close(ours.params, theirs.params)
    close(ours.bse, theirs.bse)
    assert (ours.llf, ours.aic, ours.bic) == pytest.approx((theirs.llf, theirs.aic, theirs.bic))
    assert ours.overall_test()[1].statistic == pytest.approx(theirs.llr)
    assert ours.t_test("fico = 0").pvalue == pytest.approx(theirs.pvalues["fico"], rel=1e-4)


def test_a_factor_inside_an_interaction_alone_keeps_every_level(loans):
    formula = "is_bad ~ fico:C(purpose)"
    close(
        loanscore.fit(formula, loans).results.params,
        smf.logit(formula, loans.to_pandas()).fit(disp=0).params,
    )


def test_cluster_errors(loans):
    theirs = smf.logit(FORMULA, loans.to_pandas()).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": loans["branch"].to_numpy()}
    )
    extra_factor = (len(loans) - 1) / (len(loans) - len(theirs.params))
    close(
        loanscore.fit(FORMULA, loans, cluster="branch").results.bse,
        theirs.bse / np.sqrt(extra_factor),
    )


def test_a_spline_is_the_hinge_regression(loans):
    hinges = smf.logit(
        "is_bad ~ fico + np.maximum(fico - 680, 0) + np.maximum(fico - 750, 0)", loans.to_pandas()
    )
    ours = loanscore.fit("is_bad ~ spline(fico, knots=[680, 750])", loans)
    assert ours.predict(loans) == pytest.approx(hinges.fit(disp=0).predict(), rel=1e-6)


def test_a_large_sample_with_many_levels_gives_the_same_estimates():
    rng = np.random.default_rng(0)
    x, branch = rng.normal(size=210_000), rng.integers(0, 50, 210_000)
    table = with_outcome(-2 + x + branch / 50, x=x, branch=branch)
    ours = loanscore.fit("is_bad ~ x + C(branch)", table)
    design = np.column_stack([np.ones(len(x)), x, branch[:, None] == np.arange(1, 50)])
    risk = expit(design @ ours.results.params.to_numpy())
    assert np.abs(design.T @ (table["is_bad"].to_numpy() - risk)).max() < 1e-4
    information = design.T @ (design * (risk * (1 - risk))[:, None])
    assert ours.results.bse.to_numpy() == pytest.approx(
        np.sqrt(np.diag(np.linalg.inv(information)))
    )


@pytest.fixture(scope="module")
def thinned():
    """Every bad and a tenth of the goods, with the population that they stand for."""
    x = np.random.default_rng(1).normal(size=60_000)
    everyone = with_outcome(-3 + 0.8 * x + 0.3 * x**2, x=x)
    kept = everyone.filter((pl.col("is_bad") == 1) | (pl.int_range(pl.len()) % 10 == 0))
    return x, kept.with_columns(w=10 - 9 * pl.col("is_bad"))


def test_sampling_weights_give_the_populations_intercept_and_sandwich_errors(thinned):
    _, kept = thinned
    ours = loanscore.fit("is_bad ~ x + I(x**2)", kept, weight="w").results
    theirs = smf.glm(
        "is_bad ~ x + I(x**2)",
        kept.to_pandas(),
        family=sm.families.Binomial(),
        var_weights=kept["w"].to_numpy(),
    ).fit(cov_type="HC0")
    assert ours.params["Intercept"] == pytest.approx(-3, abs=0.06)
    close(ours.bse, theirs.bse * np.sqrt(len(kept) / (len(kept) - 1)), rel=1e-5)
    with pytest.raises(InputError, match="hessian errors would be wrong"):
        loanscore.fit("is_bad ~ x", kept, weight="w", errors="hessian")


def test_a_marginal_effect_is_weighted_and_runs_through_every_term(thinned):
    x, kept = thinned
    risk = expit(-3 + 0.8 * x + 0.3 * x**2)
    effects = loanscore.fit("is_bad ~ x + I(x**2)", kept, weight="w").marginal_effects(kept)
    assert effects["effect"].to_list() == ["x"]
    assert effects["estimate"][0] == pytest.approx(
        np.mean(risk * (1 - risk) * (0.8 + 0.6 * x)), rel=0.06
    )


def test_a_dummys_effect_is_the_difference_in_its_own_column():
    rng = np.random.default_rng(2)
    x, dummy = rng.normal(size=900), rng.integers(0, 2, 900)
    table = with_outcome(x - dummy, constant=np.ones(900), x=x, dummy=dummy)
    model = loanscore.fit("is_bad ~ constant + x + dummy", table)
    beta = model.results.params
    by_hand = expit(beta["Intercept"] + beta["x"] * x + beta["dummy"]) - expit(
        beta["Intercept"] + beta["x"] * x
    )
    assert dict(model.marginal_effects(table).select("effect", "estimate").iter_rows())[
        "dummy: 1 - 0"
    ] == pytest.approx(by_hand.mean())


def test_marginal_effects_need_memory_in_proportion_to_the_table():
    import tracemalloc

    columns = np.random.default_rng(3).normal(size=(50, 20_000))
    table = with_outcome(
        columns[0], **{f"x{number}": column for number, column in enumerate(columns)}
    )
    model = loanscore.fit("is_bad ~ .", table)
    tracemalloc.start()
    effects = model.marginal_effects(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(effects) == 50
    assert peak < 6 * columns.nbytes


def test_collinear_terms_are_named_and_left_out(loans):
    table = loans.with_columns(total=pl.col("fico") + 2 * pl.col("ltv_pct"))
    model = loanscore.fit("is_bad ~ fico + ltv_pct + total", table)
    assert model.fit.aliased == ("total",)
    close(model.results.params, loanscore.fit("is_bad ~ fico + ltv_pct", table).results.params)


def test_a_year_and_its_square_are_not_taken_for_collinear():
    year = np.random.default_rng(4).integers(2000, 2012, 5000)
    table = with_outcome(0.04 * (year - 2006) ** 2 - 1, year=year)
    assert loanscore.fit("is_bad ~ year + I(year**2)", table).results.params[
        "I(year ** 2)"
    ] == pytest.approx(0.04, abs=0.008)


def test_a_level_with_no_bads_is_named_and_stays_finite(loans):
    is_rare = (pl.int_range(pl.len()) < 12) & (pl.col("is_bad") == 0)
    model = loanscore.fit(
        "is_bad ~ fico + purpose",
        loans.with_columns(purpose=pl.when(is_rare).then(pl.lit("R")).otherwise("purpose")),
    )
    assert model.fit.separated == ("purpose[T.R]",)
    assert abs(model.results.params["purpose[T.R]"]) < 4


def test_complete_separation_is_named():
    model = loanscore.fit("y ~ x", pl.DataFrame({"x": range(20), "y": [0] * 10 + [1] * 10}))
    assert model.fit.separated == ("x",)


def test_a_declared_sign_gives_the_constrained_maximum(loans):
    model = loanscore.fit(
        "is_bad ~ fico + ltv_pct", loans, settings={"variables": {"ltv_pct": {"sign": "-"}}}
    )
    x, y = (loans.select("fico", "ltv_pct").to_numpy() - [720, 70]) / 50, loans["is_bad"].to_numpy()
    best = optimize.minimize(
        lambda b: np.sum(np.logaddexp(0, b[0] + x @ b[1:]) - y * (b[0] + x @ b[1:])),
        [0, 0, -0.1],
        bounds=[(None, None), (None, None), (None, 0)],
    )
    assert model.fit.at_bound == ("ltv_pct",)
    assert model.fit.log_likelihood == pytest.approx(-best.fun)


def test_rows_with_a_missing_value_are_dropped_and_counted():
    table = mortgages(3000).with_columns(
        fico=pl.when(pl.int_range(pl.len()) < 7).then(9999).otherwise("fico")
    )
    model = loanscore.fit("is_bad ~ fico + dti_pct", table)
    complete = table.filter(pl.col("fico") < 9999).drop_nulls()
    assert model.specification.rows_dropped == len(table) - len(complete)
    close(
        model.results.params,
        smf.logit("is_bad ~ fico + dti_pct", complete.to_pandas()).fit(disp=0).params,
    )


def test_a_log_of_zero_at_scoring_takes_the_riskiest_value():
    income = np.random.default_rng(5).lognormal(3, 1, 3000)
    model = loanscore.fit("is_bad ~ log(income)", with_outcome(2 - np.log(income), income=income))
    zero, low, high = model.score(
        pl.DataFrame({"income": [0.0, np.quantile(income, 0.02), 50.0]})
    ).iter_rows(named=True)
    assert zero["pd"] >= low["pd"] > high["pd"]
    assert "log(income): implausible" in zero["flags"]
    assert log_odds_of(zero["pd"]) < 3


@pytest.mark.parametrize(
    ("formula", "complaint"),
    [
        ("is_bad ~ I(__import__('os').getcwd())", "cannot hold"),
        ("is_bad ~ I(fico.__class__)", "cannot hold"),
        ("is_bad ~ bs(fico, df=4)", "cannot hold"),
        ("is_bad ~ fcio", "Did you mean 'fico'"),
        ("is_bad ~ fico + fico**2", r"I\(x\*\*2\)"),
        ("is_bad ~ fico - 1", "intercept"),
        ("fico + ltv_pct", "one target"),
        ("is_bad ~ (fico", "cannot be read"),
        ("is_bad ~ fico + is_bad", "both sides"),
        ("is_bad ~ log(purpose)", "is a category"),
        ("is_bad ~ log(fico - 600)", "not a finite number"),
        ("is_bad ~ C(purpose, reference='Z')", "no level 'Z'"),
        ("is_bad ~ " + "*".join(["fico"] * 30), "more than six"),
        ("is_bad ~ " + "fico + " * 2000 + "1", "limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_formula_that_cannot_be_used_says_why(loans, formula, complaint):
    with pytest.raises(InputError, match=complaint):
        loanscore.fit(formula, loans)
