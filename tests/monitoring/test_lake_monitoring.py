"""Synthetic agency files, as vintages arrive and age."""

import base64
import shutil
from datetime import date

import polars as pl
import pytest
from pages import text_of
from scipy import stats

import loanscore
from loanscore import InputError
from loanscore.data.agency.parts import LOANS_FILE
from loanscore.data.ingest import ingest
from loanscore.data.labels import scan_loans
from loanscore.data.lake import list_deliveries
from loanscore.data.simulator.macro import macro_table
from loanscore.sampling.keys import id_keys
from loanscore.scorecard.agency_loans import development_loans
from loanscore.scorecard.building import develop
from loanscore.scorecard.grading import with_development_figures
from loanscore.scorecard.provenance import provenance_of
from loanscore.scorecard.validation import later_agency_loans, validate
from loanscore.scorecard.watch import from_lake
from loanscore.scorecard.watch.baseline import with_baseline
from loanscore.workspace import Workspace


def deliver(root, vintages, cutoff, loans=3_000):
    folder = root / "files" / f"{vintages[0]}-{cutoff}"
    loanscore.simulate(
        folder, vintages=vintages, loans_per_vintage=loans, cutoff=cutoff, packing="text"
    )
    ingest([folder], Workspace(root))
    return folder


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("built")
    deliver(root, ["2003Q1"], "2007-06", 12_000)
    shutil.rmtree(root / "files")
    return root, build(root, {"model": {"formula": "fico + ltv_pct + borrowers"}})


def build(root, settings):
    settings = loanscore.load_settings(settings)
    loans, population = development_loans(Workspace(root), None, settings)
    card = develop(loans, population.target, settings)
    card = card.model_copy(update={"provenance": provenance_of(population, settings)})
    return with_baseline(with_development_figures(card, loans), loans, settings)


@pytest.fixture
def model(built, tmp_path):
    shutil.copytree(built[0], tmp_path, dirs_exist_ok=True)
    return built[1]


def test_each_vintage_is_graded_at_the_age_it_has_reached(
    model, monitor, loans_scored, monkeypatch, tmp_path
):
    monkeypatch.setattr(from_lake, "BATCH_LOANS", 1_100)
    assert "No loan is later" in text_of(monitor(model)["page"]())
    files = deliver(tmp_path, ["2004Q1", "2005Q1", "2006Q1"], "2006-06")
    result = monitor(model)
    assert [row["age_months"] for row in result["vintages"]] == [24, 12, 0]
    assert max(loans_scored) <= 1_100
    assert result["2006Q1"]["verdict"] == "too_early"

    labelled = loanscore.read_loans(*files.glob("*2004*"), window_months=24)
    row, course = result["2004Q1"], result["watch"].history.entries["2004Q1"].course
    assert row["bads"] == labelled["is_bad"].sum()
    assert row["ks"] == pytest.approx(loanscore.evaluate(model, labelled).ks)
    assert course.curve[23] == pytest.approx(labelled["is_bad"].mean(), rel=0.02)
    final = loanscore.simulate_loans(["2004Q1"], 3_000)["true_pd"].mean()
    projected = result["watch"].judgements[0].oldest.projected_bad_rate
    assert projected.low < final < projected.high

    loans = scan_loans(Workspace(tmp_path)).filter(vintage="2004Q1").collect()
    month = pl.col("first_payment_month").dt.offset_by(pl.format("{}mo", pl.col("dpd60_age") - 1))
    assert course.months[date(2006, 3, 1)][0] == len(loans.filter(month == date(2006, 3, 1))) > 0
    page = result["page"]()
    assert "Synthetic data" in page and "provisional" in page and "<script" not in page


def test_an_upgrade_reads_the_lake_again(model, monitor, monkeypatch, tmp_path):
    deliver(tmp_path, ["2005Q1"], "2008-06")
    monitor(model)
    monkeypatch.setattr("loanscore.scorecard.watch.from_lake.code_hash", lambda: "later code")
    again = monitor(model)
    assert (again["read"], again["revised"]) == (["2005Q1"], [])
    assert monitor(model)["read"] == []


def test_only_what_has_changed_is_read_and_ageing_is_no_revision(
    model, monitor, loans_scored, tmp_path
):
    deliver(tmp_path, ["2005Q1"], "2008-06")
    assert monitor(model)["read"] == ["2005Q1"]
    loans_scored.clear()
    new = deliver(tmp_path, ["2007Q1"], "2007-06")
    old = [d for d in list_deliveries(Workspace(tmp_path)) if d.period != "2007Q1"]
    for delivery in old:  # so that opening one would fail
        file = tmp_path / "lake" / delivery.folder / LOANS_FILE
        file.write_bytes(bytes(file.stat().st_size))
    assert monitor(model)["read"] == ["2007Q1"]
    assert monitor(model)["read"] == []
    assert len(old) == 2 and loans_scored == [len(loanscore.read_loans(new))]
    deliver(tmp_path, ["2007Q1"], "2012-01")
    result = monitor(model)
    assert result["read"] == ["2007Q1"] and "2005Q1" not in result["revised"]
    assert all(revision.before.age == 0 for revision in result["watch"].history.revisions)
    assert result["2007Q1"]["age_months"] == 48
    assert result["2007Q1"]["verdict"] == "alarm" != result["2005Q1"]["verdict"]


