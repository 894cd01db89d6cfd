"""Every release must open what earlier ones wrote. Add files to released/; never regenerate one.

`python -m tests.lifecycle.test_released_backups` adds this version's.
"""

import json
import sqlite3
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import cv2
import pytest

from burnish import __version__
from burnish.config.cell import read_cell
from burnish.learning.store import ModelStore
from burnish.records.backup import back_up
from burnish.records.gauging import gauge_reading
from burnish.roughness.methods import FAST_FEATURES
from burnish.roughness.model import RoughnessModel
from burnish.sim.surface import specimen
from burnish.storage.journal import Journal
from tests.support.demo_cells import SPECIAL_PART_ID, create_small_cell, run_demo_parts
from tests.support.released_backups import BACKUP_DIRECTORY, BACKUPS, restore_backup
from tools.testbed.cells import read_results

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("backup", BACKUPS, ids=lambda path: path.stem)
def test_released_backup_restores_replays_and_runs(burnish, backup, tmp_path):
    cell_file = restore_backup(burnish, backup, tmp_path)
    cell = read_cell(cell_file)
    assert len(burnish("export", cell_file, "--json").rows) == len(read_results(cell)) > 3
    assert burnish("report", cell_file, SPECIAL_PART_ID, "--out", tmp_path).status == 0
    replayed = burnish("replay", cell_file, SPECIAL_PART_ID, "--json")
    assert [row["outcome"] for row in replayed.rows] == ["same"], replayed.out
    (row,) = run_demo_parts(cell.name, cell, ["new"])
    assert read_results(cell, part="new") and row["verdict"] != "refused"


def test_released_roughness_model_is_retrained_on_the_current_features(burnish, tmp_path):
    cell_file = restore_backup(burnish, BACKUP_DIRECTORY / "0.1.0-inspection.zip", tmp_path)
    cell, rows = read_cell(cell_file), []
    assert "pairs" in RoughnessModel(cell.roughness.model).card.recipe.groups
    for seed in range(8):
        surface = specimen(seed, (120, 160))
        cv2.imwrite(tmp_path / f"{seed}.png", surface.image)
        rows.append(f"{seed}.png,{surface.ra_um}")
    (labels := tmp_path / "labels.csv").write_text("\n".join(["image,ra_um", *rows]))
    result = burnish("model", "retrain", cell_file, "--labels", labels, "--all", "--json")
    assert result.status == 0, result.err
    retrained = RoughnessModel(ModelStore(cell.state).get_path(result.rows[0]["model"]))
    assert set(retrained.card.recipe.groups) == {"tiles", *FAST_FEATURES}


def test_newer_formats_are_refused(burnish, tmp_path):
    cell_file = restore_backup(burnish, BACKUPS[0], tmp_path)
    with zipfile.ZipFile(model := tmp_path / "newer.burnish", "w") as archive:
        archive.writestr("card.json", json.dumps({"format_version": 99, "kind": "roughness"}))
    assert "model format 99 is newer" in burnish("model", "use", cell_file, model).err
    with closing(sqlite3.connect(tmp_path / "state" / "journal.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "journal format 99 is newer" in burnish("export", cell_file).err


def write_release_backup(cell_type):
    with tempfile.TemporaryDirectory() as name:
        cell = create_small_cell(cell_type, Path(name))
        first, _ = run_demo_parts(cell_type, cell, [SPECIAL_PART_ID, "P2"])
        with Journal(cell.state, writable=True) as journal:
            reading = gauge_reading(
                cell, SPECIAL_PART_ID, first["true_ra_um"], "ra", by="simulator"
            )
            journal.commit([reading])
        back_up(Path(name) / "cell.toml", BACKUP_DIRECTORY / f"{__version__}-{cell_type}.zip")


if __name__ == "__main__":
    write_release_backup("inspection")
    write_release_backup("spray")
