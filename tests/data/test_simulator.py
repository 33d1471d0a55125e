import gzip
import zipfile
from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from scipy.special import logit
from scipy.stats import chi2, ks_2samp

from loanscore.data.labels import read_loans
from loanscore.data.simulator import LAYOUTS, simulate, simulate_loans
from loanscore.errors import InputError
from loanscore.schemas.fields import catalogue

WIDTHS = {
    "freddie": {"orig_2007Q1.txt": 31, "perf_2007Q1.txt": 35},
    "freddie-2025": {"historical_data_2007Q1.txt": 32, "historical_data_time_2007Q1.txt": 32},
    "freddie-2022": {"historical_data_2007Q1.txt": 31, "historical_data_time_2007Q1.txt": 32},
    "freddie-2021": {"historical_data_2007Q1.txt": 31, "historical_data_time_2007Q1.txt": 30},
    "freddie-2019": {"historical_data1_Q12007.txt": 27, "historical_data1_time_Q12007.txt": 26},
    "freddie-2017": {"historical_data1_Q12007.txt": 26, "historical_data1_time_Q12007.txt": 23},
    "freddie-2016": {"historical_data1_Q12007.txt": 25, "historical_data1_time_Q12007.txt": 22},
    "fannie": {"2007Q1.csv": 110, "2007Q2.csv": 110},
    "fannie-2019": {
        "Acquisition_2007Q1.txt": 25,
        "Performance_2007Q1.txt": 31,
        "Acquisition_2007Q2.txt": 25,
        "Performance_2007Q2.txt": 31,
    },
}


def rows(path):
    """Each line's fields, counted from 1 as in the agencies' guides."""
    return [[None, *line.split("|")] for line in path.read_text().splitlines()]


def freddie_month(text):
    return 12 * int(text[:4]) + int(text[4:])


def fannie_month(text):
    return 12 * int(text[-4:]) + int(text[:2])


def loan_months(paths, layout):
    """Loan id, first payment, month, status, ending, and whether the month is excused."""
    if layout == "fannie":
        for r in (r for path in paths for r in rows(path)):
            yield r[2], fannie_month(r[15]), fannie_month(r[3]), r[40], r[44], r[102] == "F"
        return
    for origination, performance in zip(paths[::2], paths[1::2], strict=True):
        if layout == "fannie-2019":
            first = {r[1]: fannie_month(r[8]) for r in rows(origination)}
            for r in rows(performance):
                yield r[1], first[r[1]], fannie_month(r[2]), r[11], r[13], False
        else:
            first = {r[20]: freddie_month(r[2]) for r in rows(origination)}
            for r in rows(performance):
                excused = bool({"Y", "F"} & set(r[29:31]))
                yield r[1], first[r[1]], freddie_month(r[2]), r[4], r[9], excused


def labels_from(paths, layout, count_forbearance=False):
    months = list(loan_months(paths, layout))
    cutoff = max(month for _, _, month, *_ in months)
    labels, seen_through = {}, set()
    for loan, first, month, status, ending, excused in months:
        late = status.isdigit() and int(status) >= 2 and (count_forbearance or not excused)
        bad = late or status in ("R", "RA") or ending in ("02", "03", "09", "15")
        if first + 47 > cutoff:
            labels[loan] = None
        else:
            labels[loan] = int(labels.get(loan) or (bad and month - first < 48))
        if ending or month - first >= 47:
            seen_through.add(loan)
    return {loan: bad if bad or loan in seen_through else None for loan, bad in labels.items()}


def ks(score, is_bad):
    return ks_2samp(score.filter(is_bad == 1), score.filter(is_bad == 0), method="asymp").statistic


