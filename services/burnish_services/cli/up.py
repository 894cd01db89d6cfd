"""`burnish up CELL`."""

import argparse

from burnish_services.catalog import list_replicas, read_runnable_cell
from burnish_services.cli.process import add_log_file, initialise_process
from burnish_services.deployment.supervisor import supervise_services


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run_up)
    parser.add_argument("cell", metavar="CELL", help="the cell file")


def run_up(arguments: argparse.Namespace) -> None:
    cell, stop_event = read_runnable_cell(arguments.cell), initialise_process()
    add_log_file(cell.state, "up")
    supervise_services(arguments.cell, list_replicas(cell), stop_event)
