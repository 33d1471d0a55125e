"""Every target and field, worked out again in plain Python from the publishers' own text."""

import csv
from collections import defaultdict
from datetime import date
from statistics import fmean, geometric_mean

import pandas
import pytest

from loanscore.conf.panel import PanelSettings
from loanscore.data.ingest import ingest
from loanscore.data.macro import read_macro
from loanscore.sampling.panel.drawing import Panel
from loanscore.sampling.panel.histories import Portfolio
from loanscore.schemas.macro import STATE_OF_FIPS
from loanscore.schemas.panel_fields import panel_fields
from loanscore.workspace import Workspace

REAL_FILES = (
    "hpi_3digit_zip_resaved.csv", "HPI_AT_state.csv", "MORTGAGE30US_2024.csv", "MORTGAGE15US.csv",
    "DGS10.csv", "ststdsadata.xlsx", "fannie_foreclosure_days.csv",
)  # fmt: skip
BASE = 2020 * 12 + 1
SHARES = (10, 25, 50, 75, 90)
OF_THE_DRAW = {"as_of_month", "target_month", "bucket", "sample", "weight"}
OF_THE_DRAW |= {"pass_1_rate", "pass_2_rate"}


def month_of(text):
    return int(text[-4:]) * 12 + int(text[:2])


def number(text):
    return float(text) if text.strip() else None


def rows_of(path, delimiter=","):
    return list(csv.reader(path.read_text().splitlines(), delimiter=delimiter))


@pytest.fixture(scope="module")
def loans(real_data):
    """By id: the loan's terms, and its months. Positions are those of Fannie Mae's layouts."""
    folder, found = real_data / "fannie", {}

    def add(key, terms, when, *, rate, balance, status, modified, code, proceeds, msa):
        names = ("rate", "amount", "term", "made", "first", "ltv", "cltv", "borrowers")
        loan = found.setdefault(key, {"months": {}, "msa": msa})
        loan |= dict(zip((*names, "state", "zip3", "penalty"), terms, strict=True))
        loan |= {n: month_of(loan[n]) if n in ("made", "first") else number(loan[n]) for n in names}
        loan["zip3"] = loan["zip3"].removesuffix(".0").zfill(3)
        loan["months"][month_of(when)] = {
            "rate": number(rate),
            "balance": number(balance),
            "behind": int(status) if status.isdigit() else None,
            "modified": modified == "Y",
            "code": code and int(float(code)),
            "proceeds": number(proceeds),
        }

    acquired = {row[0]: row for row in rows_of(folder / "Acquisition_2007Q3.txt", "|")}
    for r in rows_of(folder / "Performance_2007Q3.txt", "|"):
        a = acquired[r[0]]
        add(r[0], [*a[3:11], a[18], a[19], None], r[1], rate=r[3], balance=r[4], status=r[10],
            modified=r[11], code=r[12], proceeds=r[22], msa=r[9].removesuffix(".0"))  # fmt: skip
    for r in rows_of(folder / "sf-loan-performance-data-sample.csv", "|")[1:]:
        terms = [r[7], r[9], r[12], r[13], r[14], *r[19:22], r[30], r[32], r[35]]
        add(r[1], terms, r[2], rate=r[8], balance=r[11], status=r[39], modified=r[41],
            code=r[43], proceeds=r[58], msa=r[31])  # fmt: skip
    return found


@pytest.fixture(scope="module")
def made_up(loans):
    """Synthetic metro jobs and incomes, for every other area so that the rest fall back."""
    metros = sorted({loan["msa"] for loan in loans.values() if int(loan["msa"])})[::2]
    zips = sorted({loan["zip3"] for loan in loans.values()})[::2]
    series = defaultdict(dict)
    for month in range(2005 * 12 + 1, 2021 * 12 + 1):
        for msa in metros:
            series["unemployment_pct"][msa, month] = 3 + (int(msa) + month) % 70 / 10
            series["labour_force"][msa, month] = int(msa) * 10 + 37 * month
        for area in [*zips, "US"]:
            for share in SHARES:
                income = share * (700 + int(area.replace("US", "5"))) + month
                series[f"income_p{share}_usd"][area, month] = income
    return series


