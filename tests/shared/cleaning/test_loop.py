"""Repeated passes leave no stripes, and pilot tiles fit the model to a part."""

from functools import partial

import numpy as np

from burnish.cleaning.choosing import Goal, learn
from burnish.cleaning.loop import clean_tiles
from burnish.cleaning.parameters import PassParameters
from burnish.sim.bench import PARAMETER_BOUNDS, TILE_MM, PlateBench
from burnish.sim.plate import Plate
from tools.testbed.plate_cleaning import FixedChooser


def test_repeated_pass_reduces_spacing(coupon):
    chooser = learn(coupon, Goal(), PARAMETER_BOUNDS, tile_height_mm=TILE_MM[1])
    plate = Plate(1, size_mm=TILE_MM)
    plate.rust_um[:] = 0
    plate.rust_um[:, :2] = 4
    (tile,) = (bench := PlateBench(plate)).list_tiles()
    bench.expose_lines = lambda *_: None  # The stripe survives every pass.
    view = bench.view_tile(tile).rust
    max_rust_fraction = (view.fraction + view.high) / 2
    assert view.fraction < max_rust_fraction
    list(clean_tiles(bench, [tile], lambda _: chooser, max_rust_fraction, max_pass_count=3))
    first, second, third = (choice.settings.spacing_mm for choice in tile.passes)
    assert first > second > third
    assert all(choice.damage_probability < Goal.damage_risk for choice in tile.passes)


def test_only_first_pass_has_spacing_limit(coupon):
    chooser, plate = learn(coupon, Goal(), PARAMETER_BOUNDS), Plate(1, size_mm=TILE_MM)
    plate.rust_um[:] = 3
    (tile,) = (bench := PlateBench(plate)).list_tiles()
    bench.expose_lines = lambda *_: None  # The rust survives every pass.
    list(clean_tiles(bench, [tile], lambda _: chooser, 0.05, 2, first_spacing_limit_mm=0.4))
    first, second = (choice.settings.spacing_mm for choice in tile.passes)
    assert first < 0.4 < second


def test_repeated_pass_removes_stripes_at_same_spacing():
    plate = Plate(1, size_mm=TILE_MM)
    plate.rust_um[:] = 6
    (tile,) = (bench := PlateBench(plate)).list_tiles()
    chooser = FixedChooser(PassParameters(6, 30, 100, 60, 1.0))
    list(clean_tiles(bench, [tile], lambda _: chooser, 0.05, max_pass_count=3))
    assert tile.first_pass_view.rust.fraction > 0.1
    assert tile.views[-1].get_verdict(0.05) == "pass"


def test_pilots_correct_prediction_for_tough_part(coupon):
    def measure_first_passes(pilot_count):
        bench = PlateBench(Plate(5, size_mm=(60, 45)))
        bench.plate.toughness *= 1.8
        tiles = bench.list_tiles()
        create_chooser = partial(learn, coupon, Goal(), PARAMETER_BOUNDS, "auto", TILE_MM[1])
        list(clean_tiles(bench, tiles, create_chooser, 0.05, 1, pilot_count))
        first_passes = [
            (tile.passes[0].clean_probability, tile.views[-1].get_verdict(0.05) == "pass")
            for tile in tiles
            if tile.passes
        ]
        return np.mean(first_passes, axis=0)

    stated, cleaned = measure_first_passes(0)
    assert cleaned < stated - 0.3
    stated, cleaned = measure_first_passes(6)
    assert cleaned > 0.7 and abs(cleaned - stated) < 0.15
