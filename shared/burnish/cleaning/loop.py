"""Closed-loop cleaning: scan, clean pilot tiles, clean the rest, rescan, and repeat."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.choosing import MIN_TRIAL_COUNT, Choice, Chooser, Goal
from burnish.cleaning.looks import RustFeatures, TileView
from burnish.cleaning.outcome_model import OutcomeModel
from burnish.cleaning.parameters import ParameterBounds, PassParameters
from burnish.cleaning.presence import EmptyTable, TileBlocks, check_table_hidden, check_table_rust
from burnish.cleaning.runs import Patch, join_patches
from burnish.cleaning.settings import DEFAULT_PILOT_COUNT
from burnish.cleaning.tiles import Rectangle
from burnish.cleaning.trials import Trial
from burnish.errors import BurnishError
from burnish.reasons import Reason

_MIN_PATCHES_PER_PILOT = 6


@dataclass
class Tile:
    """One tile's history: a view before the first pass, and one after each exposure.

    Tiles with the same `patch`, a track and a column, are always swept together. `shape` is the
    graded part of `area`, or None for all of it.
    """

    number: int
    area: Rectangle
    patch: tuple[int, int] | None = None
    shape: BaseGeometry | None = None
    is_reachable: bool = True  # Whether the beam reaches all of it.
    edge_band_fraction: float = 0.0  # The ungraded edge band, relative to the graded area.
    views: list[TileView] = field(default_factory=list)
    passes: list[Choice] = field(default_factory=list)
    first_pass_view: TileView | None = None
    refusal: Reason | None = None  # Why no pass could be run.
    judged_fraction: float = 1.0  # Of each side's length, centred.

    @property
    def judged_area(self) -> Rectangle:
        width_mm, height_mm = (self.judged_fraction * side for side in self.area.size_mm)
        return Rectangle.from_centre(self.area.centre_mm, (width_mm, height_mm))

    @property
    def box(self) -> shapely.Polygon:
        x, y, width, height = self.area
        return shapely.box(x, y, x + width, y + height)

    @property
    def graded_mm2(self) -> float:
        return self.area.width_mm * self.area.height_mm if self.shape is None else self.shape.area


class Run(NamedTuple):
    """Adjacent tiles that are swept together. Each tile has its own prediction in `choices`."""

    tiles: list[Tile]
    settings: PassParameters
    choices: list[Choice]

    @property
    def pass_index(self) -> int:
        """The number of earlier passes, which selects the hatch's direction and offset."""
        return max(len(tile.passes) for tile in self.tiles)

    def record_passes(self) -> None:
        for tile, choice in zip(self.tiles, self.choices, strict=True):
            tile.passes.append(choice)


class Bench(Protocol):
    """A camera and a laser over a part: a real cell, or the simulator's plate."""

    def view_table(self, tile: Tile) -> EmptyTable:
        """Photograph the empty table, cropped as `tile` is."""

    def view_tiles(self, tiles: Sequence[Tile]) -> list[TileView]:
        """Photograph and judge `tiles`, under a verified station calibration."""

    def estimate_overhead_s(self, settings: PassParameters) -> float:
        """Return the time that one more run with `settings` costs."""

    def report_forecast(self, runs: Sequence[Run]) -> None:
        """Restate the time left from `runs`, the first passes as planned before the pilots."""

    def sweep_runs(self, runs: Sequence[Run], is_pilot: bool = False) -> list[Tile]:
        """Sweep `runs`, recording their passes, and return every tile that was exposed."""


