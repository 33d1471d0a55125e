"""Verdicts on tables whose later vintages are changed in known ways."""

import json

import numpy as np
import polars as pl
import pytest
from pages import text_of
from planted import mortgages, with_outcome
from scipy import stats

import loanscore
from loanscore import InputError
from loanscore.measures.tally import tally
from loanscore.monitoring.capture import Capture
from loanscore.monitoring.policy import BUDGET_SHARES, fisher_fewer


def vintage(number, rows=5_000, **changes):
    name = f"{2011 + number // 4}Q{number % 4 + 1}"
    return mortgages(rows, seed=number + 1, **changes).with_columns(vintage=pl.lit(name))


def decayed(loans):
    """Half of the loans swap outcomes at random, which halves KS and keeps the bad rate."""
    is_bad = loans["is_bad"].to_numpy().copy()
    is_bad[::2] = np.random.default_rng(0).permutation(is_bad[::2])
    return loans.with_columns(is_bad=is_bad)


def shifts(result, position=0):
    return result["watch"].judgements[position].population.variables


def test_a_sound_model_is_stable_and_its_figures_match_scipys(card, monitor):
    later = vintage(0)
    row = monitor(card, later)["2011Q1"]
    risk, is_bad = card.predict(later), later["is_bad"].to_numpy() == 1
    assert row["verdict"] == "stable"
    assert row["ks"] == pytest.approx(stats.ks_2samp(risk[is_bad], risk[~is_bad]).statistic)
    assert row["actual_to_expected"] == pytest.approx(is_bad.sum() / risk.sum())
    now, before = (
        np.histogram(risk, [0, *np.nextafter(card.band_edges, 1), 1])[0] / len(risk),
        np.array(card.band_shares),
    )
    assert row["psi"] == pytest.approx(stats.entropy(now, before) + stats.entropy(before, now))


def test_ranking_level_and_population_are_judged_apart(card, monitor):
    weak = vintage(2, 30_000).filter(pl.col("fico") < 730)
    result = monitor(card, pl.concat([vintage(0, level=-1.6), decayed(vintage(1)), weak]))
    assert [(a["vintage"], a["kind"], a["remedy"]) for a in result["alarms"]][:2] == [
        ("2011Q1", "level", "recalibrate"),
        ("2011Q2", "ranking", "rebuild"),
    ]
    assert (result["2011Q3"]["population"], result["2011Q3"]["level"]) == ("alarm", "stable")


def test_a_miss_that_a_shared_shock_explains_is_only_watched(card, monitor):
    later = vintage(0, 20_000, level=-2.6)
    assert monitor(card, later)["2011Q1"]["level"] == "watch"
    assert monitor(card, later, {"monitor": {"shock_correlation": 0}})["2011Q1"]["level"] == "alarm"


def test_an_alarm_ends_when_the_vintages_recover(card, monitor):
    result = monitor(card, pl.concat([decayed(vintage(0, 20_000)), vintage(1, 20_000)]))
    assert [row["ranking"] for row in result["vintages"]] == ["alarm", "watch"]


def test_a_fall_in_fico_is_not_hidden_by_a_sentinel(card, monitor):
    lower = vintage(0).with_columns(pl.col("fico") - 40)
    plain = shifts(monitor(card, lower))["fico"]
    with_code = shifts(monitor(card, lower.with_columns(lower["fico"].scatter(0, 9999))))["fico"]
    assert plain.psi == pytest.approx((40 / 55) ** 2, rel=0.15)  # two normals' symmetric divergence
    assert with_code.psi == pytest.approx(plain.psi, abs=0.01)
    assert with_code.verdict == "alarm"


@pytest.mark.parametrize("rows", [60, 500, 500_000])
def test_a_trivial_shift_is_stable_at_any_size(card, monitor, rows):
    later = vintage(0, rows).with_columns(pl.col("fico") - 3).drop("is_bad")
    assert monitor(card, later)["2011Q1"]["population"] == "stable"


def test_a_wholly_new_level_gives_a_large_finite_index_and_the_smoothing_is_stated(card, monitor):
    result = monitor(card, vintage(0).with_columns(purpose=pl.lit("<b>new")))
    assert 5 < shifts(result)["purpose"].psi < 25
    assert result["watch"].judgements[0].reading.unseen_values["purpose"] == 5_000
    assert "An empty bin counts as 0.01%" in text_of(result["page"]())


