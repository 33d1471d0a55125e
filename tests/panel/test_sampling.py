import random
from dataclasses import replace
from datetime import date
from importlib.resources import files

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import chisquare

from loanscore.conf.panel import PanelSettings
from loanscore.conf.settings import load_settings
from loanscore.data.ingest import ingest
from loanscore.data.macro import Macro
from loanscore.data.simulator import simulate
from loanscore.errors import InputError
from loanscore.sampling.panel.drawing import Panel
from loanscore.sampling.panel.histories import Portfolio
from loanscore.sampling.panel.passes import allocate
from loanscore.workspace import Workspace

KEYS = ["loan_id", "as_of_month", "target_month"]
IS_KNOWN = pl.col("months_delinquent").is_not_null() | pl.col("is_property_taken")
CODE = pl.col("zero_balance_code")


def drawn(portfolio, macro=None, **settings):
    return Panel(portfolio, macro or Macro(), PanelSettings(**settings)).collect()


def test_what_small_strata_cannot_supply_goes_to_the_others():
    assert allocate(np.array([10, 100, 1000]), 300).tolist() == [10, 100, 190]
    assert allocate(np.array([1000, 10, 100]), 5000).tolist() == [1000, 10, 100]
    assert allocate(np.array([1, 10**6, 10**6]), 3).tolist() == [1, 1, 1]
    assert allocate(np.array([40_000, 10_000]), 302, "square_root").tolist() == [201, 101]


def test_a_full_draw_is_every_pair_of_months(portfolio, months):
    some = "zip3 == '330'"
    panel = drawn(portfolio, rows=10**6, as_of_where=some, horizon_months=5)
    own = months.filter(pl.col("loan_id").is_in(panel["loan_id"].unique().implode()))
    starts = own.filter(IS_KNOWN, CODE.is_null()).select("loan_id", as_of_month="month")
    ends = own.filter(IS_KNOWN | CODE.is_not_null()).select("loan_id", target_month="month")
    as_of, target = pl.col("as_of_month"), pl.col("target_month")
    pairs = starts.join(ends, on="loan_id").filter(
        target > as_of, target <= as_of.dt.offset_by("5mo")
    )
    assert_frame_equal(panel.select(KEYS), pairs, check_row_order=False)


