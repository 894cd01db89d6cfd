"""Indexing of malformed records and of similar part ids."""

import pytest

from burnish.messages.records import AnyResult
from tools.testbed.recording import BAD, BORDERLINE, GOOD


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "override", "status": "pass"},
        {"kind": "override", "status": "pass", "by": "inspector", "reason": " "},
        {"kind": "gauge", "verdict": "pass"},
        {"kind": "spray", "verdict": "measure", "limits": [1], "predicted": "text"},
        {"kind": "roughness", "verdict": "measure", "ra_um": "nan", "low_um": 1, "high_um": 1},
        {"kind": "part", "job": "j", "verdict": "pass"},
        {"kind": "start", "job": "j", "detail": {"views": 3}, "time": "9999-12-31T23:59:59-12:00"},
    ],
)
def test_malformed_record_neither_passes_nor_blocks(recording, fields):
    recording.add_image(BORDERLINE)
    recording.commit_results(AnyResult(part="A", **fields))
    assert recording.get_status().status in ("measure", "refused")


@pytest.mark.parametrize("method", ["add_job", "add_image", "add_spray"])
@pytest.mark.parametrize("spelling", ["pn-7a", "PN-7A ", "PN-7A\r\n", " PN - 7A"])
def test_id_similar_to_failed_part_is_refused(recording, method, spelling):
    recording.add_job(BAD, "PN-7A")
    getattr(recording, method)(GOOD, part=spelling)
    status = recording.get_status(spelling)
    assert (status.status, status.reason_code) == ("refused", "unidentified_part")
    assert "'PN-7A'" in status.summary
    recording.add_reading(GOOD, spelling)
    assert recording.get_status(spelling).status == "refused"
    recording.add_override("pass", spelling)
    assert recording.get_status(spelling).status == "pass"


def test_similar_ids_are_compared_within_one_commit(recording):
    images = (GOOD, "B"), (GOOD, "b"), (BAD, "A"), (GOOD, "a")
    recording.commit_results(*(recording.create_image(*image) for image in images))
    statuses = [recording.get_status(part).status for _, part in images]
    assert statuses == ["pass", "pass", "fail", "refused"]
