"""Runs the commands, settings, secrets and ACL of docker-compose.yml as local processes."""

import os
import re
import shutil
import subprocess
import tomllib
import urllib.request
from pathlib import Path

import pytest
import yaml

from burnish import __version__
from burnish.errors import BurnishError
from burnish.messages.machine import Arm, LaserState
from burnish.runtime.bus import Packet
from burnish.runtime.client import ReplyTimeoutError, connected
from burnish_services.catalog import SERVICES, load_service_class
from burnish_services.cli import main
from burnish_services.demo import KINDS, load_demo, read_demo_cell_file
from burnish_services.deployment import acl
from burnish_services.deployment.installation import SECRETS
from tools.testbed.cells import BURNISH, CellProcesses, read_results, wait_until
from tools.testbed.servers import Influxd, Mosquitto, find_free_port
from tools.write_compose import update_compose_file

REPOSITORY = Path(__file__).parents[2]
COMPOSE_TEXT = (REPOSITORY / "docker-compose.yml").read_text()
COMPOSE = yaml.safe_load(re.sub(r"\$\{\w+:-(.*?)\}", r"\1", COMPOSE_TEXT))
CONTAINERS = COMPOSE["services"]
WORKERS = {path.name for path in (REPOSITORY / "deploy" / "kubernetes").iterdir()}


