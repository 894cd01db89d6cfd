"""The assignment of results to runs."""

import pytest

from burnish.messages.base import compute_deadline
from burnish.messages.jobs import StartJob
from tools.testbed.recording import BAD, BORDERLINE, GOOD


def test_free_running_image_can_only_worsen_job(recording):
    recording.add_job(BORDERLINE)
    recording.add_image(GOOD)
    job = recording.start_job("B")
    recording.add_image(BORDERLINE, "B")
    recording.finish_job(job, recording.add_image(GOOD, **job).verdict)
    assert [recording.get_status(part).status for part in "AB"] == ["measure", "measure"]


@pytest.mark.parametrize("start", [{"dry_run": True}, {"detail": {"kind": "station"}}])
@pytest.mark.parametrize(("verdict", "ending"), [("refused", "aborted"), ("pass", "finished")])
def test_dry_runs_and_station_jobs_leave_no_status(recording, start, verdict, ending):
    recording.add_job(BORDERLINE)
    for part in "AB":
        recording.finish_job(recording.start_job(part, **start), verdict, ending)
    (status,) = recording.journal.parts.list_page().parts
    assert (status.part, status.status, status.run_count) == ("A", "measure", 1)


def test_dry_image_outside_job_is_ignored(recording):
    recording.add_image(BORDERLINE)
    for part in "AB":
        recording.add_image(BAD, part, dry_run=True)
    assert (recording.get_status().status, recording.get_status("B")) == ("measure", None)


@pytest.mark.parametrize("method", ["add_image", "add_spray"])
def test_external_job_id_needs_no_job_result(recording, method):
    getattr(recording, method)(GOOD, job="WO-5512")
    assert recording.get_status().status == "pass"
    recording.add_image(GOOD, "B", "worst", job="WO-5512", view="left")
    assert recording.get_status("B").reason_code == "missing_view"


def test_dry_input_does_not_erase_real_job(recording):
    job = recording.add_job(BAD)
    recording.add_image(GOOD, job=job, dry_run=True)
    recording.add_gap(job=job, dry_run=True)
    assert recording.get_status().status == "fail"


def test_refused_group_names_rework_as_remedy(recording):
    recording.add_image(GOOD, refused="blurred")
    recording.add_image(GOOD)
    status = recording.get_status()
    assert status.status == "refused" and "record a rework" in status.summary


@pytest.mark.parametrize(("limit", "expected"), [(1.8, "pass"), (1.4, "refused")])
def test_passed_part_is_reinspected_under_new_limit(recording, limit, expected):
    recording.add_image(1.5)
    recording.set_limit(limit)
    recording.add_image(GOOD)
    assert recording.get_status().status == expected


def test_backward_clock_step_does_not_hide_image(recording):
    recording.add_image(BAD)
    recording.add_rework()
    recording.add_image(GOOD, seen_at=compute_deadline(1))
    recording.add_image(BORDERLINE, seen_at=compute_deadline(-3600))
    assert recording.get_status().status == "measure"


def test_alignment_does_not_replace_inspection(recording):
    recording.add_job(BORDERLINE)
    for part in "ABB":
        recording.finish_job(recording.start_job(part, detail={"kind": "alignment"}), "pass")
    assert recording.get_status().status == "measure"
    assert (recording.get_status("B").status, recording.get_status("B").run_count) == ("pass", 2)


def test_blank_part_id_is_rejected():
    with pytest.raises(ValueError, match="part"):
        StartJob(recipe="single", part=" ")
