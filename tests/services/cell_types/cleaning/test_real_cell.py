"""The example of a real cell: its default speeds, and a camera calibration that is out of date."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from burnish.calibration.record import StationCalibration
from burnish.cleaning.camera_geometry import (
    CameraGeometry,
    get_geometry_path,
    store_camera_geometry,
)
from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish_services.cell_types.cleaning.bounds import resolve_bounds
from burnish_services.cell_types.cleaning.cameras import MountedCamera, hash_camera_setup

CELL_TEXT = (Path(__file__).parents[4] / "deploy/cells/laser-cleaning.toml").read_text()


@pytest.fixture
def edit_cell(tmp_path):
    def read_edited_cell(old="", new=""):
        assert old in CELL_TEXT
        (path := tmp_path / "cell.toml").write_text(CELL_TEXT.replace(old, new))
        return read_cell(path)

    cell = read_edited_cell()
    geometry = CameraGeometry.from_nominal((640, 480), (10, 7.5), (0, 0))
    update = {"setup_hash": hash_camera_setup(cell, "plate")}
    store_camera_geometry(cell.state, "plate", geometry.model_copy(update=update))
    return read_edited_cell


def load_camera(cell):
    return MountedCamera.from_settings(cell, "cleaning", cell.cleaning, True)


def test_default_speeds_end_emission_within_500_ms(edit_cell):
    cell = edit_cell()
    max_speed_mm_s = resolve_bounds(cell, cell.recipes["plate"]).speed_mm_s[1]
    assert 0.48 < 0.385 + max_speed_mm_s / cell.gantry.acceleration_mm_s2 < 0.5
    cell = edit_cell("max_ra_um = 3.2", "speed_mm_s = [20, 100]")
    assert resolve_bounds(cell, cell.recipes["plate"]).speed_mm_s == (20, 100)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ExposureAuto", "ReverseX = true, ExposureAuto"),
        ("ExposureAuto", "OffsetY = 64, ExposureAuto"),
        ('"basler"', '"basler"\nserial = "2"'),
        ('"swapped"', '"side-by-side"'),
        ("[10, 7.5]", "[20, 15]"),
        ("[10, 7.5]", "[10, 7.5]\ncamera_offset_mm = [5, 0]"),
    ],
)
def test_changed_setup_invalidates_geometry(edit_cell, old, new):
    assert load_camera(edit_cell("2000.0", "3000.0")).geometry
    with pytest.raises(BurnishError, match="changed after its calibration"):
        load_camera(edit_cell(old, new))


def test_changed_lens_invalidates_geometry(edit_cell):
    cell = edit_cell()

    def calibrate_station(mm_per_px):
        calibration = StationCalibration(
            camera="plate",
            measured_at=datetime.now(UTC),
            size_px=(640, 480),
            mm_per_px=mm_per_px,
            gamma=1,
            grey_bgr=(0.2, 0.2, 0.2),
            blur_px=1,
        )
        cell.open_station("plate").save_calibration(calibration, "operator-1")

    calibrate_station(10.1 / 640)
    assert load_camera(cell).geometry
    calibrate_station(11 / 640)
    with pytest.raises(BurnishError, match="lens or height"):
        load_camera(cell)


def test_lost_geometry_is_not_replaced_by_nominal_values(edit_cell):
    recipe = '[recipes.mark]\nkind = "station"\ncamera = "plate"\naction = "gantry"\n[influxdb]'
    cell = edit_cell("[influxdb]", recipe)
    get_geometry_path(cell.state, "plate").unlink()
    with pytest.raises(BurnishError, match="not calibrated to the gantry"):
        MountedCamera.from_settings(cell, "cleaning", cell.cleaning, False)
    assert MountedCamera.from_settings(edit_cell(), "cleaning", cell.cleaning, False)
