"""The journal's commits, conflicts and formats."""

import sqlite3

import pytest

from burnish.errors import BurnishError
from burnish.messages.base import Result
from burnish.messages.records import Refusal
from burnish.storage.journal import FORMAT_VERSION, Journal
from tools.testbed.recording import BORDERLINE, GOOD


class Reading(Result):
    topic = "result/reading"
    value: int | float | str = 1
    parts: dict[str, float] | None = None


def test_input_has_one_outcome_except_revisions(tmp_path):
    refusal = Refusal(input_id="in", refused="no model", service="s")
    with Journal(tmp_path, writable=True) as journal:
        results = [Reading(input_id="in"), refusal, Reading(input_id="in", revision=1)]
        assert [result.id for result in journal.commit(results)] == [results[0].id, results[2].id]


def test_newer_or_corrupt_journal_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "journal.sqlite").execute(
        f"PRAGMA user_version={FORMAT_VERSION + 1}"
    )
    with pytest.raises(BurnishError, match="Upgrade Burnish"):
        Journal(tmp_path, writable=True)
    (tmp_path / "journal.sqlite").write_text("not a database" * 100)
    with pytest.raises(BurnishError, match=r"journal\.sqlite"):
        Journal(tmp_path)


@pytest.mark.parametrize("fields", [{"verdict": "pass"}, {"input_id": "a"}, {"refused": "No."}])
def test_gap_rejects_result_fields(recording, fields):
    with pytest.raises(ValueError, match="a gap has no verdict"):
        recording.add_gap(**fields)


@pytest.mark.parametrize("change", [{"part": "B"}, {"settings": {"speed": 2}}])
def test_reused_input_id_is_recorded_once_as_conflict(recording, change):
    for fields in {}, {}, change, change:
        recording.add_spray(GOOD, input_id="reused", **fields)
        assert recording.journal.conflicts == ({"reused"} if fields else set())
    assert len(list(recording.journal.iter_entries(kind="conflict"))) == 1
    part = change.get("part", "A")
    status = recording.get_status(part)
    assert (status.status, status.reason_code) == ("refused", "duplicate_id")
    recording.add_spray(GOOD, part=part)
    assert recording.get_status(part).status == "pass"


def test_dry_and_real_announcements_with_one_id_conflict(recording):
    recording.add_spray(GOOD, input_id="1", dry_run=True)
    recording.add_spray(GOOD, input_id="1")
    assert recording.get_status().reason_code == "duplicate_id"
    recording.add_spray(GOOD, input_id="2")
    recording.add_spray(GOOD, input_id="2", dry_run=False)
    recording.add_spray(GOOD, input_id="2", dry_run=True)
    assert recording.get_status().status == "pass"


def test_result_and_status_commit_atomically(recording):
    recording.journal.database.execute(
        "CREATE TRIGGER fault BEFORE INSERT ON parts BEGIN SELECT raise(FAIL, 'disk full'); END"
    )
    with pytest.raises(BurnishError, match="disk full"):
        recording.add_image(BORDERLINE)
    assert not list(recording.journal.iter_entries(part="A"))
