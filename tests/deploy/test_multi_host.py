"""Two cells on one broker and database, TLS, and a worker on another host."""

import os
import subprocess
from contextlib import ExitStack

import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.base import generate_id
from burnish.runtime.client import connected
from burnish.storage.influx import InfluxClient
from burnish_services.demo import load_demo, read_demo_cell_file
from tools.testbed.cells import BURNISH, CellProcesses, read_results, wait_until, write_cell
from tools.testbed.servers import Mosquitto, find_executable
from tools.testbed.skipping import skip_unless_ci

pytestmark = pytest.mark.integration

INSPECTION = read_demo_cell_file("inspection")


def test_two_cells_share_broker_and_database(tmp_path, broker, influxd, copy_demo_models):
    with ExitStack() as stack:
        for name in ("left", "right"):
            copy_demo_models("inspection", tmp_path / name)
            cell_toml = INSPECTION.replace('name = "inspection"', f'name = "{name}"')
            cell = stack.enter_context(
                CellProcesses(write_cell(tmp_path / name, cell_toml, broker, influxd))
            )
            rows = list(load_demo("inspection").run_parts(cell.client, ["P1", f"{name} only"]))
            assert len(rows) == 2
        influx = InfluxClient(cell.cell)
        query = "SELECT part FROM roughness GROUP BY cell"
        wait_until(lambda: len(influx.run_query(query)) >= 4)
    assert sorted((row["cell"], row["part"]) for row in influx.run_query(query)) == [
        ("left", "P1"),
        ("left", "left only"),
        ("right", "P1"),
        ("right", "right only"),
    ]


def test_tls_requires_trusted_certificate(tmp_path):
    for name in ("broker", "other"):
        files = f"-keyout {name}.key -out {name}.pem -addext subjectAltName=IP:127.0.0.1"
        request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} {files}"
        subprocess.run(request.split(), cwd=tmp_path, check=True, capture_output=True)

    class TlsBroker(Mosquitto):
        def settings(self):
            keys = f"certfile {tmp_path}/broker.pem\nkeyfile {tmp_path}/broker.key\n"
            return super().settings() + keys

    with TlsBroker(tmp_path) as broker:

        def connect_with_ca(name):
            cell_toml = f'name = "a"\n{broker.toml}tls = true\nca_file = "{name}.pem"'
            return connected(read_cell(write_cell(tmp_path, cell_toml)))

        with connect_with_ca("broker") as client:
            assert client.bus.get_connection_error() is None
        with pytest.raises(BurnishError, match="certificate"), connect_with_ca("other"):
            pass


@pytest.fixture
def hosts():
    """Command prefixes for two isolated network namespaces that a veth pair connects."""
    if os.geteuid() or not find_executable("ip"):
        skip_unless_ci("a second host needs root and iproute2")
    edge, worker = f"edge-{generate_id()[:6]}", f"worker-{generate_id()[:6]}"
    steps = [f"netns add {edge}", f"netns add {worker}"]
    steps.append(f"-n {edge} link add veth0 type veth peer veth0 netns {worker}")
    for number, host in enumerate((edge, worker), 1):
        steps.append(f"-n {host} address add 192.0.2.{number}/30 dev veth0")
        steps += [f"-n {host} link set {link} up" for link in ("veth0", "lo")]
    try:
        for step in steps:
            subprocess.run([find_executable("ip"), *step.split()], check=True)
        yield [[find_executable("ip"), "netns", "exec", host] for host in (edge, worker)]
    finally:
        for host in (edge, worker):
            subprocess.run([find_executable("ip"), "netns", "delete", host])


def test_remote_worker_fetches_frames_over_curve(tmp_path_factory, hosts, copy_demo_models):
    tmp_path = tmp_path_factory.mktemp("net")  # A socket's path must be short.
    on_edge, on_worker = hosts
    copy_demo_models("inspection", tmp_path)
    for directory in ("sockets", "secrets"):
        (tmp_path / directory).mkdir()
    (tmp_path / "secrets" / "arrays").write_text(generate_id())
    (tmp_path / "broker.conf").write_text("listener 1883 192.0.2.1\nallow_anonymous true\n")
    cell_toml = INSPECTION.replace("feature-extractor = 1\n", "").replace("job-runner = 1\n", "")
    cell_toml = cell_toml.replace("[roughness]", "rate_hz = 2\n[roughness]")
    cell_toml += '[broker]\nhost = "192.0.2.1"\nanonymous = true\n'
    path = write_cell(
        tmp_path, cell_toml + '[arrays]\nsockets = "sockets"\nlisten = "tcp://192.0.2.1:5601"'
    )
    # Hide the local sockets from the worker, as they would be on another host.
    hide_sockets = ["sh", "-c", f'mount -t tmpfs none {tmp_path}/sockets && exec "$@"', "sh"]
    commands = [
        [*on_edge, find_executable("mosquitto"), "-c", tmp_path / "broker.conf"],
        [*on_edge, *BURNISH, "up", path],
        [*on_worker, *hide_sockets, *BURNISH, "run", "feature-extractor", path],
    ]
    cell = read_cell(path)
    with ExitStack() as stack:
        for command in commands:
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        wait_until((cell.state / "images").exists)
        reading = wait_until(lambda: read_results(cell, kind="roughness"), 120)[0]
    assert reading.array.endpoints[1] == "tcp://192.0.2.1:5601"
    assert reading.ra_um == pytest.approx(reading.truth["ra_um"], rel=0.2)
