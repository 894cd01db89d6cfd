"""A cleaned part's true shape, as SVG paths to draw over its heatmaps."""

from collections.abc import Sequence
from dataclasses import dataclass

from burnish.parts.measurements import Fields

type Rings = Sequence[Sequence[Sequence[float]]]

_MARGIN_SHARE = 0.01


@dataclass(frozen=True)
class PartShape:
    """Path data for the even-odd rule, in mm, with y negated as in a `Heatmap`.

    `background` is the whole view except the part, and `exempt` all except the area to clean.
    """

    view_box: str
    background: str
    exempt: str
    outline: str
    keep_out: str
    unreachable: str


def build_part_shape(run: Sequence[Fields]) -> PartShape | None:
    """Return the shape that `run` recorded, or None if it is a plain rectangle or unknown."""
    detail: Fields = next(
        (result.get("detail", {}) for result in run if result["kind"] == "region"), {}
    )
    material, required, keep_out, unreachable = (
        detail.get(name, []) for name in ("material", "required", "keep_out", "unreachable")
    )
    if not (material and required):
        return None
    xs, ys = zip(*(point for ring in required for point in ring), strict=True)
    if len(set(xs)) == len(set(ys)) == 2 and len(xs) == 5 and not (keep_out or unreachable):
        return None
    xs, ys = zip(*(point for ring in [*material, *required] for point in ring), strict=True)
    margin = _MARGIN_SHARE * max(max(xs) - min(xs), max(ys) - min(ys))
    left, top = min(xs) - margin, -max(ys) - margin
    width, height = max(xs) + margin - left, -min(ys) + margin - top
    # An SVG element also shows what lies beside its view box.
    side = 3 * max(width, height)
    frame = f"M{left - side:.2f},{top - side:.2f}h{3 * side:.2f}v{3 * side:.2f}h{-3 * side:.2f}z"
    return PartShape(
        view_box=f"{left:.2f} {top:.2f} {width:.2f} {height:.2f}",
        background=frame + _format_path(material),
        exempt=frame + _format_path(required),
        outline=_format_path(material),
        keep_out=_format_path(keep_out),
        unreachable=_format_path(unreachable),
    )


def _format_path(rings: Rings) -> str:
    return "".join("M" + " ".join(f"{x:.2f},{-y:.2f}" for x, y in ring) + "z" for ring in rings)
