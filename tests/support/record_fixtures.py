"""Fixtures that provide cells with recorded parts."""

import pytest

from burnish.files.tables import write_table
from burnish.sim.booth import Booth
from burnish_services.in_process import running
from tests.support.demo_cells import (
    SPECIAL_PART_ID,
    announce_spray_parts,
    copy_cell,
    create_small_cell,
    run_demo_parts,
)
from tools.testbed.console import launch_chromium
from tools.testbed.recording import Recording


def build_inspection_template(directory):
    """24 parts, and in gauge.csv their readings by a gauge that reads 60% above the model."""
    parts = [SPECIAL_PART_ID, *(f"P{number}" for number in range(1, 24))]
    rows = run_demo_parts("inspection", create_small_cell("inspection", directory), parts)
    readings = [[row["part"], 1.6 * row["true_ra_um"]] for row in rows]
    write_table(directory / "gauge.csv", ["Part", "Ra (µm)"], readings)


def build_spray_template(directory):
    """60 parts from a booth whose nozzle has clogged, with their readings in gauge.csv."""
    with running(create_small_cell("spray", directory)) as client:
        rows = announce_spray_parts(client, Booth(7, clogging=0.15), [f"P{n}" for n in range(60)])
    write_table(directory / "gauge.csv", list(rows[0]), [list(row.values()) for row in rows])


@pytest.fixture(scope="session")
def inspection_template(build_once):
    return build_once("inspection-template", build_inspection_template)


@pytest.fixture(scope="session")
def spray_template(build_once):
    return build_once("spray-template", build_spray_template)


@pytest.fixture
def inspection_cell_file(inspection_template, tmp_path):
    return copy_cell(inspection_template, tmp_path / "cell")


@pytest.fixture
def spray_cell_file(spray_template, tmp_path):
    return copy_cell(spray_template, tmp_path / "cell")


@pytest.fixture
def chromium_page():
    with launch_chromium() as browser:
        yield browser.new_page()


@pytest.fixture
def recording(tmp_path):
    recording = Recording(tmp_path)
    yield recording
    recording.journal.close()
