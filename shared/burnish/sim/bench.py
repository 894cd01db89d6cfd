"""An ideal camera and laser over a simulated plate, for cleaning without drivers or services."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from burnish.calibration.record import StationCalibration
from burnish.cleaning.choosing import Goal
from burnish.cleaning.layout import create_tiles
from burnish.cleaning.looks import TileView, view_tile
from burnish.cleaning.loop import Run, Tile, run_coupon
from burnish.cleaning.parameters import ParameterBounds, PassParameters
from burnish.cleaning.presence import EmptyTable, measure_table
from burnish.cleaning.regions import build_region
from burnish.cleaning.strokes import Head, StrokePlanner
from burnish.cleaning.tiles import Rectangle, hatch_tile
from burnish.cleaning.trials import Trial
from burnish.devices.gantry import Line
from burnish.devices.scan_head import ScanHeadSettings
from burnish.devices.settings import GantrySettings
from burnish.rust.frame import Frame
from burnish.sim.plate import SPOT_MM, Plate
from burnish.sim.scan_head import expose_swath
from burnish.sim.surface import Shape

# The paper's laser, on a gantry.
PARAMETER_BOUNDS = ParameterBounds(
    (1.5, 10.5), (20, 50), (30, 60, 100, 200, 400), (40, 200), (0.3, 0.75), 210
)
TILE_MM = (10, 7.5)
_GANTRY = GantrySettings(port="simulated", travel_mm=(2000, 2000))
# The simulated camera is linear and its lamp is white.
NOMINAL_CALIBRATION = StationCalibration(
    camera="plate",
    measured_at=datetime.fromtimestamp(0, UTC),
    simulated=True,
    size_px=(160, 120),
    mm_per_px=TILE_MM[0] / 160,
    gamma=1,
    grey_bgr=(0.18, 0.18, 0.18),
    blur_px=0.7,
)


@dataclass
class PlateBench:
    """`area` is the rectangle to clean, by default the whole plate."""

    plate: Plate
    shape: Shape = (120, 160)
    beam_on_s: float = 0.0
    calibration: StationCalibration = NOMINAL_CALIBRATION
    empty_table_mm: tuple[float, float] = (-1000, -1000)
    area: Rectangle | None = None
    scan_head: ScanHeadSettings | None = None

    def list_tiles(self, is_coupon: bool = False) -> list[Tile]:
        return create_tiles(self._create_planner(), TILE_MM, is_coupon)

    def view_table(self, tile: Tile) -> EmptyTable:
        image = self.plate.photograph(self.empty_table_mm, tile.judged_area.size_mm, self.shape)
        return measure_table(Frame.from_image(image, self.calibration), is_declared=True)

    def view_tile(self, tile: Tile) -> TileView:
        image = self.plate.photograph(tile.area.centre_mm, tile.judged_area.size_mm, self.shape)
        return view_tile(image, calibration=self.calibration, check_channel_order=False)

    def view_tiles(self, tiles: Sequence[Tile]) -> list[TileView]:
        return [self.view_tile(tile) for tile in tiles]

    def estimate_overhead_s(self, settings: PassParameters) -> float:
        return 0.0

    def report_forecast(self, runs: Sequence[Run]) -> None:
        """This bench reports no progress."""

    def sweep_runs(self, runs: Sequence[Run], is_pilot: bool = False) -> list[Tile]:
        planner = self._create_planner()
        for run in runs:
            areas = [tile.area for tile in run.tiles]
            lines = planner.plan_strokes(areas, run.settings.spacing_mm, run.pass_index)
            self.expose_lines(lines, run.settings)
            run.record_passes()
        return [tile for run in runs for tile in run.tiles]

    def sweep_tile(self, tile: Tile, settings: PassParameters) -> None:
        """Hatch one tile along x with a point beam."""
        self.expose_lines(hatch_tile(tile.area, settings.spacing_mm), settings)

    def expose_lines(self, lines: Sequence[Line], settings: PassParameters) -> None:
        energy_mj, frequency_khz, pulse_ns, speed_mm_s, spacing_mm = settings
        for line in lines:
            if head := self.scan_head:
                self.beam_on_s += expose_swath(self.plate, line, head, spacing_mm, settings.beam)
            else:
                self.plate.expose_segment(*line, speed_mm_s, energy_mj, frequency_khz, pulse_ns)
                self.beam_on_s += math.dist(*line) / speed_mm_s

    def _create_planner(self) -> StrokePlanner:
        area, head = self.area or self.plate.area, self.scan_head
        footprint = Head(SPOT_MM, head.width_mm, head.sweep_axis) if head else Head(SPOT_MM)
        return StrokePlanner(build_region(None, area[:2], area.size_mm), footprint, _GANTRY, 1)


def simulate_coupon_trials(
    seed: int, bounds: ParameterBounds = PARAMETER_BOUNDS, scan_head: ScanHeadSettings | None = None
) -> list[Trial]:
    """Return the trials of a simulated 64-patch coupon, with settings within `bounds`."""
    patch_mm = list[float](TILE_MM)
    if scan_head:
        patch_mm[1 - scan_head.feed_axis_index] = scan_head.width_mm + SPOT_MM
    bench = PlateBench(Plate(seed, size_mm=(8 * patch_mm[0], 8 * patch_mm[1])), scan_head=scan_head)
    return list(run_coupon(bench, bench.list_tiles(is_coupon=True), bounds, Goal(), seed))
