import csv
import io
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from burnish.config.cell import read_cell
from burnish.files.tables import open_csv_output, read_table
from burnish.messages.roughness import RoughnessMeasured
from burnish.records.export import ResultSelection, write_csv
from burnish.storage.journal import Journal
from tests.support.demo_cells import SPECIAL_PART_ID
from tools.testbed.cells import read_results

pytestmark = pytest.mark.integration

NOON = datetime(2020, 3, 1, 12, tzinfo=UTC)


def add_results(cell_file, parts):
    with Journal(read_cell(cell_file).state, writable=True) as journal:
        times = (NOON + timedelta(seconds=second) for second in range(len(parts)))
        journal.commit(RoughnessMeasured(part=p, time=t) for p, t in zip(parts, times, strict=True))


def test_export_has_one_row_per_result_and_escapes_formulas(
    burnish, inspection_cell_file, tmp_path
):
    add_results(inspection_cell_file, ["=1+1"])
    burnish("export", inspection_cell_file, "--out", out := tmp_path / "all.csv")
    results = read_results(read_cell(inspection_cell_file))
    assert read_table(out).texts("id") == [result.id for result in results]
    rows = list(csv.DictReader(io.StringIO(out.read_text("utf-8-sig"))))
    assert {SPECIAL_PART_ID, "'=1+1"} <= {row["part"] for row in rows}
    assert [float(row["ra_um"]) for row in rows if row["ra_um"]] == [
        result.ra_um for result in results if hasattr(result, "ra_um")
    ]


def test_nested_values_get_columns(burnish, spray_cell_file):
    out = burnish("export", spray_cell_file, "--kind", "spray", "--part", "P3").out
    (row,) = csv.DictReader(io.StringIO(out))
    assert float(row["predicted_thickness_um_low"]) < float(row["predicted_thickness_um_high"])
    assert float(row["limits_thickness_um_max"]) == 65 and row["settings_speed"]


def test_time_range_is_half_open(burnish, inspection_cell_file):
    add_results(inspection_cell_file, list("abcd"))
    span = "--since", "2020-03-01T13:00:01+01:00", "--until", "2020-03-01T12:00:03Z"
    assert [
        row["part"] for row in burnish("export", inspection_cell_file, *span, "--json").rows
    ] == [
        "b",
        "c",
    ]


@pytest.mark.parametrize("command", [["export"], ["report", "P1"]])
def test_output_cannot_overwrite_journal(burnish, inspection_cell_file, command):
    journal = read_cell(inspection_cell_file).state / "journal.sqlite"
    assert burnish(command[0], inspection_cell_file, *command[1:], "--out", journal).status == 1
    assert read_results(read_cell(inspection_cell_file))


def test_export_memory_is_bounded_and_excludes_later_results(
    inspection_cell_file, tmp_path, monkeypatch
):
    monkeypatch.setattr("burnish.records.export._PAGE_SIZE", 200)

    def measure_peak_bytes(added_count):
        add_results(inspection_cell_file, ["x"] * added_count)
        ids = [result.id for result in read_results(read_cell(inspection_cell_file))]
        results = ResultSelection(read_cell(inspection_cell_file).state)
        add_results(inspection_cell_file, ["late"])
        with open_csv_output(out := tmp_path / "all.csv") as text:
            tracemalloc.start()
            assert write_csv(results, text) == len(ids)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert read_table(out).texts("id") == ids
        return peak

    assert 2 * measure_peak_bytes(1600) > measure_peak_bytes(6400)
