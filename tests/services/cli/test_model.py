import cv2
import numpy as np
import pytest

from burnish.config.cell import Cell, read_cell
from burnish.config.version import read_file_hash
from burnish.files.tables import write_table
from burnish.messages.roughness import RoughnessMeasured
from burnish.records.comparison import Comparison, Score
from burnish.records.gauging import gauge_reading
from burnish.records.labelled_samples import read_samples
from burnish.sim.surface import specimen
from burnish.spray.model import SprayModel
from burnish.spray.training import train
from burnish.storage.images import ImageStore, find_stored_array
from burnish.storage.journal import Journal
from burnish_services.cli.model import describe_comparison
from burnish_services.demo import load_demo
from burnish_services.in_process import running
from tools.testbed.cells import read_results, wait_until

pytestmark = pytest.mark.integration


def run_retraining(burnish, cell_file, *options):
    assert burnish("gauge", cell_file, cell_file.parent / "gauge.csv").status == 0
    result = burnish("model", "retrain", cell_file, "--json", *options)
    assert result.status == 0, result.err
    return result.rows[0]


def get_active_hash(burnish, cell_file):
    (row,) = (row for row in burnish("model", "list", cell_file, "--json").rows if row["in_use"])
    return row["model"]


def test_running_cell_warns_retrains_switches_and_rolls_back(burnish, inspection_cell_file):
    cell, first = read_cell(inspection_cell_file), get_active_hash(burnish, inspection_cell_file)

    def run_and_get_model(part):
        list(load_demo("inspection").run_parts(client, [part]))
        return read_results(cell, kind="roughness", part=part)[0].model

    def get_warning_count():
        return [check.active for check in read_results(cell, kind="drift")][-1:]

    with running(cell) as client:
        trained = run_retraining(burnish, inspection_cell_file)
        wait_until(lambda: get_warning_count() == [1])
        (comparison,) = trained["comparisons"]
        assert comparison["finding"] == "better" and comparison["gain_low"] > 0
        assert run_and_get_model("before") == first

        burnish("model", "use", inspection_cell_file, trained["model"][:6], "--by", "Ann")
        assert run_and_get_model("after") == trained["model"]
        wait_until(lambda: get_warning_count() == [0])

        burnish("model", "rollback", inspection_cell_file, "--by", "Bo")
        assert run_and_get_model("back") == first

    history = burnish("model", "history", inspection_cell_file, "--json").rows
    assert [(row["action"], row["model"], row["by"]) for row in history] == [
        ("use", trained["model"], "Ann"),
        ("rollback", first, "Bo"),
    ]
    assert burnish("replay", inspection_cell_file, "after").status == 0
    assert "Drift warning at the time" in render_report_text(
        burnish, inspection_cell_file, "before"
    )
    assert "Drift warning" not in render_report_text(burnish, inspection_cell_file, "P1")


def render_report_text(burnish, cell_file, part):
    burnish("report", cell_file, part, "--out", page := cell_file.parent / "page.html")
    return page.read_text("utf-8")


@pytest.mark.parametrize(
    ("fields", "expected_count"),
    [
        ({"refused": "It is new.", "unfamiliar": True}, 1),
        ({"refused": "It is dark.", "unfamiliar": False}, 0),
        ({"refused": "It is rusty."}, 0),
        ({"ra_um": 1.0}, 1),
    ],
)
def test_only_out_of_distribution_refusals_are_trainable(tmp_path, fields, expected_count):
    cell = Cell(name="a", state=tmp_path, roughness={"model": tmp_path / "model.burnish"})
    ImageStore(tmp_path, 1).store_array("in", np.eye(8, dtype=np.uint8), passed=False)
    with Journal(tmp_path, writable=True) as journal:
        journal.commit([RoughnessMeasured(input_id="in", part="A", **fields)])
        journal.commit([gauge_reading(cell, "A", 1.5, by="Ann")])
        (sample,) = read_samples(cell, journal, "roughness.model")
    assert len(sample.image_paths) == expected_count


