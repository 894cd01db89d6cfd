"""Edits and copies recipes in the cell file, and preserves the rest of its text."""

import hashlib
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from burnish.config.cell import Cell, parse_cell
from burnish.errors import BurnishError, format_list
from burnish.files.atomic import write_atomically
from burnish.files.locking import lock_for_update
from burnish.files.paths import wrap_read_errors
from burnish.inspection.settings import SurfaceLimits
from burnish.messages.audit import RecipeChanged
from burnish.messages.base import generate_id
from burnish.reasons import ReasonCode
from burnish.records.recipe_limits import LimitField, LimitValue, parse_changes
from burnish.settings import Recipe
from burnish.storage.journal import Journal

MAX_REASON_LENGTH = 1000

_BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class RecipeEdit:
    """New `limits` for the recipe `name`, as text by key. With `copy_name`, they go in a copy.

    `revision` is that of the recipe which the person was shown.
    """

    name: str
    revision: str
    limits: Mapping[str, str]
    copy_name: str | None = None

    @property
    def target_name(self) -> str:
        return self.name if self.copy_name is None else self.copy_name


@dataclass(frozen=True)
class RecipeDraft:
    """A validated edit. `content` is the new cell file, and `cell` its settings."""

    old: Recipe
    new: Recipe
    changes: dict[LimitField, LimitValue]
    content: bytes
    cell: Cell