def test_a_model_built_in_python_is_watched_once_bad_is_defined(model, monitor, tmp_path):
    frame = loanscore.simulate_loans(["2003Q1"], 6_000).select(
        "loan_id", "vintage", "fico", "is_bad"
    )
    card = loanscore.build_scorecard(frame)
    deliver(tmp_path, ["2004Q1", "2007Q1"], "2009-06")
    result = monitor(card, settings={"label": {"window_months": 48}})
    assert [row["age_months"] for row in result["vintages"]] == [48, 0]
    assert 0.8 < result["2004Q1"]["actual_to_expected"] < 1.25


def test_a_model_with_macro_fields_is_validated_and_monitored_on_them(model, monitor, tmp_path):
    def publish(until, shift=0):
        table = macro_table().filter(pl.col("month") <= until)
        table.with_columns(pl.col("unemployment_pct") + shift).write_parquet(file)

    file, stored = tmp_path / "macro.parquet", Workspace(tmp_path)
    given = {"macro": {"paths": [str(file)]}}
    publish(date(2009, 6, 1))
    card = build(tmp_path, given | {"model": {"formula": "fico + local_unemployment_pct"}})
    files = deliver(tmp_path, ["2005Q1"], "2009-06")

    settings, loans = loanscore.load_settings(given), loanscore.read_loans(files)
    risk, is_bad = card.predict(loans, settings=given), loans["is_bad"].to_numpy()
    expected = stats.ks_2samp(risk[is_bad == 1], risk[is_bad == 0]).statistic
    graded = validate(card, *later_agency_loans(card, stored, None, settings), settings)
    row = monitor(card, settings=given)["2005Q1"]
    assert row["ks"] == pytest.approx(expected) == graded.evaluation.ks
    assert row["mean_pd"] == pytest.approx(risk.mean())

    publish(date(2010, 6, 1))
    assert monitor(card, settings=given)["read"] == []
    publish(date(2010, 6, 1), shift=1)
    assert monitor(card, settings=given)["revised"] == ["2005Q1"]
    with pytest.raises(InputError, match="--macro"):
        monitor(card)
    with pytest.raises(InputError, match="--macro"):
        none = loanscore.load_settings()
        validate(card, *later_agency_loans(card, stored, None, none), none)


def test_a_vintage_that_has_left_the_lake_is_no_longer_judged(model, monitor, tmp_path):
    deliver(tmp_path, ["2007Q1"], "2012-01")
    assert monitor(model)["alarms"]
    Workspace(tmp_path).lake.rename(tmp_path / "aside")
    deliver(tmp_path, ["2005Q1"], "2006-06")
    result = monitor(model)
    assert [row["vintage"] for row in result["vintages"]] == ["2005Q1"]
    assert result["revised"] == ["2007Q1"]


def test_new_macro_data_gives_what_a_first_reading_would(model, monitor, tmp_path):
    file, table = tmp_path / "macro.parquet", macro_table()
    given = {"macro": {"paths": [str(file)]}}
    table.write_parquet(file)
    card = build(tmp_path, given | {"model": {"formula": "fico + local_unemployment_pct"}})
    folder = tmp_path / "files"
    loanscore.simulate(
        folder, vintages=["2005Q1"], loans_per_vintage=3_000, cutoff="2006-06", packing="text"
    )
    loans = loanscore.read_loans(folder)
    assert loans["first_payment_month"].max() > date(2006, 1, 1)
    ingest([folder], Workspace(tmp_path))
    monitor(card, settings=given)
    late = pl.col("month") >= date(2005, 7, 1)
    revised = table.with_columns(pl.col("unemployment_pct") + 5 * late)
    revised.write_parquet(file)
    found = monitor(card, settings=given)["2005Q1"]["mean_pd"]
    assert found == pytest.approx(card.predict(loans, settings=given).mean(), rel=1e-9)


def test_one_redated_loan_of_a_sampled_build_takes_no_others_with_it(model, monitor, tmp_path):
    loans = loanscore.read_loans(deliver(tmp_path, ["2005Q1"], "2006-06"))
    key = base64.b64encode(id_keys(loans["loan_id"][:1]).tobytes()).decode()
    fitted = model.fitted.model_copy(update={"keys": key, "thinned_buckets": tuple(range(14))})
    assert monitor(model.model_copy(update={"fitted": fitted}))["2005Q1"]["loans"] == len(loans) - 1