def test_retraining_accepts_label_table(burnish, inspection_cell_file, tmp_path):
    rows = []
    for seed in range(6):
        surface = specimen(seed, (120, 160))
        cv2.imwrite(tmp_path / f"{seed}.png", surface.image)
        rows.append([f"{seed}.png", surface.ra_um, f"S{seed}"])
    cell = read_cell(inspection_cell_file)
    (gauged,) = read_results(cell, kind="roughness", part="P1")
    rows.append([str(find_stored_array(cell.state, gauged.input_id)), 2, "P1 again"])
    write_table(tmp_path / "labels.csv", ["image", "ra_um", "specimen"], rows)
    trained = run_retraining(
        burnish, inspection_cell_file, "--labels", tmp_path / "labels.csv", "--all"
    )
    assert {"S0", "S5", "P1"} <= set(trained["parts"]) and "P1 again" not in trained["parts"]
    assert trained["comparisons"] == []
    assert (
        "new to both models"
        in burnish("model", "compare", inspection_cell_file, trained["model"]).err
    )


def test_spray_comparison_uses_held_out_parts(burnish, spray_cell_file):
    first = SprayModel(spray_cell_file.parent / "spray.burnish")
    trained = run_retraining(burnish, spray_cell_file, "--method", "ridge")
    assert len(trained["parts"]) == 40
    assert get_active_hash(burnish, spray_cell_file) == first.hash
    thickness = next(row for row in trained["comparisons"] if row["quantity"] == "thickness_um")
    assert thickness["candidate"]["readings"] == thickness["current"]["readings"] == 20
    assert thickness["finding"] == "better"

    burnish("model", "use", spray_cell_file, trained["model"])
    (again,) = burnish("model", "retrain", spray_cell_file, "--all", "--json").rows
    burnish("model", "use", spray_cell_file, again["model"])
    assert SprayModel(spray_cell_file.parent / "spray.burnish").card.rows == first.card.rows + 60

    for earlier in trained["model"], first.hash:
        burnish("model", "rollback", spray_cell_file)
        assert get_active_hash(burnish, spray_cell_file) == earlier
    assert "no change to roll back" in burnish("model", "rollback", spray_cell_file).err


def test_external_model_is_not_compared_on_older_parts(burnish, spray_cell_file, tmp_path):
    burnish("gauge", spray_cell_file, spray_cell_file.parent / "gauge.csv")
    trials = SprayModel(spray_cell_file.parent / "spray.burnish").load_trials()
    train(trials, "ridge", simulated=True).save(other := tmp_path / "other.burnish")
    assert "--unseen" in burnish("model", "compare", spray_cell_file, other).err
    rows = burnish("model", "compare", spray_cell_file, other, "--unseen", "--json").rows
    assert [row["candidate"]["readings"] for row in rows] == [60, 60]


@pytest.mark.parametrize("fault", ["another kind", "cut short", "simulated", "unknown"])
def test_invalid_model_is_not_activated(
    burnish, spray_cell_file, inspection_template, tmp_path, fault
):
    slot, candidate = spray_cell_file.parent / "spray.burnish", tmp_path / "candidate.burnish"
    candidate.write_bytes(slot.read_bytes())
    if fault == "another kind":
        candidate, message = inspection_template / "roughness.burnish", "names no roughness model"
    elif fault == "cut short":
        candidate.write_bytes(slot.read_bytes()[:-500])
        message = "Burnish model"
    elif fault == "simulated":
        spray_cell_file.write_text(spray_cell_file.read_text().replace("simulator = 1", ""))
        slot.write_bytes(b"a real model")
        message = "trained on simulated data"
    else:
        candidate, message = "0123abcd", "neither a file nor the hash"
    before = read_file_hash(slot)
    result = burnish("model", "use", spray_cell_file, candidate)
    assert result.status == 1 and message in result.err
    assert read_file_hash(slot) == before
    assert not read_results(read_cell(spray_cell_file), kind="model")


def test_comparison_text_gives_error_change_with_its_interval():
    score = Score("model", readings=8, refused=0)
    result = Comparison("ra_um", score, score, 8, "no clear difference", -0.0301, -0.433, 0.373)
    assert "by +0.0301 (90% confidence interval: -0.373 to +0.433" in describe_comparison(result)


def test_retraining_without_readings_names_remedy(burnish, spray_cell_file):
    assert "burnish gauge" in burnish("model", "retrain", spray_cell_file).err
