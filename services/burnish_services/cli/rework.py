"""`burnish rework`: record that a part was reworked, so that a new run decides its status."""

import argparse

from burnish.config.cell import read_cell
from burnish.records.decisions import create_rework
from burnish_services.cli.output import set_handler
from burnish_services.cli.record_options import add_decision_arguments, commit_decision


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_rework)
    add_decision_arguments(parser)


def run_rework(arguments: argparse.Namespace) -> None:
    cell = read_cell(arguments.cell)
    decision = create_rework(cell, arguments.part, by=arguments.by, reason=arguments.reason)
    commit_decision(cell, decision, arguments.json)
