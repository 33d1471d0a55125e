"""The reference values of the flexible links, and one contract that every link must keep."""

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import stats

import loanscore
from loanscore import InputError
from loanscore.models.anchored_curve import AnchoredCurve
from loanscore.models.design import Design
from loanscore.models.link_likelihood import Linked
from loanscore.models.links import LINKS, Link
from loanscore.models.sample import Sample

BEETLES = {"weight": "count", "weight_kind": "frequency"}
IN_SQL = {"logit", "cloglog", "loglog", "burr2", "scobit", "cauchit", "laplace"}


def assert_matches(model, given, expected, errors):
    results = model.results
    assert {name: results.params[name] for name in expected["coef"]} == given.near(expected["coef"])
    assert dict(results.bse) == given.near(expected[errors])
    assert results.llf == pytest.approx(expected["loglik"], abs=1e-5)


class TestReferenceCases:
    def test_distribution_functions(self, case):
        given = case("cdf_values")
        for found in given.expected["egb2"]:
            link = Link.named("egb2", {"p": found["p"], "q": found["q"]})
            lower, upper = link.distribution.log_tails(np.array(given.options["egb2_u"], float))
            assert [*lower, *upper] == given.near(found["log_cdf"] + found["log_sf"])
        for found in given.expected["sgt"]:
            link = Link.named("sgt", {name: found[name] for name in ("lambda", "k", "inverse_nu")})
            assert link.probability(np.array(given.options["sgt_u"], float)) == given.near(
                found["cdf"]
            )

    def test_probit(self, case):
        given = case("mroz_probit")
        assert_matches(
            loanscore.fit(given.formula, given.frame, link="probit"),
            given,
            given.expected,
            "se_hessian",
        )

    @pytest.mark.parametrize(
        ("errors", "key"),
        [(kind, f"se_{kind}") for kind in ("hessian", "expected", "opg", "sandwich")]
        + [("hc0", "se_sandwich_hc0"), ("hc0-expected", "se_sandwich_expected_bread_hc0")],
    )
    def test_kinds_of_error(self, case, errors, key):
        given = case("mroz_probit_se_kinds")
        model = loanscore.fit(given.formula, given.frame, link="probit", errors=errors)
        assert dict(model.results.bse) == given.near(given.expected[key])

    def test_probit_marginal_effects(self, case):
        given = case("mroz_probit_se_kinds")
        effects = loanscore.fit(given.formula, given.frame, link="probit").marginal_effects(
            given.frame
        )
        assert dict(effects["effect", "estimate"].rows()) == given.near(given.expected["ame"])
        assert dict(effects["effect", "std_error"].rows()) == given.near(given.expected["ame_se"])

    @pytest.mark.parametrize("errors", ["hessian", "expected"])
    def test_heteroskedastic_probit(self, case, errors):
        from loanscore.models.link_findings import scale_test

        given = case("mroz_hetprobit")
        model = loanscore.fit(
            given.formula, given.frame, link="probit", errors=errors, **given.options
        )
        assert_matches(model, given, given.expected, f"se_{errors}")
        assert scale_test(model.fit).statistic == given.near(given.expected["lr"])

    @pytest.mark.parametrize("link", ["egb2", "sgt"])
    def test_fixed_shapes(self, case, link):
        given = case("mroz_fixed_shapes")
        model = loanscore.fit(
            given.formula, given.frame, link=link, shape=given.options[link], errors="expected"
        )
        assert_matches(model, given, given.expected[link], "se_expected")

    def test_egb2_at_its_log_gamma_limit(self, case):
        given = case("mroz_egb2_boundary")
        model, expected = loanscore.fit(given.formula, given.frame, link="egb2"), given.expected
        assert model.equation.link.shapes == given.near({"Q": expected["Q"], "P": 0})
        assert model.equation.link.limits == ["the log-gamma limit"]
        assert model.results.llf == pytest.approx(expected["loglik"], abs=1e-4)
        assert model.predict(given.frame.head(5)) == given.near(expected["pd_first_5_rows"])
        for q, likelihood in expected["profile_loglik_at_q"].items():
            held = loanscore.fit(given.formula, given.frame, link="egb2", shape={"q": float(q)})
            assert held.results.llf == pytest.approx(likelihood, abs=1e-4)

    @pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "cauchit", "laplace"])
    def test_fixed_links(self, case, link):
        given = case("beetle_fixed_links")
        model = loanscore.fit(given.formula, given.frame, link=link, errors="expected", **BEETLES)
        assert_matches(model, given, given.expected[link], "se_expected")

    def test_burr2(self, case):
        given = case("beetle_burr2")
        model = loanscore.fit(given.formula, given.frame, link="burr2", **BEETLES)
        assert_matches(model, given, given.expected, "se_hessian")
        assert np.exp(model.results.params["log_shape"]) == given.near(given.expected["shape"])
        (test,) = loanscore.compare_links(
            given.formula, given.frame, ["logit", "burr2"], folds=3, **BEETLES
        ).tests
        assert test.statistic == given.near(given.expected["lr_vs_logit"])
        assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, 1))

    def test_sgt_at_its_sged_limit(self, case):
        given = case("beetle_sgt_boundary")
        model, expected = (
            loanscore.fit(given.formula, given.frame, link="sgt", **BEETLES),
            given.expected,
        )
        shapes = model.equation.link.shapes
        assert [shapes["lambda"], np.exp(shapes["log_k"]), shapes["inverse_nu"]] == given.near(
            [expected["lambda"], expected["k"], 0]
        )
        assert model.results.llf == pytest.approx(expected["loglik"], abs=1e-4)
        assert model.predict(given.frame.unique("dose", maintain_order=True).head(5)) == given.near(
            expected["pd_first_5_rows"]
        )

    def test_choice_based_samples(self, case):
        given = case("creditcard_choice_based")
        wesml, sandwich, moved = (
            loanscore.fit(given.formula, given.frame, **given.options, **extra).results
            for extra in ({}, {"errors": "sandwich"}, {"correction": "intercept"})
        )
        assert dict(wesml.params) == given.near(given.expected["wesml_coef"])
        assert dict(wesml.bse) == given.near(given.expected["wesml_se_stratified"])
        assert dict(sandwich.bse) == given.near(given.expected["wesml_se_sandwich"])
        assert dict(moved.params) == given.near(given.expected["prior_corrected_coef"])

    def test_a_ratio_as_a_share_or_as_either_pair_of_amounts(self, case):
        given = case("creditcard_ratio_parcelling")
        spent = pl.col("income") * pl.col("share")
        frame = given.frame.with_columns(spent=spent, kept=pl.col("income") - spent)
        for way in (
            {"weight": "income", "weight_kind": "amount"},
            {"recovered": "kept", "owed": "income"},
            {"bad_amount": "spent", "good_amount": "kept"},
        ):
            results = loanscore.fit(given.formula, frame, **way).results
            assert dict(results.params) == given.near(given.expected["coef"])
            assert dict(results.bse) == given.near(given.expected["se_sandwich"])


