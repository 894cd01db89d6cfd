"""Runs the chaos scenarios, prints each metric with its target, and fails if one is missed."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import burnish

UNSHARE_COMMAND = ["unshare", "--map-root-user", "--mount"]
SCENARIOS = ("writes", "faults", "long", "backlog")
OPTIONAL_CELLS = ("spot", "tube", "spray", "laser", "machine")


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=200, help="number of faults to inject")
    parser.add_argument(
        "--inputs", type=int, default=100_000, help="number of inputs in the soak test"
    )
    parser.add_argument(
        "--backlog", type=int, default=1_000_000, help="number of unforwarded results"
    )
    parser.add_argument("--kills", type=int, default=50, help="mid-write kills per writer")
    parser.add_argument("--only", choices=SCENARIOS, nargs="+", default=SCENARIOS)
    parser.add_argument(
        "--without", choices=OPTIONAL_CELLS, nargs="+", default=(), help="cells to exclude"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON metric per line")
    parser.add_argument("--private", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def can_mount_privately():
    command = [*UNSHARE_COMMAND, "mount", "-t", "tmpfs", "trial", tempfile.gettempdir()]
    return shutil.which("unshare") and not subprocess.run(command, capture_output=True).returncode


def generate_metrics(options, root):
    from tests.chaos import backlog, fault_controls, scenarios, writes

    controls = fault_controls.open_controls(root / "controls")
    fault_controls.patch_clock(controls)
    # The writers are forked, so they run before anything that starts a thread.
    scenario_functions = (
        writes.kill_writers,
        scenarios.run_fault_injection,
        scenarios.run_soak_test,
        backlog.run_backlog,
    )
    for name, run in zip(SCENARIOS, scenario_functions, strict=True):
        if name in options.only:
            disk = root / name / "disk"
            disk.mkdir(parents=True)
            is_mounted = options.private and name == "faults"
            if is_mounted:
                subprocess.run(
                    ["mount", "-t", "tmpfs", "-o", "size=700m", "disk", disk], check=True
                )
            try:
                yield from run(root / name, disk, controls, options, _log_progress)
            finally:
                if is_mounted:
                    shutil.copytree(disk, root / name / "states")
                    subprocess.run(["umount", "--lazy", disk], check=True)


def _log_progress(line):
    print(line, file=sys.stderr)


def main():
    options = parse_arguments()
    if not options.private and can_mount_privately():
        os.execvp("unshare", [*UNSHARE_COMMAND, *sys.orig_argv, "--private"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    burnish.use_single_threaded_libraries()
    root, has_missed_target = Path(tempfile.mkdtemp(prefix="chaos-")), False
    _log_progress(f"Seed {options.seed}. If the run fails, its logs and journals stay in {root}.")
    for metric in generate_metrics(options, root):
        has_missed_target |= metric.met is False
        mark = {True: "ok", False: "MISSED", None: ""}[metric.met]
        target = f" (target: {metric.target})" if metric.target else ""
        line = f"{mark:7}{metric.name}: {metric.measured}{target}"
        print(json.dumps(asdict(metric)) if options.json else line, flush=True)
    if not has_missed_target:
        shutil.rmtree(root)
    return int(has_missed_target)


if __name__ == "__main__":
    sys.exit(main())
