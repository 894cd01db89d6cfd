import re

import numpy as np
import pytest

from burnish.config.cell import read_cell
from burnish.storage.images import ImageStore, find_stored_array
from tests.support.demo_cells import SPECIAL_PART_ID
from tools.testbed.cells import read_results

pytestmark = pytest.mark.integration


def test_reading_is_recorded_with_prediction(burnish, inspection_cell_file):
    cell = read_cell(inspection_cell_file)
    (predicted,) = read_results(cell, kind="roughness", part=SPECIAL_PART_ID)
    result = burnish("gauge", inspection_cell_file, SPECIAL_PART_ID, "500 µin", "--by", "Ann")
    assert result.status == 0 and "far outside" in result.err
    (reading,) = read_results(cell, kind="gauge")
    assert (reading.part, reading.by, reading.of) == (SPECIAL_PART_ID, "Ann", [predicted.id])
    assert reading.value == pytest.approx(12.7)
    assert (reading.predicted, reading.model) == (predicted.ra_um, predicted.model)
    assert (reading.inside, reading.verdict) == (False, "fail")


def test_gauged_image_is_not_pruned(burnish, inspection_cell_file):
    cell = read_cell(inspection_cell_file)
    burnish("gauge", inspection_cell_file, "P1", "2,5")
    ImageStore(cell.state, quota_mb=0.001).store_array(
        "new", np.zeros((20, 20), np.uint8), passed=True
    )
    readings = read_results(cell, kind="roughness")
    assert [
        reading.part for reading in readings if find_stored_array(cell.state, reading.input_id)
    ] == ["P1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["P99", "1"], "no part 'P99' is recorded"),
        (["P1", "rough"], "not a number"),
        (["P1", "nan"], "not a finite number"),
        (["P1", "0"], "not a valid reading of Ra"),
        (["P1", "1", "--of", "thickness"], "which quantity .* ra_um"),
        (["P1", "1", "--at", "3", "4"], "no positions"),
    ],
)
def test_invalid_reading_records_nothing(burnish, inspection_cell_file, arguments, message):
    result = burnish("gauge", inspection_cell_file, *arguments)
    assert result.status == 1 and re.search(message, result.err)
    assert not read_results(read_cell(inspection_cell_file), kind="gauge")


def test_table_import_is_atomic(burnish, spray_cell_file, tmp_path):
    table = tmp_path / "readings.csv"
    table.write_text("Part;Thickness (mm);Ra\nP1;0,061;0,8\nP2;0,055;\nP1;0,06;7\n")
    assert "row 2: the readings 0.8, 7 differ" in burnish("gauge", spray_cell_file, table).err
    assert not read_results(read_cell(spray_cell_file), kind="gauge")
    table.write_text("Part;Thickness (mm);Ra\nP1;0,061;0,8\nP2;0,055;\n")
    rows = burnish("gauge", spray_cell_file, table, "--json").rows
    assert [(row["part"], row["quantity"], round(row["value"], 6)) for row in rows] == [
        ("P1", "thickness_um", 61),
        ("P1", "ra_um", 0.8),
        ("P2", "thickness_um", 55),
    ]


def test_ambiguous_quantity_must_be_named(burnish, spray_cell_file):
    assert "thickness_um, ra_um" in burnish("gauge", spray_cell_file, "P1", "60").err
    (row,) = burnish("gauge", spray_cell_file, "P1", "60", "--of", "Thickness", "--json").rows
    assert (row["quantity"], row["verdict"]) == ("thickness_um", "pass")
