import os
import threading
import time
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from burnish.devices.basler_camera import BaslerSettings
from burnish.devices.folder_camera import FolderSettings
from burnish.devices.opencv_camera import OpenCvSettings
from burnish.errors import BurnishError
from tests.support.stream import StreamCamera
from tools.testbed.servers import wait_until
from tools.testbed.skipping import skip_unless_ci

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 48, 64), np.uint8)


@pytest.fixture
def image_directory(tmp_path):
    for number, pixels in enumerate(IMAGES):
        cv2.imwrite(tmp_path / f"{number}.png", pixels)
    return tmp_path


@pytest.fixture
def stream():
    with StreamCamera() as camera:
        yield camera


@pytest.fixture
def basler(image_directory, monkeypatch):
    monkeypatch.setenv("PYLON_CAMEMU", "1")
    try:
        import pypylon  # noqa: F401
    except ImportError:
        skip_unless_ci("pypylon is not installed: make setup-basler")
    features = {"Width": 64, "Height": 48, "TestImageSelector": "Off", "ImageFileMode": "On"}
    features["ImageFilename"] = str(image_directory)
    return BaslerSettings(kind="basler", transport="BaslerCamEmu", features=features)


@pytest.fixture
def video(tmp_path):
    path = tmp_path / "line.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, (64, 48), False)
    for pixels in IMAGES:
        writer.write(pixels)
    writer.release()
    return OpenCvSettings(kind="opencv", source=path)


@pytest.fixture
def playback(image_directory):
    return FolderSettings(kind="folder", folder=image_directory, play="once", timeout_s=0.1)


@pytest.fixture
def network(stream):
    return OpenCvSettings(kind="opencv", source=stream.url, timeout_s=30)


@pytest.mark.parametrize(
    "driver",
    ["playback", "video", pytest.param("network", marks=pytest.mark.integration), "basler"],
)
def test_free_run_and_trigger_return_new_images(request, driver):
    camera = request.getfixturevalue(driver).open()
    first, second = camera.next().pixels, camera.trigger(None).pixels
    camera.close()
    assert first.shape[:2] == (48, 64) and first.dtype == np.uint8
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("driver", ["playback", "video"])
def test_playback_is_ordered_and_skips_processed_keys(request, driver):
    settings = request.getfixturevalue(driver)
    images = list(iter(settings.open().next, None))
    np.testing.assert_array_equal([np.atleast_3d(image.pixels)[..., 0] for image in images], IMAGES)
    replayed = iter(settings.open({images[1].key}).next, None)
    assert [image.key for image in replayed] == [images[0].key, images[2].key]


def test_watched_file_is_read_only_when_complete(image_directory, tmp_path):
    (watched := tmp_path / "watched").mkdir()
    camera = FolderSettings(kind="folder", folder=watched, timeout_s=600).open()
    content = (image_directory / "0.png").read_bytes()
    (watched / "a.png").write_bytes(content[:500])
    os.link(image_directory / "1.png", watched / "b.png")
    assert wait_until(camera.next).file == "b.png"
    (watched / "a.png").write_bytes(content)
    np.testing.assert_array_equal(wait_until(camera.next).pixels, IMAGES[0])


def test_trigger_ignores_existing_files(image_directory):
    camera = FolderSettings(kind="folder", folder=image_directory, timeout_s=0.6).open()
    with pytest.raises(BurnishError, match="no new image"):
        camera.trigger(None)


class SlowLookup:
    """Makes a scan of three files as expensive as one of ten thousand."""

    def __contains__(self, key):
        end = time.thread_time() + 0.05
        while time.thread_time() < end:
            pass
        return False


@pytest.mark.accuracy
def test_trigger_succeeds_with_slow_directory_scan(image_directory):
    camera = FolderSettings(kind="folder", folder=image_directory).open(SlowLookup())
    threading.Timer(1, os.link, [image_directory / "0.png", image_directory / "new.png"]).start()
    assert camera.trigger(None).file == "new.png"


def test_pause_during_scan_does_not_delay_next_scan(image_directory):
    pauses = [0.5]

    class Paused:
        def __contains__(self, key):
            time.sleep(pauses.pop() if pauses else 0)
            return False

    camera = FolderSettings(kind="folder", folder=image_directory).open(Paused())
    assert wait_until(camera.next, 10).file == "0.png"


