import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import cv2
import pytest

from burnish.config.cell import read_cell
from burnish.config.version import read_configuration
from burnish.messages.jobs import PartStarted
from burnish.messages.records import AnyResult
from burnish.messages.roughness import RoughnessMeasured
from burnish.records.configuration_log import create_settings_records
from burnish.report.page import render_report
from burnish.storage.images import find_stored_array, read_stored_array
from burnish.storage.journal import Journal
from tests.support.demo_cells import SPECIAL_PART_ID, create_small_cell, run_demo_parts
from tools.testbed.cells import read_results

pytestmark = pytest.mark.integration


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.urls, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def commit_results(cell, *results):
    with Journal(cell.state, writable=True) as journal:
        journal.commit(results)


@pytest.mark.parametrize(
    ("cell_type", "expected_texts"),
    [
        ("inspection", ["Ra across the image", "Maximum Ra, µm", "Model "]),
        ("cleaning", ["Rust before", "Rust after", "Laser passes", "Model "]),
        ("alignment", ["Beam from target", "Calibration of the search view"]),
        ("tube", ["Ovality", "Calibration of stripe"]),
        ("spray", ["Thickness, predicted", "Reference gauge", "Spray settings", "Model "]),
    ],
)
def test_every_cell_type_is_reported_and_replayed(
    burnish, request, tmp_path, cell_type, expected_texts
):
    if cell_type in ("inspection", "spray"):
        cell = read_cell(cell_file := request.getfixturevalue(f"{cell_type}_cell_file"))
    else:
        cell, cell_file = create_small_cell(cell_type, tmp_path), tmp_path / "cell.toml"
    run_demo_parts(cell_type, cell, ["first"] * (cell_type == "alignment"))
    (row,) = run_demo_parts(cell_type, cell, [part := f"../{SPECIAL_PART_ID}"])

    (result,) = burnish("report", cell_file, part, "--out", tmp_path, "--json").rows
    file = Path(result["file"])
    assert file.parent == tmp_path and file.name.startswith("report-script_DROP_1_1-")
    page = ParsedPage(file.read_text("utf-8"))
    assert "script" not in page.tags and f"{part}: {row['verdict']}" in page.text
    assert all(expected_text in page.text for expected_text in [*expected_texts, "Simulated"])
    assert not re.findall(r"\b[a-z]+_[a-z_]+\b", page.text.partition("part report")[2])
    assert len(page.urls) == sum(bool(record.array) for record in read_results(cell, part=part))
    assert all(url.startswith("data:image/jpeg") for url in page.urls)

    replayed = burnish("replay", cell_file, part, "--json")
    assert {row["outcome"] for row in replayed.rows} == {"same"} and replayed.status == 0


def test_browser_escapes_part_id_and_fetches_nothing(inspection_cell_file, chromium_page):
    chromium_page.on("request", (requests := []).append)
    chromium_page.set_content(render_report(read_cell(inspection_cell_file), SPECIAL_PART_ID))
    assert chromium_page.inner_text("h1") == SPECIAL_PART_ID
    assert chromium_page.evaluate("document.images[0].naturalWidth") == 160
    assert all(request.url.startswith("data:") for request in requests)


def test_report_shows_adverse_status(burnish, inspection_cell_file):
    cell = read_cell(inspection_cell_file)
    passed = next(
        record.part for record in read_results(cell, kind="part") if record.verdict == "pass"
    )
    burnish("gauge", inspection_cell_file, passed, 9)
    assert f"{passed}: fail" in ParsedPage(render_report(cell, passed)).text

    reading = RoughnessMeasured(
        part="cut", job="j", ra_um=1, low_um=0.9, high_um=1.1, verdict="pass"
    )
    commit_results(cell, PartStarted(part="cut", job="j", by="Ann", dry_run=False), reading)
    text = ParsedPage(render_report(cell, "cut")).text
    assert "cut: refused" in text and "The job has not ended" in text

    dark = RoughnessMeasured(part="frames", refused="The image is dark.")
    commit_results(
        cell, dark, reading.model_copy(update={"id": "2", "part": "frames", "job": None})
    )
    text = ParsedPage(render_report(cell, "frames")).text
    assert "frames: refused" in text and "The image is dark." in text