@pytest.fixture(scope="module")
def bust(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bust")
    paths = simulate(
        folder, vintages=["2007Q1"], loans_per_vintage=5200, cutoff="2015-12", packing="text"
    )
    histories = defaultdict(list)
    for row in rows(paths[1]):
        histories[row[1]].append(row)
    return paths, {row[20]: row for row in rows(paths[0])}, histories


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_has_its_names_widths_and_the_true_labels(tmp_path, layout):
    request = {"vintages": ["2007Q1"], "loans_per_vintage": 600, "cutoff": "2011-03"}
    paths = simulate(tmp_path, layout=layout, packing="text", **request)
    widths = {path.name: {len(row) - 1 for row in rows(path)} for path in paths}
    assert widths == {name: {width} for name, width in WIDTHS[layout].items()}
    truth = simulate_loans(layout=layout, **request)
    assert set(truth["is_bad"]) == {0, 1, None}
    assert labels_from(paths, layout) == dict(truth.select("loan_id", "is_bad").rows())
    assert set(truth["loan_id"].str.len_chars()) == {12}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_agency_reader_gets_the_same_loans_back(tmp_path, layout):
    request = {"vintages": ["2007Q1"], "loans_per_vintage": 600, "cutoff": "2011-03"}
    paths = simulate(tmp_path, layout=layout, **request)
    shared = pl.col(
        *("loan_id", "vintage", "first_payment_month", "fico", "ltv_pct", "cltv_pct", "dti_pct"),
        *("mi_pct", "note_rate_pct", "original_balance_usd", "term_months", "borrowers"),
        *("purpose", "occupancy", "state", "zip3", "seller", "is_bad"),
    )
    assert_frame_equal(
        read_loans(*paths).select(shared).sort("loan_id"),
        simulate_loans(layout=layout, **request).select(shared),
        check_dtypes=False,
    )


@pytest.mark.parametrize("layout", ["freddie", "fannie"])
def test_forbearance_does_not_make_a_loan_bad(tmp_path, layout):
    request = {"vintages": ["2017Q1"], "loans_per_vintage": 1000, "cutoff": "2021-12"}
    paths = simulate(tmp_path, layout=layout, packing="text", **request)
    truth = simulate_loans(layout=layout, **request)
    assert labels_from(paths, layout) == dict(truth.select("loan_id", "is_bad").rows())
    counted = labels_from(paths, layout, count_forbearance=True)
    assert sum(filter(None, counted.values())) > 2 * truth["is_bad"].sum()


def test_files_hold_the_frames_loans(bust):
    paths, originations, histories = bust
    truth = simulate_loans(["2007Q1"], 5200, cutoff="2015-12")
    assert list(originations) == list(histories) == truth["loan_id"].to_list()
    for loan in truth.iter_rows(named=True):
        row = originations[loan["loan_id"]]
        assert (int(row[1]), int(row[10])) == (loan["fico"] or 9999, loan["dti_pct"] or 999)
        assert (int(row[12]), float(row[13])) == (loan["ltv_pct"], loan["note_rate_pct"])
        assert (row[2], row[19]) == (f"{loan['first_payment_month']:%Y%m}", loan["zip3"])
        assert row[24].startswith("SYNTHETIC")
    assert "synthetic" in (paths[0].parent / "README.txt").read_text()


def test_histories_have_the_quirks_of_real_ones(bust):
    _, originations, histories = bust
    seen = Counter()
    for loan, history in histories.items():
        first, last = freddie_month(originations[loan][2]), history[-1]
        months = [freddie_month(row[2]) for row in history]
        behind = [int(row[4]) for row in history if row[4].isdigit()]
        assert months == sorted(set(months))
        assert not any(row[9] for row in history[:-1])
        for month, row in zip(months, history, strict=True):
            assert (int(row[5]) == month - first + 1) == (row[8] == "")
            assert int(row[5]) > 6 or row[8] or float(row[3]) % 1000 == 0
        seen[last[9]] += 1
        seen["gap"] += len(months) <= months[-1] - months[0]
        seen["jump"] += any(np.diff(behind) > 2)
        seen["cure"] += any(np.diff(behind) < -1) and not last[8]
        seen["modified"] += last[8] == "P"
        seen["unknown status"] += any(row[4] == "XX" for row in history)
        seen["late first payment"] += first > freddie_month("200708")
        seen["late start"] += months[0] > first + 1
        seen["delinquent payoff"] += last[9] == "01" and behind[-1] >= 2
        seen["current short sale"] += last[9] == "03" and behind[-1] == 0
    assert set(seen) >= {"", "01", "02", "03", "09", "15", "16", "96"}
    assert min(seen.values()) > 0, seen


def test_losses_add_up(bust):
    sold = [history[-1] for history in bust[2].values() if history[-1][22]]
    for row in sold:
        parts = sum(float(row[position]) for position in (27, 15, 28, 17, 14, 16))
        assert float(row[22]) == pytest.approx(parts, abs=0.02)
        assert float(row[17]) == pytest.approx(sum(map(float, row[18:22])), abs=0.02)
        assert float(row[15]) < 0
    assert 0.25 < sum(float(row[22]) for row in sold) / sum(float(row[27]) for row in sold) < 0.6


def test_a_loan_that_is_never_late_follows_its_schedule(bust):
    _, originations, histories = bust
    punctual = [h for h in histories.values() if len(h) > 60 and {r[4] for r in h} == {"00"}]
    assert len(punctual) > 100
    for history in punctual:
        loan, row = originations[history[0][1]], history[50]
        growth, term = 1 + float(loan[13]) / 1200, int(loan[22])
        share = (growth**term - growth ** int(row[5])) / (growth**term - 1)
        assert float(row[3]) == pytest.approx(float(loan[11]) * share, abs=0.01)


def test_a_later_release_of_more_vintages_extends_the_same_histories(tmp_path):
    request = {"loans_per_vintage": 300, "packing": "text"}
    _, early = simulate(tmp_path / "a", vintages=["2006Q2"], cutoff="2006-12", **request)
    *_, late = simulate(tmp_path / "b", vintages=["2006Q1", "2006Q2"], cutoff="2010-06", **request)
    assert rows(early) == [row for row in rows(late) if row[2] <= "200612"]
    together = simulate_loans(["2005Q1", "2006Q2"], 300)
    assert_frame_equal(together.filter(vintage="2006Q2"), simulate_loans(["2006Q2"], 300))
    assert not together.equals(simulate_loans(["2005Q1", "2006Q2"], 300, seed=1))


def test_packings_hold_the_same_bytes_and_repeat_exactly(tmp_path):
    def written(folder, packing):
        return simulate(
            tmp_path / folder, vintages=["2008Q1"], loans_per_vintage=50, packing=packing
        )

    texts = [path.read_bytes() for path in written("a", "text")]
    assert [gzip.decompress(path.read_bytes()) for path in written("a", "gzip")] == texts
    (path,) = written("a", "zip")
    with zipfile.ZipFile(path) as archive:
        assert [archive.read(name) for name in archive.namelist()] == texts
    assert path.name == "historical_data_2008Q1.zip"
    assert path.read_bytes() == written("b", "zip")[0].read_bytes()


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "historical_data_2005Q2.zip").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        simulate(tmp_path, vintages=["2005Q1", "2005Q2"], loans_per_vintage=10)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"vintages": ["2005Q5"]}, "not a vintage"),
        ({"vintages": []}, "at least one"),
        ({"vintages": ["2014Q1"]}, "after the cut-off"),
        ({"cutoff": "March"}, "not a month"),
        ({"layout": "ginnie"}, "Unknown layout"),
        ({"packing": "tar"}, "Unknown packing"),
        ({"loans_per_vintage": 0}, "holds 1 to"),
    ],
)
def test_bad_requests(tmp_path, request_, message):
    with pytest.raises(InputError, match=message):
        simulate(tmp_path, **request_)


