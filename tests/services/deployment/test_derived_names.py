"""Names that are derived from class names, and that brokers and user programs depend on."""

import pytest

from burnish.config.cell import Cell
from burnish.runtime.loop import ServiceLoop
from burnish.runtime.mqtt_bus import MqttBus
from burnish_services.catalog import SERVICES, load_service_class
from burnish_services.deployment.factory import create_service

SHARED_TOPICS = {
    "roughness-inference": ["work/features"],
    "feature-extractor": ["frame/surface"],
    "spot-aligner": ["frame/spot"],
    "profile-cleaner": ["frame/stripe", "work/profiles"],
    "spray-predictor": [
        "request/spray/describe",
        "request/spray/predict",
        "request/spray/recommend",
        "request/spray/window",
        "work/spray",
    ],
}
SINGLE_SERVICES = [
    "recorder",
    "simulator",
    "laser-control",
    "gantry-motion",
    "camera-capture",
    "job-runner",
    "plc-gateway",
    "console",
]


class OfflineBus(MqttBus):
    """Builds its login and topic filters, and never opens a socket."""

    def connect(self, will=None, on_disconnect=None):
        self.will = will

    def get_connection_error(self, timeout_s=0):
        return None


@pytest.fixture
def cell(tmp_path):
    return Cell(name="lathe", state=tmp_path, secrets=tmp_path)


@pytest.mark.parametrize("name", [*SINGLE_SERVICES, *SHARED_TOPICS])
def test_service_name_and_login(cell, name):
    service_class = load_service_class(name)
    assert name in SERVICES and service_class.name == name
    assert service_class.replicated == (name in SHARED_TOPICS)
    (cell.secrets / name).write_text("password")
    assert OfflineBus(cell, service_class.name)._client.username == f"plant.lathe.{name}"


@pytest.mark.parametrize("name", SHARED_TOPICS)
def test_share_group_and_status_topic(cell, name, monkeypatch):
    (cell.secrets / name).write_text("password")
    bus = OfflineBus(cell, name)
    service = create_service(name, cell, bus)
    for hook in "start", "run_periodic", "stop":  # These would load models.
        monkeypatch.setattr(service, hook, tuple)
    loop = ServiceLoop(service, replica_id="1")
    loop.start()
    loop.stop()
    prefix = "burnish/v1/plant/lathe"
    shared_filters = {f"$share/{name}/{prefix}/{topic}/#" for topic in SHARED_TOPICS[name]}
    assert set(bus._subscriptions) == shared_filters | {f"{prefix}/state/drift/#"}
    assert bus.will.topic == f"status/{name}/1"
