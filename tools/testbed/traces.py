"""Profile tables with a known roughness."""

import numpy as np


def write_trace(path, ra_um, length_mm=4.8):
    """Write a tilted sine whose Ra is `ra_um`, and whose Rz is π times that. Return `path`."""
    positions_mm = np.arange(0, length_mm, 0.002)
    heights_um = ra_um * np.pi / 2 * np.sin(2 * np.pi * positions_mm / 0.16) + 3 * positions_mm
    points = np.column_stack([positions_mm, heights_um])
    np.savetxt(path, points, "%.5f", ",", header="x_mm,z_um", comments="")
    return path
