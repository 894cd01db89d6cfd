import os
import tracemalloc

import cv2
import numpy as np
import pytest

from burnish.config.cell import read_cell
from burnish.devices.folder_camera import FolderSettings
from burnish.errors import BurnishError
from burnish.messages.base import Result
from burnish.messages.frames import Capture, Captured, Frame
from burnish.runtime.arrays import ArrayFetcher
from burnish.storage.processed_keys import ProcessedKeys
from burnish_services.in_process import running
from tests.support.stream import StreamCamera
from tools.testbed.cells import read_results, wait_until, write_cell

pytestmark = pytest.mark.integration

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)


def create_cell(directory, camera):
    services = "[services]\nrecorder = 1\ncamera-capture = 1"
    arrays = "[arrays]\nresend_s = 0.2\nhold_mb = 0.01"
    return read_cell(
        write_cell(directory, f'name = "a"\n{services}\n{arrays}\n[cameras.top]\n{camera}')
    )


@pytest.fixture
def directory_camera(tmp_path):
    (tmp_path / "images").mkdir()
    cv2.imwrite(tmp_path / "images" / "good.png", PIXELS)
    return 'kind = "folder"\nfolder = "images"\n'


def test_frame_is_resent_until_result_is_recorded(tmp_path, directory_camera):
    cell = create_cell(tmp_path, directory_camera + 'play = "loop"')
    with running(cell) as client, client.subscribe_to(Frame) as frames:
        captured = client.send_command(
            Capture(camera="top", part="P1", region=(4, 2, 8, 6)), Captured
        )
        frame, resent = frames.get(30), frames.get(30)
        assert (frame.input_id, frame.part, resent.input_id) == (
            captured.input_id,
            "P1",
            captured.input_id,
        )
        np.testing.assert_array_equal(ArrayFetcher(cell).fetch(frame.array), PIXELS[2:8, 4:12])
        client.record(Result.answering(frame))
        assert wait_until(lambda: client.services["camera-capture"].gauges["held_frames"] == 0)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"camera": "side"}, "Unknown camera 'side'"),
        ({"camera": "top", "region": (60, 0, 8, 8)}, "64x48"),
    ],
)
def test_invalid_trigger_is_refused(tmp_path, directory_camera, fields, cause):
    cell = create_cell(tmp_path, directory_camera + 'play = "loop"')
    with running(cell) as client, pytest.raises(BurnishError, match=cause):
        client.send_command(Capture(**fields))


def test_truncated_file_is_refused_once_across_restart(tmp_path, directory_camera):
    good = tmp_path / "images" / "good.png"
    good.with_name("cut.png").write_bytes(good.read_bytes()[:300])
    cell = create_cell(tmp_path, directory_camera + 'play = "once"\nrate_hz = 100')
    for _ in range(2):
        with running(cell) as client, client.subscribe_to(Frame) as frames:
            assert frames.get(30).file == "good.png"
            wait_until(lambda: read_results(cell, kind="refusal"))
    (refusal,) = read_results(cell, kind="refusal")
    assert refusal.part == "cut.png" and "cut.png" in refusal.refused
    assert not read_results(cell, kind="gap")


def test_processed_files_use_no_memory_and_are_not_reread(tmp_path, directory_camera):
    directory, log = tmp_path / "images", tmp_path / "top.done"
    for number in range(1000):
        os.link(directory / "good.png", directory / f"{number}.png")
    settings = FolderSettings(kind="folder", folder=directory, play="once")
    settings.open().next()  # Exclude lazy imports from the measurement.
    tracemalloc.start()
    camera = settings.open(processed_keys := ProcessedKeys(log))
    for image in iter(camera.next, None):
        processed_keys.add_keys([image.key])
    os.link(directory / "good.png", directory / "new.png")
    assert wait_until(camera.next).file == "new.png"
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated_bytes < 1000 * 100
    assert [image.file for image in iter(settings.open(ProcessedKeys(log)).next, None)] == [
        "new.png"
    ]


def test_overloaded_live_camera_records_gap(tmp_path, directory_camera):
    cell = create_cell(tmp_path, directory_camera + 'play = "loop"\nrate_hz = 100')
    with running(cell):
        gap = wait_until(lambda: read_results(cell, kind="gap"))[0]
    assert gap.first == 5 and gap.count == gap.last - 4


def test_disconnected_camera_is_reported_and_reconnected(tmp_path):
    with StreamCamera() as stream:
        cell = create_cell(tmp_path, f'kind = "opencv"\nsource = "{stream.url}"\nlatency_s = 0.05')
        with running(cell) as client:
            service = client.services["camera-capture"]
            client.send_command(Capture(camera="top"), timeout_s=30)
            stream.is_connected = False
            assert "top" in wait_until(lambda: service.problem)
            with pytest.raises(BurnishError, match="cable"):
                client.send_command(Capture(camera="top"), timeout_s=30)
            stream.is_connected = True
            assert wait_until(lambda: service.problem is None)
            client.send_command(Capture(camera="top"), timeout_s=30)
