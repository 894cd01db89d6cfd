"""Every view shows the same part status, and the part page's forms change it."""

import json
import re

import pytest
from playwright.sync_api import expect

from burnish.messages.base import STATION_CHECK_FAILED
from burnish.messages.roughness import RoughnessMeasured
from burnish.records.export import ResultSelection
from burnish_services.console import history
from tools.testbed.cells import read_results, wait_until
from tools.testbed.console import click_button, log_in, record_job


def assert_views_show(status, client, http_client, part="a"):
    wait_until(lambda: f'class="verdict">{status}<' in http_client.fetch_panel("banner"))
    assert re.findall(r'class="pill \w+">(\w+)<', http_client.fetch_panel("latest-parts")) == [
        status
    ]
    assert re.findall(r'class="pill \w+">(\w+)<', http_client.get("parts").text) == [status]
    assert f'class="verdict">{status}<' in http_client.get("part", id=part).text
    assert f"<title>{part}: {status}</title>" in http_client.get("report", id=part).text
    pages = ResultSelection(client.cell.state).map_pages(
        lambda page: list(map(json.loads, page)), None
    )
    rows = [row for page in pages for row in page if row.get("part") == part]
    assert {row["part_status"] for row in rows} == {status}


def submit_decision(page, button_name, reason):
    form = page.locator("form", has=page.get_by_role("button", name=button_name, exact=True))
    form.get_by_label("Reason").fill(reason)
    click_button(page, button_name)


def test_rerun_of_failed_part_offers_rework_and_override(page, start_console):
    client, http_client = start_console()
    record_job(client, "a", "first", "fail")
    record_job(client, "a", "second", "pass")
    log_in(page, http_client.address)
    expect(page.locator(".banner")).to_contain_text("passed, but the status is still fail")
    expect(page.locator(".banner")).to_contain_text("Lot L7")
    assert_views_show("fail", client, http_client)

    page.get_by_role("link", name="Record a rework or an override").click()
    status = page.locator("#part-status")
    submit_decision(page, "Record rework", " ")
    expect(page.locator("#toast")).to_contain_text("reason must have")
    submit_decision(page, "Record rework", "Reground `a` <i>")
    expect(status).to_contain_text("Decided by rework (Ana)")
    expect(status).to_contain_text("by Ana: Reground `a` <i>")
    assert "by Ana: Reground `a` &lt;i&gt;" in http_client.get("report", id="a").text
    assert_views_show("refused", client, http_client)

    record_job(client, "a", "third", "pass")
    assert_views_show("pass", client, http_client)
    click_button(page, "Show the current record")
    expect(status).to_contain_text("Run 3")
    page.get_by_label("New status").select_option("fail")
    submit_decision(page, "Override", "Dropped")
    expect(status).to_contain_text("Overridden to fail by Ana: Dropped")
    assert_views_show("fail", client, http_client)


def test_gauge_reading_applies_to_displayed_run_and_can_be_withdrawn(page, start_console):
    client, http_client = start_console()
    record_job(client, "a", "first", "measure")
    log_in(page, http_client.address)
    page.get_by_role("link", name="a", exact=True).click()
    page.get_by_label("Gauge reading").fill("1,9")
    record_job(client, "a", "second", "measure")
    expect(page.locator("#part-changed")).to_be_visible()
    click_button(page, "Record reading")
    expect(page.locator("#toast")).to_contain_text("is 'second', not 'first'")
    page.get_by_label("New status").select_option("pass")
    submit_decision(page, "Override", "Concession")
    expect(page.locator("#toast")).to_contain_text("has changed since it was shown")
    assert not read_results(client.cell, kind="gauge") + read_results(client.cell, kind="override")

    click_button(page, "Show the current record")
    expect(page.locator("#part-status")).to_contain_text("Run 2")
    page.get_by_label("Gauge reading").fill("1,9")
    click_button(page, "Record reading")
    expect(page.locator("#part-status")).to_contain_text("Decided by gauge (Ana)")
    expect(page.locator("#part-changed")).to_be_hidden()
    assert_views_show("pass", client, http_client)

    submit_decision(page, "Withdraw", "Read on another part")
    expect(page.locator("#part-status .verdict")).to_have_text("measure")
    assert_views_show("measure", client, http_client)
    (withdrawal,) = read_results(client.cell, kind="withdrawal")
    assert (withdrawal.by, withdrawal.reason) == ("Ana", "Read on another part")


@pytest.mark.parametrize(
    ("label", "fields"),
    [("dry run", {"dry_run": True}), ("station job", {"detail": {"kind": "station"}})],
)
def test_job_without_verdict_hides_part_status(start_console, label, fields):
    client, http_client = start_console()
    record_job(client, "a", "first", "pass")
    record_job(client, "a", "second", "measure", **fields)
    banner = http_client.fetch_panel("banner")
    assert "pass" not in banner and f">{label}<" in banner
    assert (
        re.search(r'class="pill [^"]+">(.*?)<', http_client.fetch_panel("latest-parts"))[1] == label
    )


def test_blocked_pass_shows_cause(start_console):
    client, http_client = start_console()
    record_job(client, "a", "first", "pass", **STATION_CHECK_FAILED.to_blocked_fields())
    assert_views_show("measure", client, http_client)
    for html in http_client.fetch_panel("banner"), http_client.get("part", id="a").text:
        assert "last station check failed" in html
    assert "station check failed" in http_client.get("parts").text


def test_filters_apply_to_every_page(start_console, monkeypatch):
    monkeypatch.setattr(history, "PAGE_SIZE", 1)
    client, http_client = start_console()
    for part, verdict, lot in ("a", "fail", "1"), ("b", "fail", "2"), ("c", "pass", "1"):
        client.record(RoughnessMeasured(part=part, verdict=verdict, lot=lot))
    client.record(RoughnessMeasured(part="d", verdict="fail", lot="1"))
    first = http_client.get("parts", status="fail", lot="1", since="2020-01-01", until="").text
    query = re.search(r'href="[^"]*(\?[^"]*)">Next', first)[1].replace("&amp;", "&")
    second = http_client.send_request("GET", f"parts{query}").text
    assert re.findall(r'part\?id=(\w)"', first + second) == ["d", "a"]
    assert "No part matches" in http_client.get("parts", until="2020-01-01").text


def test_every_refusal_has_a_reason_code(start_console):
    client, http_client = start_console()
    record_job(client, "a", "first", "measure")
    decision = {"part": "a", "reason": "Concession", "status": "pass"}
    responses = [
        ("stale_command", http_client.send_control("gauge", part="a", value="1", run="other")),
        ("stale_command", http_client.send_control("override", **decision, sequence=0)),
        ("stale_command", http_client.post("control", action="arm", page_time=0)),
        ("invalid_input", http_client.send_control("gauge", part="a", value="1")),
        ("invalid_input", http_client.send_control("override", **decision)),
        ("invalid_input", http_client.send_control("fire")),
        ("invalid_input", http_client.get("parts", since="0001-01-01")),
        ("invalid_input", http_client.get("/cells/other")),
        ("invalid_input", http_client.post("control", {"content-type": "text/plain"})),
        ("login_required", http_client.post("control", {"cookie": None})),
    ]
    assert [response.json.get("reason_code") for _, response in responses] == [
        code for code, _ in responses
    ]
