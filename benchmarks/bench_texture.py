"""Speeds are the minimum CPU time on one core, on a simulated 2048x1536 frame of cleaned steel.
scikit-image counts 24 whole-pixel offsets at 16 levels, and computes no statistics. OpenCV-contrib
has no call for one scale, so its BRISQUE includes the second, a quarter more pixels. The command's
time covers its start and the decoding of 120 PNG files, on all cores.

Stability follows the laser-cleaning paper: each image is rotated in steps of 22.5 degrees, or
zoomed from 0.6 to 1.4, and the mean energy, contrast, correlation and entropy are compared with
the original's by Euclidean distance. A centre crop keeps empty corners out. So that other groups
can be compared too, drift is a feature's RMS change over its standard deviation between images,
and the median of a group is shown. The images are every fifth of the real finish images.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import cv2
import numpy as np
from skimage.feature import graycomatrix

from burnish.parallel import count_cores
from burnish.sim.surface import specimen
from burnish.texture import brisque, glcm
from burnish.texture.extractor import prepare
from burnish.texture.image_augmentation import rotate_image
from tools.testbed import reference_texture
from tools.testbed.data import DATA_DIRECTORY
from tools.testbed.finishes import FINISHES, render_finish
from tools.testbed.metrics import Metric, compare_speed, measure_min_times
from tools.testbed.opencv_contrib import compute_contrib_brisque

IMAGES = DATA_DIRECTORY / "finish" / "images"
BATCH_SIZE = 120
CHANGES = {
    "rotation": [(22.5 * step, 1) for step in range(1, 8)],
    "zoom": [(0, zoom) for zoom in (0.6, 0.7, 0.8, 0.9, 1.1, 1.2, 1.3, 1.4)],
}


def run() -> Iterator[Metric]:
    yield from measure_speed(specimen(0, (1536, 2048)).image)
    yield from measure_stability()


def measure_speed(frame: np.ndarray) -> Iterator[Metric]:
    levels, angles = frame >> 4, np.arange(8) * np.pi / 8
    handcrafted, default = prepare(), prepare(["multiscale", "stages"])
    scikit_s, eglcm_s, brisque_s, plain_s, handcrafted_s, default_s = measure_min_times(
        lambda: graycomatrix(levels, glcm.DISTANCES_PX, angles, 16),
        lambda: glcm.compute_eglcm(frame),
        lambda: brisque.compute_brisque(frame),
        lambda: reference_texture.compute_handcrafted(frame),
        lambda: handcrafted(frame),
        lambda: default(frame),
    )
    yield compare_speed("Enhanced GLCM", "scikit-image's plain GLCM", scikit_s, eglcm_s, 3)
    yield compare_speed(
        "BRISQUE", "OpenCV-contrib", compute_contrib_brisque(frame, 7)[1], brisque_s, 20
    )
    yield compare_speed("All handcrafted features", "OpenCV and numpy", plain_s, handcrafted_s, 5)
    milliseconds = 1e3 * default_s
    yield Metric("`multiscale` and `stages`", f"{milliseconds:.1f} ms", "25 ms", milliseconds <= 25)
    for clock, seconds in zip(
        (f"on {count_cores()} cores", "in CPU time"), time_command(frame), strict=True
    ):
        name = f"`burnish features`, a frame, {clock}"
        yield compare_speed(name, "scikit-image's plain GLCM", scikit_s, seconds, 1)


def time_command(frame: np.ndarray) -> tuple[float, float]:
    """Wall and CPU seconds for each frame of a batch."""

    def read_clocks() -> np.ndarray:
        return np.array(
            [time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])]
        )

    with tempfile.TemporaryDirectory() as directory:
        cv2.imwrite(path := f"{directory}/frame.png", frame)
        arguments = [
            sys.executable,
            "-m",
            "burnish_services",
            "features",
            "--json",
            *[path] * BATCH_SIZE,
        ]
        start = read_clocks()
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
        return tuple((read_clocks() - start) / BATCH_SIZE)


def measure_stability() -> Iterator[Metric]:
    images = [cv2.imread(str(path), 0) for path in sorted(IMAGES.glob("*.png"))[::5]]
    source = "" if images else ", simulated"
    images = images or [render_finish(f, s, (576, 768)) for f in FINISHES for s in range(6)]
    extractor = prepare(
        [
            "glcm",
            "eglcm",
            "glcm_moments",
            "eglcm_moments",
            "tamura",
            "brisque",
            "multiscale",
            "stages",
        ]
    )

    def extract_features(angle_deg: float, zoom: float) -> list[dict[str, float]]:
        return [extractor(_crop_centre(rotate_image(image, angle_deg, zoom))) for image in images]

    originals = extract_features(0, 1)
    names = list(originals[0])
    before = np.array([list(features.values()) for features in originals])

    def find_columns(start: str, part: str = "") -> list[int]:
        return [
            index for index, name in enumerate(names) if name.startswith(start) and part in name
        ]

    for change, settings in CHANGES.items():
        after = [[list(f.values()) for f in extract_features(*setting)] for setting in settings]
        differences = np.array(after) - before
        plain, enhanced = (
            np.linalg.norm(
                differences[..., find_columns(f"{group}_moments.", "_mean_")], axis=-1
            ).mean()
            for group in ("glcm", "eglcm")
        )
        measured = f"enhanced {enhanced:.3f}; plain {plain:.3f}"
        yield Metric(f"GLCM means under {change}: distance{source}", measured)
        drift = np.sqrt(np.mean(differences**2, axis=(0, 1))) / (before.std(axis=0) + 1e-9)
        groups = {
            "plain sums": find_columns("glcm."),
            "enhanced sums": find_columns("eglcm."),
            "plain means": find_columns("glcm_moments.", "_mean_"),
            "enhanced means": find_columns("eglcm_moments.", "_mean_"),
            **{
                name: find_columns(f"{name}.")
                for name in ("tamura", "brisque", "multiscale", "stages")
            },
        }
        drifts = (f"{name} {np.median(drift[index]):.2f}" for name, index in groups.items())
        yield Metric(f"Drift under {change}{source}", "; ".join(drifts))


def _crop_centre(image: np.ndarray) -> np.ndarray:
    side = int(0.6 * min(image.shape))
    top, left = ((length - side) // 2 for length in image.shape)
    return image[top : top + side, left : left + side]
