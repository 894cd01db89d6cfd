"""The content of the console's pages and panels."""

import html
import re
import socket
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.messages.base import Result
from burnish.messages.jobs import JobState, PartFinished, PartStarted, StartJob
from burnish.messages.machine import LaserState
from burnish.messages.profile import SectionMeasured
from burnish.messages.records import AnyResult
from burnish.messages.roughness import RoughnessMeasured
from burnish.storage.journal import Journal
from burnish_services.console import cell_monitor, history
from burnish_services.console.journal_tail import MAX_RECENT_RESULTS, JournalTail
from burnish_services.demo import read_demo_cell_file
from burnish_services.job_runner.operating import run_part
from tools.testbed.cells import wait_until
from tools.testbed.console import INJECTION_TEXT


def create_reading(part, verdict="pass", **fields):
    numbers = {"ra_um": 1, "low_um": 0.9, "high_um": 1.1, "max_ra_um": 2}
    return RoughnessMeasured(part=part, verdict=verdict, **numbers, **fields)


def commit_results(state_directory, results):
    with Journal(state_directory, writable=True) as journal:
        journal.commit(results)


@pytest.mark.parametrize("part", [INJECTION_TEXT, "../a/b?c=1&d#e%41", "{{ 7 * 7 }} Ünï 部品"])
def test_part_id_is_escaped(start_console, part):
    client, http_client = start_console()
    client.record(create_reading(part))
    wait_until(lambda: part in html.unescape(http_client.fetch_panel("banner")))
    listed = http_client.get("parts", search=part[:9]).text
    link = html.unescape(re.search(r'class="part-id" href="(.*?)"', listed)[1])
    part_html = http_client.send_request("GET", link).text
    report = http_client.send_request(
        "GET", html.unescape(re.search(r'"Report" src="(.*?)"', part_html)[1])
    )
    for page in (
        http_client.fetch_panel("banner"),
        http_client.fetch_panel("latest-parts"),
        listed,
        part_html,
        report.text,
    ):
        assert part in html.unescape(page)
        assert "<script>" not in page
    assert "sandbox" in report.headers["content-security-policy"]


def test_invalid_requests_get_one_line_errors(start_console):
    client, http_client = start_console()
    client.record(create_reading("a", id="r"))
    assert "no part" in http_client.get("report", id="b").text
    assert (
        http_client.get("/cells/other").status == http_client.get("preview", id="x").status == 404
    )
    assert "before is" in http_client.get("parts", before="soon").json["refused"]
    assert "action is" in http_client.send_control("fire").json["refused"]
    assert http_client.send_request("POST", "control", "{").status == 400
    for text in ("n/a", "", "nan", "-1", "1,234"):
        assert http_client.send_control("gauge", part="a", run="r", value=text).status == 400, text
    response = http_client.send_control("gauge", part="a", run="r", value="40 µin")
    assert response.json["message"] == "Recorded 1.016."


def test_failing_gauge_reading_updates_every_view(start_console):
    client, http_client = start_console()
    job_result = PartFinished(part="a", job="j", ending="finished", verdict="pass", summary="fine")
    for result in (
        PartStarted(part="a", job="j", by="Bo", dry_run=False),
        create_reading("a", job="j"),
    ):
        client.record(result)
    client.record(job_result)
    response = http_client.send_control("gauge", part="a", run="j", value="3")
    assert "outside the prediction interval" in response.json["message"]
    wait_until(lambda: ">fail<" in http_client.fetch_panel("banner"))
    assert ">fail<" in http_client.fetch_panel("latest-parts")
    assert ">fail<" in http_client.get("parts").text


def test_stale_machine_and_job_states_are_hidden(start_console, monkeypatch):
    monkeypatch.setattr(cell_monitor, "HEARTBEAT_TIMEOUT_S", 1000)
    client, http_client = start_console()
    client.send(JobState(stage="running", part="left-over"))
    client.send(LaserState(state="disarmed"))
    wait_until(lambda: "disarmed" in http_client.fetch_panel("laser"))
    assert "left-over" not in http_client.fetch_panel("banner")
    monkeypatch.setattr(cell_monitor, "HEARTBEAT_TIMEOUT_S", 0)
    wait_until(lambda: "unknown" in http_client.fetch_panel("laser"))
    assert "arm" not in http_client.get("live").json["allowed"]


@pytest.mark.parametrize(
    "fields", [{"kind": "roughness"}, {"kind": "rust"}, {"kind": "spot", "offset_px": 1}]
)
def test_unchartable_result_does_not_hide_other_panels(start_console, fields):
    client, http_client = start_console()
    client.record(create_reading("usual"))
    client.record(AnyResult(part="odd", verdict="fail", **fields))
    wait_until(lambda: ">fail<" in http_client.fetch_panel("banner"))
    assert "0.9 to 1.1" in http_client.fetch_panel("charts")
    assert "odd" in http_client.get("parts").text
    assert http_client.get("report", id="odd").status == 200


