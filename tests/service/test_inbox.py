"""What becomes of each file in the inbox, and of each alert, with no server."""

import os
import time

import pytest

import loanscore
from loanscore.conf.settings import load_settings
from loanscore.data import inbox
from loanscore.data.lake import list_deliveries
from loanscore.tasks.alerts import Outbox, send_alerts
from loanscore.workspace import Workspace

SETTINGS = load_settings({"serve": {"settle_seconds": 60}})


@pytest.fixture
def clock(monkeypatch):
    """Moves the inbox's time on, by seconds."""
    ahead = [0]

    class Clock:
        @staticmethod
        def time():
            return time.time() + sum(ahead)

    monkeypatch.setattr(inbox, "time", Clock)
    return ahead.append


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    workspace.inbox.mkdir(parents=True)
    return workspace


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The bytes of an origination file and of its performance file."""
    folder = tmp_path_factory.mktemp("pair")
    paths = loanscore.simulate(folder, vintages=["2005Q1"], loans_per_vintage=50, packing="text")
    return sorted((path.read_bytes() for path in paths), key=len)


def take(workspace):
    return inbox.take_files(inbox.ready_files(workspace, SETTINGS.serve), workspace, SETTINGS)


def due(workspace):
    return [arrival.name for arrival in inbox.due_files(workspace, SETTINGS.serve)]


def test_a_file_is_left_alone_while_it_is_being_copied(workspace, pair, clock):
    (workspace.inbox / "next.zip.part").write_bytes(b"PK")
    (workspace.inbox / "terms.txt").write_bytes(pair[0])
    os.utime(workspace.inbox / "terms.txt", (0, 0))  # as a copy that keeps dates does
    assert due(workspace) == []
    clock(61)
    assert due(workspace) == ["terms.txt"]


def test_a_file_that_grew_since_it_was_read_is_not_set_aside(workspace, clock):
    file = workspace.inbox / "slow.zip"
    file.write_bytes(b"PK\x03\x04")
    clock(61)
    ready = inbox.ready_files(workspace, SETTINGS.serve)
    file.write_bytes(b"PK\x03\x04 and more")
    (refusal,) = inbox.take_files(ready, workspace, SETTINGS).refusals
    assert (refusal.moved_to, due(workspace)) == (None, ["slow.zip"])


def test_histories_wait_for_their_other_half_and_a_duplicate_does_nothing(workspace, pair, clock):
    clock(61)
    (workspace.inbox / "months.txt").write_bytes(pair[1])
    (refusal,) = take(workspace).refusals
    assert (refusal.moved_to, due(workspace), list_deliveries(workspace)) == (None, [], [])

    (workspace.inbox / "terms.txt").write_bytes(pair[0])
    (workspace.inbox / "broken.zip").write_bytes(b"PK\x03\x04")
    intake = take(workspace)
    assert {arrival.name for arrival in intake.stored} == {"terms.txt", "months.txt"}
    (delivery,) = list_deliveries(workspace)
    assert (delivery.merge.loans, delivery.merge.loans_without_history) == (50, 0)
    (refusal,) = intake.refusals
    assert refusal.moved_to.read_bytes() == b"PK\x03\x04"
    assert "cut off or damaged" in refusal.moved_to.with_suffix(".zip.reason.txt").read_text()

    # A run that is killed here still owes the review, though no file is due.
    assert (due(workspace), inbox.unreviewed_keys(workspace)) == ([], [delivery.key])
    inbox.mark_reviewed(workspace)
    (workspace.inbox / "copy.txt").write_bytes(pair[1])
    assert len(take(workspace).stored) == 1
    assert (inbox.unreviewed_keys(workspace), list_deliveries(workspace)) == ([], [delivery])


def test_histories_do_not_wait_for_ever(workspace, pair, clock):
    (workspace.inbox / "months.txt").write_bytes(pair[1])
    for hours in (1, 71):
        clock(hours * 3600)
        assert take(workspace).refusals[0].moved_to is None
    clock(2 * 3600)
    assert due(workspace) == ["months.txt"]
    assert take(workspace).refusals[0].moved_to.read_bytes() == pair[1]


def test_an_alert_is_kept_until_the_webhook_takes_it(workspace, webhook, caplog):
    serve = SETTINGS.changed(serve={"webhook": webhook.url}).serve
    alerts = [{"text": "first"}, {"text": "second"}]
    Outbox(unsent=alerts).save(workspace.service / "alerts.json")
    for status in (503, 200, 200):
        webhook.status = status
        send_alerts(workspace, serve)
    assert webhook.received == alerts
    assert "secret" not in caplog.text
