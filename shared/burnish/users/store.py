"""The users file, `users/users.json` in a cell's secrets directory."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from burnish.errors import BurnishError, format_list, format_validation_error
from burnish.files.atomic import write_atomically
from burnish.files.locking import lock_for_update
from burnish.files.paths import wrap_read_errors
from burnish.reasons import ReasonCode
from burnish.users.history import ChangeKind, UserChange, append_change
from burnish.users.passwords import PasswordHash
from burnish.users.roles import Role

MAX_NAME_LENGTH = 100


class User(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True):
    name: str
    role: Role
    password: PasswordHash


class _UsersFile(BaseModel, extra="forbid"):
    users: list[User]


class UserStore:
    """Reads the file at each call, so that a change applies to the next request.

    Names match in any letter case. The file has its own directory, because a container that mounts
    a single file does not see it replaced.
    """

    def __init__(self, secrets_directory: Path) -> None:
        self.path = secrets_directory / "users" / "users.json"
        self.history_path = self.path.with_name("history.jsonl")
        self._cache: tuple[bytes | None, dict[str, User]] = None, {}

    def list_users(self) -> list[User]:
        return [user for _, user in sorted(self._read_users().items())]

    def find_user(self, name: str) -> User | None:
        return self._read_users().get(_get_key(name))

    def require_user(self, name: str) -> User:
        if user := self.find_user(name):
            return user
        names = format_list([user.name for user in self.list_users()]) or "none"
        raise BurnishError(f"Unknown user {name!r}. Users: {names}")

    def validate_new_name(self, name: str) -> str:
        """Return `name` as it would be stored. Raise if it is invalid or in use."""
        name = " ".join(unicodedata.normalize("NFC", name).split())
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise BurnishError(
                f"the name {name!r:.60} must have 1 to {MAX_NAME_LENGTH} printable characters"
            )
        if existing := self.find_user(name):
            raise BurnishError(
                f"the user {existing.name!r} exists. Change it with `burnish user role` or "
                "`burnish user password`.",
                ReasonCode.DUPLICATE_ID,
            )
        return name

    def add_user(self, name: str, role: Role, password: PasswordHash) -> User:
        with self._edit_users() as users:
            user = User(name=self.validate_new_name(name), role=role, password=password)
            users[_get_key(name)] = user
            self._record_change(user, "added")
        return user

    def update_user(
        self, name: str, *, role: Role | None = None, password: PasswordHash | None = None
    ) -> User:
        with self._edit_users() as users:
            old = self.require_user(name)
            user = User(name=old.name, role=role or old.role, password=password or old.password)
            users[_get_key(name)] = user
            if user.role != old.role:
                self._record_change(user, "role")
            if password:
                self._record_change(user, "password")
        return user

    def remove_user(self, name: str) -> User:
        with self._edit_users() as users:
            user = users.pop(_get_key(self.require_user(name).name))
            self._record_change(user, "removed")
        return user

    def _record_change(self, user: User, change: ChangeKind) -> None:
        """Call it before the users file is written, so that no change is unrecorded."""
        append_change(self.history_path, UserChange(name=user.name, change=change, role=user.role))

    def _read_users(self) -> dict[str, User]:
        with wrap_read_errors(self.path):
            try:
                content = self.path.read_bytes()
            except FileNotFoundError:
                return {}
        cached_content, users = self._cache
        if content != cached_content:
            users = self._parse_users(content)
            self._cache = content, users
        return users

    def _parse_users(self, content: bytes) -> dict[str, User]:
        try:
            parsed = _UsersFile.model_validate_json(content.removeprefix(b"\xef\xbb\xbf")).users
        except ValidationError as error:
            problem = format_validation_error(error)
        else:
            if len(users := {_get_key(user.name): user for user in parsed}) == len(parsed):
                return users
            problem = "two users have the same name"
        raise BurnishError(
            f"{self.path}: {problem}. Correct the file, or delete it and add the users again.",
            ReasonCode.UNREADABLE_FILE,
        )

    @contextmanager
    def _edit_users(self) -> Iterator[dict[str, User]]:
        # Only the secrets directory is private, so that a container's user can read its mount.
        directory = self.path.parent
        directory.parent.mkdir(0o700, parents=True, exist_ok=True)
        directory.mkdir(exist_ok=True)
        directory.chmod(0o755)
        with lock_for_update(self.path):
            users = dict(self._read_users())
            yield users
            with write_atomically(self.path) as file:
                Path(file.name).chmod(0o644)
                file.write(_UsersFile(users=[*users.values()]).model_dump_json(indent=2).encode())


def _get_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
