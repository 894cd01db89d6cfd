"""Bounds on the rust that an overview image does not resolve.

Rust finer than a pixel is mixed with the metal and is not segmented, but it still reddens the
tile. The least red tile of an image is the reference, and is graded by the close-up camera. Any
other tile's excess of red counts as unresolved rust of the weakest colour. Fine heat tint has about
the same contrast and a lower limit, so a difference that could be damage needs a close-up.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from burnish.cleaning.looks import MAX_TINT_FRACTION, TileView

MAX_MM_PER_PX = 0.2
# Thick rust, the least colourful, adds this much red minus blue, relative to the metal's green.
_MIN_RUST_CONTRAST = 0.2
_MAX_CANDIDATE_COUNT = 3  # More tiles that may be heat-tinted justify a second reference.
_MIN_REFERENCE_AREA = 0.5  # Relative to the largest candidate. A small tile's colour is noisy.


def bound_unresolved_rust(
    views: Mapping[int, TileView],
    areas_mm2: Mapping[int, float],
    max_rust_fraction: float,
    view_close_up: Callable[[int], TileView],
) -> dict[int, float]:
    """Return the maximum unresolved rust fraction of each tile that seems clean in `views`.

    It is 1 for a tile that the overview cannot bound.

    Parameters
    ----------
    views, areas_mm2 : mappings by tile number
        The tiles of one overview image, and their graded areas.
    max_rust_fraction : float
    view_close_up : callable
        Grades a tile with the close-up camera. It is called for at most two reference tiles.
    """
    colours = {
        number: view.metal_redness
        for number, view in views.items()
        if view.get_verdict(max_rust_fraction) == "pass"
    }
    if not colours:
        return {}
    min_area_mm2 = _MIN_REFERENCE_AREA * max(areas_mm2[number] for number in colours)
    reference = min((n for n in colours if areas_mm2[n] >= min_area_mm2), key=colours.__getitem__)
    close_up = view_close_up(reference)
    if close_up.rust.high is None or close_up.damaged:
        return dict.fromkeys(colours, 1.0)
    missed_fraction = max(close_up.rust.high - (views[reference].rust.fraction or 0), 0)

    def compare_colours(first: int, second: int) -> float:
        return abs(colours[first] - colours[second]) / _MIN_RUST_CONTRAST

    tint_candidates = {n for n in colours if compare_colours(n, reference) > MAX_TINT_FRACTION}
    median = sorted(colours, key=colours.__getitem__)[len(colours) // 2]
    if len(tint_candidates) > _MAX_CANDIDATE_COUNT and median != reference:
        # Noise makes the least red tile an outlier. The median one clears more of the others.
        typical = view_close_up(median)
        rust_fraction = 1.0 if typical.rust.high is None else typical.rust.high
        margin = MAX_TINT_FRACTION - typical.tinted - rust_fraction
        tint_candidates = {
            number for number in tint_candidates if compare_colours(number, median) > margin
        }
    return {
        number: 1.0
        if number in tint_candidates
        else missed_fraction + compare_colours(number, reference)
        for number in colours
    }


def add_unresolved_rust(view: TileView, unresolved_fraction: float) -> TileView:
    """Return `view` with the upper bound of its rust raised by `unresolved_fraction`."""
    if view.rust.high is None:
        return view
    high = min(view.rust.high + unresolved_fraction, 1.0)
    return replace(view, rust=replace(view.rust, high=high))


def is_conclusive(view: TileView, max_rust_fraction: float, is_last_view: bool) -> bool:
    """Return whether an overview's `view`, with its unresolved rust, needs no close-up.

    An overview can pass a tile or request a laser pass. Damage, and rust that remains after
    the last pass, are confirmed in a close-up.
    """
    verdict = view.get_verdict(max_rust_fraction)
    return verdict == "pass" or (verdict == "fail" and not (view.damaged or is_last_view))
