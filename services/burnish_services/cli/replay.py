"""`burnish replay`: recompute a part's results and compare them with the recorded ones."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from burnish.config.cell import read_cell
from burnish.records import replay as replaying
from burnish_services.cli.cell_options import add_cell_argument
from burnish_services.cli.output import Row, print_rows, set_handler


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_replay)
    add_cell_argument(parser)
    parser.add_argument("part", metavar="PART", help="the part id")
    parser.add_argument("--model", help="substitute this model: a file, or a stored model's hash")
    parser.epilog = (
        "The exit status is 1 unless every result is reproduced. "
        "With --model, differences do not affect it."
    )


def run_replay(arguments: argparse.Namespace) -> int:
    results = replaying.replay(read_cell(arguments.cell), arguments.part, arguments.model)
    outcomes = Counter(result.outcome for result in results)
    if arguments.json:
        print_rows(map(asdict, results), True)
    else:
        print_rows((row for result in results for row in _iter_rows(result)), False)
        summary = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        print(f"Recorded results: {len(results)}. Outcomes: {summary}.")
    return int(bool(outcomes["not replayed"] or (outcomes["different"] and not arguments.model)))


def _iter_rows(result: replaying.ReplayResult) -> Iterator[Row]:
    subject = {"result": result.id, "step": result.step}
    if result.reason:
        yield {**subject, "not replayed": result.reason}
    for name, values in result.differences.items():
        old, new = ("(array)" if isinstance(value, list) else value for value in values)
        yield {**subject, "field": name, "recorded": old, "recomputed": new}
