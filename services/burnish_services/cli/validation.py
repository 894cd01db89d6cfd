"""Validation of command-line arguments, shared by all commands."""

import argparse
import math
from collections.abc import Callable, Iterable
from pathlib import Path

from burnish.errors import BurnishError


def create_number_parser(
    is_valid: Callable[[float], bool], expected: str
) -> Callable[[str], float]:
    """Return an argparse type for a finite number that satisfies `is_valid`.

    The error message is "ARGUMENT is not `expected`".
    """

    def parse_number(argument: str) -> float:
        try:
            value = float(argument)
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and is_valid(value)):
            raise argparse.ArgumentTypeError(f"{argument} is not {expected}")
        return value

    return parse_number


parse_positive = create_number_parser(lambda value: value > 0, "a number above zero")


def parse_fraction(argument: str) -> float:
    """Parse a fraction strictly between 0 and 1, written as `0.08` or `8%`."""
    scale = 100 if argument.endswith("%") else 1
    parse_number = create_number_parser(
        lambda value: 0 < value < scale, "a fraction, such as 8% or 0.08"
    )
    return parse_number(argument.removesuffix("%")) / scale


def require_suffix(output_path: Path, *suffixes: str) -> Path:
    """Raise unless the path has one of `suffixes`, so that `--csv *.png` overwrites no image."""
    if output_path.suffix.lower() not in suffixes:
        raise BurnishError(f"{output_path}: name a file that ends in {suffixes[0]}")
    return output_path


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str]) -> None:
    """Raise if an output is unwritable, or is an input or another output. Call it before work."""
    output_paths = list(filter(None, outputs))
    input_paths = list(map(Path, inputs))
    for index, output_path in enumerate(output_paths):
        if output_path.is_dir() or not output_path.parent.is_dir():
            raise BurnishError(
                f"{output_path}: cannot be written. Name a file in an existing directory."
            )
        if output_path.exists() and any(
            input_path.exists() and output_path.samefile(input_path) for input_path in input_paths
        ):
            raise BurnishError(f"{output_path}: this would overwrite an input. Name another file.")
        if output_path.resolve() in (earlier.resolve() for earlier in output_paths[:index]):
            raise BurnishError(
                f"{output_path}: one output would overwrite another. Name two files."
            )
