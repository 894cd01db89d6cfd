"""An input that crashes its worker's process. Run as a program, this file is that worker."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from burnish.runtime.poison_messages import MAX_CRASH_COUNT, PoisonMessageTracker
from burnish.runtime.profiles import sending_profiles
from tools.testbed.cells import CellProcesses, read_results, wait_until, write_cell

CELL = 'name = "a"\n[services]\nrecorder = 1\nprofile-cleaner = 1\n[arrays]\nresend_s = 0.2'
WORKER = "profile-cleaner"


class CrashingCell(CellProcesses):
    def build_command(self, name):
        if name != WORKER:
            return super().build_command(name)
        module = "tests.shared.runtime.test_poison_messages"
        return [sys.executable, "-m", module, "run", name, self.path]


def test_poison_input_is_refused_and_next_is_processed(tmp_path, broker):
    angles, exit_codes = np.linspace(0.2, 2.9, 200), []
    with (
        CrashingCell(write_cell(tmp_path, CELL, broker), excluded_services=[WORKER]) as cell,
        sending_profiles(cell.client) as sender,
    ):
        for part in ("poison", "valid"):
            sender.send(np.cos(angles), np.sin(angles), part=part)
        cell.start(WORKER)

        def restart_until_recorded():
            if cell.get_process(WORKER).poll() is not None:
                exit_codes.append(cell.get_process(WORKER).returncode)
                cell.kill(WORKER)
                cell.start(WORKER)
            assert len(exit_codes) <= MAX_CRASH_COUNT, cell.read_log(WORKER)
            return all(read_results(cell.cell, part=part) for part in ("poison", "valid"))

        wait_until(restart_until_recorded, 240)
    (refusal,), (section,) = (read_results(cell.cell, part=part) for part in ("poison", "valid"))
    assert exit_codes == [-signal.SIGKILL] * MAX_CRASH_COUNT
    assert "profile-cleaner crashed 3 times" in refusal.refused and section.kind == "section"


def test_live_replicas_and_clean_stops_are_not_crashes(tmp_path):
    replicas = [PoisonMessageTracker(tmp_path) for _ in range(MAX_CRASH_COUNT)]
    for replica in replicas:
        replica.mark_current_input("slow")
    assert not PoisonMessageTracker(tmp_path).is_poison("slow")
    for replica in replicas:
        replica.close()
    assert not PoisonMessageTracker(tmp_path).is_poison("slow")


@pytest.mark.integration
def test_simultaneous_crashes_count_once(tmp_path):
    """A slow input is resent to each replica in turn, so all may hold it at a power failure."""
    script = f"""
import pathlib, sys
from burnish.runtime.poison_messages import PoisonMessageTracker
for _ in range({MAX_CRASH_COUNT}):
    PoisonMessageTracker(pathlib.Path(sys.argv[1])).mark_current_input("slow")
"""
    for _ in range(MAX_CRASH_COUNT):
        assert not PoisonMessageTracker(tmp_path).is_poison("slow")
        subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert PoisonMessageTracker(tmp_path).is_poison("slow")


def test_unwritable_directory_is_tolerated(tmp_path):
    (tmp_path / "file").touch()
    tracker = PoisonMessageTracker(tmp_path / "file" / "markers")
    tracker.mark_current_input("in")
    assert not tracker.is_poison("in")
    tracker.close()


if __name__ == "__main__":
    from burnish_services.cli import main
    from burnish_services.profile_cleaner import ProfileCleaner

    def get_recipe_or_crash(service, work, recipe=ProfileCleaner._get_recipe):
        if work.part == "poison":
            os.kill(os.getpid(), signal.SIGKILL)
        return recipe(service, work)

    ProfileCleaner._get_recipe = get_recipe_or_crash
    sys.exit(main())