def test_values_that_turn_missing_raise_an_alarm_even_without_outcomes(card, monitor):
    half = pl.when(pl.int_range(pl.len()) % 2 == 0).then("fico")
    result = monitor(card, vintage(0).with_columns(half).drop("is_bad"))
    row = result["2011Q1"]
    assert shifts(result)["fico"].psi > 4
    assert (row["ranking"], row["verdict"], row["ks"]) == ("too_early", "alarm", None)
    assert "Review the new loans" in text_of(result["page"]())


def test_a_vintage_with_no_value_is_not_assessable_and_spoils_no_other(card, monitor, tmp_path):
    blank = vintage(1).with_columns(fico=pl.lit(None, pl.Float64))
    result = monitor(card, pl.concat([vintage(0), blank, vintage(2)]))
    without = monitor(card, pl.concat([vintage(0), vintage(2)]), workspace=tmp_path / "other")
    assert shifts(result, 1)["fico"].psi is None
    assert result["2011Q2"]["population"] == "alarm"
    assert result["2011Q3"] == without["2011Q3"]


def test_a_vintage_with_no_bads_is_never_green(card, monitor):
    none = vintage(1, 100).with_columns(is_bad=pl.lit(0, pl.Int64))
    result = monitor(card, pl.concat([vintage(0), none]))
    assert (result["2011Q2"]["verdict"], result["2011Q2"]["ks"]) == ("too_early", None)
    assert "nan" not in text_of(result["page"]()).lower().split()


def test_small_vintages_are_pooled_until_a_fall_could_be_seen(card, monitor):
    rows = monitor(card, pl.concat([vintage(n, 200) for n in range(12)]))["vintages"]
    assert rows[0]["verdict"] == "too_early" and rows[0]["visible_ks_fall"] > 0.25
    assert rows[-1]["verdict"] == "stable" and rows[-1]["visible_ks_fall"] < 0.25


def test_the_ranking_test_rejects_at_its_nominal_rate_or_less(card, monitor):
    found = monitor(card, pl.concat([vintage(n, 1_000) for n in range(60)]))
    before = card.baseline.ages[-1]
    reference = before.capture.caught[before.cut], before.capture.evidence
    captures = [j.oldest.reading.capture for j in found["watch"].judgements]
    p_values = np.array(
        [fisher_fewer(c.caught[before.cut], c.evidence, *reference) for c in captures]
    )
    assert 0.08 < np.mean(p_values < 0.3) < 0.45
    assert found["alarms"] == []
    assert sum(BUDGET_SHARES.values()) == pytest.approx(1)


def test_fishers_test_and_the_capture_curve_match_hand_calculations():
    expected = stats.fisher_exact([[55, 45], [700, 300]], alternative="less").pvalue
    assert fisher_fewer(0.55, 100, 0.7, 1000) == pytest.approx(expected)
    # The riskier score holds 3 of 4 bads and 1 of 5 goods.
    capture = Capture.of(tally([1, 1, 1, 0, 1, 0, 0, 0, 0], [0.3] * 4 + [0.1] * 5))
    assert capture.ks == pytest.approx(0.75 - 0.2)
    assert capture.caught[5] == pytest.approx(0.375)


def test_a_rerun_and_a_restatement_do_not_alert_twice(card, monitor, tmp_path):
    later = decayed(vintage(0))
    first, again = monitor(card, later), monitor(card, later.reverse())
    assert first["new_alarms"] == first["alarms"] == again["alarms"] != []
    assert again["new_alarms"] == again["revised"] == []
    restated = monitor(card, later.with_columns(later["is_bad"].scatter(range(20), 1)))
    (revision,) = restated["watch"].history.revisions
    assert (revision.before.bads, revision.before.ks) == (
        later["is_bad"].sum(),
        pytest.approx(first["2011Q1"]["ks"]),
    )
    assert revision.after.bads == 20 + later["is_bad"][20:].sum()
    assert restated["new_alarms"] == [] and "Restated figures" in restated["page"]()
    latest = json.loads((tmp_path / "monitoring" / "latest.json").read_text())
    assert latest["vintages"] == restated["vintages"] == monitor(card)["vintages"]


def test_fitted_loans_are_never_graded_even_under_a_later_date(card, development, monitor):
    redated = development.head(3_000).with_columns(vintage=pl.lit("2011Q1"))
    result = monitor(card, pl.concat([development.tail(3_000), redated, vintage(0)]))
    assert [(row["vintage"], row["loans"]) for row in result["vintages"]] == [("2011Q1", 5_000)]


