"""The laser parameters that a recipe allows on a cell's machine."""

from burnish.cleaning.parameters import ParameterBounds, Span
from burnish.cleaning.strokes import Head
from burnish.config.cell import Cell
from burnish.config.cleaning import CleaningRecipe
from burnish.devices.scan_head import compute_max_feed_mm_s
from burnish.errors import BurnishError

MIN_SPACING_MM = 0.02
DEFAULT_SPACING_MM = (0.3, 1.0)
# The fluence falls below the rust's threshold short of the spot's nominal edge.
MAX_SPACING_PER_SPOT = 0.75


def resolve_head(cell: Cell, recipe: CleaningRecipe) -> Head:
    """Return the beam's footprint."""
    spot_mm = cell.need("cleaning", cell.cleaning).spot_mm
    if not spot_mm and (cell.scan_head or recipe.region):
        raise BurnishError(
            f"{'a [scan_head]' if cell.scan_head else "a recipe's region"} needs cleaning.spot_mm, "
            "the beam's diameter on the part."
        )
    spot_mm = spot_mm or (recipe.spacing_mm or DEFAULT_SPACING_MM)[1]
    if head := cell.scan_head:
        return Head(spot_mm, head.width_mm, head.sweep_axis)
    return Head(spot_mm)


def resolve_bounds(cell: Cell, recipe: CleaningRecipe) -> ParameterBounds:
    """Return the recipe's ranges. Raise BurnishError if one exceeds the machine's limits."""
    laser = cell.need("laser", cell.laser)
    for width in set(recipe.pulse_ns or ()) - set(laser.pulse_ns):
        raise BurnishError(f"the recipe's pulse_ns has {width}, which is not in laser.pulse_ns.")
    return ParameterBounds(
        _resolve_range("laser.energy_mj", recipe.energy_mj, laser.energy_mj),
        _resolve_range("laser.frequency_khz", recipe.frequency_khz, laser.frequency_khz),
        recipe.pulse_ns or laser.pulse_ns,
        _resolve_speeds(cell, recipe),
        _resolve_spacings(cell, recipe),
        laser.max_power_w,
    )


def _resolve_range(key: str, requested: Span | None, limits: Span) -> Span:
    if requested and not limits[0] <= requested[0] <= requested[1] <= limits[1]:
        raise BurnishError(
            f"the recipe's {key.partition('.')[2]} is {requested[0]:g} to {requested[1]:g}, "
            f"outside {key} ({limits[0]:g} to {limits[1]:g})."
        )
    return requested or limits


def _resolve_speeds(cell: Cell, recipe: CleaningRecipe) -> Span:
    if head := cell.scan_head:
        if recipe.speed_mm_s:
            head.check_sweep_speed(*recipe.speed_mm_s)
        return head.sweep_speed_mm_s, head.sweep_speed_mm_s
    gantry = cell.need("gantry", cell.gantry)
    # Above this speed, queued lit motion lasts over 0.5 s if every service is killed.
    max_speed_mm_s = min(max(round(compute_max_feed_mm_s(gantry), 1), 1), gantry.max_lit_speed_mm_s)
    speeds = recipe.speed_mm_s or (max(max_speed_mm_s / 5, 1), max_speed_mm_s)
    for speed in speeds:
        gantry.check_speed(speed, lit=True)
    return speeds


def _resolve_spacings(cell: Cell, recipe: CleaningRecipe) -> Span:
    """Return the recipe's range, without the spacings that would leave stripes of rust."""
    spot_mm = resolve_head(cell, recipe).spot_mm
    max_spacing_mm = MAX_SPACING_PER_SPOT * spot_mm
    if head := cell.scan_head:
        limits = head.compute_spacing_limits(cell.need("gantry", cell.gantry))
        low, high = _resolve_range("scan_head.spacing_mm", recipe.spacing_mm, limits)
        max_spacing_mm /= 2  # At a swath's edge, the sweeps are twice the spacing apart.
    else:
        low, high = recipe.spacing_mm or DEFAULT_SPACING_MM
    if low < MIN_SPACING_MM:
        raise BurnishError(f"spacing_mm begins at {low:g}; the limit is {MIN_SPACING_MM:g}.")
    if low > max_spacing_mm and cell.need("cleaning", cell.cleaning).spot_mm:
        raise BurnishError(
            f"spacing_mm begins at {low:g}, but with cleaning.spot_mm = {spot_mm:g}, a spacing "
            f"above {max_spacing_mm:g} mm leaves stripes of rust."
        )
    if recipe.max_first_spacing_mm and recipe.max_first_spacing_mm < low:
        raise BurnishError(
            f"max_first_spacing_mm is {recipe.max_first_spacing_mm:g}, but spacing_mm begins at "
            f"{low:g}."
        )
    return low, max(low, min(high, max_spacing_mm))
