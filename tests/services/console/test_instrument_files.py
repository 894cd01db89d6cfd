import re

import pytest
from playwright.sync_api import expect

from tools.testbed.cells import read_results
from tools.testbed.console import click_button, log_in, record_job
from tools.testbed.traces import write_trace


def test_uploaded_file_is_a_gauge_reading(page, start_console, data, tmp_path):
    client, http_client = start_console()
    record_job(client, "a", "first", "measure")
    log_in(page, http_client.address)
    page.get_by_role("link", name="Parts").click()
    page.get_by_role("link", name="a", exact=True).click()
    upload = page.get_by_label("instrument files")

    upload.set_input_files(data / "topography" / "zygo-microscope.dat")
    click_button(page, "Record reading")
    expect(page.locator("#toast.error")).to_have_text(re.compile("^zygo-microscope.dat: .*short"))

    trace = write_trace(tmp_path / "trace.csv", 1.5)
    upload.set_input_files(trace)
    page.get_by_label("Gauge reading").fill("1,4; 1,6")
    click_button(page, "Record reading")
    expect(page.frame_locator("iframe").get_by_text("trace.csv: follows ISO 21920")).to_be_visible()
    (reading,) = read_results(client.cell, kind="gauge")
    assert reading.value == pytest.approx(1.5, rel=1e-3)
    assert (
        client.cell.state / reading.detail["files"][0]["path"]
    ).read_bytes() == trace.read_bytes()


def test_form_keeps_its_reading_if_submitted_before_the_scripts_load(page, start_console):
    client, http_client = start_console()
    record_job(client, "a", "first", "measure")
    log_in(page, http_client.address)
    page.get_by_role("link", name="Parts").click()
    page.route("**/*.js", lambda route: route.abort())
    page.get_by_role("link", name="a", exact=True).click()
    page.get_by_label("Gauge reading").fill("1.4")
    click_button(page, "Record reading")
    expect(page.get_by_label("Gauge reading")).to_have_value("1.4", timeout=3000)
