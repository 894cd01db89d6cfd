"""What each role can and cannot do, and when a login ends."""

import time

import pytest
from playwright.sync_api import expect
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from burnish.errors import BurnishError
from burnish.messages.base import generate_id
from burnish.users.passwords import hash_password
from burnish.users.roles import Role
from burnish.users.store import UserStore
from burnish_services.console import app, logins
from burnish_services.console.controls import resolve_run_role
from burnish_services.console.logins import MAX_FAILURES_PER_MINUTE, LoginStore
from burnish_services.console.routing import Exemption
from tools.testbed.cells import read_results
from tools.testbed.console import (
    PASSWORD,
    ConsoleClient,
    click_button,
    log_in,
    record_job,
    set_password,
)

CELL_TEXT = """name = "box"
[services]
recorder = 1
[cameras.top]
kind = "folder"
folder = "images"
[recipes.plate]
kind = "inspection"
camera = "top"
max_ra_um = 2
[recipes.calibrate]
kind = "station"
camera = "top"
action = "calibrate"
"""
ROLE_USERS = {Role.VIEWER: "viewer", Role.OPERATOR: "operator", Role.QUALITY_ENGINEER: "Ana"}


def open_client(http_client, name):
    other = ConsoleClient(http_client.address, http_client.cell)
    assert other.log_in(name).status == 200
    return other


def send_decision(http_client, action, part, **fields):
    sequence = http_client.get("live", id=part).json["part"]["sequence"]
    fields = {"part": part, "sequence": sequence, "reason": "checked", **fields}
    return http_client.send_control(action, **fields)


def get_status(http_client, part):
    return http_client.get("live", id=part).json["part"]["status"]


def advance_clock(monkeypatch, hours):
    """Only the login store sees the later time."""

    class LaterTime:
        monotonic = staticmethod(time.monotonic)
        time = staticmethod(lambda: time.time() + 3600 * hours)

    monkeypatch.setattr(logins, "time", LaterTime)


def test_every_route_enforces_its_role_and_an_undeclared_one_is_denied(start_console, monkeypatch):
    list_routes, routes = app.list_routes, []

    def list_with_undeclared(access):
        routes.extend(list_routes(access))
        return [*routes, Route("/undeclared", lambda _: PlainTextResponse("secret"))]

    monkeypatch.setattr(app, "list_routes", list_with_undeclared)
    _, http_client = start_console()
    clients = {role: open_client(http_client, name) for role, name in ROLE_USERS.items()}
    anonymous = ConsoleClient(http_client.address, "box")
    exempt = {route.path for route in routes if isinstance(route.role, Exemption)}
    assert exempt == {"/", "/login", "/logout", "/stop", "/report.css", "/static/{name}"}
    for route in (route for route in routes if route.path not in exempt):
        method, path = min(route.methods), route.path.replace("{cell}", "box")
        assert anonymous.send_request(method, path, "{}").status == 401, path
        for role, client in clients.items():
            if not role.includes(route.role):
                response = client.send_request(method, path, "{}")
                assert (response.status, response.json["reason_code"]) == (403, "role_required")
    assert {client.get("/undeclared").status for client in [anonymous, *clients.values()]} == {403}
    assert {client.post("/stop").status for client in clients.values()} == {200}


def test_only_quality_engineer_clears_a_fail(start_console):
    client, engineer = start_console(CELL_TEXT)
    operator, viewer = open_client(engineer, "OPERATOR"), open_client(engineer, "viewer")
    jobs = {part: generate_id() for part in ("failed", "gauged", "open")}
    for part, job in jobs.items():
        record_job(client, part, job, "fail" if part == "failed" else "measure")
    gauge_fields = {"run": jobs["gauged"], "value": "2.5", "by": "Ana"}
    assert send_decision(viewer, "gauge", "gauged", **gauge_fields).status == 403
    assert send_decision(operator, "gauge", "gauged", **gauge_fields).status == 200
    (reading,) = read_results(client.cell, kind="gauge")
    assert reading.by == "operator"

    for part in "failed", "gauged":
        for action in "override", "rework", "withdraw":
            response = send_decision(operator, action, part, status="pass", reading=reading.id)
            assert response.json["reason_code"] == "role_required"
        assert send_decision(operator, "gauge", part, run=jobs[part], value="1").status == 200
        record_job(client, part, generate_id(), "pass")
        assert get_status(operator, part) == "fail"
    assert send_decision(operator, "override", "open", status="pass").status == 403
    assert send_decision(operator, "rework", "open", sequence=10**6).status == 403
    assert send_decision(operator, "rework", "open").status == 200
    assert operator.send_control("start", recipe="calibrate").status == 403
    assert viewer.post("spray", action="announce", part="a").status == 403

    assert send_decision(engineer, "override", "failed", status="pass").status == 200
    assert send_decision(engineer, "withdraw", "gauged", reading=reading.id).status == 200
    assert get_status(viewer, "failed") == get_status(viewer, "gauged") == "pass"


def test_user_changes_apply_to_the_next_request(start_console):
    client, engineer = start_console()
    users, operator = UserStore(client.cell.secrets), open_client(engineer, "operator")
    users.update_user("Ana", role=Role.VIEWER)
    assert engineer.get("live").status == 200
    assert engineer.send_control("arm").status == 403
    users.update_user("Ana", password=hash_password(PASSWORD, n=2))
    assert engineer.get("live").status == engineer.post("/stop").status == 401
    assert operator.get("live").status == 200
    users.remove_user("operator")
    assert operator.get("live").status == operator.post("/stop").status == 401
    users.add_user("operator", Role.OPERATOR, hash_password(PASSWORD, n=2))
    assert operator.get("live").status == 401


