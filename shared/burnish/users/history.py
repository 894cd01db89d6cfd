"""The append-only log of changes to users, as JSON Lines."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from burnish.errors import BurnishError
from burnish.files.paths import wrap_read_errors
from burnish.reasons import ReasonCode
from burnish.users.account import get_account_name
from burnish.users.roles import Role

ChangeKind = Literal["added", "role", "password", "removed"]


class UserChange(BaseModel):
    """`role` is that of `name` after the change, or at removal. `by` is a system account."""

    time: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    name: str
    change: ChangeKind
    role: Role
    by: str = Field(default_factory=get_account_name)


def append_change(path: Path, change: UserChange) -> None:
    try:
        with path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            is_truncated = file.read(1) not in (b"", b"\n")  # By a power failure.
            file.write(b"\n" * is_truncated + change.model_dump_json().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        message = f"cannot append to {path}, so no user is changed: {error.strerror}"
        raise BurnishError(message, ReasonCode.STORAGE_FAULT) from error


def read_changes(path: Path) -> list[UserChange]:
    """Return the changes, oldest first. A truncated line's change was never applied."""
    changes: list[UserChange] = []
    with wrap_read_errors(path):
        for line in path.read_bytes().splitlines() if path.exists() else []:
            with suppress(ValidationError):
                changes.append(UserChange.model_validate_json(line))
    return changes
