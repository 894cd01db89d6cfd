"""`burnish gauge` with a table of readings."""

import pytest

from tools.testbed.recording import BORDERLINE


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [("View", "left", "right"), ("X (mm),Y (mm)", "1,0", "49,2")],
)
def test_table_row_releases_only_its_view_or_position(
    burnish, recording, tmp_path, header, first, second
):
    for view, x_mm in ("left", 0), ("right", 50):
        recording.add_image(BORDERLINE, recipe="worst", view=view, at_x_mm=x_mm, at_y_mm=0)
    table = tmp_path / "readings.csv"
    table.write_text(f"Part,{header},Ra\nA,{first},1.8\n")
    assert burnish("gauge", recording.path, table).status == 0
    assert recording.get_status().status == "measure"
    table.write_text(f"Part,{header},Ra\nA,{first},1.8\nA,{second},1.9\n")
    assert burnish("gauge", recording.path, table).status == 0
    assert recording.get_status().status == "pass"


def test_table_row_of_earlier_run_is_refused(burnish, recording, tmp_path):
    table = tmp_path / "readings.csv"
    table.write_text(f"part,run_id,ra_um\nA,{recording.add_job(BORDERLINE)},1.8\n")
    recording.add_job(BORDERLINE)
    assert "row 2: the latest run of 'A'" in burnish("gauge", recording.path, table).err
    assert recording.get_status().status == "measure"


@pytest.mark.parametrize("event", ["rerun", "withdrawal"])
def test_reimported_table_adds_only_new_rows(burnish, recording, tmp_path, event):
    for part in "AB":
        recording.add_job(BORDERLINE, part)
    table = tmp_path / "readings.csv"
    table.write_text("part,Ra\nA,1.8\n")
    burnish("gauge", recording.path, table)
    if event == "rerun":
        recording.add_rework()
        recording.add_job(BORDERLINE)
    else:
        burnish("withdraw", recording.path, "A", "--reason", "wrong part")
    table.write_text("part,Ra\nA,1.8\nB,1.8\n")
    assert "Skipped row 2" in burnish("gauge", recording.path, table).err
    assert [recording.get_status(part).status for part in "AB"] == ["measure", "pass"]


def test_unit_column_is_applied_and_unused_columns_are_reported(burnish, recording, tmp_path):
    recording.add_job(BORDERLINE)
    table = tmp_path / "readings.csv"
    table.write_text("part,Ra,Unit,Ra 2\nA,0.003,mm,0.001\n")
    result = burnish("gauge", recording.path, table, "--json")
    assert (result.rows[0]["value"], result.rows[0]["status"]) == (pytest.approx(3), "fail")
    assert 'Unused columns: "Ra 2"' in result.err
