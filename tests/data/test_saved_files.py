"""Agency files, a lender's book, macro files and settings, saved again as people save them."""

import re
import tomllib
from datetime import date
from importlib.resources import files

import pandas
import polars as pl
import pytest
from agency_files import Loan, labelled, origination_lines, performance_lines, store, write_lines
from planted import mortgages
from polars.testing import assert_frame_equal

import loanscore
from loanscore.conf.settings import Settings, load_settings
from loanscore.conf.table_files import TableOptions
from loanscore.conf.template import settings_template
from loanscore.data.agency.originations import iter_originations
from loanscore.data.book.reading import convert_table
from loanscore.data.macro import read_macro
from loanscore.data.tables import as_frame, read_table
from loanscore.errors import InputError
from loanscore.scorecard import screening
from loanscore.workspace import Workspace


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="a.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return saved


@pytest.mark.parametrize(
    "text",
    [
        '"n";"note"\n"1";"a\tb"\n"2";"c"\n',
        "n,note,x,y\n1,a\tb,0,0\n2,c,0,0\n",
        'n, note\n1, "a\tb"\n2, "c"\n',
        'n,note\r1,"a\tb"\r2,c\r\x1a',
    ],
    ids=["all quoted", "a tab in a cell", "a space before a quote", "old line ends"],
)
def test_what_is_in_a_cell_does_not_change_the_delimiter(saved, text):
    assert read_table(saved(text), columns=["n", "note"]).rows() == [(1, "a\tb"), (2, "c")]


def test_short_rows_are_read_only_when_the_settings_allow_them(saved):
    path = saved("a,b,c\n1,2,3\n4\n\n5,6,7\n8,9\n")
    with pytest.raises(InputError, match=r"row 3 has 1 fields.*short_rows"):
        read_table(path)
    table = read_table(path, TableOptions(short_rows=True))
    assert table.rows() == [(1, 2, 3), (4, None, None), (5, 6, 7), (8, 9, None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("loan_id,x\nA,1\nTotal,1\n,\nSource: core system,\n", "row 3 starts with 'Total'"),
        ("Loan ID,x\n7,1\n1.23457E+11,2\n", "row 3.*a spreadsheet has rounded"),
    ],
)
def test_what_a_spreadsheet_adds_or_loses_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text))


def test_a_tables_date_may_be_a_day_number():
    loans = mortgages(2000).with_columns(booked=pl.Series([38400, 38500] * 1000))
    built = loanscore.build_scorecard(loans, settings={"table": {"date": "booked"}})
    assert built.fitted.vintages == ("2005Q1", "2005Q2")  # 17 February and 28 May


def test_an_open_quote_is_found_far_below_the_header(saved):
    rows = [f"{number},note" for number in range(200)]
    rows[150] = '150,"open'
    with pytest.raises(InputError, match="row 152 is malformed"):
        read_table(saved("\n".join(["n,note", *rows])))


@pytest.mark.parametrize(
    ("name", "numbers", "expected"),
    [
        ("Origination Date", [45322, 36526], [date(2024, 1, 31), date(2000, 1, 1)]),
        ("booked", [45322.75, None], [date(2024, 1, 31), None]),
        ("income", [45322, 36526], None),
        ("booked", [42005, 52005], None),  # April and May 2005, as Fannie Mae writes them
        ("booked", [50115, 61231], None),  # or 15 January 2005 and 31 December 2006
        ("booked", [20089, 23406], None),  # 2015 and 2024, as SAS counts days
        ("booked", [200501, 200502], None),
    ],
)
def test_a_day_number_is_a_date_where_it_can_be_nothing_else(saved, name, numbers, expected):
    frame, options = pl.DataFrame({name: numbers, "x": 1}), TableOptions(date_columns=["Booked"])
    for table in (as_frame(frame, options), read_table(saved(frame.write_csv()), options)):
        assert table[name].to_list() == (expected or numbers)


@pytest.fixture(scope="module")
def card():
    return loanscore.fit("is_bad ~ fico + ltv_pct + purpose", mortgages(1500))


def test_an_infinity_is_refused_in_fitting_and_flagged_in_scoring(card, saved):
    loans = mortgages(40, 1)
    spoilt = loans.with_columns(loans["ltv_pct"].clone().scatter(3, float("inf")))
    blank = loans.with_columns(loans["ltv_pct"].clone().scatter(3, None))
    for data in (spoilt, saved(spoilt.write_csv())):
        scores = card.score(data)
        assert scores["flags"][3] == "ltv_pct: implausible"
        assert scores["pd"].to_list() == card.predict(blank).tolist()
        with pytest.raises(InputError, match=r"'ltv_pct', row \d, 'inf' is not finite"):
            loanscore.fit("is_bad ~ ltv_pct", data)


