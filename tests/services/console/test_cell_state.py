"""Stop, a missing recorder, station checks, drift and edits of the cell file."""

import signal
import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect

from burnish.config.cell import read_cell
from burnish.messages.base import compute_deadline
from burnish.messages.drift import DriftState, DriftWarning
from burnish.messages.frames import Capture
from burnish.messages.jobs import JobState
from burnish.messages.machine import LaserState
from burnish.messages.records import Recorded
from burnish.messages.status import Status
from burnish.runtime import health
from burnish_services.console import cell_monitor
from burnish_services.console.app import create_app
from burnish_services.console.cell_state import CellState
from burnish_services.console.logins import LoginStore
from burnish_services.console.server import WebServer
from burnish_services.demo import read_demo_cell_file
from burnish_services.in_process import running
from tools.testbed.cells import CellProcesses, format_directory_cell, wait_until, write_cell
from tools.testbed.console import click_button, log_in, record_job, set_password
from tools.testbed.servers import find_free_port

JOB_CELL = """name = "box"
[services]
recorder = 1
job-runner = 1
[cameras.top]
kind = "folder"
folder = "frames"
[recipes.shaft]
kind = "inspection"
camera = "top"
max_ra_um = 2
views.back = { prompt = "Turn the part over." }
"""


def press_stop_until_confirmed(page):
    """Retry, because the confirmation may time out under CPU load."""

    def is_confirmed():
        click_button(page, "Stop")
        expect(page.locator("#stop-result")).to_contain_text("confirmed")
        return page.locator("#stop-result").inner_text() == "Stop confirmed by job-runner."

    wait_until(is_confirmed)


def test_stop_and_banner_during_outages(page, broker, tmp_path):
    set_password(tmp_path)
    port = find_free_port()
    text = JOB_CELL.replace("recorder = 1", "recorder = 1\nconsole = 1")
    with CellProcesses(write_cell(tmp_path, f"{text}[console]\nport = {port}", broker)) as cell:
        page.clock.install()
        log_in(page, f"http://127.0.0.1:{port}")
        banner, stop_result = page.locator(".banner"), page.locator("#stop-result")
        record_job(cell.client, "previous", "first", "pass")
        expect(banner.locator(".verdict")).to_have_text("pass")
        page.get_by_label("Part id").fill("next")
        click_button(page, "Start")
        expect(banner.locator("h1")).to_have_text("next")
        cell.kill("recorder")
        expect(page.locator(".problems")).to_contain_text("not being recorded")
        press_stop_until_confirmed(page)
        expect(banner.locator(".verdict")).to_have_text("not recorded")
        expect(page.locator("[data-panel=charts] figure")).to_have_count(0)
        cell.start("recorder")
        expect(banner).to_contain_text("Ana stopped the job")

        broker.process.send_signal(signal.SIGSTOP)
        with page.expect_response("**/stop") as response:
            click_button(page, "Stop")
        assert response.value.json()["reason_code"] == "timeout"
        expect(stop_result).to_contain_text("NOT confirmed: no answer from job-runner")
        broker.process.send_signal(signal.SIGCONT)
        press_stop_until_confirmed(page)

        cell.send_signal("console", signal.SIGSTOP)
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
        click_button(page, "Stop")
        page.clock.run_for(950)
        assert "NOT confirmed" in stop_result.inner_text()


def test_unrecorded_job_hides_previous_results(start_console, monkeypatch):
    """The recorder is online here, as it is when its disk is full."""
    for module in health, cell_monitor:
        monkeypatch.setattr(module, "HEARTBEAT_TIMEOUT_S", 1000)
    client, http_client = start_console()
    monkeypatch.setitem(client.cell.services, "job-runner", 1)
    client.send(Status(service="job-runner", instance="main", state="online"))
    record_job(client, "previous", "first", "pass")
    assert "<figure" in http_client.fetch_panel("charts")
    client.send(JobState(stage="running", job="second", part="next"))
    wait_until(lambda: "next" in http_client.fetch_panel("banner"))
    assert "<figure" not in http_client.fetch_panel("charts")
    client.send(JobState(stage="idle"))
    wait_until(lambda: ">running<" not in http_client.fetch_panel("banner"))
    assert "pass" not in http_client.fetch_panel("banner") and "next" in http_client.fetch_panel(
        "banner"
    )
    record_job(client, "next", "second", "fail")
    wait_until(lambda: ">fail<" in http_client.fetch_panel("banner"))


def test_blocked_subscription_does_not_delay_stop(start_console, monkeypatch):
    client, http_client = start_console()
    console_client = client.services["console"].client
    is_blocked, release = threading.Event(), threading.Event()

    def block_subscription(*_, **__):
        is_blocked.set()
        release.wait()

    def listen_for_receipts():
        with console_client.subscribe_to(Recorded):
            pass

    monkeypatch.setattr(console_client.bus, "subscribe", block_subscription)
    threading.Thread(target=listen_for_receipts).start()
    try:
        assert is_blocked.wait(60)
        assert http_client.post("/stop").json["message"] == "Nothing here can move."
    finally:
        release.set()


