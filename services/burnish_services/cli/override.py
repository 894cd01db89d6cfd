"""`burnish override`: set a part's status on a named person's authority."""

import argparse

from burnish.config.cell import read_cell
from burnish.records.decisions import create_override
from burnish_services.cli.output import set_handler
from burnish_services.cli.record_options import add_decision_arguments, commit_decision


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_override)
    add_decision_arguments(parser)
    parser.add_argument("--to", required=True, choices=["pass", "fail"], help="the new status")


def run_override(arguments: argparse.Namespace) -> None:
    cell = read_cell(arguments.cell)
    decision = create_override(
        cell, arguments.part, arguments.to, by=arguments.by, reason=arguments.reason
    )
    commit_decision(cell, decision, arguments.json)
