"""Recorded runs under other limits."""

import pytest

from burnish.config.cell import parse_cell
from burnish.config.cleaning import CleaningRecipe
from burnish.inspection.settings import InspectionRecipe
from burnish.parts.run import Run
from burnish.profile.settings import TubeRecipe
from burnish.records.recipe_preview import preview_limits
from burnish.records.rejudging import rejudge_run
from burnish_services.demo import read_demo_cell_file
from tools.testbed.recording import BAD, BORDERLINE, GOOD


def preview_verdicts(recording, name, limit):
    """Return the proposed verdicts by part, after checking that current limits change none."""
    current = recording.cell.recipes[name]
    recording.set_limit(limit)
    parts = preview_limits(recording.cell, name, current, recording.cell.recipes[name])
    assert [part.current for part in parts] == [part.status.verdict for part in parts]
    return {part.status.part: part.proposed for part in parts}


@pytest.mark.parametrize(
    ("limit", "expected"),
    [(3.5, ["pass", "pass", "pass"]), (1.1, ["measure", "fail", "fail"])],
)
def test_intervals_are_judged_against_new_limit(recording, limit, expected):
    for part, ra_um in {"good": GOOD, "borderline": BORDERLINE, "bad": BAD}.items():
        recording.add_job(ra_um, part)
    recording.add_spray(GOOD, part="other recipe")
    verdicts = preview_verdicts(recording, "single", limit)
    assert verdicts == dict(zip(["good", "borderline", "bad"], expected, strict=True))


def test_looser_limit_does_not_replace_missing_evidence(recording):
    recording.add_image(GOOD, "blocked", pass_blocked="drift", reason_code="drift")
    recording.add_image(GOOD, "refused", refused="blurred", reason_code="blurred")
    recording.add_image(GOOD, "finish", unexpected_finish=True, verdict="fail")
    recording.add_image(BAD, "station", station_check="failed")
    recording.add_image(BAD, "gap")
    recording.add_gap("gap")
    recording.add_image(BAD, **(subject := recording.start_job("aborted")))
    recording.finish_job(subject, "refused", "aborted")
    assert preview_verdicts(recording, "single", 10) == {
        "blocked": "measure",
        "refused": "refused",
        "finish": "fail",
        "station": "measure",
        "gap": "refused",
        "aborted": "refused",
    }


@pytest.mark.parametrize(("name", "expected"), [("worst", "fail"), ("mean", "pass")])
def test_views_are_aggregated_as_recipe_says(recording, name, expected):
    subject = recording.start_job("job", name)
    for view, ra_um in {"left": GOOD, "right": BAD}.items():
        recording.add_image(ra_um, view=view, **subject)
        recording.add_image(ra_um, "group", name, view=view)
    recording.finish_job(subject, "fail" if name == "worst" else "measure")
    recording.add_image(GOOD, "incomplete", name, view="left")
    verdicts = preview_verdicts(recording, name, 2.5)
    assert verdicts == {"job": expected, "group": expected, "incomplete": "refused"}


def test_spray_predictions_and_gauge_readings(recording):
    recording.add_spray(GOOD, part="A")
    recording.add_spray(GOOD, thickness_um=70, part="B")
    recording.add_reading(1.5, "A")
    assert preview_verdicts(recording, "coat", 1.3) == {"A": "pass", "B": "fail"}
    recipe = recording.cell.recipes["coat"]
    _, gauged = preview_limits(recording.cell, "coat", recipe, recipe)
    assert [(reading.value, verdict) for reading, verdict in gauged.readings] == [(1.5, "fail")]


@pytest.mark.parametrize(
    ("limits", "expected"),
    [({}, "pass"), ({"grade": "A"}, "fail"), ({"max_ra_um": 2}, "measure")],
)
def test_cleaning_judges_last_image_of_every_tile(tmp_path, limits, expected):
    cell = parse_cell(read_demo_cell_file("cleaning").encode(), tmp_path / "cell.toml")
    recipe = CleaningRecipe(kind="cleaning", origin_mm=(0, 0), size_mm=(9, 9), **limits)
    results = [
        {"kind": "rust", "tile": 1, "low": 0.5, "high": 0.6},
        {"kind": "rust", "tile": 1, "low": 0.02, "high": 0.03, "verdict": "pass"},
        {"kind": "roughness", "ra_um": 2, "low_um": 1.9, "high_um": 2.1, "verdict": "fail"},
        {"kind": "part", "ending": "finished", "verdict": "fail"},
    ]
    results = [result | {"id": str(index), "job": "J"} for index, result in enumerate(results)]
    assert rejudge_run(cell, recipe, Run("J", "job", 0), results) == expected


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"nominal_mm": 20, "max_ovality": 0.052}, "pass"),
        ({"nominal_mm": 18, "max_ovality": 0.052}, "measure"),
        ({"nominal_mm": 20, "max_ellipticity": 0.03}, "fail"),
        ({"nominal_mm": 20, "tolerance_mm": 0.3}, "fail"),
        ({"nominal_mm": 40, "max_ovality": 0.052}, "refused"),
    ],
)
def test_tube_limits_follow_nominal_diameter(limits, expected):
    section = {"kind": "section", "id": "1", "verdict": "pass", "nominal_mm": 20}
    section |= {"major_mm": 20.5, "max_diameter_low_mm": 20.4, "max_diameter_high_mm": 20.6}
    section |= {"minor_mm": 19.5, "min_diameter_low_mm": 19.4, "min_diameter_high_mm": 19.6}
    for name in "ovality", "ellipticity":
        section |= {name: 0.048, f"{name}_low": 0.045, f"{name}_high": 0.05}
    recipe = TubeRecipe(kind="tube", **limits)
    assert rejudge_run(None, recipe, Run("1", "group", 0), [section]) == expected


@pytest.mark.parametrize(
    ("limits", "expected"),
    [({"max_rz_um": 12}, "pass"), ({"max_rz_um": 8}, "fail"), ({"max_ra_um": 12}, "refused")],
)
def test_limits_apply_only_to_measured_parameter(limits, expected):
    result = {"kind": "roughness", "id": "1", "verdict": "measure", "parameter": "Rz"}
    result |= {"rz_um": 10, "low_um": 9, "high_um": 11}
    recipe = InspectionRecipe(kind="inspection", camera="top", **limits)
    assert rejudge_run(None, recipe, Run("1", "group", 0), [result]) == expected
