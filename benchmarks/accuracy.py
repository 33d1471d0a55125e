"""Held-out KS, AUC and log-loss of the automatic scorecard and of two peers, on five real sets.

    uv run --group peers python benchmarks/accuracy.py DATA_FOLDER

Every method gets the same columns and the same five folds, and none is tuned.
"""

import argparse
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from optbinning import BinningProcess
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import loanscore

FOLDS = 5


def data_sets(folder):
    def read(name):
        return pl.read_csv(folder / name, infer_schema_length=None)

    yield "hmeq", read("credit/hmeq.csv").rename({"BAD": "y"})
    yield "german", read("credit/germancredit.csv").rename({"Default": "y"})
    heloc = read("credit/heloc_dataset_v1.csv")
    yield "heloc", heloc.select(pl.exclude("RiskPerformance"), y=pl.col("RiskPerformance") == "Bad")
    yield "accepts", read("credit/accepts.csv").drop("app_id", "weight").rename({"bad": "y"})
    is_late = ~pl.col("current_delinquency_status").is_in(["0", "1"])
    yield (
        "freddie2009",
        read("freddie/loans_2009_last_status.csv")
        .with_columns(y=is_late.any().over("loan_sequence_number"))
        .unique("loan_sequence_number", keep="first", maintain_order=True)
        .select(
            pl.col("credit_score").replace(9999, None),
            pl.col("original_cltv", "original_dti_ratio").replace(999, None),
            pl.col("first_time_homebuyer_flag").replace("9", None),
            *("original_upb", "original_int_rate", "property_state", "y"),
        ),
    )


def ours(train, test):
    every_column = {"model": {"preset": "ranking", "allow_prohibited": True}}
    return loanscore.build_scorecard(train, "y", settings=every_column).predict(test)


def optbinning(train, test):
    columns = train.drop("y")
    process = BinningProcess(
        columns.columns,
        categorical_variables=columns.select(pl.selectors.string()).columns,
        max_n_prebins=30,
        min_prebin_size=0.02,
        max_pvalue=0.10,
        selection_criteria={"iv": {"min": 0.01}},
    ).fit(columns.to_pandas(), train["y"].to_numpy())
    fitted, held_out = (
        process.transform(frame.drop("y").to_pandas(), metric_missing="empirical")
        for frame in (train, test)
    )
    logit = LogisticRegression(C=np.inf, max_iter=1000).fit(fitted, train["y"].to_numpy())
    return logit.predict_proba(held_out)[:, 1]


def boosted_trees(train, test):
    both = pl.concat([train, test]).drop("y").cast({pl.String: pl.Categorical}).to_pandas()
    loans = lightgbm.Dataset(both[: len(train)], train["y"].to_numpy(), free_raw_data=False)
    settings = {"objective": "binary", "num_leaves": 15, "learning_rate": 0.04, "verbose": -1}
    stop = lightgbm.early_stopping(50, verbose=False)
    rounds = len(lightgbm.cv(settings, loans, 3000, callbacks=[stop])["valid binary_logloss-mean"])
    return lightgbm.train(settings, loans, rounds).predict(both[len(train) :])


def measures(is_bad, risk):
    """By SciPy and scikit-learn, so that loanscore does not mark its own work."""
    ks = ks_2samp(risk[is_bad == 0], risk[is_bad == 1], alternative="greater", method="asymp")
    return ks.statistic, roc_auc_score(is_bad, risk), log_loss(is_bad, risk)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the folds")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    methods = {"loanscore": ours, "optbinning": optbinning, "LightGBM": boosted_trees}
    every_ks = {name: [] for name in methods}
    print(
        f"{'set':12} {'rows':>6} {'method':11} {'KS':>6} {'AUC':>6} {'log-loss':>8} {'s a fit':>8}"
    )
    for name, loans in data_sets(arguments.folder):
        loans = loans.cast({"y": pl.Int8})
        fold = np.random.default_rng(arguments.seed).permutation(len(loans)) % FOLDS
        splits = [(loans.filter(fold != k), loans.filter(fold == k)) for k in range(FOLDS)]
        for method, predict in methods.items():
            start = time.perf_counter()
            found = [measures(test["y"].to_numpy(), predict(train, test)) for train, test in splits]
            ks, auc, loss = np.mean(found, axis=0)
            seconds = (time.perf_counter() - start) / FOLDS
            every_ks[method].append(ks)
            print(
                f"{name:12} {len(loans):6} {method:11} {ks:6.3f} {auc:6.3f} {loss:8.4f} "
                f"{seconds:8.2f}"
            )
    for method, values in every_ks.items():
        print(f"Mean KS, {method}: {np.mean(values):.4f}")


if __name__ == "__main__":
    main()
