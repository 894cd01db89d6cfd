"""Runs the cleaning job's own code on a simulated plate, without services, drivers or a journal."""

from contextlib import contextmanager
from dataclasses import dataclass

from burnish.cleaning.cycle_time import CycleTime, estimate_imaging, estimate_strokes
from burnish.cleaning.regions import rasterize_geometry
from burnish.cleaning.tiles import Rectangle
from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.base import ArrayRef, generate_id
from burnish.messages.frames import JobFrame
from burnish.messages.roughness import RoughnessMeasured
from burnish.sim.scan_head import expose_swath
from burnish.sim.scenes import open_scene
from burnish.sim.world import World
from burnish_services.cell_types.cleaning.demo import prepare_files
from burnish_services.cell_types.cleaning.estimate import ANALYSIS_S_PER_TILE, RA_CAPTURES
from burnish_services.cell_types.cleaning.job import clean_part
from burnish_services.cell_types.cleaning.plan import PATH_SETUP_S
from burnish_services.demo import read_demo_cell_file

_NO_ARRAY = ArrayRef(id="none", hash="", endpoints=("ipc://none",))


@dataclass
class IdealCell:
    """Stands in for both `Job` and `Machine`. `cycle` sums the planned moves and `capture_s`.

    Ra readings are the simulator's true values.
    """

    cell: object
    dry_run = False

    def __post_init__(self):
        self.world = World(self.cell.simulator.seed)
        self.views = {
            name: open_scene(self.world, self.cell, camera)
            for name, camera in self.cell.cameras.items()
        }

    def run_part(self, recipe, part, prepare_plate=lambda plate: None):
        self.part, self.world.recipe, self.world.position_mm = part, recipe, (0, 0)
        self.cycle, self.results, self.remaining, self.image_count = CycleTime(), [], [], 0
        self.is_armed = False
        self.views[self.cell.cleaning.camera].render_frame(part)
        prepare_plate(self.world.plate)
        return clean_part(self, self, self.cell.recipes[recipe])

    def run_and_find_dose(self, recipe, part, prepare_plate=lambda plate: None):
        """Return the verdict or the refusal's code, and whether a keep-out zone got any dose."""
        initial = {}

        def prepare_and_copy(plate):
            prepare_plate(plate)
            initial["ra_um"], initial["rust_um"] = plate.ra_um.copy(), plate.rust_um.copy()

        try:
            result = self.run_part(recipe, part, prepare_and_copy).verdict
        except BurnishError as error:
            result = error.code
        plate = self.world.plate
        inside = rasterize_geometry(plate.region.keep_out, plate.area, plate.rust_um.shape)
        is_changed = (plate.ra_um != initial["ra_um"]) | (plate.rust_um != initial["rust_um"])
        return result, bool(is_changed[inside & plate.is_material].any())

    def move_camera(self, camera, *arguments, **keywords):
        """Call the scene's `move_camera`, without changing the calibration of `camera`."""
        self.views[camera].scene.move_camera(*arguments, **keywords)

    def list_true_tiles(self):
        """Return the ground truth of each tile, within the area that must be clean."""
        plate = self.world.plate
        mask = plate.region and rasterize_geometry(
            plate.region.required, plate.area, plate.rust_um.shape
        )
        areas = [
            Rectangle.from_centre((tile.at_x_mm, tile.at_y_mm), (tile.width_mm, tile.height_mm))
            for tile in self.results
            if tile.kind == "rust" and tile.verdict
        ]
        return [truth for area in areas if (truth := plate.compute_truth(area, mask))]

    def get_stated_total_s(self, step):
        """Return the elapsed time plus the stated time left, at the first report of `step`."""
        return next(
            elapsed_s + remaining_s
            for name, elapsed_s, remaining_s in self.remaining
            if name.rstrip("0123456789/ ") == step
        )

    def get_result_fields(self, **fields):
        return {"part": self.part, **fields}

    def record_result(self, result):
        self.results.append(result)
        is_repeated = result.verdict and self.cell.scan_head  # The verdict follows the last view.
        if result.kind == "rust" and not (result.input_id or is_repeated):
            self.cycle += CycleTime(imaging_s=ANALYSIS_S_PER_TILE)

    def report_progress(self, step, fraction=None, remaining_s=None):
        self.remaining.append((step, self.cycle.total_s, remaining_s))

    def capture_image(self, camera, **fields):
        image, truth = self.views[camera].render_frame(self.part)
        self.cycle += CycleTime(imaging_s=self.cell.cleaning.capture_s)
        self.image_count += 1
        frame = JobFrame(
            input_id=generate_id(),
            array=_NO_ARRAY,
            source=camera,
            station_check="valid",
            station_calibration=self.cell.open_station(camera).get_calibration().id,
            truth=truth,
            **fields,
        )
        return frame, image

    def capture_and_measure(self, camera, result_type, task, **fields):
        frame, _ = self.capture_image(camera, **fields)
        self.cycle += CycleTime(imaging_s=(RA_CAPTURES - 1) * self.cell.cleaning.capture_s)
        ra_um, limit_um = frame.truth["ra_um"], self.cell.recipes[self.world.recipe].max_ra_um
        verdict = "fail" if limit_um and ra_um > limit_um else "pass"
        interval = {"ra_um": ra_um, "low_um": ra_um, "high_um": ra_um}
        self.record_result(
            reading := RoughnessMeasured.answering(frame, verdict=verdict, **interval)
        )
        return reading

    @contextmanager
    def move_and_verify(self, position_mm):
        self.cycle += estimate_imaging([position_mm], self.cell.gantry, 0, self.world.position_mm)
        self.world.position_mm = position_mm
        yield

    def run_lines(self, lines, beam, speed_mm_s, lit):
        self._add_motion(lines, speed_mm_s)
        for line in lines:
            self.world.plate.expose_segment(
                *line, speed_mm_s, beam.energy_mj, beam.frequency_khz, beam.pulse_ns
            )

    def run_swaths(self, lines, beam, sweep_speed_mm_s, spacing_mm, lit):
        self._add_motion(lines, self.cell.scan_head.compute_feed_mm_s(spacing_mm))
        for line in lines:
            expose_swath(self.world.plate, line, self.cell.scan_head, spacing_mm, beam)

    def _add_motion(self, lines, feed_mm_s):
        self.cycle += estimate_strokes(lines, feed_mm_s, self.cell.gantry, self.world.position_mm)
        self.cycle += CycleTime(travel_s=PATH_SETUP_S)
        self.world.position_mm = lines[-1][1]

    def wait_until_armed(self):
        has_waited, self.is_armed = not self.is_armed, True
        return has_waited

    def _do_nothing(self):
        pass

    check_laser = home_gantry = disarm_laser = _do_nothing


def create_ideal_cell(directory, changes=()):
    """Return the demo's cell after its coupon, with a small close-up camera and `changes`."""
    text = read_demo_cell_file("cleaning")
    small_camera = {'scene = "plate"\n\n': 'scene = "plate"\nsize_px = [160, 120]\n\n'}
    for old, new in (small_camera | dict(changes)).items():
        assert old in text, old
        text = text.replace(old, new)
    (directory / "cell.toml").write_text(text)
    (directory / "roughness.burnish").touch()  # It is never read, so it is not trained.
    prepare_files(directory)
    return IdealCell(read_cell(directory / "cell.toml"))
