"""The automatic specification, on planted effects."""

import numpy as np
import polars as pl
import pytest
from planted import log_odds_of, mortgages, with_outcome
from scipy.stats import ks_2samp

import loanscore
from loanscore import InputError
from loanscore.scorecard.points_card import points_card


def verdicts(card):
    return {
        ":".join(found.variables): found.verdict for found in card.specification.search.findings
    }


def causes(card):
    return {found.column: found.cause for found in card.specification.left_out}


def swept(card, loans, name, values):
    """PDs with a row for each value and a column for each loan."""
    return np.array(
        [card.predict(loans.with_columns(pl.lit(float(v)).alias(name))) for v in values]
    )


def test_out_of_time_ks_is_within_a_hundredth_of_the_true_risks():
    early = loanscore.simulate_loans(
        [f"{y}Q{q}" for y in (2003, 2004) for q in (1, 2, 3, 4)], 10_000, seed=7
    )
    late = loanscore.simulate_loans(["2005Q1", "2005Q2", "2005Q3"], 25_000, seed=7).drop_nulls(
        "is_bad"
    )
    goods, bads = (late.filter(is_bad=outcome)["true_pd"] for outcome in (0, 1))
    true = ks_2samp(goods, bads, "greater", method="asymp").statistic
    assert loanscore.evaluate(loanscore.build_scorecard(early), late).ks > true - 0.01


def test_pooling_a_boom_and_a_bust_recovers_their_common_slope():
    rng, is_bust = np.random.default_rng(0), np.arange(80_000) < 40_000
    # The bust's loans also have the higher x, so one intercept would credit the bust to x.
    x = rng.normal(size=80_000) + is_bust
    loans = with_outcome(
        np.where(is_bust, -2.9, -4.7) + 0.5 * x, x=x, vintage=np.where(is_bust, "2007Q1", "2012Q1")
    )
    rates = loans.group_by("vintage").agg(pl.col("is_bad").mean()).sort("vintage")["is_bad"]
    assert rates.to_list() == pytest.approx([0.09, 0.01], abs=0.003)

    def slope(card):
        return np.diff(log_odds_of(card.predict(pl.DataFrame({"x": [-0.5, 1.5]}))))[0] / 2

    pooled = loanscore.build_scorecard(loans)
    assert slope(pooled) == pytest.approx(0.5, abs=0.05)
    assert slope(loanscore.build_scorecard(loans.drop("vintage"))) > 0.7
    assert pooled.predict(loans).mean() == pytest.approx(loans["is_bad"].mean())


def test_a_curve_and_a_pair_are_found_and_noise_is_dropped():
    a, b, u, noise = np.random.default_rng(1).normal(size=(4, 20_000))
    truth = -2.5 + 0.5 * a + 0.6 * a * b + 0.4 * np.minimum(u**2, 6)
    loans = with_outcome(
        truth,
        a=a,
        b=b,
        u=u,
        noise=noise,
        colour_code=np.random.default_rng(2).choice(list("wxyz"), 20_000),
    )
    card = loanscore.build_scorecard(loans)
    assert [term.name for term in card.equation.terms] == ["a", "b", "u", "a:b"]
    assert verdicts(card)["noise"] == verdicts(card)["colour_code"] == "no evidence"
    assert np.corrcoef(log_odds_of(card.predict(loans)), truth)[0, 1] > 0.97


def test_a_rare_level_is_shrunk_towards_the_average():
    level = np.array(["a"] * 3000 + ["b"] * 3000 + ["rare"] * 3)
    loans = with_outcome(np.select([level == "a", level == "b"], [-2.4, -1.8], 20), level=level)
    assert loanscore.build_scorecard(loans).predict(pl.DataFrame({"level": ["rare"]}))[0] < 0.5


