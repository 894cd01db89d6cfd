import zipfile

import pytest

from burnish.records.backup import back_up
from burnish.records.decisions import create_withdrawal
from tools.testbed.recording import BORDERLINE, Recording
from tools.testbed.traces import write_trace


@pytest.fixture
def recording(tmp_path):
    recording = Recording(tmp_path)
    recording.add_image(BORDERLINE)
    yield recording
    recording.journal.close()


def test_files_are_averaged_stored_and_backed_up(burnish, recording, tmp_path):
    trace = write_trace(tmp_path / "trace.csv", 1.7)
    (row,) = burnish("gauge", recording.path, "A", trace, "1.9", "--json").rows
    assert (row["value"], row["status"]) == (pytest.approx(1.8, rel=2e-3), "pass")
    assert row["detail"]["measurand"]["cutoff_mm"] == 0.8
    (file,) = row["detail"]["files"]
    back_up(recording.path, tmp_path / "backup.zip", images=False)
    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        assert archive.read(f"state/{file['path']}") == trace.read_bytes()


def test_table_averages_rows_columns_and_files(burnish, recording, tmp_path):
    write_trace(tmp_path / "trace.csv", 2.4)
    (table := tmp_path / "table.csv").write_text("part,Ra1,Ra2\nA,2.1,trace.csv\nA,2.1,\n")
    (row,) = burnish("gauge", recording.path, table, "--json").rows
    assert (row["value"], row["status"]) == (pytest.approx(2.2, rel=2e-3), "fail")
    assert not burnish("gauge", recording.path, table, "--json").rows


def test_unusable_file_records_nothing(burnish, recording, tmp_path):
    result = burnish("gauge", recording.path, "A", write_trace(tmp_path / "short.csv", 1, 0.5))
    assert "too short for the cut-off" in result.err
    assert recording.get_status().status == "measure"
    assert not (recording.cell.state / "instrument_files").exists()


def test_mean_cannot_hide_a_failing_view(burnish, recording):
    for view in "left", "right":
        recording.add_image(BORDERLINE, "B", "worst", view=view)
    assert burnish("gauge", recording.path, "B", "1.5", "2.2", "--json").rows[0]["value"] == 2.2
    assert recording.get_status("B").status == "fail"


@pytest.mark.parametrize(
    "values", [(1.95, 2.02), (1.9, 1.9, 2.01), (2.1, 2.1, 1.7), (1.3, 1.3, 3.3), (2.6, 1.2)]
)
def test_mean_cannot_hide_a_failing_reading(burnish, recording, values):
    result = burnish("gauge", recording.path, "A", *map(str, values), "--json")
    assert (result.rows[0]["value"], result.rows[0]["status"]) == (max(values), "fail")
    assert "so that reading is recorded" in result.err


def test_table_of_straddling_readings_fails_the_part_once(burnish, recording, tmp_path):
    (table := tmp_path / "table.csv").write_text("part,Ra1,Ra2\nA,1.95,2.02\n")
    assert burnish("gauge", recording.path, table, "--json").rows[0]["status"] == "fail"
    assert not burnish("gauge", recording.path, table, "--json").rows


def test_mean_cannot_hide_a_repeat_beyond_a_limit_that_is_tightened_later(recording):
    for view in "left", "right":
        recording.add_image(BORDERLINE, "B", "worst", view=view)
    recording.add_reading([1.8, 1.95], "B")
    recording.set_limit(1.9)
    recording.add_reading(1.5, "B", view="right")
    assert recording.get_status("B").status == "measure"


def test_file_cannot_release_two_parts(burnish, recording, tmp_path):
    recording.add_image(BORDERLINE, "B")
    trace = write_trace(tmp_path / "trace.csv", 1.8)
    (table := tmp_path / "table.csv").write_text("part,Ra\nA,trace.csv\nB,trace.csv\n")
    assert "the same instrument file" in burnish("gauge", recording.path, table).err
    assert "duplicates another" in burnish("gauge", recording.path, "A", trace, trace).err
    burnish("gauge", recording.path, "A", trace)
    assert "already a reading of 'A'" in burnish("gauge", recording.path, "B", trace).err
    recording.commit_results(create_withdrawal(recording.cell, "A", by="inspector", reason="B's"))
    assert burnish("gauge", recording.path, "B", trace, "--json").rows[0]["status"] == "pass"


def test_file_that_understates_the_roughness_is_refused(burnish, recording, tmp_path, data):
    lines = write_trace(coarse := tmp_path / "coarse.csv", 1.8).read_text().splitlines()
    coarse.write_text("\n".join(lines[::20]))
    for path, message in (
        (coarse, "too coarse"),
        (write_trace(tmp_path / "millimetres.csv", 0.003), "Check its units"),
        (data / "topography" / "dektak.csv", "can read lower"),
    ):
        assert message in burnish("gauge", recording.path, "A", path).err
    assert recording.get_status().status == "measure"


@pytest.mark.parametrize("is_reworked", [True, False])
def test_extended_table_does_not_average_obsolete_rows(burnish, recording, tmp_path, is_reworked):
    (table := tmp_path / "table.csv").write_text("part,Ra\nA,1.7\n")
    burnish("gauge", recording.path, table)
    if is_reworked:
        recording.add_rework()
        recording.add_image(BORDERLINE)
    else:
        recording.commit_results(create_withdrawal(recording.cell, "A", by="me", reason="typo"))
    table.write_text("part,Ra\nA,1.7\nA,2.2\n")
    (row,) = burnish("gauge", recording.path, table, "--json").rows
    assert (row["value"], row["status"]) == (2.2, "fail")
    assert not burnish("gauge", recording.path, table, "--json").rows
