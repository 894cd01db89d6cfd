"""Estimates of a cleaning job's machine time, before it runs and while it runs."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

import numpy as np

from burnish.cleaning.camera_motion import get_move_mm
from burnish.cleaning.choosing import MIN_TRIAL_COUNT, Choice
from burnish.cleaning.cycle_time import CycleTime, estimate_imaging, estimate_strokes
from burnish.cleaning.landmarks import get_pivot
from burnish.cleaning.layout import list_track_areas
from burnish.cleaning.loop import Run, Tile, count_pilots, group_by_patch
from burnish.cleaning.parameters import PassParameters
from burnish.cleaning.placement import Placement
from burnish.cleaning.trials import Trial
from burnish.devices.gantry import Line, Point
from burnish.errors import BurnishError
from burnish_services.cell_types.cleaning.plan import PATH_SETUP_S, Plan

ANALYSIS_S_PER_TILE = 0.01  # In an overview image.
RA_CAPTURES = 2  # Estimating Ra takes as long as this many captures.
_RUST_SAMPLE_COUNT = 40
_PREDICTION_WEIGHT = 200  # In stored passes: about three large parts, so one outlier shifts little.
_TYPICAL_ROTATION_SHARE = 0.15
_TYPICAL_ERROR_PER_FIELD = 0.004
# The share of tiles that an overview leaves to the close-up camera.
_CLOSE_UP_SHARE = 0.05


class Estimate(NamedTuple):
    """A job's time with the expected repeats, and the lines and settings assumed."""

    cycle: CycleTime
    strokes: CycleTime  # The part of `cycle` that depends on the rust.
    lines: list[Line]
    settings: PassParameters
    is_from_trials: bool
    heavy_cycle_s: float  # The total if every tile has the heaviest rust of the trials.
    correction: CycleTime  # The part of `cycle` that earlier parts took beyond the prediction.


class _TypicalChoice(NamedTuple):
    settings: PassParameters
    repeat_share: float
    heavy_beam_factor: float  # The heaviest rust's beam time, over that with `settings`.


def estimate_job(plan: Plan, trials: Sequence[Trial], passes: Sequence[Trial] = ()) -> Estimate:
    """Estimate the machine time for a part whose rust is like that of `trials`.

    `passes` are those of `trials` that ran on parts, and not on coupons.
    """
    locating, planner = estimate_locating(plan), plan.planner
    if locating_views_mm := plan.locating_views_mm:
        # A located part is never quite square to the tracks, and its clearances are wider.
        rotation_deg = _TYPICAL_ROTATION_SHARE * plan.region.settings.max_rotation_deg
        error_mm = _TYPICAL_ERROR_PER_FIELD * max(plan.survey_camera.field_mm)
        placement = Placement((0, 0), rotation_deg, get_pivot(plan.region), error_mm)
        with suppress(BurnishError):  # The nominal position may touch a limit of the travel.
            planner = plan.create_placed_planner(placement)
    chosen = None if plan.recipe.coupon else _choose_typical_settings(plan, trials)
    settings, repeat_share, heavy_beam_factor = chosen or (
        PassParameters(*plan.window.interpolate_parameters(np.full((1, 5), 0.5))[0].tolist()),
        0.0,
        1.0,
    )
    groups = (
        [[tile] for tile in plan.tiles]
        if plan.recipe.coupon
        else list_track_areas(planner, plan.close_up.field_mm)
    )
    lines: list[Line] = []
    strokes, start_mm = CycleTime(), plan.layout[0].area.centre_mm
    for areas in groups:
        if path := planner.plan_strokes(areas, settings.spacing_mm, 0, start_mm):
            strokes += estimate_path(plan, path, settings, start_mm)
            lines, start_mm = lines + path, path[-1][1]
    survey = estimate_survey(plan, plan.layout)
    cycle = survey + (strokes + survey) * (1 + repeat_share) + estimate_ra(plan)
    cycle += _estimate_views(plan, [*locating_views_mm, plan.table_mm], (0, 0))
    # The position is checked at the end and, if the camera is mounted, after arming.
    cycle += locating * (1 if plan.station.mount == "swapped" else 2)
    cycle += estimate_verification(plan, settings)
    # At the recipe's confidence, this share of the tiles needs a second pass.
    heavy_repeat_share = max(repeat_share, 1 - plan.recipe.confidence) if chosen else 0.0
    heavy_cycle_s = (
        cycle.total_s
        + (strokes + survey).total_s * (heavy_repeat_share - repeat_share)
        + strokes.beam_s * (heavy_beam_factor - 1) * (1 + heavy_repeat_share)
    )
    correction = _estimate_correction(
        plan, passes if chosen else (), settings, repeat_share, strokes + survey
    )
    cycle += correction
    heavy_cycle_s = max(heavy_cycle_s, cycle.total_s)
    return Estimate(cycle, strokes, lines, settings, chosen is not None, heavy_cycle_s, correction)


