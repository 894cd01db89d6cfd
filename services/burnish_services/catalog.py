"""The list of services."""

import importlib

from burnish.config.cell import Cell, read_cell
from burnish.errors import BurnishError
from burnish.runtime.service import Service

# In start order: a service starts after those that it depends on, and stops before them.
SERVICES = (
    "recorder",
    "simulator",
    "laser-control",
    "gantry-motion",
    "roughness-inference",
    "feature-extractor",
    "spot-aligner",
    "profile-cleaner",
    "spray-predictor",
    "camera-capture",
    "job-runner",
    "plc-gateway",
    "console",
)


def load_service_class(name: str) -> type[Service]:
    """Import a service by naming convention: `spot-aligner` is `spot_aligner.SpotAligner`."""
    module = importlib.import_module(f"burnish_services.{name.replace('-', '_')}")
    service_class: type[Service] = getattr(module, name.title().replace("-", ""))
    return service_class


def list_replicas(cell: Cell) -> list[str]:
    """Return the service name of each of the cell's processes, in start order."""
    return [name for name in SERVICES for _ in range(cell.services.get(name, 0))]


def read_runnable_cell(path: str) -> Cell:
    """Read a cell file, and check that its services are known and include the recorder."""
    cell = read_cell(path)
    for name in cell.services.keys() - set(SERVICES):
        raise BurnishError(f"{path}: unknown service services.{name}. Known: {', '.join(SERVICES)}")
    if "recorder" not in cell.services:
        raise BurnishError(f"{path}: [services] needs `recorder = 1`, or no result is stored")
    return cell