@pytest.mark.integration
def test_stream_trigger_returns_later_frame(stream, network):
    camera = network.open()
    camera.next()
    stream.brightness = 200
    assert camera.trigger(None).pixels.mean() > 190
    camera.close()


@pytest.mark.integration
def test_frozen_stream_fault_redacts_password(stream):
    stream.is_frozen = True
    source = stream.url.replace("//", "//admin:hunter2@")
    camera = OpenCvSettings(kind="opencv", source=source, timeout_s=1).open()
    with pytest.raises(BurnishError, match="frozen") as raised:
        camera.next()
    camera.close()
    assert f"camera {stream.url} is frozen" in str(raised.value)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("rtsp://admin:hunter2@camera/main", "rtsp://camera/main"),
        ("rtsp://admin:hun@ter/2@camera/main", "rtsp://camera/main"),
        ("http://camera/video?password=hunter2", "http://camera/video"),
        ("http://camera/video?user=a@b&password=hunter2", "http://"),
        ("rtsp://admin:hunter?2@camera/main", "rtsp://"),
    ],
)
def test_address_in_messages_has_no_credentials(monkeypatch, source, name):
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: Mock(isOpened=lambda: False))
    with pytest.raises(BurnishError, match=f"camera {name} cannot be opened"):
        OpenCvSettings(kind="opencv", source=source).open()


@pytest.mark.integration
def test_burnt_in_clock_does_not_hide_a_frozen_stream(stream):
    stream.has_clock = stream.is_frozen = True
    camera = OpenCvSettings(kind="opencv", source=stream.url, timeout_s=1).open()
    with pytest.raises(BurnishError, match="frozen"):
        camera.next()
    stream.is_frozen = False
    assert camera.next().pixels.shape[:2] == (48, 64)
    camera.close()


def test_h264_stream_of_a_still_scene_is_live(monkeypatch):
    # x264 at CRF 23 with a keyframe every 100 frames, of a texture with 0.5 grey levels of noise.
    video = cv2.VideoCapture(str(Path(__file__).with_name("still-scene.mkv")))
    for _ in range(101):  # After the second keyframe, only keyframes differ from their predecessor.
        video.grab()

    def read_paced():
        time.sleep(0.006)
        return video.read()

    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: Mock(wraps=video, read=read_paced))
    settings = OpenCvSettings(
        kind="opencv", source="rtsp://camera", timeout_s=0.1, latency_s=0.1, min_scene_change=0
    )
    camera = settings.open()
    assert camera.trigger(None).pixels.shape == (48, 64, 3)
    camera.close()


def test_noisy_spot_on_a_black_frame_is_live(monkeypatch):
    rng = np.random.default_rng(0)

    def read_frame():
        time.sleep(0.002)
        pixels = np.zeros((480, 640), np.uint8)
        pixels[200:210, 300:310] = rng.integers(200, 210, (10, 10))
        return True, pixels

    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: Mock(read=read_frame))
    camera = OpenCvSettings(kind="opencv", source=0).open()
    assert camera.next().pixels.any()
    camera.close()


def test_basler_dart_is_triggered_without_waiting_for_readiness(basler):
    from pypylon import genicam, pylon

    camera = basler.open()
    # The emulator's start-up time depends on the CPU load.
    camera.device.WaitForFrameTriggerReady(10_000, pylon.TimeoutHandling_ThrowException)
    camera.device = Mock(wraps=camera.device)
    camera.device.CanWaitForFrameTriggerReady.return_value = False
    camera.device.WaitForFrameTriggerReady.side_effect = genicam.RuntimeException("unsupported")
    assert camera.trigger(None).pixels.shape == (48, 64)
    camera.close()


def test_basler_returns_exact_pixels_and_reports_failed_grab(basler):
    camera = basler.open()
    pixels = camera.trigger(None).pixels
    assert any(np.array_equal(pixels, image) for image in IMAGES)
    camera.device.ForceFailedBufferCount.Value = 1
    camera.device.ForceFailedBuffer.Execute()
    with pytest.raises(BurnishError, match="Basler camera"):
        camera.trigger(None)
    camera.close()


@pytest.mark.parametrize("features", [{"Widht": 64}, {"Width": 10**6}, {"Width": "wide"}])
def test_basler_error_names_invalid_feature(basler, features):
    with pytest.raises(BurnishError, match=next(iter(features))):
        basler.model_copy(update={"features": features}).open()
