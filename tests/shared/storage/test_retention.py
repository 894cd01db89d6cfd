"""What must outlive a retention period or a damaged archive."""

from dataclasses import asdict
from datetime import timedelta

import pytest

from burnish.config.servers import RecorderSettings
from burnish.messages.audit import DriftChecked
from burnish.messages.base import get_utc_now
from burnish.messages.quality import BaselineFrozen
from burnish.quality.control import compute_control_limits
from burnish.records.control_charts import ControlMonitor
from burnish.records.drift import DriftMonitor
from burnish.storage import retention_clock
from burnish.storage.archive_index import build_index
from burnish.storage.archiver import Archiver, list_archives
from burnish.storage.queries import read_by_ids
from burnish.storage.retention_clock import RetentionClock, read_retention_time
from tools.testbed.recording import BAD, BORDERLINE, GOOD, Recording


@pytest.fixture
def recording(tmp_path):
    return Recording(tmp_path)


def create_archiver(recording):
    return Archiver(recording.journal, RecorderSettings(retention_days=100), is_forwarding=False)


def archive_results(recording, days=40):
    recording.add_image(GOOD, None)  # The newest row is never archived.
    assert create_archiver(recording).archive_next(get_utc_now() + timedelta(days=days))
    return list_archives(recording.journal)[-1]


def remove_results(recording, cause):
    file = archive_results(recording)
    if cause == "retention":
        assert create_archiver(recording).delete_expired(get_utc_now() + timedelta(days=101))
    else:
        (recording.journal.archive.directory / file.name).write_text("damaged")
    recording.open_journal()


def freeze_baseline(recording):
    limits = asdict(compute_control_limits([1.0, 1.1, 0.9, 1.05] * 8, 1))
    fields = {"limits": limits, "rules": [1], "last_row": 1, "models": {}, "by": "inspector"}
    recording.commit_results(BaselineFrozen(recipe="single", quantity="ra_um", **fields))


def add_charted_parts(recording, parts):
    for part in parts:
        recording.add_image(GOOD, part, time=get_utc_now() - timedelta(minutes=1))
    points = ControlMonitor(recording.journal).create_points()
    recording.journal.commit(points)
    return [(point.number, point.last_part) for point in points]


@pytest.mark.parametrize("cause", ["retention", "damage"])
def test_drift_warning_outlives_its_archive(recording, cause):
    for is_drifting in False, True:
        fields = {"check": "zoom", "watched": "top", "model": "m", "summary": "less magnified"}
        recording.commit_results(DriftChecked(**fields, drifting=is_drifting))
        recording.add_job(GOOD)
    remove_results(recording, cause)
    assert DriftMonitor(recording.cell, recording.journal).warnings == ["less magnified"]


def test_control_chart_continues_after_its_points_expire(recording):
    freeze_baseline(recording)
    assert len(add_charted_parts(recording, "ABCD")) == 4
    archive_results(recording)
    assert add_charted_parts(recording, "EF") == [(5, "E"), (6, "F")]
    assert create_archiver(recording).delete_expired(get_utc_now() + timedelta(days=101))
    assert add_charted_parts(recording, "G") == [(7, "G")]


def test_control_chart_continues_after_a_damaged_archive(recording):
    freeze_baseline(recording)
    add_charted_parts(recording, "ABCD")
    remove_results(recording, "damage")
    assert add_charted_parts(recording, "E") == [(5, "E")]


def test_gauged_results_outlive_retention(recording):
    recording.add_job(BORDERLINE, "gauged")
    reading = recording.add_reading(GOOD, "gauged")
    recording.add_job(GOOD, "passed")
    remove_results(recording, "retention")
    assert [r["id"] for r in read_by_ids(recording.journal, "gauged", reading.of)] == reading.of
    assert not list(recording.journal.iter_entries(part="passed"))


@pytest.mark.parametrize("cause", ["retention", "damage"])
def test_failure_stands_until_a_rework(recording, cause):
    job = recording.add_job(BAD)
    remove_results(recording, cause)
    subject = {"part": "A", "job": job}
    recording.finish_job(subject, recording.add_image(GOOD, **subject).verdict)
    assert recording.get_status().status == "fail"
    recording.add_job(GOOD)
    assert recording.get_status().status == "fail"
    recording.add_rework()
    recording.add_job(GOOD)
    assert recording.get_status().status == "pass"


def test_reindex_after_a_discard_restores_no_earlier_pass(recording):
    recording.add_job(GOOD)
    archive_results(recording)
    recording.add_job(BORDERLINE)
    create_archiver(recording).expire_files([archive_results(recording)])
    build_index(recording.journal.archive.directory, recording.journal.archive.get_archived_row())
    recording.open_journal()
    assert recording.get_status().status == "measure"


def test_result_dated_in_the_future_does_not_stop_retention(recording):
    recording.add_image(GOOD, time=get_utc_now() + timedelta(days=3000))
    archive_results(recording, days=4000)
    recording.add_job(GOOD, "B")
    archive_results(recording)
    assert create_archiver(recording).delete_expired(get_utc_now() + timedelta(days=101)) == 1
    assert recording.get_status("B") is None


def test_clock_step_advances_retention_at_a_bounded_rate(tmp_path, monkeypatch):
    uptime_s, now, hour = [0], get_utc_now(), timedelta(hours=1)
    monkeypatch.setattr(retention_clock.time, "monotonic", lambda: uptime_s[0])
    assert RetentionClock(tmp_path).advance_time(now) == now
    clock, wrong_time = RetentionClock(tmp_path), now + timedelta(days=3650)
    assert clock.advance_time(wrong_time) == read_retention_time(tmp_path, wrong_time) == now
    uptime_s[0] = 3600
    assert clock.advance_time(wrong_time) == now + 10 * hour
    assert clock.advance_time(now + hour) == read_retention_time(tmp_path, now + hour) == now + hour
    uptime_s[0] = 7200
    assert clock.advance_time(now + 15 * hour) == now + 15 * hour
