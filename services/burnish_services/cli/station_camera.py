"""Captures the station references with a cell's camera, for `burnish station`."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.messages.frames import Capture, ReferenceCaptured
from burnish.reasons import ReasonCode
from burnish.records.station import REFERENCE_LABELS
from burnish.runtime.arrays import ArrayFetcher
from burnish.runtime.client import connected
from burnish.runtime.locks import lock_directory
from burnish.subject import CaptureRequest, Reference
from burnish_services.cli.output import warn


def capture_references(
    cell: Cell, camera: str, references: Sequence[Reference]
) -> dict[Reference, Image]:
    """Return an image of each reference. The operator is prompted if there are several."""
    kind = cell.cameras[camera].kind
    if kind == "folder":
        options = " and ".join(f"--{reference}" for reference in references)
        raise BurnishError(
            f"camera {camera} reads a directory: specify {options}, "
            "with images saved outside that directory"
        )
    images = {}
    for reference in references:
        if len(references) > 1 and kind != "simulated":
            label = REFERENCE_LABELS[reference]
            warn(f"Fill the view of camera {camera} with the {label}, then press Enter.")
            if not sys.stdin.readline():
                raise BurnishError(f"the {reference} was not confirmed: standard input is closed")
        images[reference] = _capture_reference(cell, camera, reference)
    return images


def _capture_reference(cell: Cell, camera: str, reference: Reference) -> Image:
    try:  # camera-capture holds this lock for as long as it owns the camera.
        lock = lock_directory(cell.state / "inputs" / camera, "camera-capture is running")
    except BurnishError:
        with connected(cell) as client, closing(ArrayFetcher(cell)) as fetcher:
            command = Capture(camera=camera, reference=reference)
            return fetcher.fetch(
                client.send_command(command, ReferenceCaptured, timeout_s=30).array
            )
    try:
        return _capture_directly(cell, camera, reference)
    finally:
        os.close(lock)


def _capture_directly(cell: Cell, camera: str, reference: Reference) -> Image:
    settings = cell.cameras[camera]
    if settings.kind == "simulated":
        from burnish.sim.station import render_reference

        return render_reference(cell, camera, reference)
    with closing(settings.open()) as device:
        frame = device.capture(CaptureRequest(reference=reference))
    if frame.pixels is None:
        raise BurnishError(frame.unreadable, ReasonCode.CAMERA_FAULT)
    return frame.pixels