@pytest.mark.parametrize(
    ("name", "shape", "distribution"),
    [
        ("probit", {}, stats.norm()),
        ("cloglog", {}, stats.gumbel_l()),
        ("loglog", {}, stats.gumbel_r()),
        ("cauchit", {}, stats.cauchy()),
        ("laplace", {}, stats.laplace()),
        ("t", {"nu": 4}, stats.t(4)),
        ("ged", {"k": 3}, stats.gennorm(3, scale=3 ** (1 / 3))),
        ("burr2", {"p": 0.3}, stats.genlogistic(0.3)),
        ("log-gamma", {"Q": 0.5}, stats.loggamma(4, loc=-2 * np.log(4), scale=2)),
    ],
)
def test_nested_links_are_scipys_distributions_far_into_both_tails(name, shape, distribution):
    u, ours = np.array([-6, -2, -0.1, 0, 0.4, 3, 6]), Link.named(name, shape).distribution
    assert np.concatenate(ours.log_tails(u)) == pytest.approx(
        [*distribution.logcdf(u), *distribution.logsf(u)], rel=1e-8, abs=1e-15
    )
    assert ours.log_density(u)[0] == pytest.approx(distribution.logpdf(u))
    assert ours.quantile(np.array([0.02, 0.7])) == pytest.approx(distribution.ppf([0.02, 0.7]))
    assert np.isfinite(ours.log_tails(np.array([-500.0, 500.0]))).all()


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 1200))
    risk = stats.t.cdf(-0.7 + 1.4 * x + 0.4 * z, 3) ** 1.3
    return pl.DataFrame(
        {"x": x, "z": z, "n": rng.integers(1, 3, 1200), "y": (rng.random(1200) < risk).astype(int)}
    )


