"""The command reference, from the argument parsers."""

import argparse
from collections.abc import Iterator

from burnish_services.cli import COMMANDS, create_parser
from tools.reference.markdown import format_table, join_blocks

INTRODUCTION = """\
# Commands

Generated from the argument parsers by `make generated`.

A command prints a table, or with `--json` one JSON object a line. A refusal is an answer, and
exits 0. An unreadable input gets a one-line error, the other inputs are processed, and the exit
status is 1. Wrong usage exits 2. `BURNISH_DEBUG=1` shows tracebacks.
"""


def render_page() -> str:
    blocks = [INTRODUCTION]
    for name in COMMANDS:
        blocks += _render_command(name, _get_subparsers(create_parser(name))[name])
    return join_blocks(blocks)


def _get_subparsers(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    actions = (item for item in parser._actions if isinstance(item, argparse._SubParsersAction))
    return next((action.choices for action in actions), {})


def _render_command(name: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    if subparsers := _get_subparsers(parser):
        for subcommand, subparser in subparsers.items():
            yield from _render_command(f"{name} {subcommand}", subparser)
        return
    yield f"## {name}"
    description = " ".join((parser.description or "").split())
    yield description[:1].upper() + description[1:].removesuffix(".") + "."
    actions = [action for action in parser._actions if action.dest not in ("help", "json")]
    yield format_table(["Argument", "Meaning"], map(_format_argument, actions))


def _format_argument(action: argparse.Action) -> tuple[str, str]:
    metavar = " ".join(action.metavar) if isinstance(action.metavar, tuple) else action.metavar
    value = metavar or "|".join(map(str, action.choices or ())) or action.dest.upper()
    usage = " ".join([*action.option_strings[-1:], *([] if action.nargs == 0 else [value])])
    return f"`{usage}`", (action.help or "") % vars(action)
