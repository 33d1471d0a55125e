"""The monitor holds a batch at a time, and scores only what is new."""

import re

import numpy as np
import polars as pl
import pytest
from planted import mortgages
from scipy import stats

import loanscore
from loanscore import InputError
from loanscore.data.tables import rows as table_rows
from loanscore.measures.ranking import ks
from loanscore.measures.tally import tally
from loanscore.monitoring import totals
from loanscore.scorecard.watch import from_table


@pytest.fixture
def later():
    quarter = pl.format("2011Q{}", 1 + pl.int_range(pl.len()) % 3)
    return mortgages(6_000, seed=1).with_columns(vintage=quarter)


@pytest.fixture
def in_small_batches(monkeypatch, later):
    def shrink():
        monkeypatch.setattr(table_rows, "BATCH_CELLS", 700 * later.width)
        monkeypatch.setattr(from_table, "BATCH_LOANS", 500)

    return shrink


@pytest.mark.parametrize(
    "table", [{}, {"population_rate": 0.02}, {"bad_values": ["lost"], "target": "end"}]
)
def test_batches_change_nothing_even_when_some_hold_no_bad(
    card, monitor, later, in_small_batches, loans_scored, tmp_path, table
):
    end = pl.when(pl.col("is_bad") == 1).then(pl.lit("lost")).otherwise(pl.lit("paid"))
    later = later.sort("is_bad").with_columns(end=end)
    whole = monitor(card, later, {"table": table})["vintages"]
    in_small_batches()
    loans_scored.clear()
    batched = monitor(card, later, {"table": table}, tmp_path / "other")["vintages"]
    assert max(loans_scored) <= 500 and sum(loans_scored) == 6_000
    assert batched == [pytest.approx(row) for row in whole]
    bad_rate = np.mean([row["actual_to_expected"] * row["mean_pd"] for row in batched])
    assert bad_rate == pytest.approx(table.get("population_rate", later["is_bad"].mean()), rel=1e-3)


def test_a_fault_in_a_later_batch_can_be_found(card, monitor, later, in_small_batches):
    in_small_batches()
    weights = pl.ones(later.height, eager=True).scatter(1_404, -1)
    with pytest.raises(InputError, match="parquet, counting row") as caught:
        monitor(card, later.with_columns(w=weights), {"table": {"weight": "w"}})
    first, row = re.findall(r"row ([\d,]+)", str(caught.value))
    assert int(first.replace(",", "")) + int(row) - 1 == 1_405


def test_a_table_with_one_more_quarter_scores_that_quarter(card, monitor, later, loans_scored):
    monitor(card, later.filter(pl.col("vintage") < "2011Q3"))
    loans_scored.clear()
    assert monitor(card, later.reverse())["read"] == ["2011Q3"]
    assert sum(loans_scored) == 2_000
    assert monitor(card, later.with_columns(later["fico"].scatter(0, 555)))["read"] == ["2011Q1"]


def test_an_upgrade_scores_a_table_again(card, monitor, later, monkeypatch):
    monitor(card, later)
    monkeypatch.setattr(from_table, "code_hash", lambda: "later code")
    again = monitor(card, later)
    assert (again["read"], again["revised"]) == (["2011Q1", "2011Q2", "2011Q3"], [])


def test_a_huge_vintages_tally_is_bounded_and_near_the_exact_one(monkeypatch):
    monkeypatch.setattr(totals, "MOST_EXACT_LOANS", 1_000)
    rng = np.random.default_rng(0)
    risk = rng.uniform(0.125, 0.5, 300_000)
    is_bad = rng.random(len(risk)) < risk
    found = []
    for batches in (7, 2):
        running = totals.RunningTally()
        for rows in np.array_split(rng.permutation(len(risk)), batches):
            running.add(tally(is_bad[rows], risk[rows]))
        found.append(running.total())
    counts, other = found
    assert len(counts.scores) <= 2 * 16_384 and (counts.bads == other.bads).all()
    assert counts.loans @ counts.scores == pytest.approx(risk.sum(), rel=1e-12)
    exact = stats.ks_2samp(risk[is_bad], risk[~is_bad]).statistic
    assert ks(counts) == pytest.approx(exact, abs=1e-4)


def test_a_table_gets_its_macro_fields_as_in_scoring(monitor, in_small_batches, tmp_path):
    from loanscore.data.simulator.macro import simulate_macro

    settings = {"macro": {"paths": [str(simulate_macro(tmp_path / "macro", "2013-03"))]}}
    columns = ["loan_id", "vintage", "first_payment_month", "state", "fico", "is_bad"]
    early, late = (loanscore.simulate_loans([v], 4_000)[columns] for v in ("2003Q1", "2007Q1"))
    formula = {"model": {"formula": "fico + local_unemployment_pct"}}
    card = loanscore.build_scorecard(early, settings=settings | formula)
    late = late.drop_nulls("is_bad")
    row = monitor(card, late, settings)["2007Q1"]
    assert row["mean_pd"] == pytest.approx(card.predict(late, settings=settings).mean())
    with pytest.raises(InputError, match="--macro"):
        monitor(card, late)
    in_small_batches()
    dated_last = late.with_columns(pl.when(pl.row_index() > 3_000).then("first_payment_month"))
    row = monitor(card, dated_last, settings, workspace=tmp_path / "other")["2007Q1"]
    assert row["mean_pd"] == pytest.approx(card.predict(dated_last, settings=settings).mean())
    with pytest.raises(InputError, match="blank in 'first_payment_month'"):
        monitor(card, dated_last.head(3_000), settings, workspace=tmp_path / "third")


def test_a_unit_is_judged_on_each_whole_vintage(card, monitor, later, in_small_batches, tmp_path):
    def as_fractions(chosen):
        return later.with_columns(pl.col("ltv_pct") * pl.when(chosen).then(0.01).otherwise(1))

    some = as_fractions(pl.int_range(pl.len()) < 1_500)
    whole = monitor(card, some.sample(fraction=1, shuffle=True, seed=0))["vintages"]
    in_small_batches()
    batched = monitor(card, some, workspace=tmp_path / "other")["vintages"]
    assert batched == [pytest.approx(row) for row in whole]
    with pytest.raises(InputError, match="2011Q3: ltv_pct looks to be in another unit"):
        monitor(card, as_fractions(pl.col("vintage") == "2011Q3"))


def test_fitted_rows_without_an_id_are_known_in_any_batch(monitor, in_small_batches, tmp_path):
    grade = pl.col("purpose").replace({"P": "1", "C": "2"})
    old, new = (
        mortgages(3_000, seed).select((pl.col("fico") // 10 * 10), "is_bad", grade=grade)
        for seed in (0, 1)
    )
    card = loanscore.build_scorecard(old, settings={"variables": {"grade": {"kind": "category"}}})
    table = pl.concat([old, new]).sort("grade").with_columns(vintage=pl.lit("2011Q1"))
    in_small_batches()
    row = monitor(card, table)["2011Q1"]
    assert (row["loans"], row["bads"]) == (3_000, new["is_bad"].sum())


def test_a_sample_drawn_apart_is_recognised_by_the_whole_table(
    monitor, development, later, in_small_batches
):
    card = loanscore.build_scorecard(development.head(7_000), population_rate=0.02)
    in_small_batches()
    assert len(monitor(card, pl.concat([development.head(7_000), later]))["vintages"]) == 3
    with pytest.raises(InputError, match="drawn apart"):
        monitor(card, later)
