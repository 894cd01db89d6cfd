"""The parts page, the spray form, and what the live page tells an operator."""

import csv
import io
import re

import pytest
from playwright.sync_api import expect

from burnish.config.cell import read_cell
from burnish.devices.arming import RESET_HINT
from burnish.messages.jobs import JobState, PartFinished, PartStarted
from burnish.messages.machine import LaserState
from burnish.messages.records import AnyResult
from burnish.messages.roughness import RoughnessMeasured
from burnish.storage.journal import Journal
from burnish_services.console import templates
from burnish_services.console.advice import name_station_recipes
from burnish_services.console.cell_state import CellState
from burnish_services.demo import read_demo_cell_file
from tools.testbed.cells import read_results, wait_until
from tools.testbed.console import click_button, log_in, record_job


def test_search_pages_through_every_match_and_exports_them(start_console):
    client, http_client = start_console()
    parts = [f"{7 * number % 80}-{'Öl' if number < 70 else 'x'}" for number in range(80)]
    with Journal(client.cell.state, writable=True) as journal:
        journal.commit(RoughnessMeasured(part=part, verdict="fail") for part in parts)
    pages = [http_client.get("parts", search="öL").text]
    while link := re.search(r'href="([^"]*)">Next', pages[-1]):
        pages.append(http_client.send_request("GET", link[1].replace("&amp;", "&")).text)
    assert re.findall(r'class="part-id".*?>(.*?)<', "".join(pages)) == parts[69::-1]
    assert "51 to 70 of 70" in pages[-1] and ">Previous<" in pages[-1]
    export = http_client.get("parts", search="öL", format="csv")
    rows = csv.DictReader(io.StringIO(export.body.decode("utf-8-sig")))
    assert [row["part"] for row in rows] == parts[69::-1]
    assert http_client.get("parts", before=999).json["reason_code"] == "invalid_input"


def test_unknown_part_shows_no_path_and_report_is_named_after_part(start_console, tmp_path):
    client, http_client = start_console()
    record_job(client, "Tür-7", "first", "measure")
    for route in "part", "report":
        response = http_client.get(route, id="other")
        assert response.status == 404 and str(tmp_path) not in response.text
    refusal = http_client.send_control("gauge", part="other", run="r", value="1")
    assert "no part 'other'" in refusal.text and str(tmp_path) not in refusal.text
    disposition = http_client.get("report", id="Tür-7").headers["content-disposition"]
    assert disposition.endswith("report-T%C3%BCr-7.html")
    assert "Enter Ra" in http_client.get("parts", awaiting_gauge=True).text


def test_one_judged_tile_is_not_shown_as_the_plate(start_console):
    client, http_client = start_console()
    subject = {"part": "plate", "job": "j"}
    client.record(PartStarted(**subject, by="Bo", dry_run=False))
    position = {"at_x_mm": 5, "at_y_mm": 5, "width_mm": 10, "height_mm": 10}
    rust = {"fraction": 0.01, "low": 0, "high": 0.02, "max_fraction": 0.05, "grade": "A"}
    tile = {"tile": 1, "tiles": 12, "passes": 0, "verdict": "pass"}
    client.record(AnyResult(kind="rust", **subject, **position, **rust, **tile))
    wait_until(lambda: "Rust left" in http_client.fetch_panel("charts"))
    for html in http_client.fetch_panel("charts"), http_client.get("report", id="plate").text:
        assert "Only 1 of 12 tiles" in html and 'class="value"' not in html


def test_advice_names_the_button_and_ends_with_the_fault(start_console):
    client, http_client = start_console()
    problem, subject = f"The interlock opened. {RESET_HINT}", {"part": "a", "job": "j"}
    client.record(PartStarted(**subject, by="Bo", dry_run=False))
    client.record(PartFinished(**subject, ending="faulted", verdict="refused", summary=problem))
    wait_until(lambda: "The interlock opened." in http_client.fetch_panel("banner"))
    pages = http_client.get("parts").text, http_client.get("part", id="a").text
    for html in *pages, http_client.fetch_panel("banner"), http_client.get("report", id="a").text:
        assert "once the cause is removed" not in html
    laser = templates.load_macros("panels").render_laser(LaserState(state="fault", problem=problem))
    assert "Press Reset once" in laser


def test_station_advice_names_the_cameras_recipe(recording):
    recipe = '[recipes.daily]\nkind = "station"\ncamera = "top"\n'
    recording.path.write_text(recording.path.read_text() + recipe)
    cell, message = read_cell(recording.path), "It expired. Run `burnish station check`."
    assert name_station_recipes(message, cell, "top") == "It expired. Start the recipe daily."
    assert name_station_recipes(message, cell, "side") == message


@pytest.mark.parametrize("state", ["armed", "emitting"])
def test_problem_does_not_hide_the_laser_state(state):
    cell_state = CellState(None, None, LaserState(state=state), [], None, overdue_image_count=1)
    assert cell_state.badge == (f"{state}, needs attention", "hazard")


def test_running_dry_run_is_labelled_with_its_remaining_time(recording):
    job = JobState(stage="running", part="a", dry_run=True, remaining_s=193)
    cell_state = CellState(job, None, None, [], None)
    banner = templates.load_macros("panels").render_banner(recording.cell, cell_state, None, 1)
    assert 'class="verdict">dry run' in banner and "about 3 min 20 s left" in banner
    assert cell_state.badge[0] == "dry run, running"


def test_spray_form_records_what_it_shows(page, start_console, copy_demo_models, tmp_path):
    copy_demo_models("spray", tmp_path)
    client, http_client = start_console(read_demo_cell_file("spray"))
    page.set_viewport_size({"width": 1280, "height": 800})
    log_in(page, http_client.address)
    speed, bands = (
        page.locator("[data-setting=speed]"),
        page.locator(":not(.outdated) > figure .bands"),
    )
    expect(page.locator("#settings-origin")).to_contain_text("mid-range defaults")
    axes = bands.get_attribute("data-axes")
    for position in {"x": 2, "y": 2}, {"x": 300, "y": 200}:
        bands.click(position=position)
        assert bands.get_attribute("data-axes") == axes

    page.route("**/spray", (held := []).append, times=1)
    click_button(page, "Recommend")
    expect(page.get_by_role("button", name="Record run")).to_be_disabled()
    wait_until(lambda: page.wait_for_timeout(10) or held)[0].continue_()
    expect(page.get_by_role("button", name="Record run")).to_be_enabled()
    speed.fill("201")
    page.reload()
    expect(speed).to_have_value("201")
    page.locator("[data-setting]").last.focus()
    page.mouse.wheel(0, 300)
    expect(page.locator("#spray-summary span").last).to_be_in_viewport(ratio=1)
    expect(page.locator(".sticky-header .problems")).to_be_attached()

    page.get_by_label("Part id").fill("door")
    click_button(page, "Record run")
    expect(page.locator(".banner")).to_contain_text("Decided by run (Ana)")
    (run,) = read_results(client.cell, kind="spray")
    assert (run.settings["speed"], run.by) == (201, "Ana")
    expect(page.locator("#toast")).to_contain_text("Recorded door")
    page.evaluate("localStorage.clear()")  # As in another browser.
    page.reload()
    expect(speed).to_have_value("201")
    expect(page.locator("#settings-origin")).to_have_text("As recorded for door.")

    speed.fill("202")  # A trial setting that is never sprayed.
    page.reload()
    expect(page.locator("#settings-origin.notice")).to_contain_text("speed was 201 for door")
