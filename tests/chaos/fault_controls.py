"""Controls the wall clock and the camera rate of the processes under test only.

Run as a module, this is the `burnish` command with these controls applied.
"""

import os
import sys
import time
from datetime import datetime
from types import SimpleNamespace

import numpy as np

from burnish.calibration import state as station_state
from burnish.messages import base

CLOCK_OFFSET_S, BELT_RATE_HZ, CAMERA_MODE = range(3)
NORMAL_RATE, MAX_RATE, HALTED = range(3)


def open_controls(path):
    """Map the control values from a shared file, so that all processes see a change at once."""
    return np.memmap(path, np.float64, "r+" if path.exists() else "w+", shape=3)


def patch_clock(controls):
    true_ns = time.time_ns
    time.time_ns = lambda: true_ns() + int(controls[CLOCK_OFFSET_S] * 1e9)
    time.time = lambda: time.time_ns() / 1e9
    stepped_datetime = SimpleNamespace(now=lambda zone: datetime.fromtimestamp(time.time(), zone))
    base.datetime = station_state.datetime = stepped_datetime


def patch_camera_rate(controls):
    from burnish_services.camera_capture.camera_worker import CameraWorker

    capture_next = CameraWorker._poll_camera

    def capture_at_controlled_rate(worker):
        if getattr(worker._settings, "play", None) != "loop":
            return capture_next(worker)
        if controls[CAMERA_MODE] == HALTED:
            return 0.1
        if controls[CAMERA_MODE] == MAX_RATE:
            if worker.inputs.has_capacity(0.1, max_count=16):
                capture_next(worker)
            return 0
        pause_s = capture_next(worker)
        return (
            1 / float(controls[BELT_RATE_HZ])
            if controls[BELT_RATE_HZ] and worker._name == "belt"
            else pause_s
        )

    CameraWorker._poll_camera = capture_at_controlled_rate


if __name__ == "__main__":
    from pathlib import Path

    from burnish_services.cli import main

    shared_controls = open_controls(Path(os.environ["CHAOS_CONTROLS"]))
    patch_clock(shared_controls)
    if "camera-capture" in sys.argv:
        patch_camera_rate(shared_controls)
    if "job-runner" in sys.argv and Path(sys.argv[3]).parent.name == "laser":
        from burnish_services.cell_types.jobs import JOBS
        from burnish_services.job_runner.registry import JobDefinition
        from tests.chaos import lines_job

        JOBS.loaders["spray"] = lambda: JobDefinition(lines_job.run_job)
    sys.exit(main())
