"""The `burnish` command."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from burnish import __version__, use_single_threaded_libraries

# Each command's name and summary. Its module, `cli/NAME.py`, has `configure(parser)`, and is
# imported only when the command is called.
COMMANDS = {
    "demo": "run a simulated cell of each type",
    "init": "write a cell file and its secrets",
    "check": "validate a cell file, and probe its devices and servers",
    "up": "run all of a cell's services",
    "run": "run one service",
    "user": "add and remove the console's users, and set their roles and passwords",
    "job": "start, check, pause or stop a job in a running cell",
    "machine": "arm, reset, home or jog a running cell's machine",
    "station": "calibrate and check a camera's set-up",
    "camera": "calibrate a camera to the gantry",
    "features": "extract texture features from images",
    "roughness": "train, use and evaluate roughness models",
    "topography": "compute roughness parameters from instrument files",
    "finish": "train, use and evaluate finish classifiers",
    "rust": "grade rust",
    "laser": "plan laser trials, and choose settings from them",
    "spot": "locate a laser spot",
    "profile": "clean laser-line profiles, and fit tubes",
    "spray": "predict spray quality, and recommend settings",
    "parts": "list recorded parts with their status",
    "gauge": "enter a reference gauge's reading for a recorded part",
    "withdraw": "withdraw a gauge reading, with a reason",
    "rework": "record that a part was reworked, so that it can be inspected again",
    "override": "set a part's status, with a reason",
    "model": "retrain, compare, switch and roll back a cell's models",
    "quality": "gauge studies, capability, control charts, reports and the golden set",
    "report": "write a part's record as an HTML page",
    "replay": "recompute a recorded part, and show any difference",
    "export": "export recorded results as CSV or Q-DAS AQDEF",
    "backup": "save a cell's state in one file",
    "archive": "list, verify and repair the archives of old results",
    "refill": "copy every recorded result to a replaced InfluxDB",
    "support": "write a support bundle: versions, configuration, logs and health",
    "restore": "restore a cell's state from a backup",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (default: the process's arguments), and return its exit status."""
    if argv is None:
        argv = sys.argv[1:]
        # Garbage collection during imports would otherwise take a third of a short command's time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    use_single_threaded_libraries()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every encoding has µ.
    return _run_command(create_parser(argv[0] if argv else None).parse_args(argv))


def create_parser(command_name: str | None) -> argparse.ArgumentParser:
    """Return a parser that lists every command, and has the arguments of `command_name` only."""
    parser = argparse.ArgumentParser(
        prog="burnish", description="Measure and control surface finishing."
    )
    parser.add_argument("--version", action="version", version=f"burnish {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name == command_name:
            importlib.import_module(f"{__name__}.{name}").configure(subparser)
    return parser


def _run_command(arguments: argparse.Namespace) -> int:
    from burnish.errors import BurnishError, format_error

    try:
        status: int | None = arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("BURNISH_DEBUG") and not isinstance(error, BurnishError | OSError):
            raise
        print(format_error(error), file=sys.stderr)
        return 1
    return status or 0
