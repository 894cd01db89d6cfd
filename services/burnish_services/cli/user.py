"""`burnish user`: manage the console's users. A running console applies each change at once."""

import argparse
import getpass
import sys

from burnish.config.cell import Cell, read_cell
from burnish.errors import BurnishError
from burnish.users.history import read_changes
from burnish.users.passwords import generate_password, hash_password
from burnish.users.roles import Role
from burnish.users.store import User, UserStore
from burnish_services.cli.cell_options import add_cell_argument, parse_user_name
from burnish_services.cli.output import enable_subcommands, print_rows, warn


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    handlers = {
        "add": add_user,
        "list": list_users,
        "role": change_role,
        "password": change_password,
        "remove": remove_user,
        "history": list_changes,
    }
    for action, handler in handlers.items():
        add_cell_argument(subparser := add_subcommand(action, handler))
        add_argument = subparser.add_argument
        if action not in ("list", "history"):
            add_argument("name", metavar="NAME", help="the user's name, which is recorded as `by`")
        if action in ("add", "role"):
            roles = [role.value for role in Role]
            add_argument("--role", required=True, choices=roles, help="the user's role")
        if action in ("add", "password"):
            add_argument(
                "--generate",
                action="store_true",
                help="print a random password (default: prompt for one, or read a line of stdin)",
            )


def add_user(arguments: argparse.Namespace) -> None:
    """Add a user, with a role and a password."""
    store = _open_store(arguments)
    name = store.validate_new_name(arguments.name)
    password = _read_password(arguments)
    user = store.add_user(name, Role(arguments.role), hash_password(password))
    _print_user(user, arguments, password if arguments.generate else None)


def list_users(arguments: argparse.Namespace) -> None:
    """List the users and their roles."""
    if not (users := _open_store(arguments).list_users()):
        warn("There are no users, so nobody can log in. Run `burnish user add`.")
    print_rows(({"name": user.name, "role": user.role} for user in users), arguments.json)


def change_role(arguments: argparse.Namespace) -> None:
    """Change a user's role. It also applies to their current logins."""
    user = _open_store(arguments).update_user(arguments.name, role=Role(arguments.role))
    _print_user(user, arguments)


def change_password(arguments: argparse.Namespace) -> None:
    """Set a user's password, and end their logins."""
    store = _open_store(arguments)
    name = store.require_user(arguments.name).name
    password = _read_password(arguments)
    user = store.update_user(name, password=hash_password(password))
    _print_user(user, arguments, password if arguments.generate else None)


def remove_user(arguments: argparse.Namespace) -> None:
    """Remove a user, and end their logins. Their records keep their name."""
    store = _open_store(arguments)
    user = store.remove_user(arguments.name)
    print_rows([{"name": user.name, "role": user.role, "removed": True}], arguments.json)
    if not store.list_users():
        warn("That was the last user, so nobody can log in, or press Stop in the console.")


def list_changes(arguments: argparse.Namespace) -> None:
    """List every change of users, roles and passwords, oldest first."""
    changes = read_changes(_open_store(arguments).history_path)
    print_rows((change.model_dump(mode="json") for change in changes), arguments.json)


def create_first_user(cell: Cell, name: str | None) -> None:
    """If `cell` has no user, add a quality engineer (default: the login name), and print it."""
    store = UserStore(cell.secrets)
    if store.list_users():
        return
    password = generate_password()
    name = parse_user_name(name or "")
    user = store.add_user(name, Role.QUALITY_ENGINEER, hash_password(password))
    print(f"Console user:      {user.name} ({user.role.label})")
    print(f"Console password:  {password} (shown once; `burnish user password` replaces it)")


def _open_store(arguments: argparse.Namespace) -> UserStore:
    return UserStore(read_cell(arguments.cell).secrets)


def _read_password(arguments: argparse.Namespace) -> str:
    """A password is never an argument, which other processes and the shell's history would see."""
    if arguments.generate:
        return generate_password()
    try:
        if not sys.stdin.isatty():
            if line := sys.stdin.readline():
                return line.removeprefix("\ufeff").rstrip("\r\n")
            raise EOFError
        password = getpass.getpass("Password: ")
        if password != getpass.getpass("Repeat the password: "):
            raise BurnishError("the two passwords differ, so nothing is changed")
    except EOFError as error:
        raise BurnishError("no password was entered. Enter one, or use --generate.") from error
    except UnicodeDecodeError as error:
        raise BurnishError(f"the password is not {error.encoding} text") from error
    return password


def _print_user(user: User, arguments: argparse.Namespace, password: str | None = None) -> None:
    row = {"name": user.name, "role": user.role} | ({"password": password} if password else {})
    print_rows([row], arguments.json)
