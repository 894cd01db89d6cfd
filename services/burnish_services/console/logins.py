"""Login tokens. They persist across restarts, so that Stop never waits for a password."""

import hashlib
import logging
import secrets
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.messages.parts import PartStatus
from burnish.reasons import ReasonCode
from burnish.users.passwords import verify_password
from burnish.users.roles import Role
from burnish.users.store import User, UserStore
from burnish_services.console.permissions import get_required_role

# The time for which an expired login can still press Stop.
STOP_GRACE_PERIOD_S = 30 * 24 * 3600
MAX_LOGINS_PER_USER = 50
MAX_FAILURES_PER_MINUTE = 10

log = logging.getLogger("console")


class Login(NamedTuple):
    """An authenticated user, with their current role."""

    name: str
    role: Role
    is_expired: bool

    def has_role(self, role: Role | str) -> bool:
        return self.role.includes(role)

    def can_execute(self, action: str, status: PartStatus | None = None) -> bool:
        """Return whether the role allows the control `action`, on a part that has `status`."""
        return self.has_role(get_required_role(action, status))


class _StoredLogin(NamedTuple):
    """`salt` is that of the password which was entered. Setting a password always changes it."""

    name: str
    salt: str
    since: float


_FILE_SCHEMA = TypeAdapter(dict[str, _StoredLogin])


class LoginStore:
    """Stores each token's hash, and looks up its user in `users` at every request.

    A login expires after `expiry_hours`, and is invalid `STOP_GRACE_PERIOD_S` later.
    """

    def __init__(self, users: UserStore, state_directory: Path, expiry_hours: float) -> None:
        self.users, self._expiry_s = users, 3600 * expiry_hours
        self.lifetime_s = self._expiry_s + STOP_GRACE_PERIOD_S
        self._path = state_directory / "console-logins.json"
        self._lock = threading.Lock()
        self._failures: deque[tuple[str, float]] = deque(maxlen=1000)
        try:
            self._logins = _FILE_SCHEMA.validate_json(self._path.read_bytes())
        except OSError, ValueError:  # A missing or corrupt file only forces a new login.
            self._logins = {}

    def create_login(self, name: str, password: str, address: str) -> str:
        """Verify `password`, rate-limited per client `address`, and return a new token."""
        with self._lock:
            user, token = (
                self._authenticate_user(name, password, address),
                secrets.token_urlsafe(32),
            )
            now = time.time()
            own_keys = [key for key, login in self._logins.items() if login.name == user.name]
            retained = {
                key: login
                for key, login in self._logins.items()
                if key not in own_keys[: 1 - MAX_LOGINS_PER_USER]
                and now - login.since < self.lifetime_s
            }
            login = _StoredLogin(user.name, user.password.salt, now)
            self._save_logins(retained | {_hash_token(token): login})
        return token

    def revoke_login(self, token: str) -> None:
        with self._lock:
            if (revoked_key := _hash_token(token)) in self._logins:
                self._save_logins(
                    {key: login for key, login in self._logins.items() if key != revoked_key}
                )

    def find_login(self, token: str) -> Login | None:
        """Return None after a logout, a change of password, or the removal of the user."""
        if stored := self._logins.get(_hash_token(token)):
            with suppress(BurnishError):  # An unreadable users file authenticates nobody.
                user, age_s = self.users.find_user(stored.name), time.time() - stored.since
                if user and user.password.salt == stored.salt and age_s < self.lifetime_s:
                    return Login(user.name, user.role, age_s > self._expiry_s)
        return None

    def _authenticate_user(self, name: str, password: str, address: str) -> User:
        if problem := describe_login_problem(self.users):
            log.warning("%s", problem)  # It has paths, which an anonymous client must not see.
            raise BurnishError(
                "no user is set up, or the users file is unreadable. On the cell's computer, run "
                "`burnish user list`, and `burnish user add` if there is no user.",
                ReasonCode.INVALID_STATE,
            )
        window_start = time.monotonic() - 60
        failure_count = sum(
            source == address and failed_at > window_start for source, failed_at in self._failures
        )
        if failure_count >= MAX_FAILURES_PER_MINUTE:
            message = f"{failure_count} incorrect passwords within 60 s. Wait a minute, and retry."
            raise BurnishError(message, ReasonCode.BUSY)
        user = self.users.find_user(name)
        if verify_password(password, user.password if user else None) and user:
            return user
        self._failures.append((address, time.monotonic()))
        log.warning("failed login from %s", address)
        raise BurnishError("incorrect name or password", ReasonCode.LOGIN_FAILED)

    def _save_logins(self, logins: dict[str, _StoredLogin]) -> None:
        self._logins = logins
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(self._path) as file:
                file.write(_FILE_SCHEMA.dump_json(logins))
        except (OSError, BurnishError) as error:  # A full disk must not lock the operator out.
            log.warning("cannot save logins, so a restart will revoke them: %s", error)
            with suppress(OSError):  # Otherwise a restart would undo a logout.
                self._path.unlink()


def describe_login_problem(users: UserStore) -> str | None:
    """Return why nobody can log in, or None."""
    try:
        if users.list_users():
            return None
    except BurnishError as error:
        return f"nobody can log in: {error}"
    return (
        f"nobody can log in: {users.path} has no user. Named users replace the shared password. "
        "Run `burnish user add CELL NAME --role quality-engineer`."
    )


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
