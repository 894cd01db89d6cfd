"""The options that define how an instrument's file is evaluated."""

import argparse
from typing import get_args

from burnish.topography.measurand import Direction, Form, Measurand, Standard
from burnish_services.cli.validation import create_number_parser, parse_positive

parse_non_negative = create_number_parser(lambda value: value >= 0, "0 or a positive number")


def get_stated_settings(arguments: argparse.Namespace) -> Measurand:
    """Return the values of the options that `add_filter_arguments` adds."""
    names = Measurand.model_fields.keys() - {"parameter"}
    return Measurand(**{name: getattr(arguments, name) for name in names})


def add_filter_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that define how an instrument's file is evaluated."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--cutoff-mm",
        type=parse_positive,
        metavar="X",
        help="the Gaussian filter's cut-off λc (default for an instrument file: its own, or 0.8, "
        "or a longer one for a coarse profile)",
    )
    group.add_argument(
        "--no-filter", dest="cutoff_mm", action="store_const", const=0.0, help="apply no λc filter"
    )
    parser.add_argument(
        "--short-cutoff-um",
        type=parse_non_negative,
        metavar="X",
        help="the cut-off λs, or 0 for none (default: a profile's standard one for λc)",
    )
    parser.add_argument(
        "--form", choices=get_args(Form), help="the least-squares form to remove (linear)"
    )
    parser.add_argument(
        "--standard",
        choices=get_args(Standard),
        help="the definition of the profile parameters (default: the file's, or iso21920)",
    )
    parser.add_argument(
        "--direction",
        choices=get_args(Direction),
        help="evaluate a map as profiles along this axis; `across` is the one with the higher Ra",
    )
