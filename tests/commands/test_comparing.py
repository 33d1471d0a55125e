"""Two models of tables without ids, the second with one more column, and so with other samples."""

import polars as pl
from planted import mortgages

from loanscore.sampling.keys import buckets, row_keys


def test_models_that_know_their_loans_differently_are_compared_on_loans_new_to_both(
    run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    wide = mortgages(3000).drop("loan_id")
    tables = {"narrow.csv": wide.drop("dti_pct"), "wide.csv": wide}
    for name, table in tables.items():
        table.write_csv(name)
        rival = run("build", name, "--target", "is_bad", "--formula", "fico + ltv_pct").model_id
    assert "--on" in run("models", rival, status=2).error

    narrow_holdout, wide_holdout = (buckets(row_keys(t)[0]) >= 14 for t in tables.values())
    compared = run("models", rival, "--on", "wide.csv")
    assert compared.loans == (narrow_holdout & wide_holdout).sum()
    assert not compared.stderr
    wide.with_columns(pl.col("fico") + 1).drop("dti_pct").write_csv("later.csv")
    assert f"{rival} was fitted on" in run("models", rival, "--on", "later.csv").stderr
