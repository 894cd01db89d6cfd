import json

import cv2
import numpy as np
import pytest

from burnish.cleaning.calibration_mark import find_mark
from burnish.cleaning.camera_calibration import calibrate_camera
from burnish.cleaning.camera_geometry import (
    CameraGeometry,
    get_geometry_path,
    load_camera_geometry,
    store_camera_geometry,
)
from burnish.cleaning.mark_printing import write_mark
from burnish.errors import BurnishError
from burnish.sim.calibration_mark import render_mark

MARK_MM, FIELD_MM, SIZE_PX = (300, 250), (10, 7.5), (200, 150)
UPRIGHT = CameraGeometry.from_nominal(SIZE_PX, FIELD_MM, (45, 0))


def run_calibration(truth=UPRIGHT, move=lambda stop: stop, blur_px=0.01, mark_mm=MARK_MM):
    rng = np.random.default_rng(0)

    def capture_at(stop_mm):
        return cv2.GaussianBlur(render_mark(truth, move(stop_mm), mark_mm, rng), (0, 0), blur_px)

    return calibrate_camera(capture_at, MARK_MM, (45, 0), FIELD_MM, (600, 500))


@pytest.mark.parametrize(
    ("rotation_deg", "mirrored"), [(0, False), (90, True), (178, True), (33, False)]
)
def test_calibration_recovers_geometry(rotation_deg, mirrored):
    truth = CameraGeometry.from_nominal(SIZE_PX, (11, 8.25), (41, 3), rotation_deg, mirrored)
    geometry = run_calibration(truth)
    assert geometry.mirrored == mirrored and geometry.focus_score > 0.9
    assert geometry.rotation_deg == pytest.approx(rotation_deg, abs=0.05)
    assert geometry.pixel_mm == pytest.approx(0.055, rel=1e-3)
    assert geometry.camera_offset_mm == pytest.approx((41, 3), abs=0.01)


def test_blur_is_edge_width():
    assert run_calibration(blur_px=2).blur_px == pytest.approx(2.56 * 2, rel=0.1)


@pytest.mark.parametrize(
    ("keys", "code", "message"),
    [
        ({"mark_mm": None}, "reference_not_found", "not found within 11.25 mm"),
        ({"move": lambda stop: (255, 250)}, "poor_fit", "does not move"),
        (
            {"move": lambda stop: (stop[0], 250 + 1.05 * (stop[1] - 250))},
            "poor_fit",
            "differs by 5",
        ),
        (
            {"move": lambda stop: (stop[0] + 0.05 * (stop[1] - 250) ** 3 % 0.4, stop[1])},
            "poor_fit",
            "linear",
        ),
        ({"blur_px": 4.5}, "blurred", "focus score"),
    ],
)
def test_faulty_set_up_is_refused(keys, code, message):
    with pytest.raises(BurnishError, match=message) as raised:
        run_calibration(**keys)
    assert raised.value.code == code


def test_oriented_image_has_gantry_axes():
    geometry = CameraGeometry.from_nominal(SIZE_PX, FIELD_MM, (0, 0), 90, True)
    raw = render_mark(geometry, (0, 0), (1, -2), np.random.default_rng(0))
    assert geometry.field_mm == (7.5, 10)
    assert find_mark(raw).centre_px == pytest.approx(
        geometry.compute_pixel_transform((0, 0)) @ (1, -2, 1), abs=0.1
    )
    assert find_mark(geometry.orient_image(raw)).centre_px == pytest.approx((94.5, 59.5), abs=0.1)
    with pytest.raises(BurnishError, match="calibrated to the gantry at 200 x 150"):
        geometry.orient_image(raw[:100])


def test_stored_geometry_is_read_back_or_refused(tmp_path):
    assert load_camera_geometry(tmp_path, "plate") is None
    store_camera_geometry(tmp_path, "plate", UPRIGHT)
    assert load_camera_geometry(tmp_path, "plate") == UPRIGHT
    path = get_geometry_path(tmp_path, "plate")
    for text in "{", "[]", path.read_text().replace("0.05", "0"), '{"format_version": 3}':
        path.write_text(text)
        with pytest.raises(BurnishError, match=r"plate\.json"):
            load_camera_geometry(tmp_path, "plate")


@pytest.mark.parametrize(
    "changes", [{"camera_offset_mm": [4, 0]}, {"setup_hash": "0"}, {"checksum": None}]
)
def test_edited_geometry_is_refused_and_reformatted_one_is_read(tmp_path, changes):
    store_camera_geometry(tmp_path, "plate", UPRIGHT)
    fields = json.loads((path := get_geometry_path(tmp_path, "plate")).read_text())
    path.write_text(json.dumps(fields, indent=2, sort_keys=True))
    assert load_camera_geometry(tmp_path, "plate") == UPRIGHT
    path.write_text(json.dumps(fields | changes))
    with pytest.raises(BurnishError, match="checksum") as raised:
        load_camera_geometry(tmp_path, "plate")
    assert raised.value.code == "not_calibrated"


def test_format_1_geometry_has_no_checksum_and_is_read(tmp_path):
    (path := get_geometry_path(tmp_path, "plate")).parent.mkdir()
    geometry = UPRIGHT.model_copy(update={"format_version": 1})
    path.write_text(geometry.model_dump_json())
    assert load_camera_geometry(tmp_path, "plate") == geometry


def test_printed_mark_has_true_size_and_replaces_no_other_file(tmp_path):
    write_mark(path := tmp_path / "mark.png", 6)
    page = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    assert find_mark(page[1600:1900, 1100:1400]).radius_px == pytest.approx(3 * 300 / 25.4, abs=0.3)
    path.write_bytes(b"a photograph")
    with pytest.raises(BurnishError, match="is not a mark"):
        write_mark(path, 6)