def test_truncated_report_shows_early_failure(inspection_cell_file, monkeypatch):
    monkeypatch.setattr("burnish.storage.queries.MAX_RESULT_COUNT", 10)
    monkeypatch.setattr("burnish.report.page.MAX_ROWS", 5)
    cell, limit = read_cell(inspection_cell_file), {"part": "long", "max_ra_um": 2}
    good = {"ra_um": 1, "low_um": 0.9, "high_um": 1.1, "verdict": "pass"}
    bad = RoughnessMeasured(**limit, ra_um=7.77, low_um=7, high_um=8, verdict="fail")
    commit_results(cell, bad, *(RoughnessMeasured(**limit, **good) for _ in range(30)))
    text = ParsedPage(render_report(cell, "long")).text
    assert "long: fail" in text and "7.77 µm (7 to 8)" in text


def test_report_survives_deleted_images_models_and_edited_cell_file(burnish, inspection_cell_file):
    cell = read_cell(inspection_cell_file)
    for directory in "images", "models":
        shutil.rmtree(cell.state / directory)
    inspection_cell_file.write_text(
        inspection_cell_file.read_text().replace("max_ra_um = 3.2", "max_ra_um = 77.7")
    )
    text = ParsedPage(render_report(read_cell(inspection_cell_file), "P1")).text
    assert "no longer stored" in text and "at most 3.2" in text and "77.7" not in text
    result = burnish("replay", inspection_cell_file, "P1")
    assert result.status == 1 and "no longer stored" in result.out
    assert (
        burnish("replay", inspection_cell_file, "P1", "--json").rows[0]["reason_code"]
        == "unreadable_file"
    )


def test_replay_detects_changed_record_and_image(burnish, inspection_cell_file):
    cell = read_cell(inspection_cell_file)
    with Journal(cell.state, writable=True) as journal, journal.database:
        journal.database.execute(
            "UPDATE results SET body = json_set(body, '$.brightness', 1.5) WHERE kind = 'roughness'"
        )
    result = burnish("replay", inspection_cell_file, "P1", "--json")
    assert result.status == 1 and list(result.rows[0]["differences"]) == ["brightness"]

    path = find_stored_array(
        cell.state, read_results(cell, kind="roughness", part="P1")[0].input_id
    )
    cv2.imwrite(path, read_stored_array(path)[::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    assert "does not match the recorded hash" in burnish("replay", inspection_cell_file, "P1").out


def test_recorded_settings_omit_camera_password(tmp_path):
    (tmp_path / "cell.toml").write_text(
        'name = "a"\n[cameras.top]\nkind = "opencv"\n'
        'source = "rtsp://ann:se@cr\\"et@camera.invalid/live?token=secret"\n'
    )
    cell = read_cell(tmp_path / "cell.toml")
    configuration = read_configuration(cell)
    with Journal(cell.state, writable=True) as journal:
        (settings_record,) = journal.commit(
            create_settings_records(configuration, journal, simulated=False)
        )
        assert create_settings_records(configuration, journal, simulated=False) == []
    assert settings_record.detail["cameras"]["top"]["source"] == "rtsp://camera.invalid/live"


def test_report_has_no_advice_and_calls_predictions_predicted(recording):
    blocked = {"pass_blocked": "Failed. Run `burnish station check`.", "verdict": "measure"}
    recording.add_image(1, **blocked, reason_code="station_check_failed")
    recording.add_gap()
    text = ParsedPage(render_report(recording.cell, "A")).text
    assert "last check had failed" in text and "Ra, predicted" in text
    assert "`burnish" not in text and "again" not in text


def test_printed_report_shows_closed_sections_within_the_page(recording, chromium_page):
    part = "W" * 200
    subject = recording.start_job(part, lot="M" * 200)
    for number in range(3):
        columns = {f"quantity_{index}_mm": 1e-7 * (number + index) for index in range(30)}
        recording.commit_results(AnyResult(kind="gloss", verdict="pass", **subject, **columns))
    chromium_page.set_viewport_size({"width": 703, "height": 1000})  # A4 less the margins.
    chromium_page.emulate_media(media="print")
    chromium_page.set_content(render_report(recording.cell, part))
    assert chromium_page.evaluate("document.documentElement.scrollWidth") == 703
    assert chromium_page.evaluate(
        "[...document.querySelectorAll('td, dd')].every((cell) => cell.checkVisibility())"
    )