def test_unknown_result_type_is_displayed(start_console):
    client, http_client = start_console()
    client.record(AnyResult(kind="gloss", input_id="in", part="A", verdict="fail", gloss_gu=71.5))
    wait_until(lambda: ">fail<" in http_client.fetch_panel("banner"), 10)
    assert "71.5" in http_client.get("report", id="A").text


def test_scanner_section_is_drawn_from_fitted_ellipse(start_console):
    client, http_client = start_console()
    client.record(SectionMeasured(major_mm=20, minor_mm=10, major_low_mm=19, major_high_mm=21))
    wait_until(lambda: 'rx="87" ry="43.5"' in http_client.fetch_panel("charts"))


@pytest.mark.parametrize(
    ("cell_type", "recipe", "expected_title"),
    [("alignment", "align", "Spot offset"), ("tube", "elbow", "Worst section")],
)
def test_job_chart_is_rendered(
    start_console, copy_demo_models, tmp_path, cell_type, recipe, expected_title
):
    copy_demo_models(cell_type, tmp_path)
    client, http_client = start_console(read_demo_cell_file(cell_type))
    run_part(client, StartJob(recipe=recipe, part="a"))
    wait_until(lambda: expected_title in http_client.fetch_panel("charts"))


def test_live_preview_needs_no_stored_images(start_console, copy_demo_models, tmp_path):
    copy_demo_models("inspection", tmp_path)
    text = read_demo_cell_file("inspection").replace(
        'scene = "surface"', 'scene = "surface"\nrate_hz = 5'
    )
    _, http_client = start_console(f'{text}\n[recorder]\nkeep_images = "none"')
    bodies = set()

    def collect_previews():
        if match := re.search(r'src="(.*?)"', http_client.fetch_panel("cameras")):
            bodies.add(http_client.send_request("GET", match[1]).body)
        return len(jpegs := [item for item in bodies if item[:2] == b"\xff\xd8"]) > 1 and jpegs

    image = cv2.imdecode(
        np.frombuffer(wait_until(collect_previews)[0], np.uint8), cv2.IMREAD_UNCHANGED
    )
    assert image.shape == (480, 640)


def test_stalled_client_blocks_neither_cell_nor_other_clients(start_console):
    client, http_client = start_console()
    address = urlsplit(http_client.address)
    request = (
        f"GET /cells/box/live?panels=charts HTTP/1.1\r\nHost: {address.netloc}\r\n"
        f"Cookie: {http_client.cookie}\r\n\r\n"
    )
    commit_results(client.cell.state, [create_reading(f"early-{number}") for number in range(60)])
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect((address.hostname, address.port))
        stalled.sendall(request.encode() * 300)
        for number in range(50):
            client.record(create_reading(f"part-{number}"))
        wait_until(lambda: "part-49" in http_client.fetch_panel("banner"))
        assert http_client.post("/stop").status == 200


def test_unchanged_panel_is_not_resent(start_console):
    _, http_client = start_console()
    digest = http_client.get("live", panels="banner").json["panels"]["banner"]["digest"]
    assert not http_client.get("live", panels="banner", digests=f"banner:{digest}").json["panels"]


def test_burst_is_skipped_to_latest_results(tmp_path):
    tail = JournalTail(tmp_path)
    for burst in range(2):
        commit_results(tmp_path, [create_reading(f"{burst}-{number}") for number in range(1000)])
        assert tail.read_new_results() and not tail.read_new_results()
        parts = [item["part"] for item in tail.get_current_run()]
        assert parts == [f"{burst}-{number}" for number in range(1000 - MAX_RECENT_RESULTS, 1000)]


def test_running_job_takes_priority_over_free_running_camera(tmp_path):
    tail = JournalTail(tmp_path)
    start = PartStarted(part="a", job="j", by="Bo", dry_run=False)
    commit_results(
        tmp_path,
        [
            start,
            create_reading("free"),
            create_reading("a", job="j"),
            create_reading("late", job="old"),
        ],
    )
    tail.read_new_results()
    assert [item["part"] for item in tail.get_current_run()] == ["a", "a"]
    commit_results(
        tmp_path,
        [PartFinished(part="a", job="j", ending="aborted", summary=""), create_reading("b")],
    )
    tail.read_new_results()
    assert [item["part"] for item in tail.get_current_run()] == ["free", "b"]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.tuples(st.sampled_from([None, *"abcdefgh"]), st.booleans()), max_size=40))
def test_pagination_lists_every_part_once_with_worst_verdict(tmp_path_factory, rows):
    state_directory = tmp_path_factory.mktemp("state")
    results = [create_reading(part, "fail" if has_failed else "pass") for part, has_failed in rows]
    commit_results(state_directory, [Result(kind="other"), *results])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(history, "PAGE_SIZE", 3)
        listed = (page := history.list_parts(state_directory)).parts
        while page.next_page:
            listed += (page := history.list_parts(state_directory, page.next_page)).parts
    parts = [part for part in dict.fromkeys(part for part, _ in reversed(rows)) if part]
    expected = [(part, "fail" if (part, True) in rows else "pass") for part in parts]
    assert [(item.part, item.status) for item in listed] == expected