def test_a_monotone_variable_interacts_and_stays_monotone_for_every_loan():
    rng = np.random.default_rng(3)
    fico, ltv, kind = (
        rng.uniform(600, 800, 30_000),
        rng.uniform(40, 100, 30_000),
        rng.choice(["x", "y"], 30_000),
    )
    # In truth a higher score is a little riskier for kind y, which the shape must not allow.
    truth = (
        -2
        + (fico - 700) * np.where(kind == "x", -0.02, 0.003)
        + 0.03 * (ltv - 70) * (1 + (fico - 700) / 80)
    )
    loans = with_outcome(truth, fico=fico, ltv_pct=ltv, kind=kind)
    card, some = loanscore.build_scorecard(loans), loans.head(300)
    assert {"fico:kind", "fico:ltv_pct"} <= {term.name for term in card.equation.terms}
    assert np.diff(swept(card, some, "fico", range(560, 850, 3)), axis=0).max() < 1e-10
    assert np.diff(swept(card, some, "ltv_pct", range(20, 120, 2)), axis=0).min() > -1e-10
    free = loanscore.build_scorecard(loans, settings={"variables": {"fico": {"monotone": "none"}}})
    assert np.diff(swept(free, some, "fico", [620, 780]), axis=0).max() > 0.01


def test_a_second_lien_is_derived():
    rng = np.random.default_rng(4)
    ltv, extra = rng.uniform(40, 90, 20_000).round(), rng.choice([0, 0, 0, 2, 5], 20_000)
    card = loanscore.build_scorecard(
        with_outcome(-4 + 0.02 * ltv + (extra > 0), ltv=ltv, cltv=ltv + extra)
    )
    alone, with_lien = log_odds_of(card.predict(pl.DataFrame({"ltv": [70, 70], "cltv": [70, 72]})))
    assert with_lien - alone == pytest.approx(1, abs=0.15)


def test_the_presets_differ_in_what_they_may_use():
    loans = loanscore.simulate_loans(["2004Q1"], 4000)
    loans = loans.with_columns(servicer=pl.col("is_bad").cast(str))
    pricing, ranking = (
        loanscore.build_scorecard(loans, preset=name) for name in ("pricing", "ranking")
    )
    assert {"note_rate_pct", "state", "zip3", "seller"} <= {
        c for c, why in causes(pricing).items() if why == "preset"
    }
    assert {"note_rate_pct", "state", "zip3", "seller"} <= set(verdicts(ranking))
    assert causes(ranking)["servicer"] == "timing"


def test_ids_leaks_dates_and_prohibited_bases_are_left_out_and_named():
    rng, loans = np.random.default_rng(5), mortgages(4000)
    is_bad = loans["is_bad"].to_numpy()
    loans = loans.with_columns(
        AppNo=rng.permutation(10**6)[:4000],
        counter=np.arange(4000),
        reference=pl.Series([f"R{number:x}" for number in rng.permutation(4000)]),
        opened=pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(pl.len()) % 90),
        days_late=is_bad * 90 + rng.integers(0, 30, 4000),
        written_off=is_bad * (rng.random(4000) < 0.4) * rng.uniform(1e3, 9e4, 4000),
        closed_note=pl.when(pl.col("is_bad") == 1).then(pl.Series(rng.normal(size=4000))),
        Applicant_Gender=pl.Series(rng.choice(["F", "M"], 4000)),
        age=rng.integers(20, 70, 4000),
        age_oldest_trade=rng.integers(0, 300, 4000),
        income=rng.integers(20_000, 900_000, 4000),
        fico_again=pl.col("fico"),
    )
    assert causes(loanscore.build_scorecard(loans)) == {
        **dict.fromkeys(["loan_id", "AppNo", "counter", "reference"], "id"),
        **dict.fromkeys(["days_late", "written_off", "closed_note"], "leak"),
        **dict.fromkeys(["Applicant_Gender", "age"], "prohibited"),
        "opened": "date",
        "fico_again": "repeat",
    }
    asked = loanscore.build_scorecard(loans, settings={"variables": {"age": {"use": "in"}}})
    assert verdicts(asked)["age"] == "forced"


