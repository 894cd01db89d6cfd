"""The numbers that PLC programs depend on, and the cell-file keys that configure the gateway."""

import re

import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from burnish_services.catalog import list_replicas
from burnish_services.deployment.acl import can_publish, get_topic_filters
from burnish_services.plc_gateway.codes import REASON_NUMBERS, ErrorCode
from tests.docs.pages import REPOSITORY
from tools.testbed.cells import format_directory_cell, write_cell

RECIPE = '[recipes.{}]\nkind = "{}"\ncamera = "top"\nnumber = {}\n'


def test_every_reason_code_has_its_own_number():
    assert set(ReasonCode) - REASON_NUMBERS.keys() == set()
    assert len(set(REASON_NUMBERS.values()) - {0}) == len(ReasonCode)


def test_published_reason_numbers_are_unchanged():
    rows = (REPOSITORY / "tests/services/plc_gateway/reason_numbers.txt").read_text().splitlines()
    assert set(rows) <= {f"{number} {code}" for code, number in REASON_NUMBERS.items()}


def test_manual_lists_every_error_code():
    rows = re.findall(r"^\| (\d+) \| `(\w+)`", (REPOSITORY / "docs/plant.md").read_text(), re.M)
    assert rows == [(str(code.value), code.name) for code in ErrorCode if code]


def test_gateway_login_can_only_start_stop_and_ask():
    assert set(get_topic_filters("plc-gateway")) == {
        *("command/job/start", "stop", "command/disarm", "request/#", "status/plc-gateway/+")
    }
    for topic in "command/arm", "command/reset/laser", "command/job/steer", "result/override":
        assert not can_publish("plc-gateway", topic)


def test_modbus_section_alone_enables_the_gateway_on_loopback(tmp_path):
    text = format_directory_cell({"job-runner": 1})
    assert "plc-gateway" not in list_replicas(read_cell(write_cell(tmp_path, text)))
    cell = read_cell(write_cell(tmp_path, f"{text}[modbus]"))
    assert "plc-gateway" in list_replicas(cell) and cell.modbus.host == "127.0.0.1"


@pytest.mark.parametrize(
    ("service", "text", "message"),
    [
        ("console", "[modbus]", "add `job-runner = 1`"),
        ("plc-gateway", "", r"needs a \[modbus\] section"),
        ("job-runner", '[modbus]\nclients = ["plc-3"]', "modbus.clients.0 is 'plc-3'"),
        ("job-runner", "[modbus]\nclients = []", "modbus.clients"),
        ("job-runner", RECIPE.format("a", "inspection", 0), "recipes.a.number is 0"),
        ("job-runner", RECIPE.format("a", "station", 1), "cannot run a station recipe"),
        (
            "job-runner",
            RECIPE.format("a", "inspection", 4) + RECIPE.format("b", "inspection", 4),
            "recipes.a and recipes.b both have number = 4",
        ),
    ],
)
def test_invalid_settings_are_named(tmp_path, service, text, message):
    with pytest.raises(BurnishError, match=message):
        read_cell(write_cell(tmp_path, format_directory_cell({service: 1}) + text))
