import cv2
import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.jobs import StartJob
from burnish.sim.scenes import spot as scene
from burnish.sim.spots import example
from burnish_services.cell_types.jobs import JOBS
from burnish_services.in_process import running
from burnish_services.job_runner.operating import run_part
from tools.testbed.cells import CellProcesses, read_results, wait_until, write_cell
from tools.testbed.spots import ALIGNMENT_CELL

DIRECTORY_CAMERA_CELL = """
name = "watching"
[services]
recorder = 1
camera-capture = 1
spot-aligner = 1
[cameras.beam]
kind = "folder"
folder = "frames"
task = "spot"
recipe = "centred"
rate_hz = 20
[spot]
references = { beam = "beam.png" }
[recipes.centred]
kind = "alignment"
start_mm = [0, 0]
search = { camera = "beam", tolerance_px = 2 }
"""


def run_alignment(client, part):
    return run_part(client, StartJob(recipe="align", part=part))


@pytest.mark.integration
def test_alignment_uses_guide_beam_and_records_offset(tmp_path):
    cell = read_cell(write_cell(tmp_path, ALIGNMENT_CELL))
    with running(cell) as client:
        job_results = [run_alignment(client, part) for part in "abc"]
        world = client.services["simulator"].world
        assert (world.emitting.intervals, world.guide_on) == ([], False)
    assert [job_result.verdict for job_result in job_results] == ["pass"] * 3
    alignments = read_results(cell, kind="alignment")
    assert len(alignments) == 3
    for alignment in alignments:
        assert alignment.moves <= 3
        assert alignment.truth["error_px"] <= 1
        error_mm = scene.compute_pointing_error_mm(world.seed, alignment.part)
        assert (-alignment.offset_x_mm, -alignment.offset_y_mm) == pytest.approx(
            error_mm, abs=0.005
        )
    views = {view.step: view for view in read_results(cell, kind="calibration") if view.part == "a"}
    assert len(read_results(cell, kind="calibration")) == 2
    assert (views["search"].mirrored, views["refine"].mirrored) == (False, True)
    assert views["refine"].rotation_deg == pytest.approx(-110, abs=0.5)
    assert views["refine"].backlash_x_mm == pytest.approx(0.08, abs=0.005)


@pytest.mark.integration
def test_dry_run_records_no_verdict(tmp_path):
    cell = read_cell(write_cell(tmp_path, ALIGNMENT_CELL))
    with running(cell) as client:
        job_result = run_part(client, StartJob(recipe="align", part="a", dry_run=True))
    assert job_result.ending == "dry run" and read_results(cell, kind="alignment")
    assert {result.verdict for result in read_results(cell)} == {None}


@pytest.mark.integration
def test_refine_view_uses_region_and_target(tmp_path):
    view = 'refine = { camera = "wide", region = [250, 150, 160, 160], target_px = [325, 235] }'
    cell_text = ALIGNMENT_CELL[: ALIGNMENT_CELL.index("refine =")] + view
    cell = read_cell(write_cell(tmp_path, cell_text))
    with running(cell) as client:
        assert run_alignment(client, "a").verdict == "pass"
    (alignment,) = read_results(cell, kind="alignment")
    assert (alignment.truth["x_px"], alignment.truth["y_px"]) == pytest.approx((325, 235), abs=1)


@pytest.mark.integration
def test_missing_beam_refuses_without_moving(tmp_path, monkeypatch):
    monkeypatch.setattr(scene, "compute_pointing_error_mm", lambda seed, part: (30, 0))
    cell = read_cell(write_cell(tmp_path, ALIGNMENT_CELL))
    with running(cell) as client:
        job_result = run_alignment(client, "a")
        world = client.services["simulator"].world
        assert world.position_mm == pytest.approx((50, 50), abs=0.05)
        wait_until(lambda: not world.guide_on)
    assert (job_result.verdict, "cameras.wide: No beam" in job_result.refused) == ("refused", True)
    assert len(read_results(cell, kind="spot")) == 1


@pytest.mark.integration
def test_grid_search_finds_beam_outside_view(tmp_path, monkeypatch):
    monkeypatch.setattr(scene, "compute_pointing_error_mm", lambda seed, part: (2, -9))
    cell_text = ALIGNMENT_CELL.replace("reach_mm = 5", "hunt_mm = 6\nreach_mm = 15")
    cell = read_cell(write_cell(tmp_path, cell_text))
    with running(cell) as client:
        assert run_alignment(client, "a").verdict == "pass"
    (alignment,) = read_results(cell, kind="alignment")
    assert (alignment.offset_x_mm, alignment.offset_y_mm) == pytest.approx((-2, 9), abs=0.005)


@pytest.mark.integration
def test_rotated_camera_is_recalibrated_after_refusal(tmp_path):
    cell = read_cell(write_cell(tmp_path, ALIGNMENT_CELL))
    with running(cell) as client:
        assert run_alignment(client, "a").verdict == "pass"
        wide = client.services["simulator"].views["wide"].scene
        wide._camera = wide._camera.model_copy(update={"rotation_deg": 100})
        assert "the error grew" in run_alignment(client, "b").refused
        assert run_alignment(client, "c").verdict == "pass"


def test_recipe_outside_travel_is_rejected(tmp_path):
    cell = read_cell(write_cell(tmp_path, ALIGNMENT_CELL.replace("[50, 50]", "[3, 50]")))
    with pytest.raises(BurnishError, match=r"outside gantry\.travel_mm"):
        JOBS.check_recipe(cell, "align")


@pytest.mark.integration
def test_frames_are_judged_once_reference_exists(tmp_path, broker):
    (tmp_path / "frames").mkdir()
    sample = example("whole", 4)

    def submit_frame(name, pixels):
        cv2.imwrite(str(tmp_path / name), pixels)
        (tmp_path / name).rename(tmp_path / "frames" / name)
        return wait_until(
            lambda: [r for r in read_results(cell.cell) if name[:-4] in (r.part or "")]
        )[0]

    with CellProcesses(write_cell(tmp_path, DIRECTORY_CAMERA_CELL, broker)) as cell:
        assert "burnish spot teach" in submit_frame("early.png", sample.whole()).refused
        cv2.imwrite(str(tmp_path / "beam.png"), sample.whole(1))
        assert submit_frame("centred.png", sample.whole(2)).verdict == "pass"
        assert submit_frame("astray.png", sample.frame).verdict == "fail"
        assert submit_frame("dark.png", example("empty", 0).frame).verdict == "refused"