@pytest.fixture(scope="module")
def series(real_data, made_up):
    """By series, then by area and month."""
    folder, found = real_data / "macro", defaultdict(dict, {k: dict(v) for k, v in made_up.items()})
    quarters = rows_of(folder / REAL_FILES[0])[1:] + rows_of(folder / REAL_FILES[1])
    for area, year, quarter, index in quarters:
        for step in (-2, -1, 0):
            month = int(year) * 12 + int(quarter) * 3 + step
            found["house_price_index"][area.zfill(3) if area.isdigit() else area, month] = number(
                index
            )
    names = ("mortgage_rate_30_pct", "mortgage_rate_15_pct", "treasury_10_pct")
    for name, file in zip(names, REAL_FILES[2:5], strict=True):
        days = defaultdict(list)
        for day, value in rows_of(folder / file)[1:]:
            days["US", int(day[:4]) * 12 + int(day[5:7])] += [float(value)] if value != "." else []
        found[name] = {key: sum(values) / len(values) for key, values in days.items()}
    sheet = pandas.read_excel(folder / REAL_FILES[5], dtype=str)
    for fips, area, year, month, _, force, *_, rate in sheet.itertuples(index=False):
        if area not in ("Los Angeles County", "New York city"):
            key = STATE_OF_FIPS[int(fips)], int(year) * 12 + int(month)
            found["unemployment_pct"][key], found["labour_force"][key] = float(rate), float(force)
    # Puerto Rico is in neither table of states.
    states = [state for state in STATE_OF_FIPS.values() if state not in ("PR", "GU", "VI")]
    for month in range(2004 * 12, 2021 * 12):
        prices, rates, forces = (
            [found[name][state, month] for state in states]
            for name in ("house_price_index", "unemployment_pct", "labour_force")
        )
        found["house_price_index"]["US", month] = geometric_mean(prices)
        found["unemployment_pct"]["US", month] = fmean(rates, forces)
        found["labour_force"]["US", month] = sum(forces)
    found["rules"] = {state: rest for state, *rest in rows_of(folder / REAL_FILES[6])}
    return found


