"""`burnish check CELL`: reports every fault in a cell's set-up, without motion or emission."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from burnish.config.cell import Cell
from burnish.errors import BurnishError, format_error
from burnish.runtime.client import connected
from burnish_services.catalog import list_replicas, load_service_class, read_runnable_cell
from burnish_services.cell_types.jobs import JOBS
from burnish_services.cli.output import Row, print_rows, set_handler


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_check)
    parser.add_argument("cell", metavar="CELL", help="the cell file")


def run_check(arguments: argparse.Namespace) -> int:
    cell = read_runnable_cell(arguments.cell)
    rows = [*_run_probe("cell file", lambda: [f"{cell.site}/{cell.name} is valid"])]
    rows += _run_probe("broker", partial(_probe_broker, cell))
    for name in dict.fromkeys(list_replicas(cell)):
        rows += _run_probe(name, partial(_probe_service, cell, name))
    for name in cell.cameras:
        rows += _run_probe(f"station {name}", partial(_describe_station, cell, name))
    for name in (name for name, recipe in cell.recipes.items() if JOBS.has_job(recipe)):
        rows += _run_probe(f"recipe {name}", partial(_probe_recipe, cell, name))
    print_rows(rows, arguments.json)
    return 0 if all(row["ok"] for row in rows) else 1


def _run_probe(name: str, probe: Callable[[], Iterable[str]]) -> Iterator[Row]:
    try:
        for finding in probe():
            yield {"check": name, "ok": True, "finding": finding}
    except Exception as error:
        yield {"check": name, "ok": False, "finding": format_error(error)}


def _probe_broker(cell: Cell) -> Iterator[str]:
    with connected(cell):
        yield f"connected to {cell.broker.host}:{cell.broker.port}"


def _probe_service(cell: Cell, name: str) -> Iterable[str]:
    service = load_service_class(name)
    if cell.services[name] > 1 and not service.replicated:
        raise BurnishError(f"services.{name} is {cell.services[name]}, but only one may run")
    return service.run_checks(cell)


def _describe_station(cell: Cell, camera: str) -> list[str]:
    status = cell.open_station(camera).get_status()
    if not status.reason:
        return [f"the check is valid until {status.to_fields()['expires_at']}"]
    if status.check == "failed":
        raise BurnishError(f"No part can pass: {status.reason.message}", status.reason.code)
    return [status.reason.message] if cell.cameras[camera].task in ("surface", "job") else []


def _probe_recipe(cell: Cell, name: str) -> list[str]:
    return [JOBS.check_recipe(cell, name)]