def test_the_modellers_word_is_obeyed():
    said = {
        "purpose": {"use": "out"},
        "noise": {"use": "in", "monotone": "increasing"},
        "fico": {"knots": [600, 700, 800]},
        "ltv_pct": {"bins": [60, 80, 90]},
    }
    loans = mortgages().with_columns(noise=np.random.default_rng(6).normal(size=12_000))
    card = loanscore.build_scorecard(loans, settings={"variables": said})
    one = loans.head(1)
    assert [variable.name for variable in card.equation.inputs] == [
        "fico",
        "ltv_pct",
        "dti_pct",
        "noise",
    ]
    assert np.ptp(np.diff(log_odds_of(swept(card, one, "fico", [600, 650, 700])[:, 0]))) < 1e-9
    assert len(set(swept(card, one, "ltv_pct", [61, 70, 80])[:, 0])) == 1
    assert np.diff(swept(card, one, "noise", np.linspace(-3, 3, 30))[:, 0]).min() > -1e-10
    with pytest.raises(InputError, match="Did you mean 'fico'"):
        loanscore.build_scorecard(loans, settings={"variables": {"fcio": {"use": "in"}}})


@pytest.mark.parametrize("style", ["smooth", "binned"])
def test_missing_values_score_at_their_own_rate(style):
    loans = pl.DataFrame(
        {
            "x": [None] * 100 + list(np.random.default_rng(0).normal(size=100)),
            "is_bad": [1, 0] * 50 + ([1] + [0] * 19) * 5,
        }
    )
    missing, filled = loanscore.build_scorecard(loans, style=style).predict(
        pl.DataFrame({"x": [None, 0.0]})
    )
    assert missing == pytest.approx(0.5, abs=0.06)
    assert filled < 0.12


@pytest.mark.parametrize("style", ["smooth", "binned"])
def test_an_agencys_code_is_never_read_as_a_top_score(style):
    loans = mortgages().rename({"fico": "Credit Score"})
    codes = pl.DataFrame(
        {"Credit Score": [9999, None, 840], "ltv_pct": 80, "dti_pct": 35, "purpose": "P"}
    )
    coded, blank, best = loanscore.build_scorecard(loans, style=style).predict(codes)
    assert coded == blank > 5 * best


@pytest.mark.parametrize(
    ("code", "said"), [(-7, {}), (9999, {}), (77, {"months": {"special_codes": [77]}})]
)
def test_a_special_code_has_an_effect_of_its_own(code, said):
    rng = np.random.default_rng(7)
    months = np.where(rng.random(15_000) < 0.2, code, rng.integers(0, 60, 15_000))
    loans = with_outcome(np.where(months == code, -0.3, -4 + 0.02 * months), months=months)
    card = loanscore.build_scorecard(loans, settings={"variables": said})
    assert log_odds_of(card.predict(pl.DataFrame({"months": [code, 0, 59]}))) == pytest.approx(
        [-0.3, -4, -2.8], abs=0.35
    )


@pytest.mark.parametrize("style", ["smooth", "binned"])
def test_the_scale_of_sampling_weights_changes_nothing(style):
    loans = mortgages(6000).with_columns(w=1.0 + 3 * (1 - pl.col("is_bad")))
    whole, tiny = (
        loanscore.build_scorecard(loans.with_columns(pl.col("w") * scale), weight="w", style=style)
        for scale in (1, 0.01)
    )
    assert whole.equation.labels == tiny.equation.labels
    assert tiny.predict(loans) == pytest.approx(whole.predict(loans), rel=1e-7)
    assert np.average(whole.predict(loans), weights=loans["w"]) == pytest.approx(
        np.average(loans["is_bad"], weights=loans["w"])
    )


def test_a_column_of_many_levels_needs_no_prompt(monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: pytest.fail("asked a question"))
    office = np.random.default_rng(8).integers(0, 260, 30_000)
    loans = with_outcome(-3 + 1.5 * (office % 2), office=[f"office {number}" for number in office])
    assert loanscore.evaluate(loanscore.build_scorecard(loans), loans).ks > 0.25


