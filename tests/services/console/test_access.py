"""Authentication, request validation and the console's broker ACL."""

import socket
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.datastructures import Headers

from burnish.config.cell import Cell, read_cell
from burnish.errors import BurnishError
from burnish_services.console.security_middleware import SecurityMiddleware
from burnish_services.console.server import WebServer
from burnish_services.demo import read_demo_cell_file
from burnish_services.deployment.acl import can_publish
from burnish_services.in_process import running
from tools.testbed.cells import wait_until, write_cell
from tools.testbed.console import PASSWORD, ConsoleClient, set_password

GET_PATHS = ("live", "preview", "parts", "part", "report", "/cells/box")
POST_PATHS = ("/stop", "/logout", "control", "spray")


def record_command_topics(client):
    topics = []
    for topic in ("stop", "command", "request", "work", "result/gauge"):
        client.bus.subscribe(topic, lambda packet: topics.append(packet.topic))
    return topics


def test_every_route_requires_login(start_console):
    client, http_client = start_console()
    topics, cookie = record_command_topics(client), http_client.cookie
    assert http_client.post("/logout").status == 200
    for http_client.cookie in ("", cookie, cookie[:-1]):
        assert {http_client.get(path).status for path in GET_PATHS} == {401}
        assert {http_client.post(path, action="arm").status for path in POST_PATHS} == {401}
    assert http_client.log_in(password="").status == http_client.log_in(name=" ").status == 400
    assert not topics
    flags = http_client.log_in().headers["set-cookie"].lower()
    assert "httponly" in flags and "samesite=strict" in flags
    assert http_client.post("/stop").status == 200
    assert topics == ["stop"]


def test_foreign_origin_or_host_is_rejected(start_console):
    client, http_client = start_console(settings='names = ["Box.plant.test"]')
    topics = record_command_topics(client)
    port = http_client.address.rpartition(":")[2]
    for headers in (
        {"origin": "http://elsewhere.test"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"origin": None},
        {"content-type": "text/plain"},
        {"host": f"elsewhere.test:{port}", "origin": f"http://elsewhere.test:{port}"},
    ):
        assert {http_client.post(path, headers).status for path in (*POST_PATHS, "/login")} == {403}
    assert not topics
    for name, status in {"elsewhere.test": 403, "box.plant.test": 303, "localhost": 303}.items():
        assert (
            http_client.send_request("GET", "/", headers={"host": f"{name}:{port}"}).status
            == status
        )
    assert http_client.post("control", action="start", part="x" * 70_000).status == 403
    policy = http_client.get("/cells/box").headers["content-security-policy"]
    assert "frame-ancestors 'none'" in policy and "unsafe" not in policy


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["", "localhost", "127.0.0.1", "[::1]", "["]), st.text("ab.:[]-/ %1"))
def test_host_name_is_never_parsed_as_ip_address(prefix, middle):
    host = f"{prefix}.{middle}.test"
    assert SecurityMiddleware(None, ())._find_violation("GET", "/", Headers({"host": host}))


def test_stale_page_cannot_arm(start_console):
    client, http_client = start_console()
    topics = record_command_topics(client)
    stale_response = http_client.post("control", action="arm", page_time=time.time() - 60)
    assert stale_response.json["reason_code"] == "stale_command"
    assert not topics


@pytest.mark.integration
def test_no_default_password(tmp_path):
    text = 'name = "box"\n[services]\nconsole = 1\n[console]\nport = 0'
    with running(read_cell(write_cell(tmp_path, text))) as client:
        console = client.services["console"]
        http_client = ConsoleClient(console.server.address, "box")
        assert "burnish user add" in console.problem
        (tmp_path / "secrets").mkdir(exist_ok=True)
        (tmp_path / "secrets" / "console-login").write_text(PASSWORD)  # The former shared password.
        for password in ("", "None", PASSWORD):
            assert "no user" in http_client.log_in(password=password).json["refused"]
        set_password(tmp_path)
        assert http_client.log_in().status == 200
        assert "No result yet" in http_client.fetch_panel("banner")
        assert "No part is recorded yet" in http_client.get("parts").text
        wait_until(lambda: console.problem is None)


def test_binds_to_loopback_and_reports_occupied_port():
    assert Cell(name="box", state=Path(), secrets=Path()).console.host == "127.0.0.1"
    with (
        socket.create_server(("127.0.0.1", 0)) as occupied,
        pytest.raises(BurnishError, match="use"),
    ):
        WebServer(None, *occupied.getsockname())


def test_controls_publish_only_topics_in_console_acl(start_console, copy_demo_models, tmp_path):
    copy_demo_models("cleaning", tmp_path)
    client, http_client = start_console(read_demo_cell_file("cleaning"))
    bus, sent = client.services["console"].client.bus, set()
    publish = bus.publish
    bus.publish = lambda packet: (sent.add(packet.topic), publish(packet))

    def wait_until_allowed(action):
        return wait_until(lambda: action in http_client.get("live").json["allowed"])

    assert "part id" in http_client.send_control("start", recipe="coupon", part=" ").json["refused"]
    assert "no recipe" in http_client.send_control("start", part="a").json["refused"]
    assert "resume" in http_client.send_control("resume").json["refused"]
    for action in ("dry-run", "pause", "resume", "abort", "arm", "disarm"):
        wait_until_allowed("start" if action == "arm" else action)
        response = http_client.send_control(action, recipe="coupon", part="a")
        assert response.status == 200, response.text
    assert client.services["simulator"].world.lit_s == 0
    for action in ("reset-laser", "reset-gantry"):
        assert http_client.send_control(action).status == 200
    confirmation = wait_until(lambda: http_client.post("/stop").json.get("message"))
    assert confirmation == "Stop confirmed by laser-control, gantry-motion, job-runner."
    assert {"command/arm", "command/reset/gantry", "command/job/start", "stop"} <= sent
    assert all(can_publish("console", topic) for topic in sent)
