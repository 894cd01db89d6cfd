"""Operator workflows in Chromium."""

import re
import signal

from playwright.sync_api import expect

from burnish.messages.base import compute_deadline
from burnish.messages.machine import LaserState
from burnish.messages.roughness import RoughnessMeasured
from burnish_services.clients.machine import query_state
from burnish_services.demo import read_demo_cell_file
from tools.testbed.cells import CellProcesses, read_results, wait_until, write_cell
from tools.testbed.console import INJECTION_TEXT, click_button, log_in, set_password
from tools.testbed.servers import find_free_port


def start_job(page, part, recipe):
    page.get_by_label("Part id").fill(part)
    page.get_by_label("Recipe").select_option(recipe)
    click_button(page, "Start")


def test_cleaning_job_from_arming_to_stop_and_report(
    page, start_console, copy_demo_models, tmp_path
):
    copy_demo_models("cleaning", tmp_path)
    text = read_demo_cell_file("cleaning").replace("size_mm = [40, 30]", "size_mm = [20, 21]")
    text = text.replace(
        "coupon = true", "coupon = true\nspacing_mm = [0.02, 0.03]"
    )  # Time to stop.
    client, http_client = start_console(text.replace('mount = "side-by-side"', 'mount = "swapped"'))
    world, banner = client.services["simulator"].world, page.locator(".banner")
    log_in(page, http_client.address, "Ana <b>")

    def follow_prompts(until):
        """Confirm tool changes and arm the laser as prompted, until `until()` is true."""

        def handle_prompt():
            for action in ("confirm", "arm"):
                button = page.locator(f"[data-action={action}]:enabled:not(.sending)")
                prompt = "Mount" if action == "confirm" else "Arm the laser"
                if prompt in (banner_text := banner.inner_text()) and button.count():
                    button.click()
                    expect(banner).not_to_have_text(banner_text, use_inner_text=True)
            return until()

        wait_until(handle_prompt, 180)

    page.get_by_label("Lot").fill("L7")
    start_job(page, INJECTION_TEXT, "rusty-plate")
    expect(banner).to_contain_text("Mount the camera")
    expect(page.get_by_role("button", name="Arm", exact=True)).to_be_disabled()
    click_button(page, "Confirm")
    expect(banner).to_contain_text("Mount the laser")
    expect(page.get_by_role("img", name="Rust before").locator("text:not(:empty)")).to_have_count(6)
    expect(page.get_by_role("img", name="Ra", exact=True).locator("text:empty")).to_have_count(6)
    assert world.lit_s == 0
    follow_prompts(until=lambda: read_results(client.cell, kind="part"))
    (job_result,) = read_results(client.cell, kind="part")
    assert (job_result.part, job_result.lot, job_result.ending) == (
        INJECTION_TEXT,
        "L7",
        "finished",
    )
    expect(banner.locator("h1")).to_have_text(INJECTION_TEXT)
    expect(banner.locator(".verdict")).to_have_text(job_result.verdict)
    expect(page.locator(".camera img").first).to_have_js_property("naturalWidth", 640)
    armings = [
        record for record in read_results(client.cell, kind="machine") if record.event == "armed"
    ]
    assert {record.by for record in [*armings, *read_results(client.cell, kind="start")]} == {
        "Ana <b>"
    }

    lit_before_s = world.lit_s
    start_job(page, "second", "coupon")
    follow_prompts(until=lambda: world.lit_s > lit_before_s)
    page.mouse.wheel(0, 2000)
    expect(page.get_by_role("button", name="Stop")).to_be_in_viewport(ratio=1)
    click_button(page, "Stop")
    expect(banner).to_contain_text("Ana <b> stopped the job")
    assert read_results(client.cell, kind="part")[-1].ending == "aborted"
    assert query_state(client, LaserState, lambda laser: not laser.token).state != "armed"
    assert not world.lit.on

    expect(page.locator("#stop-result")).to_contain_text("confirmed")
    page.locator("#stop-result").dispatch_event("click")  # It covers the navigation.
    page.get_by_role("link", name="Parts").click()
    page.get_by_role("link", name=INJECTION_TEXT).click()
    report = page.frame_locator("iframe")
    expect(report.locator("h1")).to_have_text(INJECTION_TEXT)
    expect(page.get_by_role("button", name="Stop")).to_be_in_viewport(ratio=1)
    page.get_by_label("Gauge reading").fill("2,5")
    click_button(page, "Record reading")
    expect(report.get_by_role("heading", name="Reference gauge")).to_be_visible()
    (gauge_reading,) = read_results(client.cell, kind="gauge")
    assert (gauge_reading.part, gauge_reading.value, gauge_reading.by) == (
        INJECTION_TEXT,
        2.5,
        "Ana <b>",
    )


def test_spray_form_predicts_recommends_and_records(
    page, start_console, copy_demo_models, tmp_path
):
    copy_demo_models("spray", tmp_path)
    client, http_client = start_console(read_demo_cell_file("spray"))
    log_in(page, http_client.address)
    prediction = page.locator("#spray-prediction:not(.outdated)")
    expect(page.get_by_label("Fan, MPa").first).to_have_attribute("data-setting", "fan_mpa")
    page.get_by_label("speed").first.fill("900")
    expect(prediction).to_contain_text("outside the training range")
    click_button(page, "Recommend")
    expect(prediction.locator(".pill")).to_have_text("pass")

    page.get_by_label("Window x axis").select_option("speed")
    expect(prediction.locator(".bands")).to_have_attribute("data-axes", re.compile(r'^\[\["speed"'))
    prediction.locator(".bands").click(position={"x": 1, "y": 1})
    expect(page.locator("[data-setting=speed]")).to_have_value("180")
    page.get_by_label("Part id").fill("door 7")
    page.get_by_label("Lot").fill("L8")
    click_button(page, "Record run")
    expect(page.locator(".banner h1")).to_have_text("door 7")
    expect(page.locator(".banner .tag")).to_have_text("predicted")
    expect(page.locator("#toast")).to_contain_text("(predicted)")
    (run,) = read_results(client.cell, kind="spray")
    assert (run.settings["speed"], run.lot) == (180, "L8")


def test_stale_results_and_lost_connections_are_shown(page, broker, tmp_path):
    set_password(tmp_path)
    port = find_free_port()
    text = f'name = "box"\n[services]\nrecorder = 1\nconsole = 1\n[console]\nport = {port}'
    with CellProcesses(write_cell(tmp_path, text, broker)) as cell:
        log_in(page, f"http://127.0.0.1:{port}")
        numbers = {"ra_um": 1, "low_um": 0.9, "high_um": 1.1, "verdict": "pass"}
        cell.client.record(RoughnessMeasured(part="old", time=compute_deadline(-4000), **numbers))
        expect(page.locator(".headline.stale time")).to_have_text("1 h ago")
        cell.client.record(RoughnessMeasured(part="new", **numbers))
        expect(page.locator(".headline:not(.stale) h1")).to_have_text("new")

        cell.kill("recorder")
        expect(page.locator(".problems")).to_contain_text("recorder: offline")

        cell.send_signal("console", signal.SIGSTOP)  # Unresponsive, but still connected.
        expect(page.locator("#connection-warning")).to_be_visible()
        cell.kill("console")
        cell.start("console")
        expect(page.locator("#connection-warning")).to_be_hidden()  # The login survived.

        broker.kill()
        expect(page.locator(".problems")).to_contain_text("including Stop")
        click_button(page, "Stop")
        expect(page.locator("#stop-result")).to_contain_text("Stop was NOT sent")
