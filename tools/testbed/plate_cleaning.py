"""Simulated cleaning of whole plates, without drivers or services."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from burnish.cleaning.choosing import Choice, Goal, learn
from burnish.cleaning.loop import clean_tiles, collect_blocks
from burnish.cleaning.parameters import PassParameters
from burnish.cleaning.presence import check_part_present, check_tile_differs
from burnish.cleaning.tiles import Rectangle
from burnish.errors import BurnishError
from burnish.rust.grades import CLEAN_GRADES
from burnish.sim.bench import PARAMETER_BOUNDS, TILE_MM, PlateBench
from burnish.sim.plate import Plate
from burnish.verdict import select_worst_verdict

FAULT_AREA = Rectangle(100, 100, 20, 15)
NON_DAMAGING_PARAMETERS = PassParameters(5.5, 30, 100, 80, 0.5)


@dataclass
class FixedChooser:
    settings: PassParameters

    def choose(self, look, spacing_limit_mm=np.inf):
        return Choice(self.settings)

    def assess_settings(self, look, settings):
        return Choice(settings)


def assess_plate(bench, area=FAULT_AREA, settings=NON_DAMAGING_PARAMETERS):
    """Clean `area` with fixed settings, and return the verdict that a job would give."""
    bench.area = area
    tiles = bench.list_tiles()
    try:
        list(clean_tiles(bench, tiles, lambda _: FixedChooser(settings), 0.05, max_pass_count=3))
    except BurnishError:
        return "refused"
    return assess_tiles(bench, tiles)


def assess_tiles(bench, tiles):
    table, verdicts = (
        bench.view_table(tiles[0]),
        [tile.views[-1].get_verdict(0.05) for tile in tiles],
    )
    untouched = [blocks for tile in tiles if not tile.passes and (blocks := tile.views[0].blocks)]
    reasons = [check_tile_differs(blocks, table) for blocks in untouched]
    if any(reasons) or check_part_present(collect_blocks(tiles), table):
        verdicts.append("measure")
    return select_worst_verdict(verdicts)


@dataclass
class Campaign:
    clean: list[bool] = field(default_factory=list)
    damaged: int = 0
    verdicts: list[str] = field(default_factory=list)
    beam_on_s: float = 0.0
    first_passes: list[tuple[float | None, bool]] = field(default_factory=list)


def run_campaign(coupon, method, plate_seeds, totals=None):
    """Clean plates in sequence, learning from each, and accumulate the ground-truth outcomes."""
    tally, trials, goal = totals or Campaign(), list(coupon), Goal()
    chooser = partial(learn, trials, goal, PARAMETER_BOUNDS, method, TILE_MM[1])
    for seed in plate_seeds:
        bench = PlateBench(Plate(seed))
        tiles = bench.list_tiles()
        trials += list(clean_tiles(bench, tiles, chooser, goal.max_rust_fraction, max_pass_count=3))
        tally.verdicts.append(assess_tiles(bench, tiles))
        tally.beam_on_s += bench.beam_on_s
        for tile in tiles:
            truth = bench.plate.compute_truth(tile.area)
            tally.clean.append(truth.grade in CLEAN_GRADES)
            tally.damaged += truth.damaged
            if tile.passes:
                is_clean = tile.first_pass_view.rust.grade in CLEAN_GRADES
                tally.first_passes.append((tile.passes[0].clean_probability, is_clean))
    return tally
