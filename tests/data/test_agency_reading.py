import csv
import gzip
import io
import re
import subprocess
import sys
import zipfile
from datetime import date

import polars as pl
import pytest
from agency_files import (
    Loan,
    fannie_lines,
    labelled,
    origination_lines,
    performance_lines,
    store,
    write_lines,
    write_pair,
    zipped,
)
from polars.testing import assert_frame_equal

from loanscore.data.agency import blocks, decoding, sources
from loanscore.data.agency.originations import is_agency_source, iter_originations
from loanscore.data.ingest import ingest
from loanscore.data.lake import list_deliveries, scan_performance
from loanscore.data.simulator import LAYOUTS, simulate, simulate_loans
from loanscore.errors import GateError, InputError
from loanscore.schemas.canonical import rules
from loanscore.schemas.layout import layouts
from loanscore.workspace import Workspace

LOANS = [
    Loan(1, terms={24: "BANK ONE, N.A."}),
    Loan(2, statuses={7: "2"}),
    Loan(3, until=9, exit_code="01"),
]


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


def originations(path):
    return pl.concat(iter_originations(path))


def contents(workspace):
    return labelled(workspace), scan_performance(workspace).sort("loan_id", "month").collect()


def test_every_field_of_every_layout_is_kept():
    for layout in (layout for layout in layouts().values() if layout.agency != "lender"):
        names = layout.names(max(layout.widths))
        assert len(set(names)) == len(names)
        assert set(names) <= {name for table in layout.holds for name in rules(table)}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_simulated_files_read_back_as_their_loans(tmp_path, workspace, layout):
    plan = {"vintages": ["2006Q3"], "loans_per_vintage": 300, "layout": layout}
    simulate(tmp_path / "raw", **plan)
    store(workspace, tmp_path / "raw")
    columns = ["loan_id", "vintage", "first_payment_month", "fico", "ltv_pct", "dti_pct", "mi_pct"]
    columns += ["original_balance_usd", "note_rate_pct", "occupancy", "zip3", "seller", "is_bad"]
    assert_frame_equal(
        labelled(workspace).select(columns).sort("loan_id"),
        simulate_loans(**plan).select(columns).sort("loan_id"),
        check_dtypes=False,
    )
    for delivery in list_deliveries(workspace):
        assert delivery.is_synthetic
        assert not delivery.implausible
        assert all(source.rows_in == source.rows_kept for source in delivery.sources)


def test_a_loan_reads_the_same_in_every_generation(tmp_path):
    expected = {
        "vintage": "2005Q1",
        "first_payment_month": date(2005, 4, 1),
        "fico": 720,
        "mi_pct": 0,
        "cltv_pct": 80,
        "ltv_pct": 78,
        "original_balance_usd": 200_000,
        "borrowers": 2,
        "zip3": "021",
        "seller": "OTHER",
        "programme": None,
        "valuation_method": None,
        "vantage_score": None,
        "row_fault": None,
    }
    for width, r47 in [(25, False), (26, False), (27, False), (31, False), (32, False), (31, True)]:
        path = write_lines(tmp_path / "a.txt", origination_lines([Loan(1)], width, r47))
        loan = originations(path).row(0, named=True)
        assert {name: loan[name] for name in expected} == expected
        assert loan["super_conforming"] == ("N" if width > 25 else None)
        assert loan["relief_refinance"] == ("N" if width > 27 else None)


def test_codes_for_not_available_and_old_spellings(tmp_path):
    codes = {1: "9999", 3: "9", 6: "999", 7: "99", 10: "999", 18: "99", 19: "00", 23: "99"}
    old = {1: "   ", 8: "O", 19: "600", 20: "F199Q4000001"}
    loans = [Loan(1, terms=codes), Loan(2, terms=old)]
    first, second = originations(write_lines(tmp_path / "a.txt", origination_lines(loans)))[
        "fico", "mi_pct", "units", "dti_pct", "zip3", "occupancy", "vintage", "implausible_fields"
    ].rows()
    assert first == (None, None, None, None, None, "P", "2005Q1", None)
    assert second == (None, 0, 1, 35, "006", "P", "1999Q4", None)


