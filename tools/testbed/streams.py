"""A mock network camera whose stream is inter-coded."""

import time
from unittest.mock import Mock

import cv2
import numpy as np


def create_surface(seed, shape=(240, 320)):
    noise = np.random.default_rng(seed).normal(size=shape)
    return (128 + 120 * cv2.GaussianBlur(noise, (0, 0), 1.5)).clip(0, 255).astype(np.uint8)


def mock_stream(monkeypatch, get_frame):
    """Make every `cv2.VideoCapture` a stream of keyframes from `get_frame`."""

    def read_frame():
        time.sleep(0.002)
        return True, get_frame()

    device = Mock(read=read_frame, get=lambda _: ord("I"))
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: device)


def mock_scenes(monkeypatch, first_scene):
    """Return a list whose last image is the stream's scene. Each frame adds coding noise."""
    rng, scenes = np.random.default_rng(0), [first_scene]
    mock_stream(monkeypatch, lambda: scenes[-1] ^ rng.integers(0, 2, first_scene.shape, np.uint8))
    return scenes
