"""Failures, rework and overrides: which record decides a part's status."""

from datetime import timedelta

import pytest

from burnish.errors import BurnishError
from burnish.messages.base import get_utc_now
from burnish.parts.history import MAX_RUNS
from burnish.records.decisions import create_override, create_rework
from tools.testbed.recording import BAD, BORDERLINE, GOOD


@pytest.mark.parametrize("method", ["add_job", "add_image", "add_spray"])
@pytest.mark.parametrize("failed_by", ["run", "gauge"])
def test_failure_persists_until_rework_and_new_run(recording, method, failed_by):
    inspect = getattr(recording, method)
    inspect(BAD if failed_by == "run" else GOOD)
    if failed_by == "gauge":
        recording.add_reading(BAD)
    recording.add_reading(GOOD)
    inspect(GOOD)
    assert recording.get_decision() == ("fail", failed_by)
    recording.add_rework()
    assert recording.get_decision() == ("refused", "rework")
    with pytest.raises(BurnishError, match="Inspect it again"):
        recording.add_reading(GOOD)
    inspect(GOOD)
    assert recording.get_decision() == ("pass", "run")


def test_failure_survives_run_pruning(recording):
    recording.add_spray(BAD)
    for _ in range(MAX_RUNS + 5):
        recording.add_spray(GOOD)
    status = recording.get_status()
    assert (status.status, status.run_count) == ("fail", MAX_RUNS + 6)
    assert len(recording.journal.parts.get_history("A").runs) == MAX_RUNS


def test_aborted_job_keeps_failed_view(recording):
    job = recording.start_job(recipe="worst")
    recording.add_image(BAD, view="left", **job)
    recording.finish_job(job, "refused", "aborted")
    recording.add_job(GOOD)
    assert recording.get_decision() == ("fail", "run")


def test_image_older_than_rework_does_not_pass_part(recording):
    recording.add_image(BAD)
    recording.add_rework()
    recording.add_image(GOOD, seen_at=get_utc_now() - timedelta(seconds=5))
    assert recording.get_decision() == ("refused", "rework")
    recording.add_image(GOOD, seen_at=get_utc_now())
    assert recording.get_decision() == ("pass", "run")


def test_decision_does_not_cover_later_evidence(recording):
    recording.add_image(BORDERLINE)
    shown = recording.get_status().sequence
    override = create_override(recording.cell, "A", "pass", by="inspector", reason="concession")
    recording.add_image(BAD)
    recording.commit_results(override)
    assert recording.get_decision() == ("fail", "run")
    with pytest.raises(BurnishError, match="has changed since"):
        create_rework(recording.cell, "A", by="inspector", reason="polished", sequence=shown)


def test_withdrawal_restores_override(recording):
    recording.add_job(BAD)
    recording.add_override("pass")
    recording.add_withdrawal(recording.add_reading(BAD))
    assert recording.get_status().status == "pass"