@pytest.mark.parametrize("width", [108, 110, 113, 114])
def test_fannie_codes_become_the_canonical_ones(tmp_path, workspace, width):
    loans = [Loan(1, terms={86: "A"}), Loan(2, terms={27: "U", 34: "25.00"})]
    path = write_lines(tmp_path / "a.csv", fannie_lines(loans, width))
    store(workspace, path)
    found, months = contents(workspace)
    columns = ["purpose", "mi_pct", "msa", "valuation_method", "vintage"]
    expected = [("N", 0, None, "2", "2005Q1"), ("R", 25, None, None, "2005Q1")]
    assert found[columns].rows() == originations(path)[columns].rows() == expected
    assert months["balance_usd"][4:8].to_list() == [None, None, 190_000, 190_000]


def test_a_rare_field_is_kept_wherever_it_stands(tmp_path, workspace):
    loans = [Loan(n) for n in range(20)] + [Loan(20, extra={17: {25: "C"}, 18: {31: "5"}})]
    store(workspace, write_pair(tmp_path / "raw", loans))
    months = contents(workspace)[1]
    assert len(months) == 21 * 61
    assert months.filter(deferral="Y")["reported_age_months"].to_list() == [17]
    assert months["modification_cost_usd"].drop_nulls().to_list() == [5]


def test_decoding_by_runs_changes_nothing(tmp_path, workspace, monkeypatch):
    odd = {3: {11: "high"}, 4: {11: "high"}, 5: {11: "99"}, 6: {11: " 5 "}, 7: {11: ""}}
    raw = write_pair(tmp_path / "raw", [*LOANS, Loan(4, extra=odd)])
    store(plain := Workspace(tmp_path / "plain"), raw)
    monkeypatch.setattr(decoding, "MANY_ROWS", 0)
    monkeypatch.setattr(decoding, "LONG_RUN", 1)
    assert store(workspace, raw).deliveries[0].rows_quarantined == 2
    assert list_deliveries(workspace)[0].implausible == {"current_rate_pct": 1}
    for found, expected in zip(contents(workspace), contents(plain), strict=True):
        assert_frame_equal(found, expected)


def test_a_short_line_and_a_long_one_do_not_cancel(tmp_path, workspace, monkeypatch):
    monkeypatch.setattr(blocks, "SCAN_BYTES", 500)
    lines = performance_lines(LOANS)
    lines[70], lines[71] = lines[70].replace("||", "|5", 1), lines[71] + "|"
    write_lines(tmp_path / "raw/a.txt", origination_lines(LOANS))
    write_lines(tmp_path / "raw/b.txt", lines)
    assert store(workspace, tmp_path / "raw").deliveries[0].rows_quarantined == 2