def test_true_pd_is_calibrated():
    loans = simulate_loans(["2004Q1", "2007Q1", "2011Q1"], 30_000, cutoff="2020-12")
    band = 10 * (pl.col("true_pd").rank().over("vintage") - 1) // 30_000
    cells = loans.group_by("vintage", band).agg(
        error=(pl.col("is_bad") - pl.col("true_pd")).sum(),
        variance=(pl.col("true_pd") * (1 - pl.col("true_pd"))).sum(),
    )
    assert chi2.sf((cells["error"] ** 2 / cells["variance"]).sum(), len(cells)) > 0.001
    rates = dict(loans.group_by("vintage").agg(pl.col("true_pd").mean()).rows())
    assert 0.04 < rates["2004Q1"] < 0.05
    assert rates["2007Q1"] > 0.1
    assert 0.007 < rates["2011Q1"] < 0.015


def test_slopes_hold_through_2006q2_and_then_the_ranking_decays():
    def design(loans):
        return loans.select(
            pl.col("fico").fill_null(680) / 50, pl.col("ltv_pct") / 10, pl.col("borrowers"), one=1
        ).to_numpy()

    calm, boom, loose = (simulate_loans([v], 30_000) for v in ("2003Q2", "2006Q2", "2007Q2"))
    fits = [sm.OLS(logit(v["true_pd"].to_numpy()), design(v)).fit() for v in (calm, boom)]
    np.testing.assert_allclose(fits[0].params[:3], fits[1].params[:3], rtol=0.04)
    calm_ks, loose_ks = (
        ks(pl.Series(fits[0].predict(design(v))), v["is_bad"]) for v in (calm, loose)
    )
    assert loose_ks < calm_ks - 0.1
    assert 0.45 < ks(calm["true_pd"], calm["is_bad"]) < 0.53
    pocket = (pl.col("channel") == "B") & (pl.col("ltv_pct") < 60)
    assert loose.filter(pocket)["is_bad"].mean() > 3 * boom.filter(pocket)["is_bad"].mean()
    assert loose["fico"].mean() < boom["fico"].mean() - 10


def test_the_population_looks_like_an_agency_book():
    loans = simulate_loans(["2005Q1", "2010Q1"], 5000)
    for name in set(loans.columns) - {"is_bad", "true_pd"}:
        field, values = catalogue()[name], loans[name].drop_nulls()
        assert not field.plausible or values.is_between(*field.plausible).all()
        assert not field.levels or set(values) <= set(field.levels)
    relief = loans.filter(relief_refinance="Y")
    assert set(relief["vintage"]) == {"2010Q1"}
    assert relief["dti_pct"].is_null().all()
    ordinary = loans.filter(relief_refinance="N")
    assert ((ordinary["ltv_pct"] > 80) == (ordinary["mi_pct"] > 0)).all()
    assert (loans["cltv_pct"] >= loans["ltv_pct"]).all()
    assert 0.2 < (ordinary["ltv_pct"] == 80).mean() < 0.35
    assert ordinary.select(pl.corr("fico", "ltv_pct")).item() < -0.1
