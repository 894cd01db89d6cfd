"""A short chaos run. Only the full run checks the metrics that depend on CPU speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tools.testbed.servers import INSTALL_COMMAND, find_executable
from tools.testbed.skipping import skip_unless_ci

SHORT_RUN_ARGUMENTS = (
    "--only writes faults backlog --faults 16 --without machine --kills 2 --backlog 5000 --json"
)
TIMING_METRICS = ("Recovery", "Maximum lease age", "Inputs with a result", "Live results")


@pytest.mark.integration
def test_no_loss_duplicate_or_false_pass_under_faults():
    if not (find_executable("mosquitto") and find_executable("influxd")):
        skip_unless_ci(f"the servers are not installed: {INSTALL_COMMAND}")
    command = [sys.executable, "-m", "tests.chaos", *SHORT_RUN_ARGUMENTS.split()]
    run = subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        out, log = run.communicate()
    finally:
        run.terminate()  # SIGTERM lets it stop its servers.
    metrics = [json.loads(line) for line in out.splitlines()]
    assert b"Traceback" not in log, log.decode()
    checked = [
        metric
        for metric in metrics
        if metric["target"] and not metric["name"].startswith(TIMING_METRICS)
    ]
    assert [metric for metric in checked if not metric["met"]] == []
    assert len(checked) == 23
