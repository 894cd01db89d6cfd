import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from burnish.config.cell import read_cell
from burnish_services.in_process import running
from tools.testbed.cells import write_cell
from tools.testbed.console import ConsoleClient, launch_chromium, set_password

expect.set_options(timeout=90_000)


@pytest.fixture
def start_console(tmp_path):
    """`start_console(text)` runs a cell with a console, and returns its bus and HTTP clients."""
    with ExitStack() as stack:

        def start_cell(text='name = "box"\n[services]\nrecorder = 1\n', settings="", port=0):
            text = text.replace("recorder = 1\n", "recorder = 1\nconsole = 1\n")
            set_password(tmp_path)
            cell = read_cell(write_cell(tmp_path, f"{text}\n[console]\nport = {port}\n{settings}"))
            client = stack.enter_context(running(cell))
            http_client = ConsoleClient(client.services["console"].server.address, cell.name)
            http_client.log_in()
            return client, http_client

        yield start_cell


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as instance:
        yield instance


@pytest.fixture
def page(browser):
    """A script error, CSP violation, dialog or external request fails the test."""
    page, errors = browser.new_page(viewport={"width": 1024, "height": 768}), []
    page.set_default_timeout(90_000)
    page.on("pageerror", errors.append)
    page.on("dialog", errors.append)
    page.on(
        "console",
        lambda message: "Content Security" in message.text and errors.append(message.text),
    )
    page.on(
        "request",
        lambda request: re.match("http://127.0.0.1:|data:", request.url) or errors.append(request),
    )
    yield page
    page.close()
    assert not errors
