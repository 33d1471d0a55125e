"""A modeller's work on a lender's own tables, through the command line."""

import tomllib
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from pages import text_of
from planted import mortgages

import loanscore
from loanscore.conf.settings import Settings, load_settings

MARKUP = "<script>alert(1)</script> $x$"


def test_a_stata_file_is_built_on_and_a_second_one_validates_it(run, tmp_path):
    for name, seed in (("development", 1), ("later", 2)):
        loans = (
            mortgages(8000, seed)
            .drop("loan_id")
            .rename({"is_bad": "BAD_OVER_48_60", "fico": "credit_score"})
        )
        loans.to_pandas().to_stata(tmp_path / f"{name}.dta", write_index=False)
    built = run(
        "build", tmp_path / "development.dta", "--target", "BAD_OVER_48_60", "-w", tmp_path / "w"
    )
    assert built.samples["development"]["loans"] == pytest.approx(5600, abs=150)
    later = run("validate", tmp_path / "later.dta", "-w", tmp_path / "w")
    assert (later.verdict, later.samples["out_of_time"]["bads"]) == (
        "stable",
        loans["BAD_OVER_48_60"].sum(),
    )
    again = run("validate", tmp_path / "development.dta", "-w", tmp_path / "w")
    assert again.samples["out_of_time"] == built.samples["holdout"]
    assert not later.cautions and "not wholly on a later time" in again.stderr


def test_groups_constraints_and_a_refit_are_reported_and_users_text_stays_text(run, tmp_path):
    rng, loans = np.random.default_rng(0), mortgages(6000, 3)
    loans.with_columns(
        pl.col("purpose").replace({"C": "=1+1", "N": MARKUP}).alias(MARKUP),
        region=pl.Series(rng.choice(["north", MARKUP], 6000)),
        outcome=pl.col("is_bad").replace_strict({0: "paid", 1: "charged off"}),
        w=1.0 + (pl.col("is_bad") == 0),
    ).drop("purpose", "is_bad").write_excel(tmp_path / "book.xlsx")
    (tmp_path / "s.toml").write_text(
        '[variables.ltv_pct]\nuse = "out"\n[pricing]\nseverity = 0.4\n'
    )
    options = [
        "--target",
        "outcome",
        "--bad-value",
        "charged off",
        "--group",
        "region",
        "--weight",
        "w",
        "--refit-on-all",
    ]
    built = run(
        "build", tmp_path / "book.xlsx", *options, "-c", tmp_path / "s.toml", "-w", tmp_path / "w"
    )
    source, words = Path(built.report).read_text(), text_of(built.report)
    assert "<script" not in source and MARKUP in words
    assert (
        "Refitted on all labelled loans" in words and loanscore.load(built.model).fit.rows == 6000
    )
    assert "Scores, approvals and calibration by group" in words
    cost = words.split("ltv_pct forced out ")[1].split()
    assert float(cost[0]) < float(cost[1])
    exported = run("export", "--out", tmp_path / "card.xlsx", "-w", tmp_path / "w")
    cells = [cell for row in openpyxl.load_workbook(exported.spreadsheet)["Card"] for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}


def test_a_table_with_no_bads_is_refused_by_name(run, tmp_path):
    mortgages(200).with_columns(is_bad=0).write_csv(tmp_path / "clean.csv")
    failed = run(
        "build", tmp_path / "clean.csv", "--target", "is_bad", "-w", tmp_path / "w", status=2
    )
    assert "no bad loan" in failed.error and "clean.csv" in failed.error


def test_fit_prints_the_published_coefficients(run, case, tmp_path):
    given = case("admissions_logit")
    found = run("fit", given.path, "--formula", given.formula, "-w", tmp_path)
    assert {name: row["estimate"] for name, row in found.coefficients.items()} == given.near(
        given.expected["coef"]
    )
    assert found.log_likelihood == given.near(given.expected["loglik"])
    printed = run(
        "fit", given.path, "--formula", given.formula, "-w", tmp_path, as_json=False
    ).stdout
    assert "LR chi2(5)" in printed and "41.46" in printed and "-0.6754429" in printed


def test_score_keeps_every_row_in_order_and_counts_its_flags(run, tmp_path):
    loans = mortgages(3000)
    loanscore.build_scorecard(loans).save(tmp_path / "model.json")
    new = (
        loans.head(4)
        .drop("is_bad")
        .with_columns(
            loan_id=pl.Series(["007", "9", "007", "1"]), purpose=pl.Series(["P", "Z", "Z", "C"])
        )
    )
    new.write_csv(tmp_path / "new.csv", separator=";")
    found = run(
        "score",
        tmp_path / "new.csv",
        "--model",
        tmp_path / "model.json",
        "--out",
        tmp_path / "out.csv",
        "-w",
        tmp_path / "w",
    )
    assert found.flags == {"purpose: unseen level": 2}
    assert pl.read_csv(tmp_path / "out.csv", infer_schema=False)["loan_id"].to_list() == [
        "007",
        "9",
        "007",
        "1",
    ]


def test_init_writes_every_default_and_never_overwrites(run, tmp_path):
    path = tmp_path / "loanscore.toml"
    run("init", path)
    lines = path.read_text().splitlines()
    live = [
        line.removeprefix("# ")
        for line in lines
        if not line.startswith("##") and not line.endswith("...")
    ][1:]
    assert load_settings(tomllib.loads("\n".join(live))).model_dump(
        exclude={"variables"}
    ) == Settings().model_dump(exclude={"variables"})
    assert "exists already" in run("init", path, status=2).error