def resave(lines, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(line.split("|") for line in lines)
    return text.getvalue().encode()


def header(lines):
    return "|".join(f"field é{n}" for n in range(lines[0].count("|") + 1))


SAVED_AGAIN = {
    "BOM and CRLF": lambda lines: ("\ufeff" + "\r\n".join(lines)).encode(),
    "blank lines": lambda lines: ("\n" + "\n\n".join(lines) + "\n \n|||\n").encode(),
    "Latin-1 header": lambda lines: "\n".join([header(lines), *lines]).encode("latin-1"),
    "commas": lambda lines: resave([header(lines), *lines]),
    "spaces before quotes": lambda lines: resave(lines).replace(b',"', b', "'),
    "semicolons": lambda lines: resave(lines, delimiter=";"),
    "tabs": lambda lines: resave(lines, delimiter="\t"),
    "decimal commas": lambda lines: resave(
        [re.sub(r"\.(?=\d)", ",", line) for line in lines], delimiter=";"
    ),
    "all quoted": lambda lines: resave(lines, delimiter="|", quoting=csv.QUOTE_ALL),
    "padded": lambda lines: "\n".join(lines).replace("|", " | ").encode(),
    "by R": lambda lines: resave([re.sub(r"(?<=\|)(?=\||$)", "NA", line) for line in lines]),
    "as decimals": lambda lines: resave([re.sub(r"\|(\d+)(?=\|)", r"|\1.0", x) for x in lines]),
    "gzip": lambda lines: gzip.compress("\n".join(lines).encode()),
    "nested zip": lambda lines: zipped({"year.zip": zipped({"q/a.txt": "\n".join(lines)})}),
}


@pytest.mark.parametrize("save", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
def test_files_saved_again_read_the_same(tmp_path, workspace, save):
    store(clean := Workspace(tmp_path / "clean"), write_pair(tmp_path / "raw", LOANS))
    (tmp_path / "a").write_bytes(save(origination_lines(LOANS)))
    (tmp_path / "b").write_bytes(save(performance_lines(LOANS)))
    (change,) = store(workspace, tmp_path / "b", tmp_path / "a").deliveries
    assert (change.rows_in, change.rows_kept) == (3 + 61 + 61 + 10,) * 2
    for found, expected in zip(contents(workspace), contents(clean), strict=True):
        assert_frame_equal(found, expected)


def with_amount(tmp_path, separator, amount, rate):
    loan = Loan(1, until=3, extra={age: {3: amount, 11: rate, 12: "0"} for age in range(4)})
    write_lines(tmp_path / "raw/a.txt", origination_lines([loan]))
    (tmp_path / "raw/b.txt").write_bytes(resave(performance_lines([loan]), delimiter=separator))
    return tmp_path / "raw"


@pytest.mark.parametrize("separator", "|\t,;")
@pytest.mark.parametrize(
    ("amount", "rate", "expected"),
    [
        ("241,000", "6", (241_000, 6)),
        ("$1,241,000.50", "5.875", (1_241_000.5, 5.875)),
        ("241.000", "5,875", (241_000, 5.875)),
        ("1.241.000,50", "6", (1_241_000.5, 6)),
        ("241\u00a0000,50", "5,875", (241_000.5, 5.875)),
        ("241.000", "5.875", (241, 5.875)),
    ],
)
def test_amounts_may_mark_their_thousands(tmp_path, workspace, separator, amount, rate, expected):
    store(workspace, with_amount(tmp_path, separator, amount, rate))
    assert contents(workspace)[1]["balance_usd", "current_rate_pct"].rows() == [expected] * 4


@pytest.mark.parametrize("separator", "|\t;")
@pytest.mark.parametrize(
    ("amount", "rate", "field"),
    [("241,000", "5,875", "current_rate_pct"), ("24,10", "5.875", "balance_usd")],
)
def test_two_decimal_marks_are_refused(tmp_path, workspace, separator, amount, rate, field):
    with pytest.raises(GateError, match=rf"{field}.* is not a number"):
        ingest([with_amount(tmp_path, separator, amount, rate)], workspace)


def test_a_numeric_id_saved_as_a_decimal_is_the_same_loan(tmp_path, workspace):
    loan = Loan(1, extra={age: {2: "100000000001.0"} for age in range(30, 61)})
    store(workspace, write_lines(tmp_path / "a.csv", fannie_lines([loan])))
    assert labelled(workspace)["loan_id", "months_observed"].rows() == [("100000000001", 61)]


def test_stray_files_are_passed_over(tmp_path):
    raw = write_pair(tmp_path / "raw", LOANS)
    write_lines(raw / "notes.txt", ["Downloaded on Monday, by me."])
    for name in ("guide.pdf", ".DS_Store", "__MACOSX/._orig.txt"):
        write_lines(raw / name, ["a|b|c|d|e|f|1"])
    workspace = Workspace(raw / "workspace")
    assert "notes.txt is not a loan file" in store(workspace, raw).warnings[0]
    assert store(workspace, raw).delivery_keys == ["freddie-full-2005Q1"]


def nested(depth):
    return zipped({"inner.zip": nested(depth - 1)}) if depth else TEXT


def with_wrong_checksum(text):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", text)
        archive.getinfo("a.txt").CRC ^= 1
    return packed.getvalue()


TEXT = "\n".join(origination_lines([Loan(number) for number in range(900)])).encode()
BAD_FILES = [
    ("cut.zip", zipped({"a.txt": TEXT})[:-40], "cut off or damaged"),
    ("cut.txt.gz", gzip.compress(TEXT)[:-40], "cut off or damaged"),
    ("altered.zip", with_wrong_checksum(TEXT), "cut off or damaged"),
    ("login.zip", b"<html>Please log in</html>", "cut off or damaged"),
    ("wide.txt", TEXT.replace(b"|N|7", b"|N|7|1|2"), "unknown layout.*34 fields"),
    ("table.csv", b"a,b,c,d,e,f\n1,2,3,4,5,6\n", "unknown layout"),
    ("empty.txt", b"", "is empty"),
    ("wide.csv", TEXT.decode().encode("utf-16"), "UTF-16"),
    ("long.txt", TEXT + b"\n" + b"x" * 30_000, "more than 20,000 bytes"),
    ("deep.zip", nested(6), "more than 5 archives"),
    ("alone.txt", "\n".join(performance_lines([Loan(5000)])).encode(), "no origination file"),
]


@pytest.mark.parametrize(("name", "content", "cause"), BAD_FILES, ids=[f[0] for f in BAD_FILES])
def test_a_bad_file_is_named_and_nothing_is_stored(tmp_path, workspace, name, content, cause):
    raw = write_pair(tmp_path / "raw", LOANS)
    (raw / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        store(workspace, raw)
    assert not list_deliveries(workspace)
    assert not list(workspace.scratch.glob("run-*"))


def test_paths_with_nothing_to_read(tmp_path, workspace):
    with pytest.raises(InputError, match="does not exist"):
        store(workspace, tmp_path / "absent")
    with pytest.raises(InputError, match="holds no loan file"):
        store(workspace, write_lines(tmp_path / "notes.txt", ["Nothing here."]))


def test_expansion_is_limited(tmp_path, workspace, monkeypatch):
    monkeypatch.setattr(sources, "SMALL_BYTES", 1000)
    (tmp_path / "a.zip").write_bytes(zipped({"a.zip": zipped({"a.txt": TEXT + b"\n" * 10**7})}))
    with pytest.raises(InputError, match="expands more than 500 times"):
        store(workspace, tmp_path / "a.zip")


def test_scoring_gets_every_row_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    loans = [Loan(n) for n in range(1000, 0, -1)]
    loans[1].terms, loans[2].terms, loans[900].terms = {1: "high"}, {1: "900"}, {25: "a|b"}
    loans.append(loans[0])
    found = originations(write_pair(tmp_path, loans))
    assert found["loan_id"].to_list() == [loan.id for loan in loans]
    assert found[[1, 2, 900]]["fico", "ltv_pct", "row_fault", "implausible_fields"].rows() == [
        (None, 78, "fico is not a number", None),
        (None, 78, None, "fico"),
        (None, None, "has 33 fields, not 32", None),
    ]


def test_scoring_gets_each_fannie_loan_once(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    path = write_lines(tmp_path / "a.csv", fannie_lines([Loan(n) for n in range(20, 0, -1)]))
    assert originations(path)["loan_id"].to_list() == [str(10**11 + n) for n in range(20, 0, -1)]


def test_scoring_loads_no_checking_library(tmp_path):
    code = (
        "import sys; from loanscore.data.agency.originations import iter_originations\n"
        "list(iter_originations(sys.argv[1]))\n"
        "print({'pandera', 'great_expectations', 'pandas'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, write_pair(tmp_path, LOANS)])
    assert output.strip() == b"set()"


def test_a_table_of_ones_own_is_not_an_agency_file(tmp_path):
    lines = origination_lines(LOANS)
    names = header(lines).split("|")
    assert is_agency_source(write_lines(tmp_path / "a.txt", ["|".join(names), *lines]))
    names[8], names[11] = "ltv", "cltv"
    assert not is_agency_source(write_lines(tmp_path / "a.txt", ["|".join(names), *lines]))
    with_target = [f"{line}|1" for line in origination_lines(LOANS, width=31)]
    assert not is_agency_source(write_lines(tmp_path / "a.txt", with_target))
    pl.DataFrame({"fico": [700]}).write_parquet(tmp_path / "a.parquet")
    assert not is_agency_source(tmp_path / "a.parquet")


def test_the_real_freddie_file_with_commas(real_data):
    path = real_data / "freddie/orig_2020_31col_header.csv"
    loans = originations(path)
    with path.open(newline="") as text:
        rows = list(csv.DictReader(text))
    assert loans["seller"].n_unique() == len({row["seller_name"] for row in rows})
    assert loans["fico"].fill_null(9999).to_list() == [int(row["fico"]) for row in rows]
    assert loans["zip3"].to_list() == [row["zipcode"].zfill(5)[:3] for row in rows]
    assert loans["row_fault"].count() == loans["implausible_fields"].count() == 0


def test_the_real_release_47_example(real_data, tmp_path, workspace):
    example = real_data / "freddie/r47_orig_excerpt.txt"
    assert originations(example)["super_conforming"].value_counts().height == 2
    history = real_data / "freddie/r47_perf_excerpt.txt"
    ids = sorted({line[:12] for line in history.read_text().splitlines()})
    loans = [Loan(0, terms={20: loan_id}) for loan_id in ids]
    store(workspace, history, write_lines(tmp_path / "a.txt", origination_lines(loans, r47=True)))
    months = scan_performance(workspace).collect()
    assert (len(months), months["servicer"].count()) == (8, 8)
    assert (months["months_delinquent"].max(), months["estimated_ltv_pct"].count()) == (2, 1)