@pytest.mark.parametrize("name", LINKS)
class TestEveryLink:
    @pytest.mark.parametrize("rows", [300, 2400])  # computed at each row, and from the table
    def test_its_derivatives_are_those_of_its_likelihood(self, name, rows):
        rng = np.random.default_rng(1)
        x, z = rng.normal(size=(2, rows))
        link = Link.named(name).model_copy(update={"has_mode_at_zero": True})
        inside = {
            "Q": 0.4,
            "P": 0.7,
            "inverse_p": 1.5,
            "inverse_q": 0.6,
            "lambda": -0.2,
            "log_k": 1.0,
            "inverse_nu": 0.3,
        }
        sample = Sample((rng.random(rows) < 0.3).astype(float), rng.uniform(0.5, 2, rows))
        likelihood = Linked(
            Design.of_columns([x], rows), z[:, None], sample, AnchoredCurve(link, (-2, 0))
        )
        # Laplace's density has a corner at the mode, which these loans stay to one side of.
        theta = np.array(
            [-3 if name == "laplace" else -1, 0.5, 0.1, *(inside[shape] for shape in link.free)]
        )
        steps = 1e-5 * np.eye(len(theta))

        def numerically(function):
            return np.array([(function(theta + h) - function(theta - h)) / 2e-5 for h in steps])

        assert likelihood.gradient(theta) == pytest.approx(
            numerically(likelihood.value), rel=2e-4, abs=1e-3
        )
        assert likelihood.observed(theta) == pytest.approx(
            -numerically(likelihood.gradient), rel=1e-2, abs=0.1
        )

    def test_weights_equal_repeated_rows_in_any_order_and_the_model_is_saved_whole(
        self, name, table, tmp_path
    ):
        weighted = loanscore.fit("y ~ x + z", table, link=name, weight="n", weight_kind="frequency")
        repeated = table[np.repeat(np.arange(len(table)), table["n"])].reverse()
        plain = loanscore.fit("y ~ x + z", repeated, link=name)
        assert plain.results.llf == pytest.approx(weighted.results.llf, abs=1e-5)
        assert plain.predict(table) == pytest.approx(weighted.predict(table), rel=1e-3)
        assert dict(plain.results.bse) == pytest.approx(dict(weighted.results.bse), rel=1e-2)
        risk = plain.predict(repeated)
        assert plain.results.llf == pytest.approx(stats.bernoulli.logpmf(repeated["y"], risk).sum())
        assert (
            loanscore.load(plain.save(tmp_path / "model.json"))
            .score(table)
            .equals(plain.score(table))
        )

        loans = table
        if name in IN_SQL:
            ours = plain.score(loans).select("pd", "points", "reason_1").sort("pd")
            theirs = duckdb.sql(plain.to_sql()).pl().select(ours.columns).sort("pd")
            assert theirs[:, :2].to_numpy() == pytest.approx(ours[:, :2].to_numpy(), rel=1e-9)
            assert theirs["reason_1"].equals(ours["reason_1"])
        elif name in ("probit", "sgt", "egb2"):
            with pytest.raises(InputError, match="cannot be written exactly in SQL"):
                plain.to_sql()


def test_a_profile_interval_ends_where_the_likelihood_has_fallen_by_half_a_chi_square(table):
    model = loanscore.fit("y ~ x + z", table, link="log-gamma")
    for end in model.fit.shape_intervals["Q"]:
        held = loanscore.fit("y ~ x + z", table, link="log-gamma", shape={"Q": end})
        assert 2 * (model.results.llf - held.results.llf) == pytest.approx(3.84, abs=0.05)


def test_marginal_effects_and_their_errors_cover_the_shape_and_the_scale(table):
    model = loanscore.fit("y ~ x + z", table, link="t", scale="z")
    x, z = table["x"].to_numpy(), table["z"].to_numpy()

    def effect(b):
        up, down = (
            stats.t.cdf((b[0] + b[1] * x + b[2] * v) / np.exp(b[3] * v), 1 / b[4])
            for v in (z + 1e-4, z - 1e-4)
        )
        return np.mean(up - down) / 2e-4

    b = model.results.params.to_numpy()
    gradient = np.array([(effect(b + h) - effect(b - h)) / 2e-4 for h in 1e-4 * np.eye(5)])
    found = model.marginal_effects(table).row(1, named=True)
    assert found["estimate"] == pytest.approx(effect(b), rel=1e-5)
    assert found["std_error"] == pytest.approx(
        np.sqrt(gradient @ model.results.cov_params().to_numpy() @ gradient), rel=1e-3
    )


