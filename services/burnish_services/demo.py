"""Simulated cells, one for each cell type."""

from importlib.resources import files
from pathlib import Path

from burnish.config.cell import Cell, read_cell
from burnish.files.atomic import write_atomically
from burnish_services.cell_types import CELL_TYPES
from burnish_services.cell_types.manifest import Demo

KINDS = tuple(CELL_TYPES)


def load_demo(cell_type: str) -> Demo:
    """Import and return the demo of `cell_type`, which is one of `KINDS`."""
    return CELL_TYPES[cell_type].load_demo()


def read_demo_cell_file(cell_type: str) -> str:
    """Return the TOML text of the simulated cell of `cell_type`."""
    return (files(CELL_TYPES[cell_type].package) / "cell.toml").read_text("utf-8")


def prepared_cell(cell_type: str, directory: Path) -> Cell:
    """Write a simulated cell into `directory`, and return it, ready for `running`.

    Parameters
    ----------
    cell_type : str
        One of the values of `burnish demo --only`, such as "inspection".
    directory : Path
        Created if missing. Its `cell.toml` is overwritten. Models and calibrations are generated
        only if they are missing.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with write_atomically(directory / "cell.toml") as file:
        file.write(read_demo_cell_file(cell_type).encode())
    load_demo(cell_type).prepare_files(directory)
    return read_cell(directory / "cell.toml")
