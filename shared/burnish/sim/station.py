"""Calibrates and checks a simulated camera, without a running cell."""

import zlib

import numpy as np

from burnish.calibration.measurement import calibrate_station, check_station
from burnish.calibration.record import StationCalibration
from burnish.config.camera import SimulatedSettings
from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.sim.scenes import create_reference_camera
from burnish.subject import Reference

_BY = "simulator"


def render_reference(cell: Cell, camera_name: str, reference: Reference) -> Image:
    """Return the camera's view of `reference`, under the disturbance in the cell file."""
    camera = cell.cameras.get(camera_name)
    if not isinstance(camera, SimulatedSettings):
        raise BurnishError(f"{camera_name!r} is not a simulated camera of {cell.name}")
    seed = zlib.crc32(f"{cell.simulator.seed}/{camera_name}/{reference}".encode())
    optics = create_reference_camera(cell, camera)
    return optics.render_reference(reference, np.random.default_rng(seed), camera.disturbance)


def calibrate_simulated_camera(cell: Cell, camera_name: str) -> StationCalibration:
    """Calibrate the camera on rendered references, and activate it with a valid check."""
    card, target = (
        render_reference(cell, camera_name, reference) for reference in ("card", "target")
    )
    calibration = calibrate_station(card, target, camera=camera_name, by=_BY, simulated=True)
    cell.open_station(camera_name).save_calibration(calibration, _BY)
    return calibration


def prepare_simulated_station(cell: Cell, camera_name: str) -> StationCalibration:
    """Check the camera, or calibrate it if it is uncalibrated, and return its calibration."""
    station = cell.open_station(camera_name)
    try:
        calibration = station.get_calibration()
    except BurnishError:
        return calibrate_simulated_camera(cell, camera_name)
    failure = check_station(calibration, render_reference(cell, camera_name, "target")).failure
    station.save_check(calibration.id, _BY, failure.message if failure else None)
    return calibration