def test_a_vintage_whose_only_outcomes_are_its_early_bads_is_not_graded(card, monitor):
    result = monitor(card, vintage(0).with_columns(pl.col("is_bad").replace(0, None)))
    assert result["2011Q1"]["verdict"] == "too_early"
    assert "2011Q1 are not used" in result["notes"][0]


def test_sampled_goods_count_for_the_population_but_not_as_evidence(card, monitor):
    whole = vintage(0, 20_000)
    kept = whole.filter((pl.col("is_bad") == 1) | (pl.int_range(pl.len()) % 10 == 0))
    weighted = kept.with_columns(w=1000.0 * (10 - 9 * pl.col("is_bad")))
    full = monitor(card, whole)["2011Q1"]
    row = monitor(card, weighted, {"table": {"weight": "w"}})["2011Q1"]
    assert row["verdict"] == "stable"
    assert row["actual_to_expected"] == pytest.approx(full["actual_to_expected"], abs=0.06)
    assert row["visible_ks_fall"] > full["visible_ks_fall"]


def test_a_recalibrated_model_is_judged_at_its_new_level(card, monitor):
    moved = loanscore.recalibrate(card, vintage(1, level=-1.6))
    result = monitor(moved, pl.concat([vintage(0), vintage(2, level=-1.6)]))
    assert [(row["vintage"], row["verdict"]) for row in result["vintages"]] == [
        ("2011Q3", "stable")
    ]


def test_a_spent_budget_is_reported_until_it_is_renewed(card, monitor):
    later = pl.concat([vintage(n, 100) for n in range(3)])
    (note,) = monitor(card, later, {"monitor": {"planned_vintages": 2}})["notes"]
    assert 'plan_start = "2011Q3"' in note
    renewed = {"monitor": {"planned_vintages": 2, "plan_start": "2011Q3"}}
    assert monitor(card, later, renewed)["notes"] == []


def test_what_cannot_be_monitored_is_refused_with_the_reason(card, development, monitor):
    with pytest.raises(InputError, match="no monitoring baseline"):
        monitor(loanscore.fit("is_bad ~ fico", development), vintage(0))
    with pytest.raises(InputError, match="--date"):
        monitor(card, vintage(0).drop("vintage"))
    with pytest.raises(InputError, match="how bad was defined"):
        monitor(card)


def test_the_baseline_owes_nothing_to_differences_in_level_between_vintages():
    rng = np.random.default_rng(0)
    is_bust, x = np.arange(30_000) % 2, rng.normal(size=30_000)
    loans = with_outcome(
        -4 + 0.8 * x + 2 * is_bust, x=x + 2 * is_bust, vintage=np.where(is_bust, "2007", "2003")
    )
    card = loanscore.build_scorecard(loans, settings={"model": {"formula": "x"}})
    within = 2 * stats.norm.cdf(0.8 / 2) - 1
    assert card.evaluations["development"].ks > within + 0.1
    assert card.baseline.ages[-1].capture.ks == pytest.approx(within, abs=0.04)


@pytest.mark.parametrize("style", ["smooth", "binned"])
def test_the_baseline_does_not_credit_what_the_model_learnt_by_heart(style):
    rng = np.random.default_rng(0)
    columns = {f"noise_{n}": rng.choice(list("abcdefgh"), 2_000) for n in range(12)}
    forced = {name: {"use": "in"} for name in columns}
    settings = {"variables": forced, "model": {"style": style, "max_pairs": 0}}
    card = loanscore.build_scorecard(
        with_outcome(np.full(2_000, -2.0), **columns), settings=settings
    )
    assert card.baseline.ages[-1].capture.ks < card.evaluations["development"].ks - 0.05


def test_drift_in_real_home_equity_loans_is_reported(real_data, monitor):
    loans = pl.read_csv(real_data / "credit" / "hmeq.csv", infer_schema_length=None).sample(
        fraction=1, shuffle=True, seed=0
    )
    card = loanscore.build_scorecard(loans.head(4_000), "BAD")
    half = pl.when(pl.int_range(pl.len()) % 2 == 0).then("CLAGE")
    result = monitor(card, loans.tail(1_960).with_columns(half, vintage=pl.lit("2020Q1")))
    assert [name for name, s in shifts(result).items() if s.verdict != "stable"] == ["CLAGE"]
    assert result["2020Q1"]["verdict"] == "alarm"
