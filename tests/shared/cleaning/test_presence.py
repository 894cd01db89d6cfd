"""A pass needs evidence that a part covers every tile."""

from dataclasses import replace

import pytest

from burnish.cleaning.loop import collect_blocks
from burnish.cleaning.presence import check_part_present
from burnish.reasons import ReasonCode
from burnish.sim.bench import PlateBench
from burnish.sim.plate import Faults, Plate
from tools.testbed.plate_cleaning import FAULT_AREA, assess_plate

TABLES = ["dark", "bright", "textured", "steel"]


def create_bench(faults, seed=3):
    return PlateBench(Plate(seed, FAULT_AREA[:2], FAULT_AREA[2:], faults))


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("offset_mm", [(900, 0), (10, 0), (0, 2)])
def test_missing_or_offset_plate_never_passes(table, offset_mm):
    bench = create_bench(Faults(table, offset_mm))
    assert assess_plate(bench) in ("refused", "measure")
    if table in ("dark", "bright"):
        assert bench.beam_on_s == 0


@pytest.mark.parametrize("table", TABLES)
def test_plate_with_bare_centre_passes(table):
    bench = create_bench(Faults(table))
    bench.plate.rust_um[:] = 8
    bench.plate.rust_um[40:110, 50:150] = 0
    assert assess_plate(bench) == "pass"


@pytest.mark.parametrize("seed", [304, 313])
def test_texture_scale_distinguishes_plate_from_textured_table(seed):
    assert assess_plate(create_bench(Faults("textured"), seed)) == "pass"
    assert assess_plate(create_bench(Faults("textured", (1.5, 0)), seed)) != "pass"


def test_rust_free_plate_requires_declared_table():
    bench = create_bench(Faults())
    bench.plate.rust_um[:] = 0
    tiles = bench.list_tiles()
    for tile in tiles:
        tile.views.append(bench.view_tile(tile))
    blocks, table = collect_blocks(tiles), bench.view_table(tiles[0])
    assert check_part_present(blocks, table) is None
    reason = check_part_present(blocks, replace(table, is_declared=False))
    assert reason.code == ReasonCode.PART_NOT_FOUND and "empty_table_mm" in reason.message


def test_unknown_fixture_does_not_pass():
    bench = create_bench(Faults("dark", (10, 0)))
    bench.plate.rust_um[:] = 8
    table = bench.view_table(bench.list_tiles()[0])
    bench.plate.faults, bench.view_table = Faults("bright", (10, 0)), lambda _: table
    assert assess_plate(bench) == "measure"


def test_rusty_table_prevents_emission():
    table = Plate(3, (90, 90), (60, 30))
    table.rust_um[:] = 8
    bench = PlateBench(table, empty_table_mm=(140, 105))
    assert assess_plate(bench) == "refused"
    assert bench.beam_on_s == 0
