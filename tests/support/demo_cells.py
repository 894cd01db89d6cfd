"""Small simulated cells, and functions that run parts through them."""

import shutil

from burnish.config.cell import read_cell
from burnish.messages.base import generate_id
from burnish.messages.spray import SprayRun
from burnish.sim.booth import Booth
from burnish_services.clients.spray import announce_run
from burnish_services.demo import load_demo, read_demo_cell_file
from burnish_services.in_process import running

SPECIAL_PART_ID = '<script>"; DROP, =1+1'
_SIZE_OVERRIDES = {
    "inspection": {"[640, 480]": "[160, 120]\nmm_per_px = 0.016"},
    "cleaning": {
        "size_mm = [40, 30]": "size_mm = [10, 21]",
        "size_mm = [160, 88]": "size_mm = [10, 21]",
        'scene = "plate"': 'scene = "plate"\nsize_px = [160, 120]',
        "mm_per_px = 0.1125": "mm_per_px = 0.125",
        "[72, 54]": "[20, 15]",
    },
}


def create_small_cell(cell_type, directory):
    directory.mkdir(parents=True, exist_ok=True)
    text = read_demo_cell_file(cell_type)
    for old, new in _SIZE_OVERRIDES.get(cell_type, {}).items():
        assert old in text
        text = text.replace(old, new)
    (directory / "cell.toml").write_text(text)
    if cell_type in _SIZE_OVERRIDES:
        from burnish.sim.surface_model import train_simulated

        train_simulated(directory / "roughness.burnish", 24, (120, 160))
    load_demo(cell_type).prepare_files(directory)
    return read_cell(directory / "cell.toml")


def run_demo_parts(cell_type, cell, parts):
    with running(cell) as client:
        return list(load_demo(cell_type).run_parts(client, parts))


def announce_spray_parts(client, booth, parts):
    """Announce one run per part, at distinct settings, and return the simulated gauge readings."""
    columns = Booth(booth.seed).sample_settings(len(parts))
    gauged = []
    for row, part in enumerate(parts):
        settings = {name: float(values[row]) for name, values in columns.items()}
        run = SprayRun(input_id=generate_id(), part=part, recipe="topcoat", settings=settings)
        announce_run(client, run, timeout_s=60)
        gauged.append(
            {"part": part} | {k: float(v) for k, v in booth.simulate_readings(settings).items()}
        )
    return gauged


def copy_cell(directory, destination):
    """Copy a cell's directory, and return the new cell file."""
    shutil.copytree(directory, destination, ignore=shutil.ignore_patterns("*.tty"))
    return destination / "cell.toml"