def test_a_heteroskedastic_model_scores_but_withholds_its_reasons(table, caplog):
    model = loanscore.fit("y ~ x", table, scale="z")
    b, loans = model.results.params, table  # noqa: F841  DuckDB reads it by name
    by_hand = stats.logistic.cdf(
        (b["Intercept"] + b["x"] * table["x"]) / np.exp(b["scale:z"] * table["z"])
    )
    scores = model.score(table)
    assert scores["pd"].to_numpy() == pytest.approx(by_hand)
    assert scores["reason_1"].is_null().all() and "heteroskedastic" in caplog.text
    assert duckdb.sql(model.to_sql()).pl()["pd"].sort().to_numpy() == pytest.approx(
        np.sort(by_hand)
    )


def test_bootstrap_errors_agree_with_the_sandwich(table):
    resampled, sandwich = (
        loanscore.fit("y ~ x + z", table, link="probit", errors=kind)
        for kind in ("bootstrap", "sandwich")
    )
    assert dict(resampled.results.bse) == pytest.approx(dict(sandwich.results.bse), rel=0.15)
    assert (resampled.fit.bootstrap_draws, resampled.fit.bootstrap_failures) == (200, 0)


def test_tests_of_nested_links_respect_their_bounds(table):
    names = ["logit", "probit", "cloglog", "scobit", "t", "egb2"]
    found = loanscore.compare_links("y ~ x + z", table, names, folds=3)
    tests = {(test.simpler, test.richer): test for test in found.tests}
    assert {pair: (test.restrictions, test.on_bounds) for pair, test in tests.items()} == {
        ("logit", "scobit"): (1, 0), ("logit", "egb2"): (2, 0), ("scobit", "egb2"): (1, 0),
        ("cloglog", "scobit"): (1, 1), ("cloglog", "egb2"): (2, 1),
        ("probit", "t"): (1, 1), ("probit", "egb2"): (2, 1),
    }  # fmt: skip
    assert tests["probit", "t"].p_value == pytest.approx(
        stats.chi2.sf(tests["probit", "t"].statistic, 1) / 2
    )
    weighted = loanscore.compare_links("y ~ x + z", table, ["probit", "t"], folds=2, weight="n")
    assert [test.kind for test in weighted.tests] == ["Wald"]


def test_held_out_results_come_from_models_without_the_fold(table):
    import statsmodels.formula.api as smf

    from loanscore.sampling.keys import id_keys, stratified_folds

    loans = table.with_columns(loan_id=pl.int_range(pl.len()))
    fold, risk = (
        stratified_folds(id_keys(loans["loan_id"]), loans["y"].to_numpy(), 10),
        np.empty(len(loans)),
    )
    assert np.ptp(np.bincount(fold, loans["y"])) <= 1
    for number in range(10):
        fitted = smf.probit("y ~ x + z", loans.filter(fold != number).to_pandas()).fit(disp=0)
        risk[fold == number] = fitted.predict(loans.filter(fold == number).to_pandas())
    held_out = loanscore.compare_links("y ~ x + z", loans, ["probit"]).links[0].held_out
    assert held_out.log_loss == pytest.approx(-stats.bernoulli.logpmf(loans["y"], risk).mean())
    assert held_out.accuracy == pytest.approx(np.mean((risk > 0.5) == loans["y"].to_numpy()))


@pytest.mark.parametrize(
    ("options", "formula", "complaint"),
    [
        ({"link": "logti"}, "y ~ x", "The links are"),
        ({"link": "egb2"}, "y ~ n", "fewer distinct rows"),
        ({"link": "probit", "shape": {"k": 2}}, "y ~ x", "no shapes"),
        ({"link": "sgt", "shape": {"lambda": 2}}, "y ~ x", "must lie from"),
        ({"link": "probit"}, "y ~ x + I(y2 > 0)", "Separation"),
        (
            {"link": "probit", "population_rate": 0.1, "correction": "intercept"},
            "y ~ x",
            "plain logit",
        ),
        ({"scale": "z + I(2 * z)"}, "y ~ x", "must not repeat"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_the_reason(table, options, formula, complaint):
    with pytest.raises(InputError, match=complaint):
        loanscore.fit(formula, table.with_columns(y2=pl.col("y") * (pl.col("z") > 1)), **options)


@pytest.mark.parametrize("errors", ["hessian", "bootstrap"])
def test_doubt_about_a_shape_does_not_make_a_strong_variable_insignificant(table, errors):
    logit, free = (
        loanscore.fit("y ~ x + z", table, link=link, errors=errors, draws=60)
        for link in ("logit", "t")
    )
    assert free.fit.tests[0].statistic == pytest.approx(logit.fit.tests[0].statistic, rel=0.4)
    assert free.marginal_effects(table)["std_error"][0] == pytest.approx(
        logit.marginal_effects(table)["std_error"][0], rel=0.4
    )
