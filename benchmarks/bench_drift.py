"""Drift warnings, on simulated data, at the default settings.

Gauge: series of normal residuals, scaled so that 90% intervals are exact, are checked after each
reading; a bias is added after 20 readings. Images: a model of 40 simulated specimens at 320x240
measures new specimens of random Ra and lighting, which are then dimmed, blurred or magnified.
Each trial samples 400 frames from those results, with the change present from the first frame.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from burnish.config.cell import Cell, read_cell
from burnish.files.images import Image
from burnish.messages.audit import GaugeRead
from burnish.messages.roughness import RoughnessMeasured
from burnish.records.drift import DriftMonitor
from burnish.records.residual_tests import detect_gauge_drift
from burnish.roughness.reader import RoughnessReader
from burnish.sim.surface import specimen
from burnish.sim.surface_model import train_simulated
from burnish.storage.journal import Journal
from tools.testbed.metrics import Metric

_SHAPE, _SPECIMEN_COUNT, _TRIAL_COUNT = (240, 320), 120, 200
_RUN_COUNT, _FRAME_COUNT = 50, 400
_CHANGES: dict[str, Callable[[Image], Image]] = {
    "nothing changed": lambda image: image,
    "the lamp 20% dimmer": lambda image: cv2.convertScaleAbs(image, alpha=0.8),
    "a blur of 0.6 px": lambda image: cv2.GaussianBlur(image, (0, 0), 0.6),
    "a blur of 1.2 px": lambda image: cv2.GaussianBlur(image, (0, 0), 1.2),
    "the lamp 20% brighter": lambda image: cv2.convertScaleAbs(image, alpha=1.2),
    "a zoom of 20%": lambda image: cv2.resize(image, None, fx=1.2, fy=1.2)[:240, :320],
    "a zoom of 15%": lambda image: cv2.resize(image, None, fx=1.15, fy=1.15)[:240, :320],
}


def run() -> Iterator[Metric]:
    yield from _measure_gauge_drift(np.random.default_rng(1))
    with tempfile.TemporaryDirectory() as directory:
        yield from _measure_image_drift(Path(directory), np.random.default_rng(2))


def _list_gauge_warnings(errors: np.ndarray) -> list[bool]:
    fields = {"quantity": "ra_um", "by": "", "of": [], "predicted": 0, "low": -1.645, "high": 1.645}
    readings = [GaugeRead(**fields, value=error) for error in errors]
    return [
        bool(detect_gauge_drift(readings[end - 20 : end])) for end in range(21, len(errors) + 1)
    ]


def _measure_gauge_drift(rng: np.random.Generator) -> Iterator[Metric]:
    false_alarm_rate = np.mean(_list_gauge_warnings(rng.normal(size=20_000)))
    yield Metric("False alarm rate of the gauge check (simulated)", f"{false_alarm_rate:.1%}")
    for half_widths in 0.6, 1, 2:
        shift = np.repeat([0, 1.645 * half_widths], [20, 60])
        series = (_list_gauge_warnings(shift + rng.normal(size=80)) for _ in range(_TRIAL_COUNT))
        delay = median([*warned, True].index(True) + 1 for warned in series)
        name = f"Readings until an offset of {half_widths:g} half-intervals warns (simulated)"
        yield Metric(name, f"{delay:g} (median)")


def _measure_image_drift(directory: Path, rng: np.random.Generator) -> Iterator[Metric]:
    (directory / "cell.toml").write_text('name = "bench"\n[roughness]\nmodel = "model.burnish"')
    cell = read_cell(directory / "cell.toml")
    reader = RoughnessReader(train_simulated(directory / "model.burnish", 40, _SHAPE))
    images = [specimen(seed, _SHAPE).image for seed in range(_SPECIMEN_COUNT)]
    pools = {
        name: [_predict_roughness(reader, perturb(image)) for image in images]
        for name, perturb in _CHANGES.items()
    }
    for name, ra_um in ("smooth", 1.0), ("rough", 5.0):
        seeds = range(_SPECIMEN_COUNT, 2 * _SPECIMEN_COUNT)
        results = [
            _predict_roughness(reader, specimen(seed, _SHAPE, ra_um).image) for seed in seeds
        ]
        pools[f"nothing changed, and only {name} parts"] = results
    for name, pool in pools.items():
        runs = np.array([_find_blocked_frames(cell, pool, rng) for _ in range(_RUN_COUNT)])
        refused = np.mean([bool(result.refused) for result in pool])
        measured = (
            f"{runs.any(axis=1).mean():.0%} of runs warn; {runs.mean():.1%} of frames cannot pass; "
            f"{refused:.0%} are refused"
        )
        yield Metric(f"400 frames with {name} (simulated)", measured)


def _predict_roughness(reader: RoughnessReader, image: Image) -> RoughnessMeasured:
    features, validator = reader.extractor(image), reader.model.card.screen
    refusal = validator.find_refusal(features)
    return RoughnessMeasured(
        model=reader.model.hash,
        ra_um=reader.model.predict_features(features).ra_um,
        brightness=features["picture.brightness"],
        novelty=validator.compute_novelty(features),
        magnification=validator.estimate_magnification(features),
        **(refusal.to_fields() if refusal else {}),
    )


def _find_blocked_frames(
    cell: Cell, pool: list[RoughnessMeasured], rng: np.random.Generator
) -> list[bool]:
    blocked = []
    with Journal(cell.state, writable=True) as journal:
        monitor = DriftMonitor(cell, journal)
        for index in rng.integers(len(pool), size=_FRAME_COUNT):
            blocked.append(bool(monitor.warnings))
            monitor.process_results([pool[index]])
    return blocked