def test_a_continental_file_with_other_headers_is_fitted_and_scored_alike(card, saved):
    loans = mortgages(1500).rename({"fico": " FICO", "ltv_pct": "Ltv Pct", "is_bad": "Is Bad"})
    text = loans.write_csv(separator=";", decimal_comma=True, null_value="#N/A")
    path = saved("\ufeff" + f"Book;;;;;\n;;;;;\n{text}\n".replace("\n", "\r\n"))
    assert_frame_equal(card.score(path), card.score(mortgages(1500)), check_exact=True)
    again = loanscore.fit("is_bad ~ fico + ltv_pct + purpose", path)
    assert again.equation.coefficients == pytest.approx(card.equation.coefficients, rel=1e-9)


def test_a_column_taken_out_of_a_formula_must_exist_in_some_spelling():
    loans = mortgages(500).drop("loan_id", "dti_pct", "purpose")
    assert loanscore.fit("IS_BAD ~ . - FICO", loans).equation.labels == ["Intercept", "ltv_pct"]
    with pytest.raises(InputError, match="Did you mean 'fico'"):
        loanscore.fit("is_bad ~ . - fcio", loans)


@pytest.mark.parametrize(
    ("name", "is_leak"),
    [
        *((name, True) for name in ("predicted_loss", "NetLossAmt", "ChargeOffDate", "recoveries")),
        *((name, False) for name in ("prior_net_loss", "job_loss", "num_chargeoffs", "DELINQ")),
    ],
)
def test_a_name_that_tells_of_the_loans_result_is_a_leak(name, is_leak):
    found = screening.by_name(name, Settings().model)
    assert (found and found.cause) == ("leak" if is_leak else None)


def with_header(lines):
    return [",".join(f"field{n}" for n in range(lines[0].count(",") + 1)), *lines]


def grouped(line, mark):
    """As a spreadsheet does to every number, months and area codes included."""
    return re.sub(r"(?<=\|)([1-9]\d\d?\d?)(?=\d{3}\b)", rf"\1{mark}", line)


SAVED_AGAIN = {
    "continental": lambda lines: [x.replace("|", ";").replace(".", ",") for x in lines],
    "closing separator": lambda lines: [f"{x}|" for x in lines],
    "thousands": lambda lines: [grouped(x, ",") for x in lines],
    "continental thousands": lambda lines: [grouped(x.replace(".", ","), ".") for x in lines],
    "empty first column": lambda lines: [f"|{x}" for x in lines],
    "row numbers": lambda lines: with_header(
        [f'"{n}",' + x.replace("|", ",") for n, x in enumerate(lines, 1)]
    ),
}


@pytest.mark.parametrize("form", SAVED_AGAIN)
def test_agency_files_saved_again_give_the_same_loans(tmp_path, form):
    loans = [Loan(1), Loan(2, statuses={9: "2"}), Loan(3, until=5, exit_code="01")]
    for name, lines in (("orig", origination_lines(loans)), ("perf", performance_lines(loans))):
        write_lines(tmp_path / "raw" / f"{name}.csv", SAVED_AGAIN[form](lines))
    store(workspace := Workspace(tmp_path / "w"), tmp_path / "raw")
    found = labelled(workspace)["fico", "note_rate_pct", "zip3", "msa", "is_bad"]
    assert found.rows() == [(720, 5.875, "021", "14454", is_bad) for is_bad in (0, 1, 0)]


def test_a_real_origination_file_saved_by_pandas_in_the_continental_way(real_data, tmp_path):
    original = real_data / "freddie" / "orig_2020_31col_header.csv"
    table = pandas.read_csv(original)
    table.to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    loans = pl.concat(iter_originations(tmp_path / "a.csv"))
    assert loans["note_rate_pct"].to_list() == table["orig_int_rt"].tolist()
    assert_frame_equal(loans, pl.concat(iter_originations(original)))


FREDDIE_HEADER = (
    "fico dt_first_pi flag_fthb dt_matr cd_msa mi_pct cnt_units occpy_sts cltv dti orig_upb ltv "
    "orig_int_rt channel ppmt_pnlty amrtzn_type st prop_type zipcode id_loan loan_purpose "
    "orig_loan_term cnt_borr seller_name servicer_name flag_sc"
)
ORIGINATIONS = [line.split("|")[:26] for line in origination_lines([Loan(1), Loan(2)])]


def rearranged(rows, change):
    return "".join(";".join(change(row)) + "\n" for row in rows)


def ltv_for_dti(row):
    return [*row[:9], row[11], row[10], row[9], *row[12:]]