class CellFile:
    """A snapshot of the cell file at `path`. An invalid file raises `BurnishError`."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()  # A symbolic link must not be replaced.
        self.content = _read_content(self.path)
        self.cell = parse_cell(self.content, self.path)
        self._text = self.content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
        self._settings = tomllib.loads(self._text)

    @property
    def is_writable(self) -> bool:
        return os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)

    def get_recipe(self, name: str) -> Recipe:
        if recipe := self.cell.recipes.get(name):
            return recipe
        known_names = format_list([*self.cell.recipes]) or "none"
        message = f"Unknown recipe {name[:100]!r}. Recipes: {known_names}."
        raise BurnishError(message, ReasonCode.UNKNOWN_RECIPE)

    def get_revision(self, name: str) -> str:
        """Return a hash of one recipe's settings. Edits elsewhere in the file do not change it."""
        return hashlib.sha256(self.get_recipe(name).model_dump_json().encode()).hexdigest()[:16]

    def create_draft(self, edit: RecipeEdit) -> RecipeDraft:
        """Apply `edit` in memory. Raise `BurnishError` if it is stale or its result is invalid."""
        old = self.get_recipe(edit.name)
        if edit.revision != self.get_revision(edit.name):
            raise BurnishError(
                f"the recipe {edit.name} has changed since this page was opened, so this edit is "
                "not applied. Reload the page, and check the new limits.",
                ReasonCode.STALE_COMMAND,
            )
        if edit.copy_name is not None:
            self._validate_copy_name(edit.copy_name)
        changes = parse_changes(old, edit.limits)
        content = self._encode_text(self._render_text(edit, changes))
        try:
            cell = parse_cell(content, self.path)
        except BurnishError as error:
            raise BurnishError(str(error).removeprefix(f"{self.path}: ")) from error
        new = cell.recipes[edit.target_name]
        for field, value in changes.items():
            if field.get_value(new) != value:
                raise _create_override_error(f"{edit.name}.{field.key}")
        # Without a limit, the editor offers only Ra, so it could not restore another parameter's.
        before, after = (SurfaceLimits.from_recipe(recipe).parameter for recipe in (old, new))
        if before not in (None, "Ra") and after is None:
            raise BurnishError(
                f"this removes the recipe's only limit on {before}, which could not be entered "
                "here again. Keep a minimum or a maximum, or edit the cell file."
            )
        return RecipeDraft(old, new, changes, content, cell)

    def _validate_copy_name(self, name: str) -> None:
        if not re.fullmatch("[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
            raise BurnishError(
                f"the name {name!r:.60} must have 1 to 40 letters (A to Z), digits, - or _, and "
                "begin with a letter or a digit"
            )
        for existing in self.cell.recipes:
            if existing.casefold() == name.casefold():
                message = f"the recipe {existing} exists. Choose another name."
                raise BurnishError(message, ReasonCode.DUPLICATE_ID)

    def _render_text(self, edit: RecipeEdit, changes: Mapping[LimitField, LimitValue]) -> str:
        """Edit with tomlkit, and verify with tomllib that exactly the intended values changed."""
        expected = deepcopy(self._settings)
        try:
            table = deepcopy(expected["recipes"][edit.name])
            _apply_changes(table, changes)
        except KeyError as error:
            raise _create_override_error(edit.name) from error
        if edit.copy_name is not None:
            table.pop("number", None)  # A PLC's recipe number must stay unique.
        expected["recipes"][edit.target_name] = table
        with suppress(TOMLKitError, ValueError):
            document: Any = tomlkit.parse(self._text)
            if edit.copy_name is None:
                text = _edit_document(document, edit.name, changes)
            elif isinstance(document["recipes"], InlineTable):
                document["recipes"][edit.copy_name] = table
                text = tomlkit.dumps(document)
            else:  # Appending cannot separate a comment from the table that it describes.
                copy_text = tomlkit.dumps({"recipes": {edit.copy_name: table}})
                text = f"{self._text.removesuffix('\n')}\n\n{copy_text}"
            if tomllib.loads(text) == expected:
                return text
        raise BurnishError(
            f"the layout of recipes.{edit.name} in {self.path.name} cannot be edited safely. "
            f"Write it as one [recipes.{edit.name}] table."
        )

    def _encode_text(self, text: str) -> bytes:
        """Restore the file's line endings and byte order mark."""
        prefix = _BYTE_ORDER_MARK * self.content.startswith(_BYTE_ORDER_MARK.encode())
        return (prefix + text.replace("\n", "\r\n" if b"\r\n" in self.content else "\n")).encode()


def save_recipe(path: Path, edit: RecipeEdit, *, by: str, reason: str) -> RecipeChanged:
    """Record `edit` in the journal, then replace the cell file at `path` atomically.

    The edit applies to the file's current text, so it preserves concurrent edits of other recipes
    and sections. On `BurnishError`, the file is unchanged.
    """
    if not 0 < len(reason := reason.strip()) <= MAX_REASON_LENGTH:
        raise BurnishError(
            f"reason must have 1 to {MAX_REASON_LENGTH} characters, not {len(reason)}"
        )
    with lock_for_update(path.resolve()):
        current = CellFile(path)
        draft = current.create_draft(edit)
        if not draft.changes and edit.copy_name is None:
            raise BurnishError("no limit differs from the current recipe")
        if not current.is_writable:
            raise BurnishError(
                f"{path.name} or its directory is read-only for the console, so nothing is saved",
                ReasonCode.STORAGE_FAULT,
            )
        record = RecipeChanged(
            recipe=edit.target_name,
            copied_from=None if edit.copy_name is None else edit.name,
            changes=[
                {"key": field.key, "old": field.get_value(draft.old), "new": value}
                for field, value in draft.changes.items()
            ],
            by=by,
            reason=reason,
            simulated=current.cell.simulated,
        )
        with _open_journal(current.cell) as journal:
            journal.commit([record])
            try:
                _replace_content(current, draft.content)
            except BurnishError:
                cancellation = {"id": generate_id(), "cancels": record.id, "changes": []}
                journal.commit([record.model_copy(update=cancellation)])
                raise
    return record


def _open_journal(cell: Cell) -> Journal:
    try:
        return Journal(cell.state, writable=True)
    except (BurnishError, OSError) as error:
        message = f"the change cannot be recorded in the journal, so nothing is saved: {error}"
        raise BurnishError(message, ReasonCode.STORAGE_FAULT) from error


def _replace_content(current: CellFile, content: bytes) -> None:
    with write_atomically(current.path) as file:
        metadata = current.path.stat()
        for user_id in -1, metadata.st_uid:  # Only root may keep another user's ownership.
            with suppress(OSError):
                os.fchown(file.fileno(), user_id, metadata.st_gid)
        os.fchmod(file.fileno(), metadata.st_mode & 0o777)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        # A text editor takes no lock, so compare after the slow sync, just before the rename.
        if _read_content(current.path) != current.content:
            raise BurnishError(
                f"{current.path.name} was edited during the save, so nothing is saved. Try again.",
                ReasonCode.STALE_COMMAND,
            )


def _apply_changes(recipe_table: Any, changes: Mapping[LimitField, LimitValue]) -> None:
    """Set each key in a dict or a tomlkit table, or delete it if its value is None."""
    for field, value in changes.items():
        table, key = recipe_table, field.path[-1]
        for parent_key in field.path[:-1]:
            table = table[parent_key]
        if value is None:
            del table[key]
        else:
            is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
            table[key] = int(value) if is_whole else value


def _edit_document(document: Any, name: str, changes: Mapping[LimitField, LimitValue]) -> str:
    """Return the edited text. A deleted line that has a comment is commented out instead."""
    # Deletions come last, because tomlkit drops a table of dotted keys once it is empty.
    deletions = {field: None for field, value in changes.items() if value is None}
    updates = {field: value for field, value in changes.items() if field not in deletions}
    _apply_changes(document["recipes"][name], updates)
    old_lines = tomlkit.dumps(document).split("\n")
    _apply_changes(document["recipes"][name], deletions)
    new_lines, lines = tomlkit.dumps(document).split("\n"), []
    matcher = SequenceMatcher(None, old_lines, new_lines, autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        replacement = new_lines[new_start:new_end]
        lines += replacement
        for line in old_lines[old_start:old_end]:
            if "#" in line and line[line.index("#") :] not in "\n".join(replacement):
                lines.append(f"# {line}")
    return "\n".join(lines)


def _read_content(path: Path) -> bytes:
    with wrap_read_errors(path):
        return path.read_bytes()


def _create_override_error(key: str) -> BurnishError:
    return BurnishError(
        f"recipes.{key} is set by BURNISH_SETTINGS, which overrides the cell file",
        ReasonCode.INVALID_STATE,
    )
