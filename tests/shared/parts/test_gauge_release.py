"""When gauge readings release or fail a part."""

import pytest

from burnish.errors import BurnishError
from burnish.messages.cleaning import TileGraded
from burnish.records.gauging import gauge_reading
from tools.testbed.recording import BORDERLINE, GOOD


@pytest.mark.parametrize("method", ["add_job", "add_image", "add_spray"])
def test_passing_reading_releases_part_until_withdrawn(recording, method):
    getattr(recording, method)(BORDERLINE)
    assert recording.get_decision() == ("measure", "run")
    reading = recording.add_reading(1.9)
    status = recording.get_status()
    assert (status.status, status.by, status.verdict) == ("pass", "gauger", "measure")
    recording.add_withdrawal(reading)
    assert recording.get_decision() == ("measure", "run")


def test_reading_may_precede_job_result(recording):
    job = recording.start_job()
    recording.add_image(BORDERLINE, **job)
    recording.add_reading(GOOD)
    assert recording.get_decision() == ("refused", "run")
    recording.finish_job(job, "measure")
    assert recording.get_decision() == ("pass", "gauge")


def test_reading_is_bound_to_its_run(recording):
    shown = recording.add_job(BORDERLINE)
    reading = gauge_reading(recording.cell, "A", GOOD, by="gauger", run=shown)
    recording.add_job(BORDERLINE)
    recording.commit_results(reading)
    assert recording.get_decision() == ("measure", "run")
    with pytest.raises(BurnishError, match="latest run"):
        recording.add_reading(GOOD, run=shown)


@pytest.mark.parametrize(
    ("quantity", "value"),
    [("thickness_um", -1), ("thickness_um", float("inf")), ("ra_um", 0), ("ra_um", 1600)],
)
def test_impossible_reading_is_refused(recording, quantity, value):
    recording.add_spray(GOOD)
    with pytest.raises(BurnishError, match="is not a valid reading of"):
        recording.add_reading(value, quantity=quantity)


def test_reading_covers_every_image(recording):
    images = [recording.add_image(ra_um) for ra_um in (1.0, 1.2, 1.4, 2.0)]
    assert "3 passed, 1 inconclusive. Worst result: Ra 2 µm" in recording.get_status().summary
    reading = recording.add_reading(1.5)
    assert reading.of == [image.id for image in images]
    assert reading.predicted == pytest.approx(1.4)


def test_partial_reading_releases_only_its_view_or_quantity(recording):
    for view in "left", "right":
        recording.add_image(BORDERLINE, recipe="worst", view=view)
    recording.add_spray(BORDERLINE, thickness_um=60, part="B")
    recording.add_reading(GOOD, view="left")
    recording.add_reading(GOOD, "B")
    assert [recording.get_status(part).status for part in "AB"] == ["measure", "measure"]
    recording.add_reading(GOOD, view="right")
    recording.add_reading(59, "B", "thickness_um")
    assert [recording.get_status(part).status for part in "AB"] == ["pass", "pass"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"refused": "Blurred.", "reason_code": "blurred"}, "pass"),
        ({"pass_blocked": "Drift.", "reason_code": "drift"}, "pass"),
        ({"refused": "Rust.", "reason_code": "too_rusty"}, "refused"),
        ({"refused": "Of unknown cause."}, "refused"),
        ({"refused": "Blurred.", "reason_code": "blurred", "expected_finish": "lap"}, "refused"),
        ({"verdict": "measure", "expected_finish": "lap", "unexpected_finish": True}, "measure"),
        ({"pass_blocked": "Edited.", "reason_code": "configuration_changed"}, "pass"),
        (
            {"pass_blocked": "Weak.", "reason_code": "no_skill"}
            | {"expected_finish": "lap", "unexpected_finish": False},
            "measure",
        ),
        ({"recipe": "worst", "view": "left"}, "refused"),
    ],
)
def test_reading_replaces_only_estimate_refusals(recording, fields, expected):
    recording.add_image(GOOD, **fields)
    assert recording.get_status().status != "pass"
    recording.add_reading(GOOD)
    assert recording.get_status().status == expected


@pytest.mark.parametrize("rust_verdict", ["pass", "measure", None])
def test_ra_reading_does_not_cover_rust(recording, rust_verdict):
    job = recording.start_job()
    size = {"tiles": 2, "width_mm": 1, "height_mm": 1, "passes": 1, "max_fraction": 0.01}
    for tile, verdict in enumerate(["pass", rust_verdict], 1):
        recording.commit_results(TileGraded(**job, **size, tile=tile, verdict=verdict))
    recording.add_image(BORDERLINE, **job)
    recording.finish_job(job, "measure")
    recording.add_reading(GOOD)
    assert recording.get_status().status == ("pass" if rust_verdict == "pass" else "measure")


def test_reading_uses_tighter_of_recorded_and_current_limits(recording):
    recording.add_image(GOOD, "passed")
    for part in "AB":
        recording.add_image(BORDERLINE, part)
    recording.add_spray(1.5, thickness_um=60, part="C")
    recording.set_limit(limit=5.0)
    assert recording.add_reading(2.1).verdict == "fail"
    recording.set_limit(limit=1.0)
    assert recording.add_reading(1.9, "B").verdict == "fail"
    assert recording.get_status("passed").status == "pass"
    recording.add_reading(59, "C", "thickness_um")
    assert recording.get_status("C").status == "measure"  # Its predicted Ra is now too high.
    recording.add_reading(0.9, "C")
    assert recording.get_status("C").status == "pass"


@pytest.mark.parametrize(("limit", "expected"), [(2.0, "pass"), (0.5, "fail")])
def test_reading_decides_part_blocked_by_invalid_configuration(recording, limit, expected):
    recording.add_image(GOOD, pass_blocked="edited", reason_code="configuration_invalid")
    recording.set_limit(limit)
    recording.add_reading(GOOD)
    assert recording.get_status().status == expected
