import subprocess
import sys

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
)

import loanscore
from loanscore.conf.data import GateSettings
from loanscore.data.ingest import ingest
from loanscore.data.lake import list_deliveries, scan_performance
from loanscore.errors import GateError
from loanscore.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


def quarantined(workspace):
    (path,) = workspace.quarantine.iterdir()
    return pl.read_csv(path)["file", "line", "reason"].sort("file", "line").rows()


def test_faulty_rows_go_to_quarantine_with_file_line_and_reason(tmp_path, workspace):
    faults = {
        1: {2: "200513"},
        2: {3: "nan"},
        3: {4: "late"},
        4: {9: "77"},
        5: {1: ""},
        6: {2: "219901"},
        7: {4: "1.5"},
    }
    loans = [Loan(1, extra=faults), Loan(2, terms={1: "900"}), Loan(3, terms={2: ""})]
    rows = performance_lines(loans[:2])
    rows[0], rows[9] = rows[0][:-1], rows[9] + "|"
    rows += ["", rows[20].replace("|0|", "|6|")]
    write_lines(tmp_path / "raw/a.txt", origination_lines([*loans, Loan(2)]))
    write_lines(tmp_path / "raw/b.txt", rows)
    (change,) = store(workspace, tmp_path / "raw").deliveries
    assert quarantined(workspace) == [
        ("a.txt", 3, "first_payment_month is missing"),
        ("a.txt", 4, "repeats an earlier loan_id"),
        ("b.txt", 1, "has 31 fields, not 32"),
        ("b.txt", 2, "month is not a month"),
        ("b.txt", 3, "balance_usd is not a number"),
        ("b.txt", 4, "months_delinquent is not a number"),
        ("b.txt", 5, "zero_balance_code is not a known code"),
        ("b.txt", 6, "loan_id is missing"),
        ("b.txt", 7, "month is before 1970 or in the future"),
        ("b.txt", 8, "months_delinquent is not a number"),
        ("b.txt", 10, "has 33 fields, not 32"),
        ("b.txt", 124, "repeats an earlier loan and month"),
    ]
    assert (change.rows_in, change.rows_kept, change.rows_quarantined) == (127, 115, 12)
    assert scan_performance(workspace).collect().height == 113
    assert labelled(workspace)["fico", "is_bad"].rows() == [(720, 0), (None, 0)]
    (delivery,) = list_deliveries(workspace)
    assert (delivery.implausible, "fico" in delivery.not_available) == ({"fico": 1}, False)


def test_a_fannie_loan_outlives_a_faulty_first_row(tmp_path, workspace):
    loans = [Loan(1, extra={0: {24: "high"}}), Loan(2, exit_code="01", terms={24: "900"})]
    rows = fannie_lines(loans)
    (change,) = store(workspace, write_lines(tmp_path / "a.csv", [*rows, rows[61]])).deliveries
    assert quarantined(workspace) == [
        ("a.csv", 1, "fico is not a number"),
        ("a.csv", 123, "repeats an earlier loan and month"),
    ]
    assert (change.rows_in, change.rows_kept) == (123, 121)
    assert labelled(workspace)["fico", "first_age"].rows() == [(720, 1), (None, 0)]
    assert list_deliveries(workspace)[0].implausible == {"fico": 1}


def hundred(faulty=0, **fault):
    return [Loan(n, until=48, **(fault if n < faulty else {})) for n in range(100)]


@pytest.mark.parametrize(
    ("loans", "message"),
    [
        (hundred(2, terms={13: "x"}), "orig_2005Q1.txt in quarantine: 2%.*max_quarantined_share"),
        (hundred(100, terms={13: "5 7/8"}), "in quarantine: 100%.*note_rate_pct is not a number"),
        (hundred(6, terms={12: "0.8"}), "6%.*ltv_pct.*max_implausible_share"),
        (hundred(26, terms={1: "9999"}), "Credit score missing: 26%.*max_missing_share"),
        (hundred(80, statuses={3: "30"}), "Bad rate.*80%.*max_bad_rate"),
    ],
)
def test_a_gate_stops_with_its_figure_and_setting(tmp_path, workspace, loans, message):
    with pytest.raises(GateError, match=message):
        ingest([write_pair(tmp_path / "raw", loans)], workspace)
    assert not list_deliveries(workspace)
    assert not list(workspace.scratch.glob("run-*"))


def test_a_stopped_delivery_leaves_its_quarantine_and_passes_under_a_wider_limit(
    tmp_path, workspace
):
    raw = write_pair(tmp_path / "raw", hundred(2, terms={13: "x"}))
    with pytest.raises(GateError, match=str(workspace.quarantine)):
        ingest([raw], workspace)
    assert [line for _, line, _ in quarantined(workspace)] == [1, 2]
    ingest([raw], workspace, GateSettings(max_quarantined_share=0.02))
    assert len(labelled(workspace)) == 98


def test_orphan_histories_stop_but_loans_without_history_only_warn(tmp_path, workspace):
    loans = hundred()
    some = write_lines(tmp_path / "some.txt", origination_lines(loans[:80]))
    every = write_lines(tmp_path / "every.txt", origination_lines(loans))
    histories = write_lines(tmp_path / "histories.txt", performance_lines(loans[50:]))
    with pytest.raises(GateError, match="no origination row: 40%"):
        ingest([some, histories], workspace)
    result = ingest([every, histories], workspace)
    assert any("no history: 50%" in warning for warning in result.warnings)
    failed = [gate for gate in list_deliveries(workspace)[0].gates if not gate.passed]
    assert [(gate.value, gate.severity) for gate in failed] == [(0.5, "warn")]


def test_a_few_loans_are_not_judged_by_their_bad_rate(tmp_path, workspace):
    result = ingest([write_pair(tmp_path / "raw", [Loan(1, statuses={3: "2"})])], workspace)
    assert "Bad rate" in result.warnings[0]


def test_the_real_files_pass_the_default_gates(real_data, workspace):
    paths = [real_data / "fannie", real_data / "freddie/orig_2020_31col_header.csv"]
    result = ingest(paths, workspace)
    assert result.delivery_keys == [
        "fannie-full-2007Q3",
        "fannie-full-2009Q3",
        "freddie-full-2020Q1",
    ]
    assert sum(change.rows_kept for change in result.deliveries) == 20_000 + 757 + 9_572


def test_a_refused_file_leaves_no_import_running(tmp_path):
    (tmp_path / "loans.zip").write_bytes(b"PK\x03\x04 cut off")
    script = (
        "import threading, loanscore\n"
        "try: loanscore.read_loans('loans.zip')\n"
        "except loanscore.InputError: print(threading.active_count())"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"1"


def test_a_comma_in_a_rate_is_its_decimal_mark(tmp_path):
    loans = loanscore.read_loans(write_pair(tmp_path / "raw", hundred(100, terms={13: "5,875"})))
    assert loans["note_rate_pct"].to_list() == [5.875] * 100
