"""Cameras that have moved since their calibration to the gantry."""

from functools import partial

import numpy as np
import pytest
import shapely

from burnish.cleaning.camera_geometry import store_camera_geometry
from burnish.cleaning.regions import rasterize_geometry
from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish_services.cell_types.jobs import JOBS
from burnish_services.cli import main
from tests.support.shaped_cell import get_keep_out_rust, set_rust
from tools.testbed.ideal_cleaning_cell import IdealCell


@pytest.mark.parametrize(
    ("camera", "shift_mm"), [("overview", (-1.5, 0)), ("overview", (0.6, 0)), ("plate", (0, 30))]
)
def test_shifted_camera_is_refused_after_witness_track(create_shaped_cell, camera, shift_mm):
    ideal = IdealCell(create_shaped_cell({"[40, 20] }]": "[40, 60] }]", "[11, 22]": "[11, 62]"}))
    ideal.move_camera(camera, shift_mm)
    with pytest.raises(BurnishError, match=f"Camera '{camera}' sees") as error:
        ideal.run_part("bracket", "A", set_rust(12))
    plate = ideal.world.plate
    assert error.value.code == "calibration_mismatch" and (get_keep_out_rust(plate) == 12).all()
    assert 0 < np.mean(plate.rust_um < 12) < 0.05 and "Inspect this part" in str(error.value)
    assert [r.step for r in ideal.results if r.kind == "laser_pass"] == ["witness track"]


def set_rust_spot(depth_um):
    """The spot lies beside the bracket's keep-out zone, far from both ends of its swath."""

    def prepare_plate(plate):
        x_mm, y_mm, *_ = plate.region.material.bounds
        spot = shapely.box(x_mm + 21.5, y_mm + 8, x_mm + 26.5, y_mm + 13)
        plate.rust_um[:] = depth_um * rasterize_geometry(spot, plate.area, plate.rust_um.shape)

    return prepare_plate


def test_thick_rust_gets_second_witness_pass_before_a_refusal(create_shaped_cell):
    ideal = IdealCell(create_shaped_cell())
    ideal.run_part("bracket", "A", set_rust_spot(70))
    steps = [result.step for result in ideal.results if result.kind == "laser_pass"]
    assert steps[:3] == ["witness track", "witness track", "clean"]


@pytest.mark.parametrize("is_aborted", [False, True])
def test_mismatch_on_rust_spot_latches_until_calibration(create_shaped_cell, capsys, is_aborted):
    ideal = IdealCell(cell := create_shaped_cell())
    ideal.move_camera("overview", (-1.2, 0))

    def report_progress(step, *_, **__):
        if is_aborted and ideal.cycle.beam_s and step == "locate the part":
            raise InterruptedError

    ideal.report_progress = report_progress
    with pytest.raises(InterruptedError if is_aborted else BurnishError):
        ideal.run_part("bracket", "A", set_rust_spot(12))
    restarted = IdealCell(read_cell(cell.source.path))
    for recipe in "bracket", "rusty-plate":
        with pytest.raises(BurnishError, match=r"earlier job.*--camera overview") as error:
            restarted.run_part(recipe, "B")
        assert error.value.code == "calibration_mismatch" and not restarted.cycle.total_s
    main(["camera", "status", str(cell.source.path), "--json"])
    assert "earlier job" in capsys.readouterr().out
    assert JOBS.check_recipe(cell, "overview-to-gantry")

    store_camera_geometry(cell.state, "plate", ideal.views["plate"].scene.geometry)
    with pytest.raises(BurnishError, match="earlier job"):
        JOBS.check_recipe(cell, "bracket")
    store_camera_geometry(cell.state, "overview", ideal.views["overview"].scene.geometry)
    assert JOBS.check_recipe(cell, "bracket")


def test_swapped_mount_images_witness_track_with_camera_mounted(create_shaped_cell):
    ideal = IdealCell(create_shaped_cell({'mount = "side-by-side"': 'mount = "swapped"'}))
    prompts, capture_image, run_swaths = [], ideal.capture_image, ideal.run_swaths
    ideal.wait_for_operator, ideal.set_guide_beam = prompts.append, lambda is_on: None

    def require_tool(tool, function, *arguments, **keywords):
        assert tool in prompts[-1]
        return function(*arguments, **keywords)

    ideal.capture_image = partial(require_tool, "camera", capture_image)
    ideal.run_swaths = partial(require_tool, "laser", run_swaths)
    assert ideal.run_part("bracket", "A", set_rust(12)).verdict == "pass"
    assert any(result.step == "witness track" for result in ideal.results)


KEEP_OUT_ALONG_FEED = {
    "[40, 20] }]": "[30, 30] }]",
    "[30, -1], size_mm = [11, 22]": "[-1, 22], size_mm = [32, 9]",
    "holes = [{ centre_mm = [35, 10], diameter_mm = 4 }]\n": "",
}


@pytest.mark.parametrize(("shift_mm", "expected"), [(-0.5, "pass"), (-1.5, "calibration_mismatch")])
def test_shift_along_sweep_is_measured_on_spot_inside_swath(create_shaped_cell, shift_mm, expected):
    ideal = IdealCell(
        create_shaped_cell(KEEP_OUT_ALONG_FEED | {"overspray_mm = 3": "overspray_mm = 15"})
    )
    ideal.move_camera("overview", (0, shift_mm))
    assert ideal.run_and_find_dose("bracket", "A", set_rust_spot(12)) == (expected, False)


def test_unmeasurable_shift_along_sweep_does_not_pass(create_shaped_cell):
    ideal = IdealCell(create_shaped_cell(KEEP_OUT_ALONG_FEED))
    ideal.move_camera("overview", (0, -1.5))
    assert ideal.run_and_find_dose("bracket", "A", set_rust_spot(12)) == ("fail", False)
    assert not ideal.cycle.beam_s


def test_turned_camera_is_refused(create_shaped_cell):
    changes = {
        "[30, 30] }]": "[26, 16] }]\nmax_rotation_deg = 7\nmax_offset_mm = 0.8",
        "[-1, 22], size_mm = [32, 9]": "[-1, 11], size_mm = [28, 6]",
        "overspray_mm = 3": "overspray_mm = 20",
    }
    ideal = IdealCell(create_shaped_cell(KEEP_OUT_ALONG_FEED | changes))
    ideal.move_camera("overview", turn_deg=6)
    assert ideal.run_and_find_dose("bracket", "A", set_rust(12)) == ("calibration_mismatch", False)


def test_part_cleaned_without_witness_track_does_not_pass(create_shaped_cell):
    def add_rust_lines(plate):
        plate.rust_um[:] = 0
        plate.rust_um[::30, 20:90] = plate.rust_um[1::30, 20:90] = 12

    outcome = IdealCell(create_shaped_cell()).run_part("bracket", "A", add_rust_lines)
    assert outcome.values["clean_tiles"] == outcome.values["tiles"] and outcome.values["beam_on_s"]
    assert outcome.verdict == "measure" and "too sparse" in outcome.summary
