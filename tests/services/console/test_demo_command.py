"""`burnish demo`, with its console."""

import os
import pty
import re
import signal
import subprocess

import pytest

from tools.testbed.cells import BURNISH, wait_until
from tools.testbed.console import ConsoleClient

pytestmark = pytest.mark.integration


def test_demo_without_terminal_prints_parts_and_exits(burnish, copy_demo_models, tmp_path):
    copy_demo_models("spray", tmp_path / "spray")
    result = burnish("demo", "--only", "spray", "--state", tmp_path, "--json")
    assert (result.status, len(result.rows)) == (0, 6)
    assert "http" not in result.err


def test_demo_on_terminal_serves_every_cell_until_ctrl_c(copy_demo_models, tmp_path):
    for cell_type in ("inspection", "spray"):
        copy_demo_models(cell_type, tmp_path / cell_type)
    url_path, browser = tmp_path / "opened", tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {url_path}\n')
    browser.chmod(0o755)
    primary_fd, secondary_fd = pty.openpty()
    with (
        os.fdopen(primary_fd) as terminal,
        subprocess.Popen(
            [*BURNISH, "demo", "--only", "inspection", "--only", "spray", "--state", tmp_path],
            env={**os.environ, "DISPLAY": ":99", "BROWSER": str(browser)},
            stdout=secondary_fd,
            stderr=subprocess.PIPE,
            text=True,
            # A runner that was started in the background ignores SIGINT, and so would its child.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as demo,
    ):
        try:
            url_line = next(line for line in demo.stderr if line.startswith("Run more"))
            url, address, password = re.search(r"((http\S+)/#\S+password=(\w+))", url_line).groups()
            wait_until(lambda: url_path.exists() and url_path.read_text().strip() == url)
            assert any("spray-6" in line for line in terminal)
            http_client = ConsoleClient(address, "inspection")
            http_client.log_in("visitor", password)
            assert "/cells/spray" in http_client.fetch_panel("cells")
            assert (
                http_client.send_control("start", recipe="cleaned-steel", part="mine").status == 200
            )
            wait_until(lambda: "mine" in http_client.fetch_panel("latest-parts"))
            demo.send_signal(signal.SIGINT)
            assert demo.wait(60) == 0
            (last_line,) = demo.stderr.read().splitlines()
            assert "Ctrl-C" in last_line
        finally:
            demo.kill()
            os.close(secondary_fd)