def test_expired_login_can_only_stop_and_ends_at_the_next_login(start_console, monkeypatch):
    _, http_client = start_console()
    advance_clock(monkeypatch, hours=13)
    for path in "live", "preview", "parts", "part", "report", "recipes", "/cells/box":
        assert http_client.get(path).status == 401
    assert http_client.post("control", action="arm", page_time=time.time()).status == 401
    assert http_client.post("/stop").status == 200
    expired_cookie = http_client.cookie
    assert http_client.log_in().status == http_client.post("/logout").status == 200
    http_client.cookie = expired_cookie
    assert http_client.post("/stop").status == 401


def test_logins_survive_restart_and_other_users_logins(tmp_path):
    store = LoginStore(users := set_password(tmp_path), tmp_path, 12)
    token = store.create_login(" ana ", PASSWORD, "client-a")
    store._save_logins = lambda saved: setattr(store, "_logins", saved)
    for _ in range(logins.MAX_LOGINS_PER_USER + 1):
        store.create_login("viewer", PASSWORD, "client-b")
    assert len(store._logins) == logins.MAX_LOGINS_PER_USER + 1
    assert token not in (tmp_path / "console-logins.json").read_text()
    assert store.find_login(token) == LoginStore(users, tmp_path, 12).find_login(token)
    assert store.find_login(token).name == "Ana"
    users.path.write_text("{")
    assert not store.find_login(token)


def test_failed_logins_are_rate_limited_per_address(tmp_path):
    store = LoginStore(set_password(tmp_path), tmp_path, 12)
    for name in ["unknown", *["Ana"] * (MAX_FAILURES_PER_MINUTE - 1)]:
        with pytest.raises(BurnishError, match=r"^incorrect name or password"):
            store.create_login(name, "wröng", "client-b")
    with pytest.raises(BurnishError, match="Wait a minute"):
        store.create_login("Ana", PASSWORD, "client-b")
    assert store.create_login("Ana", PASSWORD, "client-a")


def test_every_role_in_the_browser(page, start_console, monkeypatch):
    client, http_client = start_console(CELL_TEXT.replace("[cameras", "job-runner = 1\n[cameras"))
    record_job(client, "P1", generate_id(), "fail")
    url, users = f"{http_client.address}/cells/box", UserStore(client.cell.secrets)
    expected_buttons = {
        "viewer": ([], [], []),
        "operator": (["Start"], ["Record reading"], []),
        "Ana": (["Start"], ["Record reading", "Record rework", "Override"], ["Save the limits"]),
    }
    for name, (live_buttons, part_buttons, recipe_buttons) in expected_buttons.items():
        log_in(page, http_client.address, name)
        assert page.locator("[data-action=start]").all_inner_texts() == live_buttons
        page.goto(f"{url}/recipe?name=plate")
        assert page.locator("main button:visible").all_inner_texts() == recipe_buttons
        page.goto(f"{url}/part?id=P1")
        assert page.locator("main form button").all_inner_texts() == part_buttons
        click_button(page, "Stop")
        expect(page.locator("#stop-result")).to_have_class("confirmed")
        page.locator("#stop-result").dispatch_event("click")
        if name != "Ana":
            click_button(page, "Log out")
            expect(page.get_by_role("button", name="Stop")).to_be_disabled()
            page.goto(f"{url}/part?id=P1")
            expect(page.locator("h1")).to_have_text("Log in")

    users.update_user("Ana", role=Role.OPERATOR)
    expect(page.locator("main form button")).to_have_text(["Record reading"])
    advance_clock(monkeypatch, hours=13)
    expect(page.locator("#login")).to_contain_text("expired")
    assert "P1" not in page.locator("body").inner_text()
    click_button(page, "Stop")
    expect(page.locator("#stop-result")).to_have_class("confirmed")


def test_operator_cannot_pass_an_inconclusive_part_under_another_recipe(start_console):
    recipe = '[recipes.loose]\nkind = "inspection"\ncamera = "top"\nmax_ra_um = 9\n'
    client, engineer = start_console(CELL_TEXT + recipe)
    operator, cell = open_client(engineer, "operator"), client.cell
    for verdict in "measure", "pass":
        record_job(client, verdict, generate_id(), verdict, recipe="plate")
    response = operator.send_control("start", part=" measure ", recipe="loose")
    assert response.json["reason_code"] == "role_required" and "plate" in response.json["refused"]
    assert operator.post("spray", action="announce", part="measure", recipe="loose").status == 403
    for part, name in ("measure", "plate"), ("pass", "loose"), ("new", "loose"):
        assert resolve_run_role(cell, part, name)[0] == Role.OPERATOR
    assert "Recipe plate" in operator.get("part", id="pass").text
    assert send_decision(operator, "rework", "measure").status == 200
    assert resolve_run_role(cell, "measure", "loose")[0] == Role.OPERATOR


def test_login_page_states_the_upgrade_step_while_no_user_exists(start_console, tmp_path):
    client, http_client = start_console()
    anonymous = ConsoleClient(http_client.address, "box")
    assert "burnish user add" not in anonymous.get("/").text
    UserStore(client.cell.secrets).path.unlink()
    html = anonymous.get("/").text
    assert "burnish user add" in html and "shared password" in html and str(tmp_path) not in html
