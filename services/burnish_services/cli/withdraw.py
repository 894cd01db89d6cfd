"""`burnish withdraw`: withdraw a gauge reading that was wrong."""

import argparse

from burnish.config.cell import read_cell
from burnish.records.decisions import create_withdrawal
from burnish_services.cli.output import set_handler
from burnish_services.cli.record_options import add_decision_arguments, commit_decision


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_withdraw)
    add_decision_arguments(parser)
    parser.add_argument(
        "--reading", metavar="ID", help="the id, or its start, if the part has several readings"
    )


def run_withdraw(arguments: argparse.Namespace) -> None:
    cell = read_cell(arguments.cell)
    decision = create_withdrawal(
        cell, arguments.part, arguments.reading, by=arguments.by, reason=arguments.reason
    )
    commit_decision(cell, decision, arguments.json)