def _estimate_correction(
    plan: Plan,
    passes: Sequence[Trial],
    settings: PassParameters,
    repeat_share: float,
    first_round: CycleTime,
) -> CycleTime:
    """Return the time by which `passes` exceed the predicted `settings` and `repeat_share`.

    The prediction omits that pilots slow a tough part, and that a run takes its slowest settings.
    """
    low_mm, high_mm = plan.window.spacing_mm[0], plan.first_spacing_limit_mm
    if not (passes := [trial for trial in passes if low_mm <= trial.settings.spacing_mm < high_mm]):
        return CycleTime()
    beam_factor = fmean(settings.rate_mm2_s / trial.settings.rate_mm2_s for trial in passes)
    clean_share = fmean(trial.rust_after[1] <= plan.goal.max_rust_fraction for trial in passes)
    # One failed tile repeats its whole patch.
    observed_share: float = 1 - clean_share ** (len(plan.layout) / len(group_by_patch(plan.layout)))
    excess = CycleTime(first_round.beam_s * (beam_factor - 1))
    excess += first_round * (observed_share - repeat_share)
    return excess * (len(passes) / (len(passes) + _PREDICTION_WEIGHT))


def estimate_runs(plan: Plan, estimate: Estimate, runs: Sequence[Run]) -> CycleTime:
    """Return the time for `runs`, their rescan and their repeats, without planning strokes.

    The strokes of `estimate` are scaled to each run's area and settings.
    """
    area_mm2, cycle = sum(tile.graded_mm2 for tile in plan.layout), CycleTime()
    patches = group_by_patch(plan.layout)
    for run in runs:
        # A swath also spans the clean tiles of its patches.
        swept = [tile for key in group_by_patch(run.tiles) for tile in patches[key]]
        share = sum(tile.graded_mm2 for tile in swept) / area_mm2
        beam_factor = estimate.settings.rate_mm2_s / run.settings.rate_mm2_s
        cycle += CycleTime(estimate.strokes.beam_s * beam_factor, estimate.strokes.travel_s) * share
    if split_count := max(len(runs) - len({track for track, _ in patches}), 0):
        cycle += CycleTime(travel_s=estimate_overhead_s(plan, estimate.settings)) * split_count
    cycle += estimate_survey(plan, [tile for run in runs for tile in run.tiles])
    cycle *= 1 + compute_repeat_share([choice for run in runs for choice in run.choices])
    rusty_mm2 = sum(tile.graded_mm2 for run in runs for tile in run.tiles)
    return cycle + estimate.correction * (rusty_mm2 / area_mm2)


def compute_repeat_share(choices: Sequence[Choice]) -> float:
    """Return the expected share of the tiles with `choices` that need another pass."""
    return sum(1 - (choice.clean_probability or 1) for choice in choices) / max(len(choices), 1)


def estimate_verification(plan: Plan, settings: PassParameters) -> CycleTime:
    """Return the time that the witness track and the pilots add to the first passes."""
    return _estimate_witness_track(plan, settings) + _estimate_pilots(plan, settings)


def _estimate_witness_track(plan: Plan, settings: PassParameters) -> CycleTime:
    """Each camera views the track before and after, and the survey camera views one move."""
    if not plan.recipe.region:
        return CycleTime()
    centre_mm, cameras = plan.region.bounds.centre_mm, filter(None, (plan.overview, plan.close_up))
    views = _estimate_views(plan, [camera.get_stop(centre_mm) for camera in cameras], centre_mm)
    move_mm = get_move_mm(plan.survey_camera.field_mm)
    motion = _estimate_views(plan, [(0, 0), (move_mm, 0)], (move_mm / 2, 0))
    return views * 2 + motion + CycleTime(travel_s=estimate_overhead_s(plan, settings))


