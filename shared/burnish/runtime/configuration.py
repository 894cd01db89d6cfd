"""Tracks a service's active configuration and any pending edit of the cell file."""

import threading
from pathlib import Path

from burnish.config.cell import Cell, CellSource, read_cell
from burnish.config.version import get_versioned_files, read_configuration
from burnish.errors import BurnishError
from burnish.files.signature import FileSignature, read_signature
from burnish.reasons import Reason, ReasonCode

CONFIGURATION_CHANGED = Reason(
    ReasonCode.CONFIGURATION_CHANGED,
    "The cell file, a model or a calibration changed during the run. Run the part again.",
)


class ConfigurationTracker:
    """Detects changes of the cell file, models and calibrations. Thread-safe.

    Services load a replaced model or calibration with their next input, so `active` follows those
    files immediately. A valid edit of the cell file is `pending` until `activate_cell`; an invalid
    one sets `error`.
    """

    def __init__(self, cell: Cell) -> None:
        self.pending: Cell | None = None
        self.error: Reason | None = None
        self._lock = threading.Lock()
        self._source = cell.source
        self._set_active_cell(cell)

    @property
    def version(self) -> str:
        return self.active.version

    def is_stale(self) -> bool:
        """Return whether any tracked file has changed. It costs one `stat` per file."""
        return self._is_source_stale() or self._has_stale_files()

    def reload_files(self) -> None:
        """Read whichever files have changed."""
        with self._lock:
            if self._has_stale_files():
                self._set_active_cell(self._cell)
            if self._is_source_stale():
                self._read_source()

    def activate_cell(self, cell: Cell) -> None:
        """Make `cell`, which was `pending`, the active configuration."""
        with self._lock:
            self._set_active_cell(cell)
            if self.pending is cell:
                self.pending = None

    def find_block(self, version: str | None) -> Reason | None:
        """Return why a run that started under `version` cannot pass, or None."""
        return self.error or (None if version in (None, self.version) else CONFIGURATION_CHANGED)

    def _set_active_cell(self, cell: Cell) -> None:
        # Signatures come first, so that a write during hashing is noticed at the next reload.
        signatures = {path: read_signature(path) for path in get_versioned_files(cell).values()}
        self._cell, self.active = cell, read_configuration(cell)
        self._signatures: dict[Path, FileSignature] = signatures

    def _has_stale_files(self) -> bool:
        return any(
            read_signature(path) != signature for path, signature in self._signatures.items()
        )

    def _is_source_stale(self) -> bool:
        source = self._source
        return source is not None and read_signature(source.path) != source.signature

    def _read_source(self) -> None:
        assert self._source
        source = CellSource(self._source.path, read_signature(self._source.path))
        try:
            cell = read_cell(source.path)
        except BurnishError as error:
            message = f"The edited cell file is invalid, so no part can pass: {error}"
            self.pending, self.error = None, Reason(ReasonCode.CONFIGURATION_INVALID, message)
        else:
            self.pending, self.error = (
                cell if list_changed_sections(self._cell, cell) else None,
                None,
            )
        self._source = source


def list_changed_sections(old: Cell, new: Cell) -> set[str]:
    """Return the top-level keys of the cell file whose values differ."""
    return {name for name in Cell.model_fields if getattr(old, name) != getattr(new, name)}
