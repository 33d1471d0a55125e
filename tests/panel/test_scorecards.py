"""Panels and macro data as the scorecard's input."""

import polars as pl
import pytest

import loanscore
from loanscore.conf.data import LabelSettings
from loanscore.conf.settings import Settings
from loanscore.data.labels import label_loans
from loanscore.data.macro.origination import published_fields
from loanscore.data.simulator.macro import simulate_macro
from loanscore.errors import InputError
from loanscore.report.panel import assessment_report
from loanscore.scorecard.panel_assessment import assess_on_panel

FIELDS = ["fico", "as_of_rate_gap_pct", "future_rate_gap_pct", "january_2020_property_value_usd"]


@pytest.fixture(scope="module")
def panel(lake):
    settings = {"rows": 6000, "window_months": 12, "strata": ["target_prepaid"], "fields": FIELDS}
    with pytest.warns(UserWarning, match="stratified on a target"):
        return loanscore.read_panel(workspace=lake.root, **settings)


def left_out(card):
    return {found.column for found in card.specification.left_out if found.cause == "timing"}


def test_a_window_scorecard_knows_the_as_of_month_and_nothing_later(panel, tmp_path):
    card = loanscore.build_scorecard(panel.filter(pl.col("bucket") < 14), "target_prepaid")
    assert card.fit.errors == "cluster"
    assert "as_of_rate_gap_pct" in card.equation.by_name
    assert left_out(card) >= {*FIELDS[2:], "target_defaulted", "bucket", "pass_2_rate"}
    panel.rename({"fico": "<b>"}).with_columns(fico="<b>").write_parquet(tmp_path / "panel.parquet")
    model = card.save(tmp_path / "model.json")
    found = assess_on_panel(
        tmp_path / "panel.parquet", model, segments=["<b>"], settings=Settings()
    )
    whole = found.assessments[0].whole
    assert whole.rows == panel.filter(sample="assessment").height
    assert whole.observed.low < whole.fitted < whole.observed.high < 0.3
    assert "&lt;b&gt;" in assessment_report(found.assessments, "panel.parquet", True)
    panel.drop("target_prepaid").write_parquet(tmp_path / "other.parquet")
    with pytest.raises(InputError, match="predicts target_prepaid, which"):
        assess_on_panel(tmp_path / "other.parquet", model, settings=Settings())


def test_nothing_after_origination_enters_an_origination_scorecard(panel):
    table = panel.select("loan_id", *FIELDS, is_bad="target_120_days")
    assert left_out(loanscore.build_scorecard(table)) == set(FIELDS[1:])
    with pytest.raises(InputError, match="cannot use future_rate_gap_pct"):
        loanscore.build_scorecard(table, settings={"model": {"formula": "future_rate_gap_pct"}})


def test_macro_fields_are_added_for_building_and_for_scoring(lake, economy, tmp_path, monkeypatch):
    loans = label_loans(lake, LabelSettings()).collect()
    macro = {"macro": {"paths": [str(simulate_macro(tmp_path))]}}
    formula = {"model": {"formula": "fico + house_price_growth_pct + local_unemployment_pct"}}
    card = loanscore.build_scorecard(loans, settings=macro | formula)
    expected = card.predict(loans.hstack(published_fields(loans, economy)))
    assert card.predict(loans, macro) == pytest.approx(expected)
    first_file = min((lake.root.parent / "files").glob("*.zip"))
    assert card.predict(first_file, macro) == pytest.approx(expected[:3000])
    blank = pl.lit(None, pl.Date)
    undated = loans[:2].with_columns(origination_month=blank, first_payment_month=blank)
    among_others = card.predict(pl.concat([undated, loans]), macro)[:2]
    assert card.predict(undated[0], macro) == pytest.approx(among_others[:1])
    assert "local_unemployment_pct: missing" in card.score(undated[0], macro)["flags"][0]
    monkeypatch.setattr("loanscore.data.tables.rows.BATCH_ROWS", 2)
    pl.concat([undated, loans[:2], undated]).write_csv(tmp_path / "some.csv")
    assert card.predict(tmp_path / "some.csv", macro) == pytest.approx(
        [*among_others, *expected[:2], *among_others]
    )
    pl.concat([undated] * 3).write_csv(tmp_path / "none.csv")
    for data in (undated, tmp_path / "none.csv"):
        with pytest.raises(InputError, match=r"all [26] loans are blank in 'origination_month'"):
            card.predict(data, macro)
    with pytest.raises(InputError, match=r"needs local_unemployment_pct.*--macro"):
        card.predict(loans)
