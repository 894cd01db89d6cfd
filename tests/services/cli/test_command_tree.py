"""Commands, subcommands and options are a released interface, pinned in `command_tree.txt`."""

import argparse
import subprocess
import sys
from pathlib import Path

import pytest

from burnish_services.cli import COMMANDS, create_parser


def iter_tree_lines(parser):
    """Yield the name of `parser`, then its arguments, then those of its subcommands."""
    yield parser.prog
    subparsers = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            subparsers += action.choices.values()
        elif not isinstance(action, argparse._HelpAction):
            yield f"    {describe_argument(action)}"
    for subparser in sorted(subparsers, key=lambda subparser: subparser.prog):
        yield from iter_tree_lines(subparser)


def describe_argument(action):
    properties = {
        "nargs": action.nargs,
        "required": True if action.required and action.option_strings else None,
        "choices": action.choices and sorted(action.choices),
        "default": action.default,
    }
    name = ", ".join(action.option_strings) or action.metavar or action.dest
    details = (f"{key}={value}" for key, value in properties.items() if value is not None)
    return " ".join([name, *details])


def get_command_parser(name):
    return create_parser(name)._subparsers._group_actions[0].choices[name]


def iter_qualified_lines(lines):
    """Pair each line with the command that it belongs to."""
    for line in lines:
        if not line.startswith(" "):
            command = line
        yield command, line


def test_pinned_commands_and_options_are_unchanged():
    lines = [line for name in COMMANDS for line in iter_tree_lines(get_command_parser(name))]
    pinned_lines = Path(__file__).with_name("command_tree.txt").read_text("utf-8").splitlines()
    assert set(iter_qualified_lines(pinned_lines)) - set(iter_qualified_lines(lines)) == set()


@pytest.mark.integration
def test_help_imports_no_command_module():
    command = [sys.executable, "-X", "importtime", "-m", "burnish_services", "--help"]
    process = subprocess.run(command, check=True, capture_output=True, text=True)
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "burnish_services.cli" in modules
    assert not modules & {"numpy", "pydantic", "burnish_services.cli.output"}