@pytest.mark.parametrize(
    ("stage", "awaits", "expected"),
    [
        ("idle", None, {"arm"}),
        ("running", None, set()),
        ("paused", None, set()),
        ("waiting", "arming", {"arm"}),
        ("waiting", "confirmation", {"confirm"}),
    ],
)
def test_arm_and_confirm_depend_on_awaited_action(stage, awaits, expected):
    job = JobState(stage=stage, awaits=awaits, step="Any text")
    cell_state = CellState(job, None, LaserState(state="disarmed"), [], None)
    assert {"arm", "confirm"} & set(cell_state.allowed_actions) == expected


def test_station_checks_and_drift_are_shown(start_console, copy_demo_models, tmp_path):
    copy_demo_models("inspection", tmp_path)
    text = read_demo_cell_file("inspection").replace(
        "feature-extractor = 1\nroughness-inference = 1\n", ""
    )
    client, http_client = start_console(
        f'{text}\n[cameras.side]\nkind = "simulated"\nscene = "surface"'
    )
    station = client.cell.open_station("surface")
    calibration_id = station.get_calibration().id
    assert "valid until" in http_client.fetch_panel("stations")
    assert "not calibrated" in http_client.fetch_panel("stations")
    station.save_check(calibration_id, "Bo", None, compute_deadline(-25 * 3600))
    wait_until(lambda: ">expired<" in http_client.fetch_panel("stations"))
    station.save_check(calibration_id, "Bo", "The focus changed.")
    wait_until(lambda: ">failed<" in http_client.fetch_panel("stations"))
    assert "The focus changed." in http_client.fetch_panel("problems")

    def is_drift_shown():  # The recorder republishes its own state, which has no warning.
        client.send(DriftState(warnings=(DriftWarning(model="m", summary="Ra is 30% low."),)))
        return "Ra is 30% low." in http_client.fetch_panel("problems")

    wait_until(is_drift_shown)


def test_overdue_image_is_shown_until_resynchronized(page, start_console, tmp_path):
    (tmp_path / "frames").mkdir()
    client, http_client = start_console(format_directory_cell({"job-runner": 1}, timeout_s=0.1))
    log_in(page, http_client.address)
    client.send(Capture(camera="top", part="A", deadline=compute_deadline(60)))
    problems = page.locator("[data-panel=problems]")
    expect(problems).to_contain_text("image is overdue")
    click_button(page, "Resynchronize")
    expect(problems).not_to_contain_text("image is overdue")
    expect(page.get_by_role("button", name="Resynchronize")).to_be_hidden()


def check_page_follows_edits(page, path):
    recipe, version = page.get_by_label("Recipe"), page.locator("[data-panel=configuration] code")
    page.get_by_label("Part id").fill("typed")
    expect(recipe).to_have_value("shaft")
    first_version, text = version.inner_text(), path.read_text()

    path.write_text(text.replace("max_ra_um = 2", "max_ra_um = -2"))
    expect(page.locator(".problems p", has_text="cell file is invalid")).to_have_count(1)
    path.write_text(text.replace("recipes.shaft", "recipes.flange"))
    expect(recipe.locator("option")).to_have_text(["flange"])
    expect(recipe).to_have_value("")  # Another recipe is never selected for the operator.
    expect(page.get_by_label("Part id")).to_have_value("typed")
    expect(version).not_to_have_text(first_version)
    expect(page.locator(".problems p")).to_have_count(0)


def test_open_page_follows_edits_and_restart(page, start_console):
    client, http_client = start_console(JOB_CELL, port=find_free_port())
    console, path = client.services["console"], client.cell.source.path
    log_in(page, http_client.address)
    check_page_follows_edits(page, path)
    assert client.services["console"] is console  # Stop stayed available.

    text = path.read_text().replace("[console]", "[console]\nlogin_hours = 8")
    path.write_text(text.replace("recipes.flange", "recipes.pin"))
    expect(page.get_by_label("Recipe").locator("option")).to_have_text(["pin"])
    assert client.services["console"] is not console


def test_demo_page_follows_edits(page, tmp_path):
    path = write_cell(tmp_path, JOB_CELL)
    with running(read_cell(path)) as client, closing(cell_monitor.CellMonitor(client)) as monitor:
        app = create_app({"box": monitor}, LoginStore(set_password(tmp_path), tmp_path, 1), ())
        with closing(WebServer(app, "127.0.0.1", 0)) as server:
            log_in(page, server.address)
            check_page_follows_edits(page, path)