def clean_tiles(
    bench: Bench,
    tiles: Sequence[Tile],
    create_chooser: Callable[[Sequence[Trial]], Chooser],
    max_rust_fraction: float,
    max_pass_count: int,
    pilot_count: int = DEFAULT_PILOT_COUNT,
    first_spacing_limit_mm: float = np.inf,
) -> Iterator[Trial]:
    """Clean `tiles` to `max_rust_fraction`, and yield each pass with its measured outcome.

    `create_chooser` is called before each round, with this part's trials so far. Up to
    `pilot_count` patches get a round of their own first. A round sweeps all its tiles before it
    captures any, so a swapped mount needs two tool changes per round. A tile's first pass has a
    spacing below `first_spacing_limit_mm`.
    """
    _scan_tiles(bench, tiles)
    part_trials: list[Trial] = []

    def list_failing() -> list[Tile]:
        return [
            tile
            for tile in tiles
            if tile.views[-1].needs_cleaning(max_rust_fraction)
            and len(tile.passes) < max_pass_count
        ]

    def plan_runs(selected: Sequence[Tile]) -> list[Run]:
        def get_limit_mm(tile: Tile) -> float:
            if not tile.passes:
                return first_spacing_limit_mm
            # Some of an unreachable tile gets only the spot's rim, which needs the full dose.
            limit_mm = np.inf if tile.is_reachable else first_spacing_limit_mm
            return min(limit_mm, _get_repeat_spacing_limit(tile, max_rust_fraction))

        return _plan_runs(bench, selected, create_chooser(part_trials), get_limit_mm)

    def run_round(selected: Sequence[Tile], is_pilot: bool = False) -> list[Trial]:
        part_trials.extend(trials := _run_round(bench, plan_runs(selected), is_pilot))
        return trials

    if pilots := select_pilots(list_failing(), pilot_count):
        bench.report_forecast(plan_runs(list_failing()))
        yield from run_round(pilots, is_pilot=True)
    for _ in range(max_pass_count):
        if failing := list_failing():
            yield from run_round(failing)