@pytest.fixture(scope="module")
def draw(real_data, made_up, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    lines = ["series_id                     \tyear\tperiod\t       value\tfootnote_codes"]
    for name, measure in (("unemployment_pct", "03"), ("labour_force", "06")):
        for (msa, month), value in made_up[name].items():
            year, period = divmod(month - 1, 12)
            lines.append(f"LAUMT01{msa}000000{measure}   \t{year}\tM{period + 1:02}\t  {value}\t")
    (folder / "synthetic.la.data.60.Metro").write_text("\n".join(lines))
    names = [f"income_p{share}_usd" for share in SHARES]
    lines = [",".join(["month", "zip3", *names])]
    for area, month in made_up[names[0]]:
        when = f"{(month - 1) // 12}-{(month - 1) % 12 + 1:02}"
        values = (str(made_up[name][area, month]) for name in names)
        lines.append(",".join([when, area.replace("US", ""), *values]))
    (folder / "synthetic-income.csv").write_text("\n".join(lines))
    macro = read_macro([folder, *(real_data / "macro" / name for name in REAL_FILES)])
    ingest([real_data / "fannie"], Workspace(folder / "workspace"))
    portfolio = Portfolio.of(Workspace(folder / "workspace"))
    return lambda **settings: Panel(portfolio, macro, PanelSettings(**settings)).collect()


def annuity(balance, rate, months):
    return balance * rate / 1200 / (1 - (1 + rate / 1200) ** -max(months, 1))


def paid_down(balance, rate, payment, months):
    for _ in range(months):
        balance = max(balance * (1 + rate / 1200) - payment, 0)
    return balance


def by_hand(loan, series, as_of, target, is_window):
    months, now, term = loan["months"], loan["months"][as_of], loan["term"]
    age, ahead = as_of - loan["first"] + 1, target - as_of
    dates = {"first_payment": loan["first"], "as_of": as_of, "future": target, "january_2020": BASE}
    areas = [loan["zip3"], loan["msa"], loan["state"], "US"]

    def at(name, month):
        return next(series[name][a, month] for a in areas if (a, month) in series[name])

    def market(month):
        short = min(max((360 - term) / 180, 0), 1)
        thirty, fifteen = (at(f"mortgage_rate_{years}_pct", month) for years in (30, 15))
        return short * fifteen + (1 - short) * thirty

    def value(month):
        growth = at("house_price_index", month) / at("house_price_index", loan["first"])
        return loan["amount"] / loan["ltv"] * 100 * growth

    def price_growth(month):
        return 100 * (at("house_price_index", month) / at("house_price_index", month - 24) - 1)

    scheduled = annuity(loan["amount"], loan["rate"], term)
    balance = now["balance"] or paid_down(loan["amount"], loan["rate"], scheduled, age)
    payment = annuity(balance, now["rate"], term - age)
    expected = paid_down(balance, now["rate"], payment, ahead)
    then_rate = now["rate"] if is_window else months[target]["rate"] or now["rate"]
    then_payment = annuity(expected, then_rate, term - age - ahead)
    refinanced = annuity(expected, market(target), term - age - ahead)
    year = [months[m]["behind"] or 0 for m in range(as_of - 12, as_of) if m in months]
    modified = min((m for m, row in months.items() if row["modified"]), default=99_999)
    method, days = series["rules"][loan["state"]]
    labour = at("labour_force", target) / at("labour_force", loan["first"]) - 1
    fields = {f"{p}_{n}": at(n, m) for n in series if n != "rules" for p, m in dates.items()}
    fields |= {f"{p}_property_value_usd": value(dates[p]) for p in list(dates)[1:]} | {
        "original_property_value_usd": value(loan["first"]),
        "has_second_lien": loan["cltv"] > loan["ltv"],
        "has_coborrower": loan["borrowers"] > 1,
        "metro_or_state": loan["msa"] if int(loan["msa"]) else loan["state"],
        "foreclosure_days": int(days),
        "is_judicial": method == "judicial",
        "rate_spread_pct": loan["rate"] - market(loan["made"] - 1),
        "local_unemployment_pct": at("unemployment_pct", loan["made"] - 3),
        "house_price_growth_pct": price_growth(loan["made"] - 5),
        "first_payment_spread_pct": loan["rate"] - market(loan["first"]),
        "as_of_age_months": age,
        "as_of_remaining_months": term - age,
        "as_of_balance_usd": balance,
        "as_of_balance_is_scheduled": not now["balance"],
        "as_of_rate_pct": now["rate"],
        "as_of_payment_usd": payment,
        "as_of_months_delinquent": now["behind"],
        "as_of_worst_delinquency": min(max(year, default=0), 6),
        "as_of_times_30_days": year.count(1),
        "as_of_times_60_days": year.count(2),
        "as_of_times_90_days": sum(behind >= 3 for behind in year),
        "as_of_months_current": min(
            sum(r["behind"] == 0 for m, r in months.items() if m < as_of), 36
        ),
        "as_of_is_modified": modified <= as_of,
        "as_of_is_on_plan": False,
        "as_of_ltv_pct": 100 * balance / value(as_of),
        "as_of_rate_gap_pct": now["rate"] - market(as_of),
        "months_ahead": ahead,
        "future_age_months": age + ahead,
        "future_remaining_months": term - age - ahead,
        "future_balance_usd": expected,
        "future_payment_usd": then_payment,
        "future_max_delinquency": min(now["behind"] + ahead, 12),
        "future_has_penalty": age + ahead <= 36 and loan["penalty"] and loan["penalty"] == "Y",
        "future_is_pandemic": BASE + 3 <= target <= BASE + 27,
        "future_foreclosure_time": min(30 * (now["behind"] + ahead) / int(days), 1.5),
        "future_ltv_pct": 100 * expected / value(target),
        "future_house_price_change_pct": 100 * (value(target) / value(loan["first"]) - 1),
        "future_house_price_growth_pct": price_growth(target),
        "future_unemployment_change_pct": at("unemployment_pct", target)
        - at("unemployment_pct", target - 24),
        "future_labour_growth_pct": 1200 * labour / (target - loan["first"])
        if target > loan["first"]
        else None,
        "future_market_rate_pct": market(target),
        "future_rate_gap_pct": now["rate"] - market(target),
        "future_refinanced_payment_usd": refinanced,
        "future_refinance_saving_usd": 12 * (then_payment - refinanced),
        "future_payment_to_income_pct": min(
            1200 * then_payment / at("income_p50_usd", target), 100
        ),
    }
    if is_window:
        seen = [months[m] for m in range(as_of + 1, target + 1) if m in months]
        return fields | {
            "target_prepaid": int(any(row["code"] == 1 for row in seen)),
            "target_defaulted": int(any(row["code"] in (2, 3, 9, 15) for row in seen)),
            "target_120_days": int(any((row["behind"] or 0) >= 4 for row in seen)),
            "target_modified": int(as_of < modified <= target),
        }
    then = months[target]
    behind = None if then["behind"] is None else min(then["behind"], 12)
    return fields | {
        "target_status": {"": behind, 1: 13, 3: 14, 9: 14, 6: 15}[then["code"]],
        "target_months_delinquent": behind,
        "target_ended": int(then["code"] in (1, 3, 9)),
        "target_modified": int(modified <= target),
        "target_assisted": int(modified <= target),
        "target_short_sale": int(then["code"] == 3),
        "target_net_proceeds": then["proceeds"] and then["proceeds"] / value(target),
    }


def count(day: date):
    return day.year * 12 + day.month


@pytest.mark.parametrize(
    "settings",
    [{"strata": ["target_status"]}, {"window_months": 24, "strata": ["target_120_days"]}],
    ids=["month", "window"],
)
def test_every_field_matches_a_calculation_by_hand(draw, loans, series, settings):
    panel = draw(rows=800, as_of_rows=20_000, **settings)
    for row in panel.iter_rows(named=True):
        months = count(row["as_of_month"]), count(row["target_month"])
        expected = by_hand(loans[row["loan_id"]], series, *months, "window_months" in settings)
        assert {name: row[name] for name in expected} == {
            name: pytest.approx(value, rel=1e-9, abs=1e-6) if isinstance(value, float) else value
            for name, value in expected.items()
        }
    # The loss is the lake's own, and is tested with the labels.
    added = set(panel.columns) & set(panel_fields())
    assert added - OF_THE_DRAW - {"target_loss_usd"} == set(expected)
    assert all(
        panel[name].drop_nulls().n_unique() > 1 for name in expected if name[:7] == "target_"
    )
    assert 0 < panel["as_of_balance_is_scheduled"].mean() < 0.5


def test_windows_are_all_those_that_the_real_histories_cover(draw, loans):
    expected = set()
    for key, loan in loans.items():
        last = max(loan["months"])
        cutoff = 2020 * 12 + 6 if loan["penalty"] else 2017 * 12 + 12
        known_until = cutoff if loan["months"][last]["code"] else last
        expected |= {
            (key, month)
            for month, row in loan["months"].items()
            if row["behind"] is not None and not row["code"] and month + 24 <= known_until
        }
    panel = draw(rows=50_000, window_months=24, fields=["fico"])
    assert {(key, count(day)) for key, day in panel["loan_id", "as_of_month"].rows()} == expected
    assert set(panel["weight"]) == {1.0}
