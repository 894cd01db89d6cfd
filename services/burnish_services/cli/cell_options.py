"""Arguments shared by the commands that act on a cell."""

import argparse
from pathlib import Path

from burnish.users.account import get_account_name

DEFAULT_CELL = Path("cell.toml")


def add_cell_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cell",
        nargs="?",
        type=Path,
        default=DEFAULT_CELL,
        metavar="CELL",
        help=f"the cell file (default: {DEFAULT_CELL})",
    )


def split_cell_operand(operands: list[str]) -> tuple[Path, list[str]]:
    """Return the cell file, which is the first operand if that ends in `.toml`, and the rest."""
    if operands and operands[0].endswith(".toml"):
        return Path(operands[0]), operands[1:]
    return DEFAULT_CELL, operands


def add_by_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        type=parse_user_name,
        default="",
        metavar="NAME",
        help="the person to record as responsible (default: the login name)",
    )


def parse_user_name(argument: str) -> str:
    """Accept any value, so that an invalid name can never delay a stop command."""
    return argument.strip()[:200] or get_account_name()