def _estimate_pilots(plan: Plan, settings: PassParameters) -> CycleTime:
    patches = list(group_by_patch(plan.layout).values())
    if plan.recipe.coupon or not (count := count_pilots(len(patches), plan.recipe.pilot_patches)):
        return CycleTime()
    pilots = [tile for patch in patches[:: len(patches) // count] for tile in patch]
    # Each pilot is a run of its own, and splits another. The gantry visits it twice.
    visits = _estimate_views(plan, [tile.area.centre_mm for tile in pilots])
    overhead_s = 2 * count * estimate_overhead_s(plan, settings)
    return estimate_survey(plan, pilots) + CycleTime(travel_s=visits.travel_s + overhead_s)


def estimate_path(
    plan: Plan, lines: Sequence[Line], settings: PassParameters, start_mm: Point | None = None
) -> CycleTime:
    motion = estimate_strokes(lines, plan.get_feed_mm_s(settings), plan.gantry, start_mm)
    return motion + CycleTime(travel_s=PATH_SETUP_S)


def estimate_overhead_s(plan: Plan, settings: PassParameters) -> float:
    """Return the time that splitting a run in two costs."""
    x, y, width_mm, height_mm = plan.layout[0].area
    line = estimate_path(plan, [((x, y), (x + width_mm, y))], settings)
    if plan.cell.scan_head:  # One swath, which abuts the next.
        return line.travel_s
    overlap_s = 2 * plan.planner.head.spot_mm / plan.get_feed_mm_s(settings)  # Of the two ends.
    line_count = height_mm / settings.spacing_mm
    return PATH_SETUP_S + line_count * (line.travel_s - PATH_SETUP_S + overlap_s)


def estimate_survey(plan: Plan, tiles: Sequence[Tile]) -> CycleTime:
    """Return the time to capture and grade `tiles`."""
    centres_mm = [centre_mm for centre_mm, _ in plan.group_by_view(tiles)]
    survey = _estimate_views(plan, centres_mm, plan.region.bounds.centre_mm)
    if plan.overview and tiles:
        close_up_count = len(centres_mm) + _CLOSE_UP_SHARE * len(tiles)
        half_field_mm = np.divide(plan.overview.field_mm, 2).tolist()
        survey += _estimate_views(plan, [half_field_mm], (0, 0)) * close_up_count
        survey += CycleTime(imaging_s=ANALYSIS_S_PER_TILE * len(tiles))
    return survey


def estimate_locating(plan: Plan) -> CycleTime:
    return _estimate_views(plan, plan.locating_views_mm, plan.region.bounds.centre_mm)


def estimate_ra(plan: Plan) -> CycleTime:
    centres_mm = [centre_mm for centre_mm, _ in plan.list_ra_views()]
    capture_s = RA_CAPTURES * plan.station.capture_s
    return estimate_imaging(centres_mm, plan.gantry, capture_s, plan.region.bounds.centre_mm)


def _estimate_views(
    plan: Plan, centres_mm: Sequence[Point], start_mm: Point | None = None
) -> CycleTime:
    return estimate_imaging(centres_mm, plan.gantry, plan.station.capture_s, start_mm)


def _choose_typical_settings(plan: Plan, trials: Sequence[Trial]) -> _TypicalChoice | None:
    """Return settings that take the mean time on the rust of `trials`, and the share to repeat."""
    rusty = [
        trial.before for trial in trials if trial.before.fraction > plan.goal.max_rust_fraction
    ]
    if len(trials) < MIN_TRIAL_COUNT or not rusty:
        return None
    chooser, step = plan.fit_chooser(trials), max(len(rusty) // _RUST_SAMPLE_COUNT, 1)
    choices = [chooser.choose(look, plan.first_spacing_limit_mm) for look in rusty[::step]]
    if not (candidates := [choice.settings for choice in choices if choice.settings]):
        return None
    mean_s_per_mm2 = np.mean([1 / settings.rate_mm2_s for settings in candidates])
    typical = min(candidates, key=lambda settings: abs(1 / settings.rate_mm2_s - mean_s_per_mm2))
    factors = [typical.rate_mm2_s / settings.rate_mm2_s for settings in candidates]
    return _TypicalChoice(typical, compute_repeat_share(choices), max(factors))
