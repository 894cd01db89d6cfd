"""Constructs services, with the dependencies that they cannot import from higher layers."""

from burnish.config.cell import Cell
from burnish.runtime.bus import Bus
from burnish.runtime.service import Service
from burnish_services.catalog import load_service_class


def create_service(name: str, cell: Cell, bus: Bus) -> Service:
    """Return a new, unstarted instance of the service that `catalog.SERVICES` lists as `name`."""
    if name == "job-runner":
        # Imported here, so that no other service's process pays for them in memory.
        from burnish_services.cell_types.jobs import JOBS
        from burnish_services.job_runner import JobRunner

        return JobRunner(cell, bus, JOBS)
    return load_service_class(name)(cell, bus)
