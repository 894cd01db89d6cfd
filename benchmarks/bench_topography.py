"""Topography.

Both libraries read a simulated 2048x2048 SDF file, remove its plane, apply a Gaussian filter of 250
points and compute Sa, Sq, Sz, Ssk and Sku, alternately, in CPU time. SurfaceTopography has no such
filter, so a periodic FFT one is added. The memory is the command's peak (Linux only).
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import sdfio
import SurfaceTopography
from scipy import fft

from benchmarks.bench_files import PEAK_MEMORY_SCRIPT
from burnish.topography import measure_topography
from tools.testbed.metrics import Metric, measure_min_times

SIDE, STEP_UM, CUTOFF_MM = 2048, 3.2, 0.8


def run() -> Iterator[Metric]:
    heights_um = np.random.default_rng(0).normal(size=(SIDE, SIDE)) + 0.01 * np.arange(SIDE)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "map.sdf"
        write_map(path, heights_um)
        own_s, baseline_s = measure_min_times(
            lambda: measure_topography(path, cutoff_mm=CUTOFF_MM), lambda: _measure_baseline(path)
        )
        yield Metric(
            "Read, level, filter and five parameters",
            f"{own_s:.2f} s (SurfaceTopography {baseline_s:.2f} s): {baseline_s / own_s:.1f}x",
            "3x",
            baseline_s >= 3 * own_s,
        )
        difference = measure_topography(path).sq_um / _measure_baseline(path)[1] - 1
        yield Metric("Difference in Sq", f"{difference:.1e}")
        yield _measure_memory("Peak memory", path)
        heights_um[::7, ::5] = np.nan
        write_map(path, heights_um)
        (own_s,) = measure_min_times(lambda: measure_topography(path), runs=3)
        yield Metric("The same with 3% missing points", f"{own_s:.2f} s")
        yield _measure_memory("Peak memory with missing points", path)


def write_map(path: Path, heights_um: np.ndarray) -> None:
    scale_m = STEP_UM / 1e6
    # SurfaceTopography reads only this revision.
    metadata = sdfio.Metadata(revision=sdfio.Revision.ISO_1_0)
    sdfio.write(path, heights_um / 1e6, x_scale=scale_m, y_scale=scale_m, metadata=metadata)


def _measure_baseline(path: Path) -> tuple[float, ...]:
    scan = SurfaceTopography.read_topography(str(path), format="sdf").to_unit("µm")
    heights = np.asarray(scan.detrend("height").heights())
    frequencies = fft.fftfreq(SIDE, STEP_UM)[:, None], fft.rfftfreq(SIDE, STEP_UM)
    along_x, along_y = (np.exp2(-((1000 * CUTOFF_MM * values) ** 2)) for values in frequencies)
    roughness = heights - fft.irfft2(fft.rfft2(heights) * along_x * along_y)
    squares = roughness * roughness
    rms = np.sqrt(squares.mean())
    skewness, kurtosis = (squares * roughness).mean() / rms**3, (squares * squares).mean() / rms**4
    return np.abs(roughness).mean(), rms, np.ptp(roughness), skewness, kurtosis


def _measure_memory(name: str, path: Path) -> Metric:
    command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, "topography", "measure", str(path)]
    peak_mb = int(subprocess.check_output(command).split()[-1]) / 1000
    return Metric(name, f"{peak_mb:.0f} MB", "400 MB", peak_mb < 400)
