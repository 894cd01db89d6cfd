"""Drift monitoring on gauge residuals and image statistics. It runs inside the recorder."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from burnish.config.cell import Cell
from burnish.messages.audit import DriftChecked, GaugeRead
from burnish.messages.base import Result
from burnish.messages.drift import DriftState, DriftWarning
from burnish.messages.roughness import RoughnessMeasured
from burnish.parts.labels import parse_label
from burnish.parts.measurements import Fields
from burnish.records.image_drift import ImageStream, ImageWindow, get_image_stream
from burnish.records.residual_tests import detect_gauge_drift
from burnish.records.slots import get_active_hashes
from burnish.storage.archive_file import ArchiveError
from burnish.storage.journal import Journal
from burnish.storage.queries import drop_superseded, parse_results, read_latest, read_preceding

_REPEAT_INTERVAL_S = 300
_HISTORY_LENGTH = 2000

CheckKey = tuple[str | None, ...]  # Check, quantity or camera, model, recipe.


def read_latest_checks(journal: Journal) -> dict[CheckKey, DriftChecked]:
    """Return the last finding of each check, the most recent last."""
    checks = parse_results(DriftChecked, (entry.fields for entry in journal.list_states("drift")))
    return {_get_key(check): check for check in checks}


def read_warnings_for(journal: Journal, result: Fields) -> list[str]:
    """Return the warnings that were active for a result's model when it was recorded."""
    newest = read_preceding(journal, result, "drift", _HISTORY_LENGTH)
    checks = {_get_key(check): check for check in parse_results(DriftChecked, reversed(newest))}
    return [c.summary for c in checks.values() if c.drifting and c.model == result.get("model")]


def compute_gauge_checks(cell: Cell, journal: Journal) -> Iterator[DriftChecked]:
    """Yield a residual check for each active model and each gauged quantity."""
    series: defaultdict[tuple[str, str], dict[str | None, GaugeRead]] = defaultdict(dict)
    in_use = get_active_hashes(cell)
    for reading in drop_superseded(read_latest(journal, GaugeRead, _HISTORY_LENGTH)):
        if reading.model in in_use and reading.predicted is not None:
            # Readings of one part are correlated, so each part counts once.
            series[reading.model, reading.quantity][reading.part] = reading
    for (model, quantity), by_part in series.items():
        readings = list(by_part.values())[-cell.drift.readings :]
        inside_count = sum(bool(reading.inside) for reading in readings)
        finding = detect_gauge_drift(readings)
        name = parse_label(quantity).name
        yield DriftChecked(
            check="gauge",
            watched=quantity,
            model=model,
            drifting=bool(finding),
            value=100 * inside_count / len(readings),
            summary=f"{name}: {finding}. Check the gauge, then run `burnish model retrain`."
            if finding
            else f"{name}: {inside_count} of the last {len(readings)} readings were "
            "inside their prediction intervals.",
        )


class DriftMonitor:
    """Records each check when its finding changes, and otherwise at most every five minutes."""

    def __init__(self, cell: Cell, journal: Journal) -> None:
        self._cell, self._journal = cell, journal
        self._checks = read_latest_checks(journal)
        self._recorded_at: dict[CheckKey, float] = {}
        self._windows: dict[ImageStream, ImageWindow] = {}
        self._last_rows: list[int] | None = None
        # A cell that restarts more often than a window fills would otherwise never be checked.
        limit, newest = max(_HISTORY_LENGTH, cell.drift.pictures), []
        with suppress(ArchiveError):  # The windows start with the results after a damaged archive.
            for entry in journal.iter_entries(kind="roughness", newest_first=True, limit=limit):
                newest.append(entry.fields)
        for result in parse_results(RoughnessMeasured, reversed(newest)):
            self._add_image(result)

    @property
    def warnings(self) -> list[str]:
        return [check.summary for check in self._checks.values() if check.drifting]

    def get_state(self) -> DriftState:
        """Return the active warnings.

        An image warning covers all of its camera's recipes until another recipe's window is clear.
        """
        newest = {_get_key(check)[:3]: check for check in self._checks.values()}
        return DriftState(
            warnings=tuple(
                DriftWarning(
                    model=check.model,
                    camera=None if check.check == "gauge" else check.watched,
                    recipe=None if newest[_get_key(check)[:3]] is check else check.recipe,
                    summary=check.summary,
                )
                for check in self._checks.values()
                if check.drifting
            )
        )

    def process_results(self, results: Iterable[Result]) -> list[Result]:
        """Update the checks with `results`, and return the records to commit.

        Also call it with no results, to detect readings that a command wrote to the journal.
        """
        stream_count = len(self._windows)
        records: list[Result] = []
        for result in results:
            if stream := self._add_image(result):
                records += self._update_checks(self._evaluate_window(stream))
        rows = [
            entry.row
            for kind in ("gauge", "withdrawal", "model", "settings")
            for entry in self._journal.iter_entries(kind=kind, newest_first=True, limit=1)
        ]
        if rows != self._last_rows or len(self._windows) > stream_count:
            self._last_rows = rows
            records += self._update_checks(compute_gauge_checks(self._cell, self._journal))
            records += self._update_checks(self._clear_retired())
        return records

    def _add_image(self, result: Result) -> ImageStream | None:
        if result.dry_run:
            return None  # A gauge study repeats a few parts, which are no sample of production.
        if stream := get_image_stream(result):
            if stream not in self._windows:
                self._windows[stream] = ImageWindow(self._cell, stream)
            self._windows[stream].add_result(result)
        return stream

    def _evaluate_window(self, stream: ImageStream) -> Iterator[DriftChecked]:
        return self._windows[stream].evaluate_checks(
            lambda check: self._checks.get((check, *stream))
        )

    def _clear_retired(self) -> Iterator[DriftChecked]:
        in_use = get_active_hashes(self._cell)
        for check in self._checks.values():
            if check.drifting and check.model not in in_use:
                identity = check.model_dump(
                    include={"check", "watched", "model", "recipe", "baseline"}
                )
                yield DriftChecked(
                    **identity, drifting=False, summary="The model is no longer active."
                )

    def _update_checks(self, checks: Iterable[DriftChecked]) -> list[DriftChecked]:
        """Make `checks` current, and return those that are due for the journal."""
        records = []
        for check in list(checks):
            is_due = self._is_due(check)
            self._checks.pop(_get_key(check), None)
            self._checks[_get_key(check)] = check
            if is_due:
                self._recorded_at[_get_key(check)] = time.monotonic()
                update = {"active": len(self.warnings), "simulated": self._cell.simulated}
                records.append(check.model_copy(update=update))
        return records

    def _is_due(self, check: DriftChecked) -> bool:
        last = self._checks.get(_get_key(check))
        if last is None or last.drifting != check.drifting:
            return True
        if check.check == "gauge":
            return last.summary != check.summary
        return (
            time.monotonic() - self._recorded_at.get(_get_key(check), -_REPEAT_INTERVAL_S)
            >= _REPEAT_INTERVAL_S
        )


def _get_key(check: DriftChecked) -> CheckKey:
    return check.check, check.watched, check.model, check.recipe