def replace_all(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    return text


class ComposeBroker(Mosquitto):
    def settings(self):
        replacements = {
            "listener 1883": f"listener {self.port} 127.0.0.1",
            "/mosquitto/logins": self.logins,
        }
        return replace_all(
            (REPOSITORY / "deploy/mosquitto/mosquitto.conf").read_text(), replacements
        )


class Containers(CellProcesses):
    """Only addresses and mount points are replaced, by loopback addresses and local paths."""

    def __init__(self, path, influxd):
        super().__init__(path)
        self.influxd = influxd

    def build_command(self, name):
        mounts = {
            "/cell/": f"{self.path.parent}/",
            "/tmp/alive": self.path.parent / f"{name}.alive",
        }
        return [
            *BURNISH,
            *(replace_all(argument, mounts) for argument in CONTAINERS[name]["command"]),
        ]

    def build_environment(self, name):
        secrets_directory = self.path.parent.parent / "secrets" / name
        secrets_directory.mkdir(parents=True, exist_ok=True)
        for secret in CONTAINERS[name]["secrets"]:
            shutil.copy(
                self.path.parent.parent / COMPOSE["secrets"][secret]["file"], secrets_directory
            )
        replacements = {
            "/cell/": f"{self.path.parent}/",
            "/run/secrets": secrets_directory,
            '"mosquitto"': '"127.0.0.1"',
            "= 1883": f"= {self.cell.broker.port}",
            "http://influxdb:8086": self.influxd.url,
            '"0.0.0.0"': f'"127.0.0.1"\nconsole.port = {find_free_port()}',
        }
        settings = CONTAINERS[name]["environment"]["BURNISH_SETTINGS"]
        return {**os.environ, "BURNISH_SETTINGS": replace_all(settings, replacements)}


@pytest.fixture(scope="module")
def containers(tmp_path_factory, copy_demo_models):
    directory = tmp_path_factory.mktemp("compose")
    broker, path = ComposeBroker(directory), directory / "cell" / "cell.toml"
    (copy_demo_models("cleaning", path.parent) / "cell.toml").unlink()
    init = ["init", str(path.parent), "--kind", "cleaning", "--compose", "--port", str(broker.port)]
    assert main(init) == 0
    sockets = {f"simulator:{port}": f"127.0.0.1:{find_free_port()}" for port in (5701, 5702)}
    path.write_text(replace_all(path.read_text(), sockets))
    broker.logins = path.parent / "broker"
    with broker, Influxd(directory) as influxd, Containers(path, influxd) as processes:
        yield processes


@pytest.mark.integration
def test_cleaning_job_completes(containers):
    (row,) = load_demo("cleaning").run_parts(containers.client, ["plate-1"])
    assert row["clean_tiles"] == row["tiles"] == 16, row
    assert row["ra_um"] == pytest.approx(row["true_ra_um"], rel=0.2)
    assert all((containers.path.parent / f"{name}.alive").exists() for name in containers.running)
    query = f"{containers.influxd.url}/query?db=burnish&q=SELECT+summary+FROM+part"
    assert wait_until(lambda: b"summary" in urllib.request.urlopen(query).read())
    (armed, *_) = [
        event for event in read_results(containers.cell, kind="machine") if event.event == "armed"
    ]
    assert armed.by == "demo"


@pytest.mark.integration
def test_anonymous_client_is_rejected(containers):
    anonymous_cell = containers.cell.model_copy(
        update={"secrets": containers.path.parent / "missing"}
    )
    with (
        pytest.raises(BurnishError, match=r"password of login .* is missing"),
        connected(anonymous_cell),
    ):
        pass
    broker = containers.cell.broker.model_copy(update={"anonymous": True})
    anonymous_cell = anonymous_cell.model_copy(update={"broker": broker})
    with pytest.raises(BurnishError, match="refused the login"), connected(anonymous_cell):
        pass


ALLOWED_PUBLISHERS = {
    "command/laser/emission/fire": {"job-runner"},
    "command/laser/emission/renew": {"job-runner"},
    "command/gantry/lit": {"job-runner"},
    "command/gantry/dark/move": {"job-runner", "console", "operator"},
    "command/arm": {"console", "operator"},
    "state/gantry": {"gantry-motion"},
    "result/part": {"job-runner"},
    "result/roughness": {"roughness-inference"},
    "result/gauge": {"console", "operator"},
    "result/override": {"console", "operator"},
    "result/gap/part": set(),
    "results": {"profile-cleaner"},
    "reply/gantry": {"gantry-motion"},
    "recorded": {"recorder"},
    "stop": set(acl.ROLES),
}


@pytest.mark.integration
def test_broker_enforces_publish_acl(containers):
    received = []
    for topic in ALLOWED_PUBLISHERS:
        containers.client.bus.subscribe(topic, received.append)
    for role in acl.ROLES:
        with connected(containers.cell, role) as client:
            # The payload is invalid, so no service acts on it, except as a stop.
            for topic in ALLOWED_PUBLISHERS:
                client.bus.publish(Packet(topic, f"from {role}".encode(), qos=1))
        wait_until(lambda role=role: Packet("stop", f"from {role}".encode(), qos=1) in received)
    for topic, roles in ALLOWED_PUBLISHERS.items():
        payloads = [packet.payload.decode() for packet in received if packet.topic == topic]
        senders = {payload[5:] for payload in payloads if payload.startswith("from ")}
        assert senders == roles, topic


@pytest.mark.integration
def test_unauthorised_service_cannot_arm(containers):
    with (
        connected(containers.cell, "camera-capture") as client,
        client.subscribe_to(LaserState) as states,
    ):
        with pytest.raises(ReplyTimeoutError):
            client.send_command(Arm(by="camera"), timeout_s=1)
        assert states.get(30).armed_by is None


def test_profiles_are_generated_from_manifests():
    assert update_compose_file(COMPOSE_TEXT) == COMPOSE_TEXT
    edited = COMPOSE_TEXT.replace("profiles: [tube]", "profiles: [other]")
    assert edited != COMPOSE_TEXT == update_compose_file(edited)


@pytest.mark.parametrize("cell_type", KINDS)
def test_profile_starts_services_of_cell_type(cell_type):
    started = {
        name
        for name in SERVICES
        if {cell_type, "simulated"} & set(CONTAINERS[name].get("profiles", [cell_type]))
    }
    assert started == {"console", *tomllib.loads(read_demo_cell_file(cell_type))["services"]}


def test_containers_are_pinned_limited_and_on_loopback():
    assert CONTAINERS.keys() == {*SERVICES, "cli", "mosquitto", "influxdb", "grafana"}
    assert COMPOSE["secrets"].keys() <= set(SECRETS)
    for name, container in CONTAINERS.items():
        assert re.search(r":\d+\.\d+\.\d+$", container["image"]), name
        assert {"healthcheck", "restart", "mem_limit", "logging"} <= container.keys(), name
        assert all(port.startswith("127.0.0.1:") for port in container.get("ports", ())), name
        mounted = [volume.partition(":")[0] for volume in container["volumes"]]
        assert all((REPOSITORY / path).exists() for path in mounted if path.startswith("./deploy"))
    assert CONTAINERS["recorder"]["image"] == f"burnish:{__version__}"


def test_recorder_stops_after_every_other_service():
    assert all("recorder" in CONTAINERS[name]["depends_on"] for name in {*SERVICES} - {"recorder"})


def test_one_service_builds_the_image():
    assert [name for name, container in CONTAINERS.items() if "build" in container] == ["recorder"]


def test_grafana_contacts_no_server_at_startup():
    environment = CONTAINERS["grafana"]["environment"]
    assert environment["GF_PLUGINS_PREINSTALL_DISABLED"] == "true"
    assert environment["GF_PLUGINS_PREINSTALL_AUTO_UPDATE"] == "false"


def run_validator(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *arguments], cwd=REPOSITORY, check=True, stdout=subprocess.PIPE)


@pytest.mark.integration
def test_compose_file_is_valid():
    output = run_validator("docker-compose", "--profile", "*", "config", "--services").stdout
    assert set(output.decode().split()) == CONTAINERS.keys()


@pytest.mark.integration
@pytest.mark.parametrize("name", [name for name in SERVICES if name in WORKERS])
def test_kustomize_builds_autoscaled_deployment(name):
    output = run_validator("kubectl", "kustomize", f"deploy/kubernetes/{name}").stdout
    deployment, autoscaler = yaml.safe_load_all(output)
    assert load_service_class(name).replicated
    assert deployment["spec"]["template"]["metadata"]["labels"]["app.kubernetes.io/name"] == name
    assert autoscaler["spec"]["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
