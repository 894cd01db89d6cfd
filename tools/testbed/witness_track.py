"""A witness track on a simulated plate, with a known error between the beam and the camera."""

import numpy as np

from burnish.cleaning.blocks import Blocks
from burnish.cleaning.parameters import PassParameters
from burnish.cleaning.presence import TileBlocks, compute_block_centres
from burnish.cleaning.strokes import StrokePlanner
from burnish.cleaning.track_shift import TrackView, measure_track_shift
from burnish.cleaning.witness_track import select_witness_track
from burnish.devices.scan_head import ScanHeadSettings
from burnish.rust.frame import Frame
from burnish.rust.grading import segment_by_colour
from burnish.sim.bench import NOMINAL_CALIBRATION, TILE_MM, PlateBench
from burnish.sim.plate import CELL_MM, VISIBLE_RUST_UM, Plate
from tools.testbed.regions import GANTRY, create_plate_region

SIZE_MM = 70, 60
POINT_BEAM_SETTINGS = PassParameters(5.5, 30, 100, 80, 0.5)
SCAN_HEAD_SETTINGS = PassParameters(6.5, 30, 100, 1000, 0.07)


def create_planner(head):
    return StrokePlanner(create_plate_region(SIZE_MM, holes=[]), head, GANTRY, 100)


def select_track(planner, lines, get_rust_fractions):
    tiles = []
    for number, area in enumerate(planner.region.split_tiles(TILE_MM), 1):
        blocks = Blocks(get_rust_fractions(area), np.empty(0), np.empty(0, bool))
        tiles.append(TileBlocks(number, area, blocks, blocks))
    return select_witness_track(planner, [lines], tiles, lambda points: (points > 0).all(axis=-1))


def simulate_track_shift(head, field_mm, error_mm, seed=0, rust_um=None, pixel_mm=0.0625):
    """Return the measured `TrackShift`, or None if the plate has no rust for a track.

    `rust_um` replaces the plate's patches of rust with a uniform layer.
    """
    planner = create_planner(head)
    plate = Plate(seed, planner.region.bounds[:2], SIZE_MM)
    plate.beam_error_mm = error_mm
    if rust_um is not None:
        plate.rust_um[:] = rust_um

    def get_rust_fractions(area):
        columns, rows = np.intp((compute_block_centres(area) - plate.area[:2]) / CELL_MM).T
        return plate.rust_um[rows, columns] > VISIBLE_RUST_UM

    def capture_frame(area):
        shape = round(area.height_mm / pixel_mm), round(area.width_mm / pixel_mm)
        image = plate.photograph(area.centre_mm, area.size_mm, shape)
        return Frame.from_image(image, NOMINAL_CALIBRATION)

    settings = SCAN_HEAD_SETTINGS if head.swath_mm else POINT_BEAM_SETTINGS
    lines = planner.plan_strokes(None, settings.spacing_mm)
    if not (track := select_track(planner, lines, get_rust_fractions)):
        return None
    frames = {area: capture_frame(area) for area in track.list_view_areas(field_mm)}
    scan_head = head.swath_mm and ScanHeadSettings(width_mm=head.swath_mm, sweep_speed_mm_s=1000)
    PlateBench(plate, scan_head=scan_head or None).expose_lines(track.lines, settings)
    views = [
        TrackView(area, segment_by_colour(frame) > 0, frame.colours, capture_frame(area).colours)
        for area, frame in frames.items()
    ]
    return measure_track_shift(track, views, head.spot_mm)
