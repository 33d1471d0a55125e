"""Only the columns that a model needs are read, and no result shows it."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from planted import mortgages
from scipy.stats import mannwhitneyu

import loanscore
from loanscore import InputError
from loanscore.conf.settings import Settings
from loanscore.data.simulator.macro import simulate_macro
from loanscore.scorecard.validation import later_table_loans

FORMULA = "is_bad ~ fico + ltv_pct"
UNREADABLE = pl.concat_list("fico", "ltv_pct").alias("history")


@pytest.fixture(scope="module")
def loans():
    return mortgages(2000).with_columns(branch=pl.int_range(2000) % 40)


def test_a_column_that_is_not_needed_is_not_read(loans):
    wide = loans.with_columns(UNREADABLE)
    card = loanscore.fit(FORMULA, wide, cluster="branch")
    groups = {"groups": loans["branch"].to_numpy()}
    expected = smf.logit(FORMULA, loans.to_pandas()).fit(
        disp=0, cov_type="cluster", cov_kwds=groups
    )
    assert list(card.results.params) == pytest.approx(list(expected.params))
    assert list(card.results.bse) == pytest.approx(list(expected.bse), rel=1e-2)
    goods, bads = (expected.predict()[loans["is_bad"] == outcome] for outcome in (0, 1))
    auc = mannwhitneyu(bads, goods).statistic / len(bads) / len(goods)
    assert loanscore.evaluate(card, wide).auc == pytest.approx(auc)


def test_a_column_taken_out_of_the_formula_is_still_known(loans):
    card = loanscore.fit("is_bad ~ . - dti_pct - purpose - branch", loans, id="loan_id")
    assert list(card.results.params.index) == ["Intercept", "fico", "ltv_pct"]


@pytest.mark.parametrize("role", ["weight", "cluster", "date"])
def test_a_misspelt_column_is_still_compared_with_all(loans, role):
    with pytest.raises(InputError, match=r"no column 'brnach'.*branch"):
        loanscore.fit(FORMULA, loans, **{role: "brnach"})


def test_two_usual_names_of_one_field_are_still_a_doubt(loans):
    later = loans.rename({"fico": "credit_score"}).with_columns(cscore_b=pl.col("credit_score"))
    with pytest.raises(InputError, match="could both be fico"):
        loanscore.evaluate(loanscore.fit(FORMULA, loans), later)


def test_loans_fitted_without_an_id_are_known_in_a_later_table_that_has_one(loans, tmp_path):
    card = loanscore.fit(FORMULA, loans.drop("loan_id").head(1500))
    loans.with_columns(seller=pl.lit("SYNTHETIC A")).write_parquet(path := tmp_path / "t.parquet")
    unseen, population = later_table_loans(card, path, Settings())
    assert np.array_equal(unseen.frame["fico"], loans["fico"][1500:])
    assert population.is_synthetic
    assert "purpose" in unseen.columns


@pytest.mark.parametrize("role", [{}, {"date": "began"}])
def test_day_numbers_under_a_lenders_name_are_dates_in_building_and_scoring(tmp_path, role):
    macro = {"macro": {"paths": [str(simulate_macro(tmp_path, "2013-03"))]}}
    dated = loanscore.simulate_loans(["2003Q1", "2003Q3"], 3_000).drop_nulls("is_bad")
    dated = dated["loan_id", "first_payment_month", "state", "fico", "is_bad"]
    days = (pl.col("first_payment_month") - pl.date(1899, 12, 30)).dt.total_days()
    saved = dated.with_columns(began=days).drop("first_payment_month")
    saved.write_csv(path := tmp_path / "loans.csv")
    table = {"table": {"columns": {"began": "first_payment_month"}, **role}}
    formula = "fico + local_unemployment_pct"
    card = loanscore.build_scorecard(path, settings=macro | table, formula=formula)
    for data in (path, saved):
        assert card.predict(data, macro) == pytest.approx(card.predict(dated, macro), rel=1e-12)


def test_a_frames_id_keeps_its_type_and_a_files_its_zeros(loans, tmp_path):
    numbered = loans.drop("loan_id").with_columns(ref=pl.int_range(2000))
    card = loanscore.fit(FORMULA, numbered, id="ref")
    assert card.score(numbered)["ref"].to_list() == list(range(2000))
    (path := tmp_path / "new.csv").write_text("ref,fico,ltv_pct\n007,700,80\n1e3,650,90\n")
    assert card.score(path)["ref"].to_list() == ["007", "1e3"]


@pytest.mark.parametrize("said", [{"use": "out"}, {"kind": "category"}])
def test_settings_for_the_next_model_do_not_change_how_this_one_reads(loans, said):
    card = loanscore.fit(FORMULA, loans)
    saved = loans.with_columns(pl.col("ltv_pct").cast(pl.String).str.replace(r"\.", ","))
    found = card.predict(saved, {"variables": {"ltv_pct": said}})
    assert found == pytest.approx(card.predict(loans), rel=1e-12)
