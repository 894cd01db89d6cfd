import itertools
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from burnish.devices.opencv_camera import OpenCvSettings
from burnish.devices.scene_monitor import SceneMonitor
from burnish.reasons import ReasonCode
from burnish.subject import CaptureRequest, Subject
from tools.testbed.streams import create_surface, mock_scenes, mock_stream

WIDTH, HEIGHT = 320, 240
EMPTY = np.full((HEIGHT, WIDTH), 40, np.uint8)


def encode_frames(path, frames):
    """Return `frames` after a burnt-in clock, a gain drift and an inter-frame codec."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, (WIDTH, HEIGHT), False)
    for index, frame in enumerate(frames):
        frame = cv2.convertScaleAbs(frame, alpha=1 + 0.01 * index)
        writer.write(cv2.putText(frame, f"12:00:{37 * index:04d}", (8, 20), 0, 0.6, 255, 2))
    writer.release()
    video = cv2.VideoCapture(str(path))
    return [video.read()[1] for _ in frames]


def find_cause(path, frames, part="B", **fields):
    """Capture the first frame as part A, and return the cause of refusing the last as `part`."""
    first, *later = encode_frames(path / "scene.avi", frames)
    monitor = SceneMonitor(0.125)
    monitor.set_baseline(first, Subject(part="A", view="front"))
    for frame in later:
        monitor.observe_frame(frame, is_complete=True)
    return monitor.find_stale_cause(later[-1], Subject(**{"part": part, "view": "front"} | fields))


@pytest.mark.parametrize("part", ["A", "B", None])
def test_frozen_sensor_is_refused_across_keyframes(tmp_path, part):
    assert "has not changed" in find_cause(tmp_path, [create_surface(0)] * 30, part)


@pytest.mark.parametrize("shift_px", [0, 5, 100, 230, -230])
def test_sensor_frozen_while_the_previous_part_leaves_is_refused(tmp_path, shift_px):
    surface = create_surface(0)
    leaving = np.hstack([EMPTY, surface, EMPTY])[:, WIDTH + shift_px :][:, :WIDTH]
    assert "previous part, A" in find_cause(tmp_path, [surface, EMPTY, *[leaving] * 15])


@pytest.mark.parametrize(("seed", "part"), [(1, "B"), (0, "A")])
def test_new_or_reloaded_part_is_accepted(tmp_path, seed, part):
    assert not find_cause(tmp_path, [create_surface(0), EMPTY, create_surface(seed)], part)


@pytest.mark.parametrize(
    ("fields", "shift_px", "is_refused"),
    [
        ({"view": "back"}, 0, True),
        ({"view": "back"}, 100, True),
        ({"view": "back", "at_x_mm": 5}, 0, True),
        ({"view": "back", "at_x_mm": 5}, 100, False),
    ],
)
def test_previous_view_is_refused_unless_the_gantry_explains_the_overlap(
    tmp_path, fields, shift_px, is_refused
):
    surface = create_surface(0, (HEIGHT, 2 * WIDTH))
    frames = [surface[:, :WIDTH].copy(), EMPTY, surface[:, shift_px:][:, :WIDTH].copy()]
    assert bool(find_cause(tmp_path, frames, "A", **fields)) == is_refused


def test_static_fixture_hides_neither_a_new_part_nor_a_displaced_one(tmp_path):
    def load_part(pixels):
        scene = create_surface(9)
        scene[60:220, 80:260] = pixels[:160, :180]
        return scene

    first = load_part(create_surface(0))
    assert not find_cause(tmp_path, [first, load_part(create_surface(1))])
    assert find_cause(tmp_path, [first, load_part(create_surface(0)[:, 30:])])


def test_grey_frames_before_the_first_keyframe_are_no_change():
    monitor, surface = SceneMonitor(0.125), create_surface(0)
    monitor.observe_frame(EMPTY, is_complete=False)
    for _ in range(2):
        monitor.observe_frame(surface, is_complete=True)
    assert monitor.find_stale_cause(surface, Subject(part="A"))


@pytest.fixture
def open_camera():
    settings = OpenCvSettings(
        kind="opencv", source="rtsp://admin:hunter2@camera", latency_s=0, timeout_s=60
    )
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(settings.open()))


def test_still_h264_stream_yields_only_references(open_camera, monkeypatch):
    video = cv2.VideoCapture(str(Path(__file__).with_name("still-scene.mkv")))
    frames = itertools.cycle([video.read()[1] for _ in range(102)])
    mock_stream(monkeypatch, frames.__next__)
    camera = open_camera()
    camera.check()
    for image in camera.trigger("A"), camera.next():
        assert image.pixels is None and image.reason_code == ReasonCode.CAMERA_FAULT
        assert "camera rtsp://camera may be frozen" in image.unreadable
    assert camera.capture(CaptureRequest(reference="target")).pixels is not None


def test_each_trigger_needs_a_change_but_its_exposures_do_not(open_camera, monkeypatch):
    scenes, camera = mock_scenes(monkeypatch, EMPTY), open_camera()
    camera.check()
    for index, part in enumerate("AB"):
        scenes.append(create_surface(index))
        camera.check()
        command = CaptureRequest(part=part)
        assert all(camera.capture(command).pixels is not None for _ in range(3))
        refusals = [camera.trigger(name) for name in (part, "C", "D")]
        assert all(image.pixels is None for image in refusals)
        assert [image.suspect for image in refusals] == [None, command, None]


def test_free_run_leaves_the_scene_change_to_a_trigger(open_camera, monkeypatch):
    scenes, camera = mock_scenes(monkeypatch, EMPTY), open_camera()
    camera.check()
    scenes.append(create_surface(0))
    camera.check()
    assert [camera.next().pixels is not None for _ in range(2)] == [True, False]
    assert camera.trigger("A").pixels is not None
