"""Arguments and value parsers of the `burnish spray` subcommands."""

import argparse
import csv
from collections.abc import Sequence

from burnish.errors import BurnishError
from burnish.spray.inputs import Input, Value, resolve_name
from burnish.spray.specification import Limits
from burnish.spray.trials import MAX_MAGNITUDE

Bounds = tuple[float | None, float | None]


def add_trial_arguments(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "table", nargs=None if required else "?", help="a table with one row per trial"
    )
    parser.add_argument(
        "--targets",
        type=parse_names,
        required=required,
        default=["thickness_um", "ra_um"],
        metavar="A,B",
        help="the columns of gauge readings",
    )
    parser.add_argument(
        "--inputs",
        type=parse_names,
        metavar="A,B",
        help="the columns of settings (default: detected)",
    )
    parser.add_argument(
        "--categories", type=parse_names, default=[], metavar="A,B", help="inputs to read as text"
    )


def add_specification_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a model from `burnish spray train`")
    parser.add_argument(
        "--thickness",
        type=parse_bounds,
        metavar="LOW:HIGH",
        help="thickness limits, in the table's unit",
    )
    parser.add_argument(
        "--ra", type=_parse_upper_bound, metavar="HIGH", help="maximum Ra, in the table's unit"
    )
    parser.add_argument(
        "--limit",
        action="append",
        type=_parse_limit,
        default=[],
        metavar="TARGET=LOW:HIGH",
        help="limits on any target; either bound may be omitted",
    )
    parser.add_argument(
        "--across", type=parse_names, default=[], metavar="X,Y", help="the plot's axes"
    )


def collect_limits(arguments: argparse.Namespace) -> Limits:
    shorthand_limits = [("thickness", arguments.thickness), ("ra", arguments.ra)]
    named_limits = [
        (name, bounds) for name, bounds in (*shorthand_limits, *arguments.limit) if bounds
    ]
    if len(dict(named_limits)) < len(named_limits):
        raise BurnishError("limits for a target are given twice. Give them once.")
    return dict(named_limits)


def parse_settings(inputs: Sequence[Input], pairs: Sequence[tuple[str, str]]) -> dict[str, Value]:
    columns = {column.name: column for column in inputs}
    settings: dict[str, Value] = {}
    for given_name, text in pairs:
        if (name := resolve_name(list(columns), given_name, "model's inputs")) in settings:
            raise BurnishError(f"{name} is given twice. Give it once.")
        try:
            settings[name] = text if columns[name].categories else _parse_finite(text)
        except ValueError:
            raise BurnishError(f'{name} is "{text}". Give a plain number, such as 1.5.') from None
    return settings


def parse_names(text: str) -> list[str]:
    """Parse comma-separated names. A name that contains a comma must be in double quotes."""
    cells = next(csv.reader([" ".join(text.split())], skipinitialspace=True), [])
    return [name.strip() for name in cells if name.strip()]


def parse_assignment(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.rpartition("="))
    if not (name and value):
        raise argparse.ArgumentTypeError(f'"{text}" is not NAME=VALUE')
    return name, value


def parse_bounds(text: str) -> Bounds:
    try:
        low, high = (_parse_finite(bound) if bound.strip() else None for bound in text.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError(f'"{text}" is not LOW:HIGH, such as 55:65') from None
    return low, high


def parse_factor(text: str) -> Input:
    name, values = parse_assignment(text)
    if ":" not in values:
        if not (categories := parse_names(values)):
            raise argparse.ArgumentTypeError(f'"{text}" names no category')
        return Input.from_values(name, categories)
    low, high = parse_bounds(values)
    if low is None or high is None or low >= high:
        raise argparse.ArgumentTypeError(f'"{values}" must be LOW:HIGH with LOW below HIGH')
    return Input.from_range(name, low, high)


def _parse_finite(text: str) -> float:
    if not abs(number := float(text)) < MAX_MAGNITUDE:
        raise ValueError(text)
    return number


def _parse_upper_bound(text: str) -> Bounds:
    return parse_bounds(text if ":" in text else f":{text}")


def _parse_limit(text: str) -> tuple[str, Bounds]:
    name, bounds_text = parse_assignment(text)
    return name, parse_bounds(bounds_text)
