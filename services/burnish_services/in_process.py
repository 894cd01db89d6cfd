"""Runs all of a cell's services in one process, on an in-memory bus."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from burnish.config.cell import Cell
from burnish.runtime.client import Client
from burnish.runtime.host import ServiceHost
from burnish.runtime.memory_bus import MemoryBus, MemoryHub
from burnish.runtime.service import Service
from burnish_services.catalog import list_replicas
from burnish_services.deployment.factory import create_service


class RunningCell(Client):
    """A client of an in-process cell. `services` maps each name to its running instance."""

    def __init__(self, cell: Cell, hub: MemoryHub) -> None:
        super().__init__(cell, MemoryBus(hub))
        self.hub = hub
        self.services: dict[str, Service] = {}


@contextmanager
def running(cell: Cell) -> Iterator[RunningCell]:
    """Start the services of `cell` on threads, yield a client, and stop them on exit."""
    client = RunningCell(cell, MemoryHub())
    with ExitStack() as stack:
        for name in list_replicas(cell):
            host = ServiceHost(partial(_open_service, client, name))
            host.start(cell)
            stack.callback(host.stop)
        yield client


@contextmanager
def _open_service(client: RunningCell, name: str, cell: Cell) -> Iterator[Service]:
    client.cell = cell
    client.services[name] = create_service(name, cell, MemoryBus(client.hub))
    yield client.services[name]
