import csv
import gzip
import subprocess
import sys
import zipfile
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from loanscore.conf.table_files import TableOptions
from loanscore.data.tables import as_frame, column_names, iter_table, read_table
from loanscore.data.tables import rows as table_rows
from loanscore.data.tables.writing import write_table
from loanscore.errors import InputError

CLEAN = """\
area,fico,rate,made,lender,bad
02134,720,6.125,2005-01-15,"Bank, N.A.",0
10001,,5.5,2005-02-03,Crédit Est,1
94110,655,-0.1,2006-12-31,,0
"""
EXPECTED = pl.DataFrame(
    {
        "area": ["02134", "10001", "94110"],
        "fico": [720, None, 655],
        "rate": [6.125, 5.5, -0.1],
        "made": [date(2005, 1, 15), date(2005, 2, 3), date(2006, 12, 31)],
        "lender": ["Bank, N.A.", "Crédit Est", None],
        "bad": [0, 1, 0],
    }
)
CONTINENTAL = """\
area;fico;rate;made;lender;bad
02134;720;6,125;15.01.2005;Bank, N.A.;0
10001;NA;5,5;03.02.2005;Crédit Est;1
94110;655;-0,1;31.12.2006;;0
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "loans [1].csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, TableOptions(**options))

    return read


def column(values, name="x"):
    return f"{name},y\n" + "".join(f'"{value}",1\n' for value in values)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SAVED_FORMS = {
    "clean": CLEAN,
    "continental": CONTINENTAL,
    "continental with a title": "Loans, 2005\n\n" + CONTINENTAL,
    "tabs": CONTINENTAL.replace(";", "\t"),
    "pipes": CONTINENTAL.replace(";", "|"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Loan report,,,,,\n,,,,,\n" + CLEAN,
    "export details": "Exported,today\nBy,someone\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,,\n"),
    "rule under the header": CLEAN.replace("\n", "\n--,--,--,--,--,--\n", 1),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , ").replace("Bank ,  N", "Bank, N").replace('" ,', '",'),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_text_as_people_save_it_reads_like_the_clean_file(read, form):
    assert_frame_equal(read(SAVED_FORMS[form]), EXPECTED, check_exact=True)


TITLES = {
    "none": [],
    "one cell": [["Loans"]],
    "several lines": [["Loans"], [], ["As of", "2024-01-31"], ["", "Draft"]],
    "far apart": [["Loans", "", "", "Page 1"]],
}
TABLES = {
    "last columns blank": [list("abcde"), *[["1", "2", "3", "4", ""]] * 3, ["1", "2", "", "", ""]],
    "index": [["", *"bcde"], ["0", *"wxyz"], ["1", *"wxyz"]],
    "index of words": [["", *"bcde"], list("vwxyz"), list("vwxyz")],
    "unnamed note": [[*"abcd", ""], [*"1234", ""], [*"1234", "check"]],
    "one row": [list("abcde"), list("12345")],
    "words": [list("abcde"), list("vwxyz"), list("vwxyz")],
}


@pytest.mark.parametrize("title", TITLES)
@pytest.mark.parametrize("table", TABLES)
def test_the_header_is_found_under_a_padded_title(read, tmp_path, title, table):
    header, *records = TABLES[table]
    rows = [[*row, *[""] * 5][:5] for row in TITLES[title]] + TABLES[table]
    book = workbook(tmp_path / "a.xlsx", loans=rows)
    for found in (read("\n".join(map(",".join, rows))), read_table(book)):
        assert found.columns == [name or f"column_{n}" for n, name in enumerate(header, 1)]
        assert found.cast(pl.String).fill_null("").rows() == list(map(tuple, records))


@pytest.mark.parametrize("title", ["By,me", "As of,2024-01-31,", "Loan,Borrower,", '"A\nB",#1'])
def test_a_wide_title_is_passed_over_where_figures_show_the_header(read, title):
    table = read(f"{title}\nid,fico,ltv\nA,700,n/a\nB,None,80.5\n")
    assert table.to_dict(as_series=False) == {
        "id": ["A", "B"],
        "fico": [700, None],
        "ltv": [None, 80.5],
    }


def test_every_kind_of_file_and_frame_gives_the_same_table(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("folder/a.csv", CLEAN)
    narrow = EXPECTED.cast({"rate": pl.Float32, "fico": pl.Int16, "made": pl.Datetime})
    narrow.write_parquet(tmp_path / "a.parquet")
    narrow.to_pandas().fillna({"lender": ""}).to_stata(
        tmp_path / "a.dta", write_index=False, version=118, convert_dates={"made": "td"}
    )
    workbook(tmp_path / "a.xlsx", loans=[["Report"], [], EXPECTED.columns, *EXPECTED.rows()])
    tables = [read_table(path) for path in tmp_path.iterdir()]
    tables += [pl.concat(iter_table(path)) for path in tmp_path.iterdir()]
    tables += map(as_frame, [narrow, narrow.lazy(), narrow.to_arrow()])
    for table in tables:
        assert_frame_equal(table, EXPECTED, check_exact=True)
    assert as_frame(narrow.to_pandas()).rows() == EXPECTED.rows()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["$1,234.50", "$-5", "($2,000)", "7-", "−3"], [1234.5, -5.0, -2000.0, -7.0, -3.0]),
        (["1.234,5 €", "2.000", "1\u00a0000,25"], [1234.5, 2000.0, 1000.25]),
        (["1,250,000", "98,000", "12"], [1250000.0, 98000.0, 12.0]),
        (["6.5%", "80 %", "0"], [6.5, 80.0, 0.0]),
        (["6.125", "5.000"], [6.125, 5.0]),
        (["1e3", ".5", "0.1234567890123456"], [1000.0, 0.5, 0.1234567890123456]),
        (["12.0", "3"], [12, 3]),
        (["1", "n/a", ".", "None", "-", "#N/A", "NaN"], [1, *[None] * 6]),
        (["None", "Some", "NA", "-"], ["None", "Some", None, "-"]),
        (["12345678901234567890", "7"], ["12345678901234567890", "7"]),
        (["9007199254740993", "7"], ["9007199254740993", "7"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["1-2", "3-5", "6+"], ["1-2", "3-5", "6+"]),
        (["31/01/2024", "01/02/2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/2024", "1/2/2024 3:04 PM"], [date(2024, 1, 31), date(2024, 1, 2)]),
        (["31 Jan 2024", "2 February 2024"], [date(2024, 1, 31), date(2024, 2, 2)]),
        (["31jan2024"], [date(2024, 1, 31)]),
        (["2024-01-31T23:00:00Z"], [date(2024, 1, 31)]),
        (["2024-03"], [date(2024, 3, 1)]),
        (["03/2024"], [date(2024, 3, 1)]),
    ],
)
def test_spellings(read, values, expected):
    found = read(column(values))["x"].to_list()
    assert [(type(v), v) for v in found] == [(type(v), v) for v in expected]


@pytest.mark.parametrize(
    ("values", "message", "option", "mended"),
    [
        (["1", "2", "low"], "row 4, 'low'", {"text_columns": ["X"]}, ["1", "2", "low"]),
        (["1", "2", "low"], "missing_words", {"missing_words": ["LOW"]}, [1, 2, None]),
        (["1,234", "5"], "row 2, '1,234'.*decimal_mark", {"decimal_mark": ","}, [1.234, 5]),
        (["1,234", "5"], "decimal_mark", {"decimal_mark": "."}, [1234, 5]),
        (["01/02/2024"], "date_format", {"date_format": "%m/%d/%Y"}, [date(2024, 1, 2)]),
        (["13/02/24"], "date_format", {"date_format": "%d/%m/%y"}, [date(2024, 2, 13)]),
    ],
)
def test_a_doubt_is_refused_and_the_named_setting_settles_it(read, values, message, option, mended):
    with pytest.raises(InputError, match=rf"loans \[1\].csv: in column 'x'.*{message}"):
        read(column(values))
    assert read(column(values), **option)["x"].to_list() == mended


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column(["1.5", "2,5"]), "row 3, '2,5' does not use the decimal mark"),
        (column(["80%", "0.8"]), "row 3, '0.8' is not in the unit"),
        (column(["$5", "€5"]), "row 3, '€5' is not in the unit"),
        (column([*["unknown"] * 50, *range(20)]), "row 2, 'unknown' is not a number"),
        (column(["1", "2", "#REF!"]), "row 4, '#REF!'"),
        (column(["1", "1e999"]), "too large"),
        (column(["2024-01-31", "2024-02-30"]), "row 3, '2024-02-30'"),
        (column(["2024-01-31", "2024-02-01", "soon"]), "row 4, 'soon' is not a date"),
        ("a;b\n250.000;x\n", "row 2, '250.000'.*decimal_mark"),
        ("a;b\n250.000;1,5\n", "row 2, '250.000'.*decimal_mark"),
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", "row 4 has 2 fields"),
        ("a,b,c\n1,2,3\n4,5,6,7\n", "row 3 has 4 fields"),
        ("a,b,c\n1,2\n4,5\n", "row 2 has 2 fields"),
        ("a,b\n1,2,3\n4,5,6\n", "row 2 has 3 fields"),
        ("a;b;c\n1,5;2\n4,5;6\n", "row 2 has 2 fields"),
        ('a,b\n1,"open\n2,x\n', "row 2 is malformed"),
        ("a,b,a \n1,2,3\n", "2 columns are named 'a'"),
        ("By,me\na,b\n1,2\n3,4\n", "row 2, 'a' is not a number.*names the columns.*header_row"),
        ("1,2\n3,4\n", "row 1 should name the columns"),
        ("Loans,,\nNA,2,3\n4,5,6\n", "row 2 should name the columns"),
        ("Loans,by,me,\na,b,c,d\nw,x,y,z\n", "row 1 or row 2 may be its header.*header_row"),
        ("A,$5\nB,$6\n", "row 1 should name the columns"),
        ("A,1,2\nB,NA,\nC,3,4\nD,5,6\n", "row 1 should name the columns"),
        ("a,b,c,\n1,2,3,\na,b,c,d\n4,5,6,7\n", "row 1 or row 3 may be its header"),
        ("id,bad,\nA,unknown,check\nB,0,\n", "row 1 or row 2 may be its header"),
        ("loan_id,x\nA,1\nTotal,1\n", "row 3 starts with 'Total'"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        ("a,b\né,1\n".encode("cp1252"), "encoding"),
        ("a,b\n1,1\n".encode("utf-16"), "encoding"),
        ("a,b\n" + "x" * 1_000_000, "row 2 reaches the limit"),
        (",".join(f"c{n}" for n in range(10_001)), "the limit is 10,000"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_declared_format_is_never_overruled(read):
    with pytest.raises(InputError, match="'01/31/2024'"):
        read(column(["01/31/2024"]), date_format="%d/%m/%Y")
    with pytest.raises(InputError, match="decimal mark ','"):
        read(column(["1.5"]), decimal_mark=",")


def test_settings_for_the_form_of_a_file(read):
    assert_frame_equal(read(CLEAN.encode("cp1252"), encoding="cp1252"), EXPECTED)
    assert_frame_equal(read(CLEAN.encode("utf-16"), encoding="utf-16"), EXPECTED)
    assert read("2005~2006\n1~2\n", header_row=1, delimiter="~").columns == ["2005", "2006"]
    assert read(column(["NA", "EU", ""]), category_words=["NA"])["x"].to_list() == [
        "NA",
        "EU",
        None,
    ]


def test_usual_names_tell_codes_from_quantities(read):
    table = read("Loan ID,cd_msa,mi_pct,flag_fthb,delq_sts\n1,41540.0,000,9,0\n2,,30,Y,RA\n")
    assert table.rows() == [("1", "41540", 0, "9", "0"), ("2", None, 30, "Y", "RA")]
    assert as_frame(pandas.DataFrame({"msa": [41540, np.nan]}))["msa"].to_list() == ["41540", None]


def test_an_unused_column_blocks_nothing(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Credit Score,notes\n700,1\n710,2\n720,call back\n")
    assert column_names(path) == ["Credit Score", "notes"]
    table = read_table(path, columns=["credit_score", "absent"])
    assert table.to_dict(as_series=False) == {"Credit Score": [700, 710, 720]}


@pytest.mark.parametrize("batch_cells", [4, 12, 1000])
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_last_row_decides_the_types_of_the_first(tmp_path, monkeypatch, batch_cells, suffix):
    monkeypatch.setattr(table_rows, "BATCH_CELLS", batch_cells)
    rows = [("123", "1.234", "01/02/2024", None)] * 6 + [("007", "2,5", "01/13/2024", "x")]
    path = write_table([pl.DataFrame(rows, list("abcd"), orient="row")], tmp_path / f"a{suffix}")
    batches = list(iter_table(path))
    assert len(batches) == {4: 7, 12: 3, 1000: 1}[batch_cells]
    assert pl.concat(batches).rows() == [("123", 1234.0, date(2024, 1, 2), None)] * 6 + [
        ("007", 2.5, date(2024, 1, 13), "x")
    ]
    assert_frame_equal(pl.concat(batches), read_table(path))


def test_a_stray_word_is_counted_and_placed_across_batches(read, monkeypatch):
    monkeypatch.setattr(table_rows, "BATCH_ROWS", 40)
    cells = [str(n % 3) for n in range(400)]
    cells[130] = cells[390] = "tbc"
    with pytest.raises(InputError, match=r"row 132, 'tbc' is not a number, unlike 398 other"):
        read("\n".join(["a,b", *(f"{cell},x" for cell in cells)]))


def test_stata_labels_and_extended_missing_values(tmp_path):
    path = tmp_path / "a.dta"
    stored = pandas.DataFrame({"use": [1, 2, 3], "score": [700, 9999, 12345]}, dtype="int16")
    labels = {"use": {1: "home", 2: "let", 3: "let"}, "score": {9999: "not available"}}
    stored.to_stata(path, write_index=False, value_labels=labels, byteorder="little")
    # 32742 is how Stata stores .a in a two-byte integer.
    path.write_bytes(path.read_bytes().replace(np.int16(12345).data, np.int16(32742).data))
    assert read_table(path).rows() == [("home", 700), ("let", 9999), ("let", None)]


def test_workbooks(tmp_path):
    loans = [["x", "y"], [0.123456789012345, 6.125], [1e-12, 7], [250000, "n/a"]]
    faulty = [[], ["x", "y"], [1, 1], [2, 1], ["two", 1]]
    path = workbook(tmp_path / "a.xlsx", loans=loans, faulty=faulty, broken=[["x"], [1], ["#REF!"]])
    with pytest.raises(InputError, match="`sheet` to one of its sheets: loans, faulty"):
        read_table(path)
    table = read_table(path, TableOptions(sheet="loans", decimal_mark=","))
    assert table.rows() == [(0.123456789012345, 6.125), (1e-12, 7), (250000, None)]
    with pytest.raises(InputError, match="row 5, 'two'"):
        read_table(path, TableOptions(sheet="faulty"))
    with pytest.raises(InputError, match="row 3, '#ERROR!'"):
        read_table(path, TableOptions(sheet="broken"))


def test_a_workbook_with_notes_and_numbers_typed_as_text(tmp_path):
    path = workbook(tmp_path / "a.xlsx", notes=[["Read me"]], loans=[["x", "y"], ["98.000", 1]])
    with pytest.raises(InputError, match="decimal_mark"):
        read_table(path)
    assert read_table(path, TableOptions(decimal_mark=",")).rows() == [(98000, 1)]


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx", ".dta", ".zip", ".csv.gz", ".csv"])
def test_damaged_and_absent_files(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    with pytest.raises(InputError, match="No such file"):
        read_table(path)
    path.write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=f"a{suffix}"):
        read_table(path)


def test_frames_are_normalised():
    frame = pandas.DataFrame(
        {
            "grade": pandas.Categorical([1, None]),
            "mixed": [1.5, " NA "],
            "amount": [Decimal("0.10"), None],
            "flag": [True, None],
            "month": pandas.PeriodIndex(["2005-03", None], freq="M"),
            "late": pandas.to_datetime([datetime(2005, 1, 1, 23), None]).tz_localize("US/Hawaii"),
            7: [-999.0, np.nan],
        }
    )
    table = as_frame(frame, TableOptions(missing_words=["-999"]))
    first = ("1", 1.5, 0.1, True, date(2005, 3, 1), date(2005, 1, 1), None)
    assert table.rows() == [first, (None,) * 7]
    assert table.columns[-1] == "7"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pl.DataFrame({"x": [1.0, np.inf]}), "row 2, 'inf'"),
        (pl.DataFrame({"x": [[1]]}), "holds List"),
        (pandas.DataFrame({"x": [1, 2, "three"]}), "row 3, 'three'"),
        (pandas.DataFrame([[1, 2]], columns=["x", "x"]), "2 columns are named 'x'"),
        (pa.table([[1], [2]], names=["x", "x"]), "more than once"),
        ([1, 2], "it is a list"),
    ],
)
def test_faulty_frames(data, message):
    with pytest.raises(InputError, match=message):
        as_frame(data)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_a_written_table_reads_back(tmp_path, suffix):
    path = write_table(EXPECTED.iter_slices(2), tmp_path / f"a{suffix}")
    assert_frame_equal(read_table(path), EXPECTED, check_exact=True)


def test_written_text_cannot_run_in_a_spreadsheet(tmp_path):
    frame = pl.DataFrame({"=name": ["=1+1", "@x", "-2+3", "-5", "{=1}"], "number": [-1] * 5})
    with write_table([frame], tmp_path / "a.csv").open() as file:
        names, numbers = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", "'=1+1", "'@x", "'-2+3", "-5", "{=1}")
    assert numbers[1] == "-1"
    sheet = openpyxl.load_workbook(write_table([frame], tmp_path / "a.xlsx")).active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def failing():
        yield EXPECTED
        raise InputError("stopped")

    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(InputError, match="stopped"):
        write_table(failing(), path)
    with pytest.raises(InputError, match=r"\.csv, \.parquet or \.xlsx"):
        write_table([EXPECTED], tmp_path / "a.json")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a.csv", "old")]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_streaming_does_not_import_pandas(tmp_path, suffix):
    script = (
        "import sys; from loanscore.data.tables import iter_table;"
        "from loanscore.data.tables.writing import write_table;"
        "write_table(iter_table(sys.argv[1]), sys.argv[1]); print('pandas' in sys.modules)"
    )
    path = write_table([EXPECTED], tmp_path / f"a{suffix}")
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "False\n"


def test_real_tables_agree_with_pandas(real_data):
    patterns = ("credit/*.csv", "reference/*.csv", "freddie/*.csv", "freddie/*.parquet")
    paths = [path for pattern in patterns for path in real_data.glob(pattern)]
    assert len(paths) >= 20
    for path in paths:
        ours = read_table(path)
        if path.suffix == ".csv":
            theirs = pandas.read_csv(path, low_memory=False)
        else:
            theirs = pandas.read_parquet(path)
        assert ours.columns == list(theirs.columns)
        for name in theirs.select_dtypes("number"):
            values = ours[name].cast(pl.Float64).to_numpy().astype(theirs[name].to_numpy().dtype)
            np.testing.assert_array_equal(values, theirs[name], err_msg=f"{path.name} {name}")
