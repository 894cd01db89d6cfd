"""The golden set refuses a model that passes a known bad part, by every route."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest

from burnish.config.cell import read_cell
from burnish.config.version import read_configuration
from burnish.errors import BurnishError
from burnish.messages.jobs import StartJob
from burnish.records.golden_gate import GoldenGate
from burnish.records.station import StationProcedure
from burnish.roughness.examples import measure
from burnish.roughness.methods import FAST_FEATURES, Method
from burnish.roughness.training import train
from burnish.sim.station import render_reference
from burnish.sim.surface_model import simulated_sources
from burnish.storage.journal import Journal
from burnish_services.in_process import running
from burnish_services.job_runner.operating import run_part

pytestmark = pytest.mark.accuracy


@pytest.fixture(scope="module")
def lenient_model(tmp_path_factory):
    """A model whose labels were a quarter of the true Ra."""
    sources, method = simulated_sources(24, (120, 160)), Method(features=FAST_FEATURES)
    path = tmp_path_factory.mktemp("model") / "lenient.burnish"
    train(measure(replace(sources, ra_um=np.divide(sources.ra_um, 4)), [method]), path, method)
    return path


@pytest.fixture
def parts(inspection_cell_file):
    """The part ids, from the smoothest to the roughest."""
    with inspection_cell_file.with_name("gauge.csv").open(encoding="utf-8-sig") as file:
        return [part for part, _ in sorted([*csv.reader(file)][1:], key=lambda row: float(row[1]))]


@pytest.fixture
def cell_file(burnish, inspection_cell_file, parts):
    for part, ra_um in (parts[1], 1), (parts[-2], 5):
        assert burnish("gauge", inspection_cell_file, part, ra_um).status == 0
    result = burnish(
        "quality", "golden", "add", inspection_cell_file, parts[1], parts[-2], "--json"
    )
    assert [(row["is_bad"], row["verdict"] == "pass") for row in result.rows] == [
        (False, True),
        (True, False),
    ]
    shutil.rmtree(inspection_cell_file.parent / "state/images")  # The set has its own copies.
    return inspection_cell_file


def read_gate_failure(cell_file):
    cell = read_cell(cell_file)
    with Journal(cell.state) as journal:
        gate = GoldenGate(journal)
        gate.update_failure(cell, read_configuration(cell))
    return gate.failure


def test_model_use_is_refused_until_the_part_is_removed(burnish, cell_file, lenient_model, parts):
    original = cell_file.with_name("roughness.burnish").read_bytes()
    assert burnish("quality", "golden", "check", cell_file, "--model", lenient_model).status == 1
    result = burnish("model", "use", cell_file, lenient_model)
    assert result.status == 1 and f'would pass: "{parts[-2]}"' in result.err
    assert cell_file.with_name("roughness.burnish").read_bytes() == original
    burnish("quality", "golden", "remove", cell_file, parts[-2], "--reason", "wrong reading")
    assert burnish("model", "use", cell_file, lenient_model).status == 0


def test_model_in_use_may_stay_but_not_return(burnish, inspection_cell_file, lenient_model, parts):
    cell_file = inspection_cell_file
    original = shutil.copy(cell_file.with_name("roughness.burnish"), cell_file.with_name("old"))
    burnish("model", "use", cell_file, lenient_model)
    burnish("gauge", cell_file, parts[-2], 5)
    assert "Known bad parts pass" in burnish("quality", "golden", "add", cell_file, parts[-2]).err
    with running(read_cell(cell_file)) as client:
        assert run_part(client, StartJob(recipe="cleaned-steel", part=parts[1])).verdict == "pass"
    assert burnish("model", "use", cell_file, original).status == 0
    assert "would pass" in burnish("model", "rollback", cell_file).err


def test_replaced_model_passes_no_part(cell_file, lenient_model, parts):
    model_path = cell_file.with_name("roughness.burnish")
    original, cell_text = model_path.read_bytes(), cell_file.read_text()
    shutil.copy(lenient_model, cell_file.parent)
    with running(read_cell(cell_file)) as client:

        def inspect_part():
            result = run_part(client, StartJob(recipe="cleaned-steel", part=parts[1]))
            return result.verdict, result.reason_code

        assert inspect_part() == ("pass", None)
        shutil.copy(lenient_model, model_path)
        assert inspect_part() == ("measure", "golden_set_failed")
        model_path.write_bytes(original)
        assert inspect_part() == ("pass", None)
        cell_file.write_text(cell_text.replace("roughness.burnish", "lenient.burnish"))
    with running(read_cell(cell_file)) as client:
        assert inspect_part() == ("measure", "golden_set_failed")


def test_calibration_is_refused_if_a_bad_part_would_pass(cell_file, lenient_model):
    cell, records = read_cell(cell_file), []
    procedure = StationProcedure(cell, "surface", "Ana", records.append)
    images = [render_reference(cell, "surface", reference) for reference in ("card", "target")]
    accepted = procedure.calibrate_camera(*images)
    shutil.copy(lenient_model, cell_file.with_name("roughness.burnish"))
    with pytest.raises(BurnishError, match="would pass"):
        procedure.calibrate_camera(*images)
    assert records[-1].reason_code == "golden_set_failed"
    assert cell.open_station("surface").get_calibration() == accepted


@pytest.mark.parametrize("pattern", ["parts.json", "images/*"])
def test_damaged_set_admits_no_change(burnish, cell_file, lenient_model, pattern):
    for path in (cell_file.parent / "state/golden").glob(pattern):
        path.write_bytes(path.read_bytes()[:100])
    result = burnish("model", "use", cell_file, lenient_model)
    assert result.status == 1 and "golden" in result.err


def test_deleted_set_admits_no_change(burnish, inspection_cell_file, lenient_model, parts):
    cell_file, part = inspection_cell_file, parts[-2]
    burnish("gauge", cell_file, part, 5)
    burnish("quality", "golden", "add", cell_file, part)
    shutil.rmtree(cell_file.parent / "state/golden")
    result = burnish("model", "use", cell_file, lenient_model)
    assert result.status == 1 and f'lacks "{part}"' in result.err
    shutil.copy(lenient_model, cell_file.with_name("roughness.burnish"))
    assert "lacks" in read_gate_failure(cell_file)
    burnish("quality", "golden", "add", cell_file, part)  # This must not exempt the model.
    assert "would pass" in read_gate_failure(cell_file)
    shutil.rmtree(cell_file.parent / "state/golden")
    assert burnish("quality", "golden", "remove", cell_file, part, "--reason", "lost").status == 0
    assert read_gate_failure(cell_file) is None


def test_bad_part_is_not_replaced_by_its_good_run(burnish, inspection_cell_file, parts):
    cell_file, part = inspection_cell_file, parts[-2]
    burnish("gauge", cell_file, part, 5)
    burnish("quality", "golden", "add", cell_file, part)
    burnish("gauge", cell_file, part, 1)
    result = burnish("quality", "golden", "add", cell_file, part)
    assert result.status == 1 and "Remove it first" in result.err
    assert burnish("quality", "golden", "check", cell_file, "--json").rows[0]["is_bad"]


def test_ungauged_part_is_not_added(burnish, inspection_cell_file):
    result = burnish("quality", "golden", "add", inspection_cell_file, "P1")
    assert result.status == 1 and "no gauge reading" in result.err


def test_spray_parts_replay_to_their_recorded_verdicts(burnish, spray_cell_file):
    statuses = {
        row["part"]: row["verdict"] for row in burnish("parts", spray_cell_file, "--json").rows
    }
    parts = [f"P{number}" for number in range(6)]
    for part in parts:
        burnish("override", spray_cell_file, part, "--to", "fail", "--reason", "runs in the coat")
    rows = burnish("quality", "golden", "add", spray_cell_file, *parts, "--json").rows
    assert [(row["is_bad"], row["verdict"]) for row in rows] == [
        (True, statuses[part]) for part in parts
    ]
