import datetime

import numpy as np
import polars as pl
import pytest
from planted import mortgages

from loanscore import InputError
from loanscore.conf.settings import load_settings
from loanscore.sampling import vintages
from loanscore.sampling.keys import buckets, id_keys, row_keys
from loanscore.scorecard.loans import SAMPLE, FittedLoans
from loanscore.scorecard.splitting import split
from loanscore.scorecard.table_population import table_population


def samples(loans, tmp_path, **sections):
    loans.write_parquet(tmp_path / "loans.parquet")
    settings = load_settings(sections).changed(table={"target": "is_bad"})
    found, _ = split(*table_population(tmp_path / "loans.parquet", settings), settings)
    return found


def dated(years, rows=6000):
    names = [f"{year}Q{quarter}" for year in years for quarter in (1, 2, 3, 4)]
    return mortgages(rows).with_columns(vintage=pl.Series(np.resize(names, rows)))


def test_keys_never_change():
    # Workspaces and model files rest on these.
    assert id_keys(pl.Series(["F05Q10000001"])).tolist() == [8927214009772327955]
    assert row_keys(pl.DataFrame({"a": [1.5], "b": ["x"]}))[0].tolist() == [6446840882447720350]


def test_buckets_are_even_for_consecutive_ids_and_for_identical_rows():
    for keys in (id_keys(pl.Series(range(40_000))), row_keys(pl.DataFrame({"a": [1] * 40_000}))[0]):
        assert np.bincount(buckets(keys)) / 40_000 == pytest.approx(0.05, abs=0.004)


def test_an_id_has_one_key_however_it_is_stored():
    assert len({id_keys(pl.Series([value]))[0] for value in (123, 123.0, "123")}) == 1


@pytest.mark.parametrize("dropped", [[], ["loan_id"]])
def test_a_loan_keeps_its_sample_when_the_table_is_reordered_and_grows(tmp_path, dropped):
    loans = mortgages(5000).with_columns(serial=pl.int_range(pl.len()) / 7).drop(dropped)
    few = samples(loans.head(3000), tmp_path).frame.select("serial", SAMPLE)
    more = samples(loans.reverse()[:, ::-1], tmp_path).frame.select("serial", SAMPLE)
    assert set(few.rows()) <= set(more.rows())
    assert (more[SAMPLE] == "development").mean() == pytest.approx(0.7, abs=0.02)


def kept_out(loans):
    return sorted(loans.frame.filter(pl.col(SAMPLE) == "out_of_time")["vintage"].unique())


def test_the_latest_year_is_kept_out_only_over_two_years_and_with_enough_bads(tmp_path):
    assert kept_out(samples(dated([2003, 2004, 2005]), tmp_path)) == vintages.expand("2005")
    assert kept_out(samples(dated([2003, 2004]), tmp_path)) == []
    assert kept_out(samples(dated([2003, 2004, 2005], rows=400), tmp_path)) == []


def test_vintages_after_a_named_out_of_time_year_are_not_fitted_on(tmp_path):
    found = samples(dated([2003, 2004, 2005]), tmp_path, sample={"out_of_time": "2004"})
    assert (kept_out(found), found.vintages) == (
        vintages.expand("2004"),
        vintages.expand("2003..2004"),
    )
    with pytest.raises(InputError, match="2003Q1 to 2005Q4"):
        samples(dated([2003, 2004, 2005]), tmp_path, sample={"out_of_time": "2009"})


def test_rows_that_merely_look_alike_are_not_taken_for_fitted_loans(tmp_path):
    coarse = [mortgages(3000, seed).select("purpose", "is_bad") for seed in (1, 2)]
    first, later = (samples(loans, tmp_path) for loans in (coarse[0], coarse[1].head(1000)))
    fitted = FittedLoans.of(first.where(pl.col(SAMPLE) == "development"))
    assert not fitted.among(later.keys).any()
    assert fitted.among(first.keys).sum() == (first.frame[SAMPLE] == "development").sum()


def test_choices_of_vintages():
    assert vintages.expand("2005q4..2006Q1, 2003Q2") == ["2003Q2", "2005Q4", "2006Q1"]
    assert vintages.describe(["2005Q4", "2003Q2", "2006Q1"]) == "2003Q2, 2005Q4 to 2006Q1"
    for wrong in ("2006..2005", "05", "2005Q5", "2005..2006..2007"):
        with pytest.raises(InputError, match="Cannot read the vintages"):
            vintages.expand(wrong)


@pytest.mark.parametrize(
    "value", [datetime.date(2005, 9, 30), 200509, 20050930, "2005-09", "2005 q3"]
)
def test_a_vintage_is_read_from_any_usual_form_of_date(value):
    assert vintages.vintages_of(pl.Series([value])).to_list() == ["2005Q3"]
