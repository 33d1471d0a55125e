"""A model knows the loans that it was fitted on, however the later table writes them."""

import polars as pl
import pytest
from planted import mortgages

import loanscore
from loanscore.sampling.keys import id_keys
from loanscore.scorecard.validation import later_table_loans, validate
from loanscore.scorecard.watch.table_parts import deal_table

FITTED, ROWS = 2000, 3000
NUMBER = pl.int_range(pl.len())
FEE = (NUMBER * 7919 % 9001) / 10
DAY = pl.date(2016, 1, 1) + pl.duration(days=NUMBER % 300)
WRITTEN = {
    "dates": (DAY.dt.strftime("%m/%d/%Y"), DAY, (DAY - pl.date(1899, 12, 30)).dt.total_days()),
    "amounts": (pl.format("${}", FEE), FEE),
    "decimal commas": (FEE.cast(str).str.replace(r"\.", ","), FEE),
    "booleans": ((FEE > 400).cast(str).str.to_uppercase(), FEE > 400),
    "dashes": (
        pl.when(FEE > 400).then(FEE.cast(str)).otherwise(pl.lit("-")),
        pl.when(FEE > 400).then(FEE),
    ),
    "a category": ((pl.col("purpose") == "C").cast(str), pl.col("purpose") == "C"),
}


@pytest.fixture(scope="module")
def loans():
    return mortgages(ROWS).drop("loan_id")


def built_on(loans, path, **options):
    loans.head(FITTED).write_csv(path)
    return loanscore.build_scorecard(path, **options)


def graded(card, loans, path, settings=None):
    loans.write_csv(path)
    settings = loanscore.load_settings(settings)
    unseen, population = later_table_loans(card, path, settings)
    return len(unseen), validate(card, unseen, population, settings).could_know_fitted


@pytest.mark.parametrize("kind", WRITTEN)
def test_without_an_id_a_formatted_column_does_not_hide_them(loans, kind, tmp_path):
    options = {"formula": "fico + C(extra)" if kind == "a category" else "fico"}
    card = built_on(loans.with_columns(extra=WRITTEN[kind][0]), tmp_path / "first.csv", **options)
    for written in WRITTEN[kind]:
        later = loans.with_columns(extra=written)
        assert graded(card, later, tmp_path / "later.csv") == (ROWS - FITTED, True)


def test_monitoring_knows_them_too(loans, tmp_path):
    loans = loans.with_columns(funded=WRITTEN["dates"][0], fee=WRITTEN["amounts"][0])
    card = built_on(loans, tmp_path / "first.csv")
    loans.write_csv(path := tmp_path / "later.csv")
    settings = loanscore.load_settings({"table": {"date": "funded"}})
    dealt = deal_table(card, path, settings, tmp_path)
    assert sum(vintage.loans for vintage in dealt.vintages.values()) == ROWS - FITTED


def test_a_column_that_has_become_text_is_said_to_hide_them(loans, tmp_path):
    card = built_on(loans.with_columns(fee=FEE), tmp_path / "first.csv", formula="fico")
    later = loans.with_columns(fee=pl.when(NUMBER > 0).then(FEE.cast(str)).otherwise(pl.lit("ask")))
    settings = {"files": {"text_columns": ["fee"]}}
    assert graded(card, later, tmp_path / "later.csv", settings) == (ROWS, False)
    assert len(card.score(tmp_path / "later.csv")) == ROWS


@pytest.mark.parametrize("saved_as", [int, float])
def test_an_id_that_has_lost_its_leading_zeros_is_the_same_loan(loans, saved_as, tmp_path):
    padded = loans.with_columns(loan_id=NUMBER.cast(str).str.zfill(8))
    card = built_on(padded, tmp_path / "first.csv", formula="fico")
    later = padded.with_columns(pl.col("loan_id").cast(saved_as))
    assert graded(card, later, tmp_path / "later.csv") == (ROWS - FITTED, True)


def test_zeros_still_tell_other_ids_apart():
    ids = pl.Series(["0A1", "A1", "1.10", "1.1", "10", "1", "0", "1.01"])
    assert len(set(id_keys(ids))) == len(ids)


def test_a_later_table_may_lack_the_dates_by_which_they_were_known(loans, tmp_path):
    card = built_on(loans.with_columns(funded=DAY), tmp_path / "first.csv", formula="fico")
    assert graded(card, loans, tmp_path / "later.csv") == (ROWS, False)
    assert len(card.score(tmp_path / "later.csv")) == ROWS


def test_columns_in_another_order_or_case_give_the_same_keys(loans, tmp_path):
    first, second = (
        built_on(table, tmp_path / "first.csv", formula="fico").fitted
        for table in (loans, loans[loans.columns[::-1]].rename(str.upper))
    )
    assert first.keys == second.keys
    assert first.keying.matches(second.keying)
