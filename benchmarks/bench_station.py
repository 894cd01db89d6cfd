"""Station calibration and checks, on simulated images only.

Varied cameras: 40 random cameras that share no optics with the simulator: grey or colour, linear,
power-law or sRGB, 8 or 16 bits, JPEG down to quality 70, with lens distortion, sharpening and
noise. The target has any rotation and up to 5° of tilt. Its paper has the assumed reflectance.
Simulator: its surface and plate cameras. Development used seeds below 1,000; these start at 10,000.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from burnish.calibration.measurement import calibrate_station, check_station
from burnish.calibration.pattern import DotShape
from burnish.calibration.record import PAPER_REFLECTANCE, StationCalibration
from burnish.config.camera import Disturbance
from burnish.errors import BurnishError
from burnish.sim.references import ReferenceCamera
from tools.testbed.metrics import Metric, format_duration, measure_min_times
from tools.testbed.stations import SyntheticCamera

_FIRST_SEED = 10_000
_CAMERA_COUNT, _STATION_COUNT, _UNCHANGED_CHECK_COUNT = 40, 20, 5
_SIZES_PX = (640, 480), (640, 480), (800, 600), (480, 640), (960, 540)
_DISTURBANCES = {
    "zoom 1.03": Disturbance(zoom=1.03),
    "zoom 0.97": Disturbance(zoom=0.97),
    "gamma 0.9": Disturbance(gamma=0.9),
    "gamma 1.1": Disturbance(gamma=1.1),
    "10% more vignetting": Disturbance(vignetting=0.1),
    "6% less blue": Disturbance(light_bgr=(0.94, 1, 1)),
    "15% less light": Disturbance(exposure=0.85),
    "0.6 px more blur": Disturbance(blur_px=0.6),
    "sharpening 0.3": Disturbance(sharpening=0.3),
}


def run() -> Iterator[Metric]:
    yield from _measure_simulator()
    yield from _measure_varied_cameras("Varied cameras", _draw_camera)
    yield from _measure_varied_cameras("Microscopes", _draw_microscope)
    camera, random = ReferenceCamera((2592, 1944), 0.01, True), np.random.default_rng(_FIRST_SEED)
    target = camera.render_reference("target", random)
    calibration = calibrate_station(camera.render_reference("card", random), target)
    (seconds,) = measure_min_times(lambda: check_station(calibration, target), runs=2)
    yield Metric(
        "CPU time of a check, 5 MP colour", format_duration(seconds), "seconds", seconds < 5
    )


def _measure_simulator() -> Iterator[Metric]:
    failures: dict[str, list[bool]] = defaultdict(list)
    seconds = []
    for seed in range(_FIRST_SEED, _FIRST_SEED + _STATION_COUNT):
        random = np.random.default_rng(seed)
        camera = ReferenceCamera(mm_per_px=10 / 640, colour=True) if seed % 2 else ReferenceCamera()
        references = (
            camera.render_reference("card", random),
            camera.render_reference("target", random),
        )
        calibration = calibrate_station(*references)
        unchanged = [("unchanged", Disturbance())] * _UNCHANGED_CHECK_COUNT
        for name, disturbance in *unchanged, *_DISTURBANCES.items():
            if camera.colour or disturbance.light_bgr == (1, 1, 1):
                target = camera.render_reference("target", random, disturbance)
                start_s = time.process_time()
                failures[name].append(check_station(calibration, target).failure is not None)
                seconds.append(time.process_time() - start_s)
    for name, failed in failures.items():
        yield _count_failures(f"Simulator, {name}", failed, expected=name != "unchanged")
    yield Metric("CPU time of a check, 640x480", format_duration(median(seconds)))


def _measure_varied_cameras(
    label: str, draw_camera: Callable[[np.random.Generator], SyntheticCamera]
) -> Iterator[Metric]:
    errors: dict[str, list[float]] = defaultdict(list)
    unchanged, zoomed = [], []
    for seed in range(_FIRST_SEED, _FIRST_SEED + _CAMERA_COUNT):
        random = np.random.default_rng(seed)
        camera = draw_camera(random)
        zoom = replace(camera, mm_per_px=camera.mm_per_px * (1.03 if seed % 2 else 1 / 1.03))
        calibration_target, *check_targets = (
            optics.capture_target(random, tilt_deg=random.uniform(0, 5))
            for optics in (camera, camera, camera, zoom)
        )
        try:
            calibration = calibrate_station(
                camera.capture_card(random),
                calibration_target,
                grid_pitch_mm=camera.pitch_mm if camera.grid else None,
                white=camera.capture_card(random, PAPER_REFLECTANCE) if camera.grid else None,
            )
        except BurnishError:
            continue
        for name, error in _compute_errors(calibration, camera).items():
            errors[name].append(abs(error))
        failed = [
            check_station(calibration, target).failure is not None for target in check_targets
        ]
        unchanged += failed[:2]
        zoomed.append(failed[2])
    yield Metric(f"{label} calibrated", f"{len(zoomed)} of {_CAMERA_COUNT}")
    for name, values in errors.items():
        yield Metric(
            f"{label}, error of {name}", f"median {median(values):.2%}, worst {max(values):.2%}"
        )
    yield _count_failures(f"{label}, unchanged", unchanged, expected=False)
    yield _count_failures(f"{label}, 3% zoom", zoomed, expected=True)


def _draw_microscope(random: np.random.Generator) -> SyntheticCamera:
    """Return a camera with a field of about 1 mm, on a grid of dots or of lines."""
    camera, pitch_mm = _draw_camera(random), 0.125
    is_round, is_bright = (bool(choice) for choice in random.random(2) < 0.5)
    return replace(
        camera,
        pitch_mm=pitch_mm,
        mm_per_px=pitch_mm * random.uniform(5, 5.5) / min(camera.size_px),
        paper=random.uniform(0.4, 0.7),
        grid=DotShape(0.25 if is_round else 0.38, is_round, is_bright),
    )


def _draw_camera(random: np.random.Generator) -> SyntheticCamera:
    size_px = _SIZES_PX[random.integers(len(_SIZES_PX))]
    pitch_px = min(max(size_px) / random.uniform(5, 10), min(size_px) / 3.75)
    is_jpeg, is_colour = random.random(2) < (0.4, 0.5)
    return SyntheticCamera(
        size_px,
        mm_per_px=SyntheticCamera.pitch_mm / pitch_px,
        gamma=(1.0, None, random.uniform(0.45, 1.1))[random.integers(3)],
        exposure=random.uniform(0.45, 0.95),
        light_bgr=(random.uniform(0.6, 1.1), 1, random.uniform(0.7, 1.1)) if is_colour else None,
        falloff=random.uniform(0, 0.25),
        distortion=random.uniform(-0.02, 0.05),
        blur_px=random.uniform(0.6, 1.8),
        sharpening=0 if random.random() < 0.7 else random.uniform(0.2, 0.6),
        noise=random.uniform(0.005, 0.025),
        jpeg_quality=int(random.integers(70, 96)) if is_jpeg else None,
        dtype=np.uint16 if not is_jpeg and random.random() < 0.4 else np.uint8,
        ink=random.uniform(0.04, 0.08),
    )


def _compute_errors(calibration: StationCalibration, camera: SyntheticCamera) -> dict[str, float]:
    gain = calibration.interpolate_gain(camera.size_px) / camera.compute_gain()
    errors = {
        "scale": calibration.mm_per_px / camera.mm_per_px - 1,
        "gamma (sRGB as 1/2.2)": calibration.gamma / (camera.gamma or 1 / 2.2) - 1,
        "exposure": calibration.exposure / camera.exposure - 1,
        "flat field (RMS)": float(np.sqrt(np.mean((gain - 1) ** 2))),
    }
    if camera.light_bgr:
        balance = np.divide(calibration.white_balance, camera.light_bgr[::2])
        errors["white balance"] = float(np.abs(balance - 1).max())
    if not camera.sharpening:
        errors["blur, without sharpening"] = calibration.blur_px / camera.blur_px - 1
        errors["sharpening, where there is none"] = calibration.sharpening
    return errors


def _count_failures(name: str, failed: Sequence[bool], *, expected: bool) -> Metric:
    measured = f"{sum(failed)} of {len(failed)} checks fail"
    return Metric(name, measured, "all" if expected else "none", set(failed) == {expected})
