"""OpenCV-contrib's BRISQUE, run in its own environment because every OpenCV wheel is `cv2`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ENVIRONMENT = Path(__file__).resolve().parents[2] / ".venv-contrib"
PACKAGE = "opencv-contrib-python-headless==5.1.0.95"

_PROGRAM = """
import json, sys, time
import cv2, numpy

cv2.setNumThreads(1)
image, seconds = numpy.load(sys.argv[1]), []
for _ in range(int(sys.argv[2])):
    start = time.process_time()
    features = cv2.quality.QualityBRISQUE_computeFeatures(image)
    seconds.append(time.process_time() - start)
print(json.dumps([features.ravel().tolist(), min(seconds)]))
"""


def compute_contrib_brisque(image: np.ndarray, run_count: int = 1) -> tuple[list[float], float]:
    """Return the 36 features of both scales, and the minimum CPU time in seconds."""
    with tempfile.TemporaryDirectory() as directory:
        np.save(path := Path(directory) / "image.npy", image)
        output = subprocess.check_output(
            [ensure_interpreter(), "-c", _PROGRAM, path, str(run_count)]
        )
    features, seconds = json.loads(output)
    return features, seconds


def ensure_interpreter() -> Path:
    """Return the environment's interpreter, and create the environment on the first call."""
    interpreter, installed = ENVIRONMENT / "bin" / "python", ENVIRONMENT / PACKAGE
    if not installed.exists():
        subprocess.run(
            [sys.executable, "-m", "venv", "--clear", "--without-pip", ENVIRONMENT], check=True
        )
        pip = [sys.executable, "-m", "pip", "--python", interpreter]
        options = ["--quiet", "--no-compile", "--only-binary=:all:"]
        subprocess.run([*pip, "install", *options, PACKAGE], check=True, stdout=sys.stderr)
        installed.touch()
    return interpreter
