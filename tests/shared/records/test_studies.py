from itertools import pairwise

import numpy as np
import pytest

from burnish.errors import BurnishError
from burnish.messages.base import generate_id
from burnish.messages.jobs import PartFinished
from burnish.records import studies
from burnish.records.drift import DriftMonitor
from burnish.report.qualification import evaluate_station
from burnish.storage.quality_queries import Selection
from tools.testbed.recording import GOOD


def record_trial(recording, plan, step, value):
    command = studies.create_trial_command(plan, step, "Ana")
    subject = {"job": generate_id(), **command.model_dump(include={"part", "lot", "dry_run"})}
    recording.add_image(value or 1, **subject, **({} if value else {"refused": "blurred"}))
    recording.commit_results(PartFinished(**subject, ending="dry run", summary=""))


def test_study_resumes_from_the_journal_and_drops_a_refused_part(recording):
    recording.add_job(GOOD, "A", lot="L1")
    status, generator = recording.get_status("A"), np.random.default_rng(0)
    plan = studies.plan_study(recording.cell, "single", "ABCD", 2, by="Ana", operators="xy")
    recording.commit_results(plan)
    while step := (progress := studies.read_progress(recording.journal, plan)).next_step:
        with pytest.raises(BurnishError, match="incomplete"):
            progress.compute_result()
        value = generator.normal(ord(step.part) - 62, 0.02) if step.part != "D" else None
        record_trial(recording, plan, step, value)
    result = progress.compute_result()
    assert (result.part_count, result.operator_count, result.reading_count) == (3, 2, 12)
    assert result.grr_percent < 10
    assert (progress.excluded_parts, progress.refused_count) == (["D"], studies.MAX_REFUSALS)
    assert recording.get_status("B") is None
    assert recording.get_status("A").model_copy(update={"sequence": status.sequence}) == status


@pytest.mark.parametrize(("recipe", "expected"), [("worst", 3), ("mean", 2)])
def test_views_are_combined_as_in_production(recording, recipe, expected):
    plan = recording.commit_results(studies.plan_study(recording.cell, recipe, "ABC", 2, by="Ana"))
    command = studies.create_trial_command(plan, studies.list_steps(plan)[0], "Ana")
    subject = recording.start_job(command.part, recipe, dry_run=True, lot=command.lot)
    subject |= {"lot": command.lot, "dry_run": True}
    for view, ra_um in ("left", 1), ("right", 3):
        recording.add_image(ra_um, view=view, **subject)
    recording.finish_job(subject, None, "dry run")
    assert studies.read_progress(recording.journal, plan).values == {1: expected}


def test_tolerance_beyond_the_limits_qualifies_no_station(recording):
    def evaluate_type1_study():
        criteria = evaluate_station(recording.cell, "single", Selection()).criteria
        return next(item.result for item in criteria if item.name == "Type-1 study")

    options = {"by": "Ana", "reference": 1}
    with pytest.raises(BurnishError, match="tolerance is 20"):
        studies.plan_study(recording.cell, "single", "A", 25, tolerance=20, **options)
    plan = studies.plan_study(recording.cell, "single", "A", 25, tolerance=2, **options)
    recording.commit_results(plan)
    for step in studies.list_steps(plan):
        record_trial(recording, plan, step, 0.987 + step.number / 1000)
    assert evaluate_type1_study() == "pass"
    recording.set_limit(0.2)
    assert evaluate_type1_study() == "missing"


def test_no_part_is_measured_twice_in_a_row(recording):
    plan = studies.plan_study(recording.cell, "single", "ABC", 50, by="Ana")
    parts = [step.part for step in studies.list_steps(plan)]
    assert len(parts) == 150 and all(first != second for first, second in pairwise(parts))


@pytest.mark.parametrize(
    ("recipe", "parts", "message"),
    [
        ("coat", "ABC", "cannot use"),
        ("single", "ABA", "Repeated"),
        ("single", "AB", "at least 3"),
        ("single", "A", "reference value"),
    ],
)
def test_invalid_plan_is_refused(recording, recipe, parts, message):
    with pytest.raises(BurnishError, match=message):
        studies.plan_study(recording.cell, recipe, parts, 3, by="Ana")


@pytest.mark.parametrize("dry_run", [False, True])
def test_only_production_images_enter_the_drift_checks(recording, dry_run):
    monitor = DriftMonitor(recording.cell, recording.journal)
    fields = {"model": "m", "brightness": 0.5, "novelty": 2.0, "dry_run": dry_run}
    images = [
        recording.create_image(GOOD, **fields) for _ in range(3 * recording.cell.drift.pictures)
    ]
    assert bool(monitor.process_results(images)) != dry_run
