import resource
import time

import cv2
import numpy as np
import pytest

from burnish.calibration.record import StationCalibration
from burnish.calibration.state import CameraStation
from burnish.calibration.store import (
    get_calibration_path,
    load_calibration,
    read_calibration,
    write_calibration,
)
from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.base import Result
from burnish.messages.frames import Capture, Captured, Frame
from burnish.reasons import ReasonCode
from burnish_services.in_process import running
from tools.testbed.cells import format_directory_cell, write_cell
from tools.testbed.stations import make_calibration

HOUR_S = 3600


@pytest.fixture
def clocks(monkeypatch):
    """Offsets in seconds, which are added to the wall and monotonic clocks."""
    offsets = {"time": 0, "monotonic": 0}
    for name in offsets:
        read_clock = getattr(time, name)
        monkeypatch.setattr(time, name, lambda n=name, read=read_clock: read() + offsets[n])
    return offsets


def open_station(directory, settings="settings"):
    return CameraStation(directory, "top", settings, 8 * HOUR_S)


@pytest.fixture
def station(tmp_path):
    station = open_station(tmp_path)
    station.save_calibration(make_calibration(), "Operator")
    return station


def test_id_survives_storage_and_added_fields(tmp_path):
    class LaterRelease(StationCalibration):
        distortion: float = 0.0

    path, calibration = tmp_path / "top.json", make_calibration()
    write_calibration(calibration, path)
    assert LaterRelease.model_validate_json(path.read_bytes()).id == calibration.id
    later = LaterRelease(**calibration.model_dump(), distortion=0.1)
    write_calibration(later, path)
    assert read_calibration(path).id == later.id != calibration.id
    assert calibration.model_copy(update={"gamma": 2.0}).id != calibration.id


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b"\xff\xfe\x00", b'{"format_version": 2}'])
def test_invalid_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "top.json").write_bytes(content)
    with pytest.raises(BurnishError, match=r"top\.json"):
        read_calibration(tmp_path / "top.json")


def test_modified_or_unknown_calibration_is_not_loaded(tmp_path, station):
    calibration_id = make_calibration().id
    write_calibration(make_calibration(gamma=2), get_calibration_path(tmp_path, calibration_id))
    for invalid_id in calibration_id, "0" * 16, "../cameras/top":
        with pytest.raises(BurnishError) as raised:
            load_calibration(tmp_path, invalid_id)
        assert raised.value.code == ReasonCode.NOT_CALIBRATED
    assert station.get_status().check == "failed"


def test_failed_check_survives_a_restart_and_never_expires(tmp_path, station, clocks):
    calibration_id = station.get_status().calibration_id
    station.save_check(calibration_id, "Operator", "gamma changed")
    clocks["time"] = 100 * HOUR_S
    assert open_station(tmp_path).get_status().check == "failed"
    clocks["time"] = 0
    open_station(tmp_path).save_check(calibration_id, "Operator", None)
    assert station.get_status().check == "valid"


def test_failed_check_that_cannot_be_written_still_blocks_passes(tmp_path, station):
    calibration_id = station.get_status().calibration_id
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))  # Every write fails.
    try:
        with pytest.raises(BurnishError, match="cannot be written"):
            open_station(tmp_path).save_check(calibration_id, "Operator", "gamma changed")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert station.get_status().check == open_station(tmp_path).get_status().check == "failed"
    station.save_check(station.get_calibration().id, "Operator", None)
    assert station.get_status().check == "valid"
    assert [path.name for path in (tmp_path / "station" / "cameras").iterdir()] == ["top.json"]


@pytest.mark.parametrize(
    ("wall_h", "monotonic_h", "expected"),
    [(7, 7, "valid"), (9, 0, "expired"), (1, 9, "expired"), (-1, 0, "expired")],
)
def test_check_expires_by_either_clock(tmp_path, station, clocks, wall_h, monotonic_h, expected):
    clocks.update(time=wall_h * HOUR_S, monotonic=monotonic_h * HOUR_S)
    assert open_station(tmp_path).get_status().check == expected


def test_clock_set_back_during_a_restart_expires_the_check(tmp_path, station, clocks):
    clocks["time"] = 7 * HOUR_S
    assert station.get_status().check == "valid"
    station.mark_time()
    clocks["time"] = HOUR_S
    assert open_station(tmp_path).get_status().check == "expired"


@pytest.mark.parametrize("content", [b"", b"{}", b"\x00" * 200])
def test_damaged_state_file_counts_as_a_failed_check(tmp_path, station, content):
    assert station.get_status().check == "valid"
    (tmp_path / "station" / "cameras" / "top.json").write_bytes(content)
    assert station.get_status().check == "failed"
    station.save_calibration(make_calibration(), "Operator")
    assert station.get_status().check == "valid"


def test_changed_settings_or_image_size_are_not_valid(tmp_path, station):
    assert open_station(tmp_path, "other settings").get_status().check == "expired"
    assert station.get_status((128, 96)).check == "failed"


def test_reflectance_is_recovered_from_a_frame_and_from_a_crop():
    calibration = make_calibration(gamma=0.5, grey_bgr=(0.3, 0.4, 0.5), flat_field=((0.5, 1.0),))
    gain = calibration.interpolate_gain((64, 48))[..., None]
    image = np.rint(65535 * np.sqrt(2 * gain) * calibration.grey_bgr).astype(np.uint16)
    np.testing.assert_allclose(calibration.to_reflectance(image), 0.36, rtol=1e-3)
    crop = calibration.to_reflectance(image[4:12, 8:24, 1], (8, 4, 16, 8))
    np.testing.assert_allclose(crop, np.full((8, 16), 0.36), rtol=1e-3)


@pytest.mark.integration
def test_every_frame_carries_the_state_at_its_exposure(tmp_path):
    (tmp_path / "frames").mkdir()
    cv2.imwrite(tmp_path / "frames" / "1.png", np.zeros((48, 64), np.uint8))
    cell = read_cell(write_cell(tmp_path, format_directory_cell({}, play="loop")))
    calibration = make_calibration()
    with running(cell) as client, client.subscribe_to(Frame) as frames:

        def capture_state():
            input_id = client.send_command(Capture(camera="top"), Captured).input_id
            frame = frames.get(30, lambda frame: frame.input_id == input_id)
            result = Result.answering(frame, verdict="pass")
            client.record(result)
            return frame.station_calibration, frame.station_check, result.verdict

        assert capture_state() == (None, None, "pass")
        cell.open_station("top").save_calibration(calibration, "Operator")
        assert capture_state() == (calibration.id, "valid", "pass")
        cell.open_station("top").save_check(calibration.id, "Operator", "gamma changed")
        assert capture_state() == (calibration.id, "failed", "measure")
