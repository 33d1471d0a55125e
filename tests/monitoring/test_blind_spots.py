import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from pages import text_of
from planted import with_outcome
from scipy import stats

import loanscore
from loanscore import conf
from loanscore.monitoring.misses import miss_in
from loanscore.monitoring.scored import ScoredLoans
from loanscore.report.documents import validation_report
from loanscore.scorecard.validation import later_table_loans, validate

FORMULA = {"model": {"formula": "fico + ltv_pct + route"}}
IS_PLANTED = (pl.col("route") == "<i>o'broker") & (pl.col("ltv_pct") <= 60)


def book(seed, vintage, odds=1.0, brokers=0.15, rows=30_000):
    rng = np.random.default_rng(seed)
    loans = pl.DataFrame(
        {
            "fico": rng.normal(720, 45, rows).clip(500, 840).round(),
            "ltv_pct": rng.normal(73, 15, rows).clip(20, 100).round(),
            "route": np.where(rng.random(rows) < brokers, "<i>o'broker", "retail"),
            "loan_id": np.arange(rows) + seed * rows,
        }
    )
    log_odds = -2.6 + (720 - pl.col("fico")) / 50 + IS_PLANTED * float(np.log(odds))
    log_odds = loans.select(log_odds).to_series().to_numpy()
    return with_outcome(log_odds, seed, **loans.to_dict()).with_columns(vintage=pl.lit(vintage))


@pytest.fixture(scope="module")
def blind():
    return loanscore.build_scorecard(book(1, "2010Q1", odds=5), settings=FORMULA)


@pytest.fixture(scope="module")
def sound():
    return loanscore.build_scorecard(book(1, "2010Q1"), settings=FORMULA)


def validated(card, loans, folder):
    loans.write_parquet(path := folder / "later.parquet")
    settings = loanscore.load_settings()
    return validate(card, *later_table_loans(card, path, settings), settings)


def test_a_planted_spot_is_named_and_its_loans_are_flagged(blind, tmp_path):
    spot = blind.baseline.blind_spots.spots[0]
    assert set(spot.variables) == {"Loan-to-value ratio", "route"}
    fresh = book(2, "2011Q1", rows=3_000)
    flags = loanscore.load(blind.save(tmp_path / "model.json")).score(fresh)["blind_spot"]
    assert "up to 60" in spot.words and "o'broker" in spot.words
    assert flags.eq_missing(spot.words).to_list() == fresh.select(IS_PLANTED).to_series().to_list()


def test_risky_loans_are_inaccurate_but_are_no_blind_spot(sound, tmp_path):
    review = validated(sound, book(2, "2011Q1"), tmp_path).spot_review
    assert sound.baseline.blind_spots.spots == review.new_spots == ()
    marked = [row for row in review.clusters if row.is_inaccurate]
    assert marked and all(row.guide_value < 700 for row in marked)
    later = book(2, "2011Q1")
    is_called_bad, is_bad = sound.predict(later) > review.cutoff, later["is_bad"].to_numpy() == 1
    calls = [row.test.calls for row in review.clusters if row.test]
    assert sum(c.false_alarms for c in calls) == (is_called_bad & ~is_bad).sum()
    assert sum(c.missed_defaults for c in calls) == (~is_called_bad & is_bad).sum()


def test_validation_finds_a_new_spot_but_not_a_known_one_again(sound, blind, tmp_path):
    later = book(2, "2011Q1", odds=5)
    found = validated(sound, later, tmp_path)
    assert "o'broker" in found.spot_review.new_spots[0].name
    page = validation_report(sound, found)
    assert "new blind spot" in text_of(page) and "<i>o" not in page
    again = validated(blind, later, tmp_path).spot_review
    assert again.retests[0].miss.ratio.low > 1.25
    assert all(
        spot.conditions != blind.baseline.blind_spots.spots[0].conditions
        for spot in again.new_spots
    )


def test_migration_into_a_spot_needs_no_outcomes_and_says_to_re_estimate(blind, monitor):
    books = [book(2, "2011Q1", rows=5_000), book(3, "2011Q2", brokers=0.25, rows=5_000)]
    result = monitor(blind, pl.concat(books).drop("is_bad"))
    assert result["alarms"] == [{"vintage": "2011Q2", "kind": "migration", "remedy": "re-estimate"}]
    reading = result["watch"].judgements[1].reading
    assert reading.spot_shares[0] == pytest.approx(books[1].select(IS_PLANTED.mean()).item())
    page = result["page"]()
    assert "Re-estimate the model" in page and "<i>o" not in page


def test_sql_flags_the_same_loans_in_slices_and_in_clusters(blind):
    found = blind.baseline.blind_spots
    cluster = found.spots[0].model_copy(update={"name": "Fourth", "conditions": (), "cluster": 3})
    found = found.model_copy(update={"spots": (*found.spots, cluster)})
    card = blind.model_copy(
        update={"baseline": blind.baseline.model_copy(update={"blind_spots": found})}
    )
    loans = book(2, "2011Q1", rows=1_000)
    loans = loans.with_columns(loans["ltv_pct"].scatter(range(30), None))
    wanted = card.score(loans)["blind_spot"]
    assert wanted.str.starts_with("Fourth").any()
    by_duckdb = duckdb.sql(card.to_sql("loans")).pl().sort("loan_id")["blind_spot"]
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE loans ({', '.join(loans.columns)})")
    database.executemany(f"INSERT INTO loans VALUES ({', '.join('?' * loans.width)})", loans.rows())
    by_sqlite = [row[-2] for row in sorted(database.execute(card.to_sql("loans")))]
    database.close()
    assert by_duckdb.to_list() == by_sqlite == wanted.to_list()


def test_a_miss_has_poisson_tails_and_a_regional_shock_weakens_it():
    def miss(region):
        is_bad = (np.arange(40_000) < 60).astype(float)
        risk, band = np.full(40_000, 0.001), np.zeros(40_000, int)
        loans = ScoredLoans((), {}, {}, risk, band, {None: is_bad}, region=region)
        return miss_in(loans, np.ones(40_000, bool))

    assert miss(None).p_too_many == pytest.approx(stats.poisson.sf(59, 40), rel=0.02)
    assert miss(np.arange(40_000) % 40).p_too_many < 0.01
    assert miss(np.arange(40_000) // 1_000).p_too_many > 0.2


def test_the_example_study_has_the_articles_definition():
    settings = loanscore.load_settings(
        Path(conf.__file__).parent / "examples/blind-spots-study.toml"
    )
    assert (settings.label.days, settings.label.window_months) == (90, 36)
    assert (settings.sample.vintages, settings.sample.out_of_time) == ("1999..2007", "2008..2016")