class TestBinnedCard:
    @pytest.fixture
    def loans(self):
        return mortgages(20_000)

    def test_its_counts_and_weights_of_evidence_are_those_of_the_loans(self, loans):
        said = {"variables": {"ltv_pct": {"bins": [60, 80, 90]}}}
        rows = [
            r
            for r in points_card(loanscore.build_scorecard(loans, style="binned", settings=said))
            if r.term == "ltv_pct"
        ]
        members = [
            loans.filter(pl.col("ltv_pct").is_between(a, b, closed="right"))
            for a, b in ((0, 60), (60, 80), (80, 90), (90, 200))
        ]
        bads = np.array([part["is_bad"].sum() for part in members])
        goods = np.array([len(part) for part in members]) - bads
        woe = np.log(goods / goods.sum() / (bads / bads.sum()))
        assert [row.loans for row in rows] == list(goods + bads)
        assert [row.woe for row in rows] == pytest.approx(woe, abs=0.003)
        assert rows[0].information_value == pytest.approx(
            (goods / goods.sum() - bads / bads.sum()) @ woe, rel=0.01
        )

    def test_a_value_on_a_cut_is_in_the_bin_below_when_fitting_and_scoring(self):
        x = np.tile([0.1, 0.72, 0.9], 400)
        loans = with_outcome(np.where(x > 0.72, 0, -2), x=x)
        card = loanscore.build_scorecard(loans, settings={"variables": {"x": {"bins": [0.72]}}})
        assert [row.loans for row in points_card(card)] == [800, 400]
        assert np.unique(card.predict(loans), return_counts=True)[1].tolist() == [800, 400]

    def test_an_empty_bin_is_merged(self):
        x = np.tile([1.0, 2.0, 8.0, 9.0], 300)
        card = loanscore.build_scorecard(
            with_outcome(x / 4 - 2, x=x), settings={"variables": {"x": {"bins": [0, 3, 5, 7, 20]}}}
        )
        assert [row.loans for row in points_card(card)] == [600, 600]

    def test_its_cuts_are_readable_and_its_points_whole_and_in_order(self, loans):
        card = loanscore.build_scorecard(loans, style="binned")
        points = [row.points for row in points_card(card) if row.term == "fico"]
        assert points == sorted(points)
        assert all(cut % 1 == 0 for cut in card.equation.terms[0].bases[0].cuts)
        assert np.mean([cut % 5 == 0 for cut in card.equation.terms[0].bases[0].cuts]) >= 0.5
        assert (card.score(loans)["points"] % 1 == 0).all()

    def test_the_printed_card_adds_up_to_the_score_even_with_a_bin_of_two_bads(self):
        loans = pl.DataFrame(
            {
                "kind": ["a"] * 300 + ["b"] * 300,
                "is_bad": [1] * 2 + [0] * 298 + [1] * 60 + [0] * 240,
            }
        )
        card = loanscore.build_scorecard(loans, style="binned")
        printed = {row.attribute: row.points for row in points_card(card)}
        a, b = card.score(pl.DataFrame({"kind": ["a", "b"]})).iter_rows(named=True)
        assert a["points"] - b["points"] == printed["a"] - printed["b"]
        assert 20 / np.log(2) * (log_odds_of(b["pd"]) - log_odds_of(a["pd"])) == pytest.approx(
            printed["a"] - printed["b"]
        )


def test_an_amount_is_not_taken_for_an_id_because_the_table_is_sorted_by_it():
    cents = np.sort(np.random.default_rng(9).choice(10**7, 3000, replace=False))
    assert causes(loanscore.build_scorecard(with_outcome(-cents / 3e6, cents=cents))) == {}


def test_repeating_every_loan_adds_no_evidence():
    loans = mortgages(3000).with_columns(noise=np.random.default_rng(10).normal(size=3000))
    once, often = (loanscore.build_scorecard(pl.concat([loans] * times)) for times in (1, 6))
    assert often.equation.labels == once.equation.labels
    assert often.predict(loans) == pytest.approx(once.predict(loans), rel=1e-3)
