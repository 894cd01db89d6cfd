import json
import signal
import subprocess
import sys
import threading
import zipfile
from itertools import count
from pathlib import Path

import pytest

from burnish.config.cell import read_cell
from burnish.config.version import read_file_hash
from burnish.learning.model_file import Card, write_model
from burnish.messages.roughness import RoughnessMeasured
from burnish.records.backup import back_up
from burnish.spray.model import SprayModel
from burnish.spray.training import train
from burnish.storage.journal import Journal
from tests.support.demo_cells import SPECIAL_PART_ID, run_demo_parts
from tools.testbed.cells import read_results

pytestmark = pytest.mark.integration

KILL_AT_RENAME_SCRIPT = """
import os, signal, sys
from burnish_services.cli import main

def kill(event, details):
    if event == "os.rename" and str(details[1]).endswith(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
main(sys.argv[2:])
"""


def run_and_kill_at_rename(name, *arguments):
    command = [sys.executable, "-c", KILL_AT_RENAME_SCRIPT, name, *arguments]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL


def test_restored_cell_keeps_records_and_runs(burnish, inspection_cell_file, tmp_path):
    cell = read_cell(inspection_cell_file)
    cell.secrets.mkdir()
    (cell.secrets / "influxdb").write_text("a-secret-token")
    (row,) = burnish("backup", inspection_cell_file, "--out", tmp_path, "--json").rows
    assert b"a-secret-token" not in (tmp_path / row["file"]).read_bytes()

    restored_file = tmp_path / "box" / "cell.toml"
    assert burnish("restore", restored_file, row["file"]).status == 0
    assert read_results(read_cell(restored_file)) == read_results(cell)
    assert burnish("replay", restored_file, SPECIAL_PART_ID).status == 0
    run_demo_parts("inspection", read_cell(restored_file), ["next"])
    assert len(read_results(read_cell(restored_file), kind="part")) == 25


def test_backup_is_consistent_during_commits(burnish, spray_cell_file, tmp_path):
    done, started = threading.Event(), threading.Event()

    def record_in_pairs():
        with Journal(read_cell(spray_cell_file).state, writable=True) as journal:
            for number in count():
                journal.commit([RoughnessMeasured(part=str(number)) for _ in range(2)])
                started.set()
                if done.is_set():
                    return

    (writer := threading.Thread(target=record_in_pairs)).start()
    try:
        assert started.wait(60)
        manifest = back_up(spray_cell_file, tmp_path / "live.zip")
    finally:
        done.set()
        writer.join()
    burnish("restore", restored_file := tmp_path / "box" / "cell.toml", tmp_path / "live.zip")
    restored = read_results(read_cell(restored_file))
    assert restored == read_results(read_cell(spray_cell_file))[: manifest.results]
    assert sum(result.kind == "roughness" for result in restored) % 2 == 0


def test_existing_files_are_not_overwritten(burnish, spray_cell_file, tmp_path):
    burnish("backup", spray_cell_file, "--out", backup := tmp_path / "backup.zip")
    assert "exists" in burnish("backup", spray_cell_file, "--out", backup).err
    burnish("gauge", spray_cell_file, "P1", 60, "--of", "thickness")
    assert "never replaces" in burnish("restore", spray_cell_file, backup).err
    assert read_results(read_cell(spray_cell_file), kind="gauge")

    read_cell(spray_cell_file).state.rename(tmp_path / "old-state")
    (model := spray_cell_file.parent / "spray.burnish").write_text("newer")
    result = burnish("restore", spray_cell_file, backup)
    assert result.status == 0 and "spray.burnish differs" in result.err
    assert model.read_text() == "newer"