def test_long_and_short_lives_are_drawn_in_proportion(portfolio, months):
    """One month a loan would make exits look several times too common."""
    panel = drawn(portfolio, rows=60_000, horizon_months=1, fields=["fico"])
    at_risk = months.filter(pl.col("month") > pl.min("month").over("loan_id"))
    assert panel.height == pytest.approx(60_000, abs=200)
    assert (panel["target_status"] == 13).mean() == pytest.approx(
        at_risk["zero_balance_code"].eq_missing("01").mean(), rel=0.08
    )
    lives = at_risk.group_by("loan_id").len().with_columns(band=pl.col("len") // 20)
    expected = lives.group_by("band").agg(pl.sum("len")).sort("band")["len"].to_numpy()
    found = panel.join(lives, on="loan_id").group_by("band").len().sort("band")["len"].to_numpy()
    assert chisquare(found, expected / expected.sum() * found.sum()).pvalue > 0.001


def test_weights_undo_the_strata_of_both_passes(portfolio, months):
    settings = {"as_of_strata": ["as_of_worst_delinquency"], "strata": ["target_ended"]}
    panel = drawn(portfolio, rows=12_000, as_of_rows=200_000, horizon_months=1, **settings)
    ended = months.filter(CODE.is_in(["01", "02", "03", "09", "15"]))
    assert panel["target_ended"].mean() > 0.2
    assert panel["weight"].dot(panel["target_ended"]) == pytest.approx(ended.height, rel=0.06)
    assert panel["weight"].sum() == pytest.approx(months.height - 12_000, rel=0.03)


def test_strata_are_even_and_a_loan_stays_in_one_set(portfolio):
    panel = drawn(portfolio, rows=3600, window_months=12, strata=["vintage", "purpose"])
    assert set(panel.group_by("vintage", "purpose").len()["len"]) == {300}
    assert panel.n_unique(["loan_id", "sample"]) == panel["loan_id"].n_unique() < panel.height
    spans = panel.group_by("sample").agg(low=pl.min("bucket"), high=pl.max("bucket"))
    assert set(spans.rows()) == {("model", 0, 9), ("validation", 10, 13), ("assessment", 14, 19)}
    assert panel["target_month"].max() == date(2013, 3, 1)


def test_the_seed_alone_decides_the_sample(portfolio, economy):
    settings = {"rows": 2000, "as_of_strata": ["msa"], "where": "future_ltv_pct > 60"}
    first = drawn(portfolio, economy, **settings)
    assert_frame_equal(
        drawn(replace(portfolio, partition_months=70_000), economy, **settings), first
    )
    assert drawn(portfolio, economy, **settings, seed=1).join(first, on=KEYS).height < 200
    assert first["future_ltv_pct"].min() > 60
    assert first["msa"].has_nulls()


def test_the_order_of_a_file_and_its_repeats_change_nothing(tmp_path):
    paths = simulate(tmp_path / "a", vintages=["2007Q1"], loans_per_vintage=60, packing="text")
    ingest(paths, Workspace(tmp_path / "tidy"))
    performance = max(paths, key=lambda path: path.stat().st_size)
    lines = performance.read_text().splitlines()
    random.Random(0).shuffle(lines)
    performance.write_text("\n".join(lines + lines[:5]) + "\n")
    ingest(paths, Workspace(tmp_path / "shuffled"))
    tidy, shuffled = (
        drawn(
            replace(Portfolio.of(Workspace(tmp_path / n)), partition_months=900), horizon_months=3
        )
        for n in ("tidy", "shuffled")
    )
    assert_frame_equal(tidy.sort(KEYS), shuffled.sort(KEYS))


def test_fields_with_no_series_are_left_out_and_named(portfolio):
    panel = Panel(portfolio, Macro(), PanelSettings(rows=500))
    rows = panel.collect()
    assert rows.height == 500
    assert "future_ltv_pct" not in rows
    assert panel.summary().left_out["future_ltv_pct"] == ["house_price_index"]


def test_the_example_for_prepayment_draws_even_vintages(portfolio):
    example = load_settings(str(files("loanscore.conf") / "examples" / "panel-prepayment.toml"))
    panel = Panel(portfolio, Macro(), example.changed(panel={"rows": 400}).panel).collect()
    assert set(panel["vintage"].value_counts()["count"]) == {100}
    assert set(panel["as_of_months_delinquent", "months_ahead"].rows()) == {(0, 24)}


def test_conditions_keep_what_they_say(portfolio):
    where = "700 <= fico < 720 and state not in ('CA', 'FL') and as_of_month >= '2009-01'"
    panel = drawn(
        portfolio, rows=500, as_of_where=f"{where} and msa is None and not has_coborrower"
    )
    assert (panel["fico"].min(), panel["fico"].max()) == (700, 719)
    assert {"CA", "FL"}.isdisjoint(panel["state"])
    assert panel["as_of_month"].min() == date(2009, 1, 1)
    assert (panel["msa"].count(), panel["borrowers"].max()) == (0, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strata": ["target_status", "state"]}, "biases the slopes"),
        ({"as_of_strata": ["target_status"]}, "not known in the as-of month"),
        ({"as_of_where": "months_ahead > 3"}, "not known in the as-of month"),
        ({"strata": ["ltv_pct"]}, "is an amount"),
        ({"as_of_strata": ["fico"], "rows": 20}, "more than the 20 rows"),
        ({"strata": ["stat"]}, "Did you mean 'state'"),
        ({"strata": ["target_prepaid"]}, "with a window"),
        ({"fields": ["as_of_ltv_pct"]}, "needs the macro series house_price_index"),
        ({"window_months": 150}, "shorter window"),
        ({"where": "fico > 900"}, "No row meets"),
        ({"where": "len(state) > 1"}, "Cannot read the condition"),
        ({"where": "zip3 == 330"}, "mixes kinds"),
        ({"where": "fico"}, "not true or false"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_the_reason(portfolio, settings, message):
    with pytest.raises(InputError, match=message):
        drawn(portfolio, **{"rows": 500} | settings)