def count_pilots(patch_count: int, max_count: int) -> int:
    """Return how many of `patch_count` patches are pilots. A small part has none."""
    count = min(max_count, patch_count // _MIN_PATCHES_PER_PILOT)
    return count if count >= min(max_count, 2) else 0


def select_pilots(tiles: Sequence[Tile], max_count: int) -> list[Tile]:
    """Return the tiles of patches at evenly spaced quantiles of darkness, up to the darkest."""
    patches = group_by_patch(tiles)
    count = count_pilots(len(patches), max_count)
    candidates = [patch for patch in patches.values() if all(tile.is_reachable for tile in patch)]
    candidates.sort(key=lambda patch: max(_get_features(tile).darkness for tile in patch))
    quantiles = np.arange(1, count + 1) / max(count, 1)
    indices = np.unique(np.rint(quantiles * (len(candidates) - 1)).astype(int))
    return [tile for index in indices if candidates for tile in candidates[index]]


def group_by_patch(tiles: Sequence[Tile]) -> dict[tuple[int, int], list[Tile]]:
    """Return `tiles` by track and column. A tile without a `patch` is a track of its own."""
    patches: dict[tuple[int, int], list[Tile]] = {}
    for tile in tiles:
        patches.setdefault(tile.patch or (tile.number, 0), []).append(tile)
    return patches


def _get_features(tile: Tile) -> RustFeatures:
    return tile.views[-1].look or RustFeatures(0.0)


def _plan_runs(
    bench: Bench,
    tiles: Sequence[Tile],
    chooser: Chooser,
    get_spacing_limit_mm: Callable[[Tile], float],
) -> list[Run]:
    settings_by_number = {}
    for tile in tiles:
        choice = chooser.choose(_get_features(tile), get_spacing_limit_mm(tile))
        tile.refusal = choice.get_reason()
        if choice.settings:
            settings_by_number[tile.number] = choice.settings
    tiles_by_patch = group_by_patch([tile for tile in tiles if tile.number in settings_by_number])
    patches = [
        Patch(
            *key,
            sum(tile.graded_mm2 for tile in members),
            min((settings_by_number[t.number] for t in members), key=lambda s: s.rate_mm2_s),
        )
        for key, members in tiles_by_patch.items()
    ]
    runs = []
    for joined, settings in join_patches(patches, bench.estimate_overhead_s):
        members = [tile for patch in joined for tile in tiles_by_patch[patch.track, patch.column]]
        choices = [chooser.assess_settings(_get_features(tile), settings) for tile in members]
        runs.append(Run(members, settings, choices))
    return runs


def _get_repeat_spacing_limit(tile: Tile, max_rust_fraction: float) -> float:
    """Return the spacing, in mm, that the next pass over `tile` should be below.

    If only the interval's upper bound exceeds `max_rust_fraction`, nearly any settings are
    predicted to succeed, but the same lines would miss the same stripes of rust again.
    """
    if _get_features(tile).fraction <= max_rust_fraction and (previous := tile.passes[-1].settings):
        return previous.spacing_mm
    return np.inf


def run_coupon(
    bench: Bench, tiles: Sequence[Tile], bounds: ParameterBounds, goal: Goal, seed: int = 0
) -> Iterator[Trial]:
    """Sweep each patch of a scrap plate once, and yield the trials.

    Half the patches follow a Latin hypercube over `bounds`. The rest are sampled adaptively, near
    the fitted cleaning and damage boundaries.
    """
    for tile in tiles:
        tile.judged_fraction = 0.8  # Exclude the border, which adjacent patches' beams also reach.
    _scan_tiles(bench, tiles)
    graded = [(tile, rust_features) for tile in tiles if (rust_features := tile.views[-1].look)]
    design_patches, probe_patches = graded[::2], graded[1::2]
    if len(design_patches) < MIN_TRIAL_COUNT:
        raise BurnishError(
            f"a coupon needs {2 * MIN_TRIAL_COUNT} patches that the camera can grade, "
            f"and this has {len(graded)}"
        )
    design = zip(design_patches, bounds.design_coupon(len(design_patches), seed), strict=True)
    trials = _run_round(bench, [_create_run(tile, settings) for (tile, _), settings in design])
    yield from trials
    rng = np.random.default_rng(seed)
    model = OutcomeModel(trials, goal.max_rust_fraction)
    probes = [
        _create_run(tile, model.sample_probe(rust_features, bounds, rng))
        for tile, rust_features in probe_patches
    ]
    yield from _run_round(bench, probes)


def _create_run(tile: Tile, settings: PassParameters) -> Run:
    return Run([tile], settings, [Choice(settings)])


def collect_blocks(tiles: Sequence[Tile]) -> list[TileBlocks]:
    """Return the blocks of the tiles whose first and latest images were graded."""
    return [
        TileBlocks(tile.number, tile.judged_area, first, latest)
        for tile in tiles
        if (first := tile.views[0].blocks) and (latest := tile.views[-1].blocks)
    ]


def _scan_tiles(bench: Bench, tiles: Sequence[Tile]) -> None:
    """View every tile. Raise if the table shows, so that the beam never sweeps it."""
    table = bench.view_table(tiles[0])
    if reason := check_table_rust(table):
        raise BurnishError(reason.message, reason.code)
    for tile, view in zip(tiles, bench.view_tiles(tiles), strict=True):
        tile.views.append(view)
    if reason := check_table_hidden(collect_blocks(tiles), table):
        raise BurnishError(reason.message, reason.code)


def _run_round(bench: Bench, runs: Sequence[Run], is_pilot: bool = False) -> list[Trial]:
    pass_counts = {tile.number: len(tile.passes) for run in runs for tile in run.tiles}
    exposed, trials = bench.sweep_runs(runs, is_pilot) if runs else [], []
    for tile, after in zip(exposed, bench.view_tiles(exposed), strict=True):
        before = tile.views[-1]
        tile.views.append(after)
        if len(tile.passes) <= pass_counts.get(tile.number, len(tile.passes)):
            continue  # Only a neighbour's swath reached it.
        tile.first_pass_view = tile.first_pass_view or after
        settings = tile.passes[-1].settings
        if before.look and after.look and settings and tile.is_reachable:
            rust = after.look.fraction
            trials.append(Trial(before.look, settings, (rust, rust), (after.tinted, after.tinted)))
    return trials
