"""A cell's cleaning trials for one material, stored as tables that `burnish laser` also reads."""

import math
from collections.abc import Sequence
from pathlib import Path

from burnish.cleaning.looks import MAX_TINT_FRACTION
from burnish.cleaning.trials import Trial, read_trials, write_trials
from burnish.config.cell import Cell
from burnish.config.cleaning import CleaningRecipe

# Coupon trials are never dropped: only they locate the damage threshold. The journal retains every
# pass.
MAX_STORED_PASSES = 2000
# A large part's passes are thinned, so that one part never outweighs a coupon.
MAX_PASSES_PER_PART = 64
_MIN_DAMAGED_COUNT = 4


def get_trials_path(cell: Cell, material: str, coupon: bool) -> Path:
    """Return the table's path. Simulated trials are separate, so a real laser never uses them.

    So are a scan head's, whose sweeps give another dose than a hatch with the same settings.
    """
    directory = cell.state / ("simulated-trials" if cell.simulated else "trials")
    if cell.scan_head:
        directory /= "scan-head"
    return directory / f"{material}.{'coupons' if coupon else 'passes'}.csv"


class TrialStore:
    def __init__(self, cell: Cell, recipe: CleaningRecipe) -> None:
        grades = cell.need("cleaning", cell.cleaning).grades
        self._is_coupon, self._scan_head = recipe.coupon, cell.scan_head
        self._path = get_trials_path(cell, recipe.material, recipe.coupon)
        other_path = get_trials_path(cell, recipe.material, not recipe.coupon)
        self._writable_trials, self._read_only_trials = (
            read_trials(path) if path.exists() else [] for path in (self._path, other_path)
        )
        if recipe.trials:
            self._read_only_trials += read_trials(recipe.trials, grades)

    @property
    def trials(self) -> list[Trial]:
        """The usable trials: with a scan head, only those at its sweep speed."""
        return self._select_usable(self._read_only_trials + self._writable_trials)

    @property
    def passes(self) -> list[Trial]:
        """The usable trials that ran on earlier parts. A coupon recipe has none."""
        return [] if self._is_coupon else self._select_usable(self._writable_trials)

    def add_trials(self, trials: Sequence[Trial]) -> None:
        """Store the trials of one part."""
        if not trials:
            return
        if self._is_coupon:
            self._writable_trials += trials
        else:
            self._writable_trials += _thin_trials(trials)
            del self._writable_trials[:-MAX_STORED_PASSES]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_trials(self._path, self._writable_trials)

    def _select_usable(self, trials: Sequence[Trial]) -> list[Trial]:
        head = self._scan_head
        return [
            trial
            for trial in trials
            if not head
            or math.isclose(trial.settings.speed_mm_s, head.sweep_speed_mm_s, rel_tol=1e-4)
        ]


def _thin_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Return at most MAX_PASSES_PER_PART of `trials`. Rare damage is never thinned out."""
    step = math.ceil(len(trials) / MAX_PASSES_PER_PART)
    damaged = [trial for trial in trials if trial.tinted[1] > MAX_TINT_FRACTION]
    undamaged = [trial for trial in trials if trial.tinted[1] <= MAX_TINT_FRACTION]
    retained = damaged[:: max(min(step, len(damaged) // _MIN_DAMAGED_COUNT), 1)] + undamaged[::step]
    return retained[:MAX_PASSES_PER_PART]
