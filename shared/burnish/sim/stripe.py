"""A simulated laser-line scanner, which renders the stripe on a tube and a table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from burnish.dtypes import Floats, Mask
from burnish.files.images import Image
from burnish.profile.section import Ellipse
from burnish.sim.tube import add_outlier_runs, compute_upper_surface

_WIDTH_PX = 2.2  # The stripe's standard deviation.


class Trace(NamedTuple):
    """For each image column: the stripe's row or NaN, its peak level, and if it is on the tube."""

    rows: Floats
    intensity: Floats
    on_tube: Mask


@dataclass(frozen=True)
class Scanner:
    """A pinhole camera with barrel distortion, looking down at the laser's upright plane.

    Its axis meets the plane at x = z = 0, at `angle_deg` from it. The table is at `table_z_mm`.
    """

    width_px: int = 1280
    height_px: int = 720
    field_mm: float = 48.0
    distance_mm: float = 160.0
    angle_deg: float = 40.0
    distortion: float = -0.01
    table_z_mm: float = -16.0

    def project_points(self, x_mm: Floats, z_mm: Floats) -> tuple[Floats, Floats]:
        """Return the image columns and rows of points in the laser plane."""
        angle = np.radians(self.angle_deg)
        depth = 1 - z_mm * np.cos(angle) / self.distance_mm
        right, up = 2 * np.array([x_mm, z_mm * np.sin(angle)]) / self.field_mm / depth
        scale = (1 + self.distortion * (right**2 + up**2)) * self.width_px / 2
        return (self.width_px - 1) / 2 + scale * right, (self.height_px - 1) / 2 - scale * up

    def render_image(
        self,
        tube: Ellipse | None,
        seed: int,
        glint_fraction: float = 0.05,
        to_section_x: Callable[[Floats], Floats] = np.asarray,
    ) -> Image:
        """Return an image of the stripe, with speckle, dim flanks and runs of glints.

        `to_section_x` maps x along the laser line to x in the tube's normal cross-section.
        """
        return self.render_trace(self.trace_stripe(tube, to_section_x), seed, glint_fraction)

    def trace_stripe(
        self, tube: Ellipse | None, to_section_x: Callable[[Floats], Floats] = np.asarray
    ) -> Trace:
        """Return the stripe's geometry, which repeated exposures of one scene share."""
        x = np.linspace(-0.7, 0.7, 20_001) * self.field_mm
        rows = self._project_rows(x, np.full_like(x, self.table_z_mm))
        intensity = np.full(self.width_px, 120.0)
        on_tube = np.zeros(self.width_px, np.bool_)
        if tube:
            section_x = to_section_x(x)
            shadow = self._project_rows(x, compute_upper_surface(tube, section_x))
            arc = self._project_rows(x, compute_upper_surface(tube, section_x, 156))
            rows = np.where(np.isfinite(shadow), arc, rows)
            steepness = np.nan_to_num(np.gradient(arc)) / np.sin(np.radians(self.angle_deg))
            intensity = np.where(np.isfinite(arc), 210 / (1 + steepness**2) ** 0.25, intensity)
            on_tube = np.isfinite(arc)
        return Trace(rows, intensity, on_tube)

    def render_trace(self, trace: Trace, seed: int, glint_fraction: float = 0.05) -> Image:
        """Return one frame of `trace`, with its own speckle, noise and glints."""
        rng, rows, intensity = np.random.default_rng(seed), trace.rows.copy(), trace.intensity
        add_outlier_runs(rows, trace.on_tube, rng, glint_fraction, (4, 40))
        visible_columns = np.flatnonzero(np.isfinite(rows))
        stripe_rows = np.rint(rows[visible_columns]).astype(int) + np.arange(-9, 10)[:, None]
        stripe = intensity[visible_columns] * np.exp(
            -0.5 * ((stripe_rows - rows[visible_columns]) / _WIDTH_PX) ** 2
        )
        stripe *= rng.gamma(40, 1 / 40, stripe_rows.shape)
        image = rng.integers(5, 12, (self.height_px, self.width_px), np.uint8)
        inside = (stripe_rows >= 0) & (stripe_rows < self.height_px)
        lit = stripe_rows[inside], np.broadcast_to(visible_columns, stripe_rows.shape)[inside]
        image[lit] = np.minimum(image[lit] + np.rint(stripe[inside]), 255)
        return image

    def render_pin_views(self, diameter_mm: float, seed: int) -> dict[str, Image]:
        """Return calibration images of a gauge pin at nine positions."""
        side, rise = 0.27 * self.field_mm, 0.16 * self.field_mm
        positions = [(x, z - diameter_mm / 4) for x in (-side, 0, side) for z in (-rise, 0, rise)]
        return {
            f"pin-{index}": self.render_image(
                Ellipse(x, z, diameter_mm, diameter_mm, 0), seed + index, 0
            )
            for index, (x, z) in enumerate(positions)
        }

    def _project_rows(self, x_mm: Floats, z_mm: Floats) -> Floats:
        """Return the row of the surface in each image column, or NaN where it is not visible."""
        columns, rows = self.project_points(x_mm[np.isfinite(z_mm)], z_mm[np.isfinite(z_mm)])
        if not len(columns):
            return np.full(self.width_px, np.nan)
        order = np.argsort(columns)
        return np.interp(np.arange(self.width_px), columns[order], rows[order], np.nan, np.nan)
