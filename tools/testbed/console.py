"""Clients for the console: Chromium, and plain HTTP requests that match the page's."""

import http.client
import json
import shutil
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from burnish.messages.jobs import PartFinished, PartStarted
from burnish.messages.roughness import RoughnessMeasured
from burnish.users.passwords import hash_password
from burnish.users.roles import Role
from burnish.users.store import UserStore
from burnish_services.job_runner.result_store import get_job_result_id
from tools.testbed.skipping import skip_unless_ci

PASSWORD = "correct horse"
USERS = {
    "Ana": Role.QUALITY_ENGINEER,
    "Ana <b>": Role.QUALITY_ENGINEER,
    "operator": Role.OPERATOR,
    "viewer": Role.VIEWER,
}
INJECTION_TEXT = '<script>"; DROP, =1+1'

# The headless shell is the same engine without the browser's UI, at under half the CPU time.
_CHROMIUM_NAMES = "chromium-headless-shell", "chromium", "chromium-browser"
_CHROMIUM_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
_CHROMIUM_FLAGS += " --disable-component-update --disable-sync"


def set_password(directory, password=PASSWORD):
    """Give the cell in `directory` the `USERS`, with `password` under a fast hash."""
    store = UserStore(directory / "secrets")
    store.path.unlink(missing_ok=True)
    for name, role in USERS.items():
        store.add_user(name, role, hash_password(password, n=2, p=1))
    return store


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    if not (executable := next(filter(None, map(shutil.which, _CHROMIUM_NAMES)), None)):
        skip_unless_ci("Chromium is not installed: sudo apt-get install chromium-headless-shell")
    with (
        sync_playwright() as playwright,
        closing(
            playwright.chromium.launch(executable_path=executable, args=_CHROMIUM_FLAGS.split())
        ) as browser,
    ):
        yield browser


def record_job(client, part, job, verdict, *, detail=None, dry_run=False, **result_fields):
    """Record an inspection job whose one Ra result has `verdict` against a limit of 2 µm."""
    ra_um = {"pass": 1, "measure": 2, "fail": 3}[verdict]
    subject = {"part": part, "job": job, "lot": "L7", "dry_run": dry_run}
    interval = {"ra_um": ra_um, "low_um": ra_um - 0.1, "high_um": ra_um + 0.1, "max_ra_um": 2}
    verdict_fields = {**subject, "verdict": verdict, **result_fields}
    client.record(PartStarted(**subject, by="Bo", detail=detail or {}))
    client.record(RoughnessMeasured(**verdict_fields, **interval))
    job_result = {"id": get_job_result_id(job), "ending": "finished", "summary": f"Ra {ra_um} µm"}
    client.record(PartFinished(**verdict_fields, **job_result))


def log_in(page, address, name="Ana"):
    page.goto(address)
    page.get_by_label("Your name").fill(name)
    page.get_by_label("password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_selector(".cells a")


def click_button(page, name):
    page.wait_for_load_state()  # A button does nothing before the scripts have loaded.
    page.get_by_role("button", name=name, exact=True).click()


class HttpResponse(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)


class ConsoleClient:
    """An HTTP client with a login cookie. A relative path is resolved under `/cells/CELL/`."""

    def __init__(self, address, cell):
        self.address, self.cell, self.cookie = address, cell, ""

    def send_request(self, method, path, body=None, headers=None):
        path = path if path.startswith("/") else f"/cells/{self.cell}/{path}"
        default_headers = {
            "cookie": self.cookie,
            "origin": self.address,
            "content-type": "application/json",
        }
        request_headers = {
            name: value for name, value in (default_headers | (headers or {})).items() if value
        }
        with closing(
            http.client.HTTPConnection(urlsplit(self.address).netloc, timeout=60)
        ) as connection:
            connection.request(method, path, body, request_headers)
            response = connection.getresponse()
            return HttpResponse(response.status, response.headers, response.read())

    def get(self, path, **query):
        return self.send_request("GET", f"{path}?{urlencode(query)}")

    def post(self, path, headers=None, **body):
        return self.send_request("POST", path, json.dumps(body), headers)

    def log_in(self, name="Ana", password=PASSWORD):
        response = self.post("/login", name=name, password=password)
        self.cookie = response.headers.get("set-cookie", "").partition(";")[0]
        return response

    def send_control(self, action, **fields):
        return self.post("control", action=action, page_time=self.get("live").json["now"], **fields)

    def fetch_panel(self, name):
        return self.get("live", panels=name).json["panels"][name]["html"]
