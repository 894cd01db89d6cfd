"""The pipeline's peer: the script that a user would write instead, in two processes.

It does the least that gives an Ra: one GLCM distance, no interval, no input checks, no stored
image and no InfluxDB.
"""

import itertools
import multiprocessing
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from skimage.feature import graycomatrix, graycoprops
from sklearn.svm import SVR

ANGLES = [0, np.pi / 4, np.pi / 2, 3 * np.pi / 4]
PROPERTIES = ("contrast", "homogeneity", "energy", "correlation")


def measure_frame_rate(paths: Sequence[Path], database_path: Path, duration_s: float) -> float:
    """Return the frames a second that two processes commit while they loop over `paths`."""
    model = SVR().fit([_compute_features(path) for path in paths], np.arange(len(paths)))
    with closing(sqlite3.connect(database_path)) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE results (file, time, ra_um)")
    with multiprocessing.get_context("fork").Pool(2) as pool:
        counts = pool.starmap(_process_files, [(paths, model, database_path, duration_s)] * 2)
    return sum(counts) / duration_s


def _compute_features(path: Path) -> np.ndarray:
    matrix = graycomatrix(cv2.imread(path, cv2.IMREAD_GRAYSCALE), [1], ANGLES, normed=True)
    return np.ravel([graycoprops(matrix, name) for name in PROPERTIES])


def _process_files(
    paths: Sequence[Path], model: SVR, database_path: Path, duration_s: float
) -> int:
    deadline = time.monotonic() + duration_s
    with closing(sqlite3.connect(database_path, timeout=30)) as database:
        for count, path in enumerate(itertools.cycle(paths)):
            if time.monotonic() > deadline:
                return count
            row = path.name, time.time(), model.predict([_compute_features(path)])[0]
            with database:
                database.execute("INSERT INTO results VALUES (?, ?, ?)", row)
    return 0