@pytest.mark.parametrize("fault", ["cut", "flipped", "newer", "stray path"])
def test_invalid_backup_restores_nothing(burnish, spray_cell_file, tmp_path, fault):
    back_up(spray_cell_file, good := tmp_path / "good.zip")
    content, bad = bytearray(good.read_bytes()), tmp_path / "bad.zip"
    if fault == "flipped":
        content[len(content) // 2] ^= 1
    bad.write_bytes(content[:-100] if fault == "cut" else content)
    if fault == "newer":
        with zipfile.ZipFile(bad, "w") as archive:
            archive.writestr("backup.json", json.dumps({"format_version": 99}))
    if fault == "stray path":
        with zipfile.ZipFile(bad, "a") as archive:
            archive.writestr("state/../../stray", "")
    result = burnish("restore", tmp_path / "box" / "cell.toml", bad)
    assert ("Upgrade Burnish" if fault == "newer" else "not a valid") in result.err
    assert not (tmp_path / "box").exists()


def test_killed_restore_can_be_repeated(burnish, spray_cell_file, tmp_path):
    run_and_kill_at_rename(
        "backup.zip", "backup", spray_cell_file, "--out", backup := tmp_path / "backup.zip"
    )
    assert burnish("backup", spray_cell_file, "--out", backup).status == 0
    run_and_kill_at_rename(
        "journal.sqlite", "restore", restored_file := tmp_path / "box" / "cell.toml", backup
    )
    assert "nothing has been recorded" in burnish("export", restored_file).err
    assert burnish("restore", restored_file, backup).status == 0
    assert read_results(read_cell(restored_file)) == read_results(read_cell(spray_cell_file))


def test_killed_switch_or_export_keeps_old_file(burnish, spray_cell_file, tmp_path):
    first = SprayModel(slot := spray_cell_file.parent / "spray.burnish")
    other = train(first.load_trials(), "ridge", simulated=True).save(tmp_path / "other.burnish")
    run_and_kill_at_rename(
        "spray.burnish", "model", "use", spray_cell_file, tmp_path / "other.burnish"
    )
    assert read_file_hash(slot) == first.hash
    assert "no change to roll back" in burnish("model", "rollback", spray_cell_file).err
    burnish("model", "use", spray_cell_file, other.hash)
    assert read_file_hash(slot) == other.hash

    (out := tmp_path / "out.csv").write_text("old")
    run_and_kill_at_rename("out.csv", "export", spray_cell_file, "--out", out)
    assert out.read_text() == "old"


class TrainedCard(Card):
    label_table: str


@pytest.mark.parametrize("is_mounted_elsewhere", [False, True])
def test_backup_includes_the_first_training_table(tmp_path, is_mounted_elsewhere):
    (data := tmp_path / "data").mkdir()
    (data / "a.png").write_text("pixels")
    (data / "labels.csv").write_text("image,ra_um\na.png,1.5\n")
    (data / "private.csv").write_text("user,password\nana,secret\n")
    directory = Path("/host/cell/data") if is_mounted_elsewhere else data
    for model_name, table_name in ("ra", "labels.csv"), ("finish", "private.csv"):
        card = TrainedCard(
            kind="any", method="auto", data_hash="", label_table=str(directory / table_name)
        )
        write_model(tmp_path / f"{model_name}.burnish", card, {})
    (cell_file := tmp_path / "cell.toml").write_text(
        'name = "a"\n[roughness]\nmodel = "ra.burnish"\nfinish_model = "finish.burnish"\n'
    )
    back_up(cell_file, tmp_path / "backup.zip", images=False)
    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        names = {name for name in archive.namelist() if name.startswith("state/training/")}
    assert names == {f"state/training{data / name}" for name in ("a.png", "labels.csv")}


class ImageListCard(Card):
    training_images: list[str]


def test_backup_includes_a_rust_models_images_and_masks(tmp_path):
    paths = [tmp_path / name for name in ("a.png", "a-mask.png", "private.key", "deleted.png")]
    for path in paths[:3]:
        path.write_text("content")
    card = ImageListCard(
        kind="rust", method="auto", data_hash="", training_images=list(map(str, paths))
    )
    write_model(tmp_path / "rust.burnish", card, {})
    (cell_file := tmp_path / "cell.toml").write_text(
        'name = "a"\ncameras.top = {kind = "opencv", source = 0}\n[cleaning]\n'
        'rust_model = "rust.burnish"\n'
        'camera = "top"\nfield_mm = [40, 30]\nmount = "swapped"\n'
    )
    warnings = []
    back_up(cell_file, tmp_path / "backup.zip", images=False, warn=warnings.append)
    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        names = {name for name in archive.namelist() if name.startswith("state/training/")}
    assert names == {f"state/training{path}" for path in paths[:2]}
    assert len(warnings) == 1 and "deleted.png" in warnings[0]