@pytest.mark.parametrize(
    "change",
    [ltv_for_dti, reversed, lambda row: [*row[:4], "", *row[4:]], lambda row: [*row, "", ""]],
    ids=["swapped", "reversed", "empty column", "empty last columns"],
)
def test_a_header_that_names_every_field_gives_their_order(saved, change):
    clean = saved(rearranged(ORIGINATIONS, list), "clean.csv")
    path = saved(rearranged([FREDDIE_HEADER.split(), *ORIGINATIONS], change))
    assert_frame_equal(*(pl.concat(iter_originations(file)) for file in (path, clean)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda row: [*row[:4], "", *row[4:]], "field 21 holds loan_id in place of purpose"),
        (lambda row: [row[0], "2005-03", *row[2:]], "field 2 .* form of first_payment_month"),
        (lambda row: row[:23], "that has 25 to 32 fields"),
    ],
)
def test_scoring_an_altered_agency_file_says_what_differs(card, saved, change, cause):
    with pytest.raises(InputError, match=f"resembles Freddie Mac origination.*{cause}") as error:
        card.score(saved(rearranged(ORIGINATIONS, change)))
    assert ORIGINATIONS[0][19] not in str(error.value)


def test_a_header_that_names_only_some_fields_cannot_move_them(saved):
    header = FREDDIE_HEADER.replace("flag_sc", "other").split()
    with pytest.raises(InputError, match="field 10 holds ltv_pct in place of dti_pct"):
        list(iter_originations(saved(rearranged([header, *ORIGINATIONS], ltv_for_dti))))


def test_a_books_dates_may_be_day_numbers(saved, tmp_path):
    settings = load_settings(files("loanscore.conf") / "examples" / "own-book.toml")
    path = saved("ACCOUNT;As of;DPD;Closed;Hardship;Balance\n007;45322;60;;N;1.234,5\n")
    stored = convert_table(path, "performance", "digest", settings, tmp_path)
    rows = stored.scan("performance").collect()
    assert rows["loan_id", "month", "months_delinquent", "balance_usd"].rows() == [
        ("007", date(2024, 1, 1), 2, 1234.5)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Rates\n\ndate;pmms30;pmms30p;pmms15;x\n1/4/2024;6,5;;5,5;\n1/18/2024;7,0;;6,0\n;;;;\n",
        "observation_date,MORTGAGE30US\n45295,6.5\n45309,7\n",
    ],
    ids=["rate survey", "day numbers"],
)
def test_macro_files_saved_again(saved, text):
    plain = saved("month,mortgage_rate_30_pct\n2024-01,6.75\n", "plain.csv")
    grids = (read_macro([path]).grids["mortgage_rate_30_pct"] for path in (saved(text), plain))
    assert repr(next(grids)) == repr(next(grids))


def test_settings_as_a_windows_editor_saves_them(saved):
    path = saved("\ufeff[label]\r\ndays\u00a0= 90\r\n", "a.toml")
    assert load_settings(path).label.days == 90


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("[lable]\ndays = 90", "Did you mean 'label'"),
        ("[Label]\ndays = 90", "Did you mean 'label'"),
        ("[label]\nwindow_month = 9", "Did you mean 'window_months'"),
        ("days = 90", r"It belongs under \[label\]"),
        ("[model]\nwindow_month = 9", r"'window_months' belongs under \[label\]"),
        ("[model]\nknots = [1]", r"under \[variables.NAME\]"),
        ("[variables.fico]\nmonotonic = 'none'", "Did you mean 'monotone'"),
        ("[forecast.scenarios.mine]\nunemployment = [1]", "Did you mean 'unemployment_points'"),
        ("[book.servicing]\nloanid = 'A'", "Did you mean 'loan_id'"),
        ("[model]\npreset = 'Rankng'", "Did you mean 'ranking'"),
        ('[macro]\npaths = ["C:\\Users\\macro"]', "line 2.*Windows path"),
    ],
)
def test_a_mistake_in_the_settings_names_what_was_meant(saved, text, hint):
    with pytest.raises(InputError, match=hint):
        load_settings(saved(text, "a.toml"))


def test_the_template_loads_as_it_is_and_with_every_default_taken_out_of_its_comment(saved):
    assert load_settings(saved(settings_template(), "a.toml")) == Settings()
    text = re.sub(r"(?m)^# (?!\w+ = \.\.\.$)", "", settings_template())
    assert set(tomllib.loads(text)) == set(Settings.model_fields)
    settings = load_settings(saved(text, "a.toml"))
    assert settings.model_dump(exclude={"variables"}) == Settings().model_dump(
        exclude={"variables"}
    )
