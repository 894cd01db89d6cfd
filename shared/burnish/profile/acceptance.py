"""The missing evidence that prevents a measured section from passing."""

import math

from burnish.dtypes import Floats
from burnish.profile.conformity import evaluate_section
from burnish.profile.form import MAX_DISCARDED_FRACTION
from burnish.profile.gaps import MAX_GAP_DEG
from burnish.profile.measurement import expand_measurement
from burnish.profile.overlap import has_overlapping_arc
from burnish.profile.section import Measurement
from burnish.profile.settings import TubeSettings
from burnish.profile.tube_search import Tube
from burnish.reasons import Reason, ReasonCode
from burnish.verdict import Verdict

_REMEDY = "Check the exposure and scan again, or use the gauge."


def find_pass_blocker(
    x: Floats,
    z: Floats,
    tube: Tube,
    measurement: Measurement,
    verdict: Verdict,
    settings: TubeSettings,
) -> Reason | None:
    """Return why the discarded or missing points rule out `pass`, or None if they do not."""
    fit, form = tube.fit, tube.form
    if form.discarded_fraction > MAX_DISCARDED_FRACTION:
        cause = (
            f"{form.discarded_fraction:.0%} of the points near the section were discarded, "
            f"and at most {MAX_DISCARDED_FRACTION:.0%} may be"
        )
    elif form.is_occluded:
        return Reason(
            ReasonCode.DISCARDED_POINTS,
            "The peak of a dent or bulge is occluded, among outliers or past the end of the arc, "
            "so its depth is unknown. Turn it towards the scanner and scan again, or use the "
            "gauge.",
        )
    elif form.gap_deg > MAX_GAP_DEG or math.isinf(form.depth_bound_mm):
        cause = f"A span of {form.gap_deg:.0f}° inside the arc has no usable points to show a dent"
    elif verdict == "pass" and _can_exceed_limit(measurement, form.depth_bound_mm, settings):
        depth_mm = min(form.depth_bound_mm, measurement.ellipse.minor_mm / 2)
        cause = (
            "The outliers or the spacing of the points could hide a dent or bulge of up to "
            f"{depth_mm:.2f} mm, which could exceed the limit"
        )
    elif (
        verdict == "pass"
        and form.is_open
        and has_overlapping_arc(
            x, z, fit.conic, fit.inliers, fit.peak_noise_mm, settings.radius_range_mm
        )
    ):
        return Reason(
            ReasonCode.DISCARDED_POINTS,
            "The discarded points lie on a second arc that overlaps the measured one, which may "
            "be a bulge and not the tube. Turn the tube and scan again, or use the gauge.",
        )
    else:
        return None
    return Reason(ReasonCode.DISCARDED_POINTS, f"{cause}. {_REMEDY}")


def _can_exceed_limit(measurement: Measurement, depth_mm: float, settings: TubeSettings) -> bool:
    """Return whether a section that passes would not with a dent, or a bulge, of `depth_mm`."""
    excess = max(depth_mm - max(measurement.dent_mm, measurement.bulge_mm), 0.0)
    return excess > 0 and any(
        evaluate_section(expand_measurement(measurement, *form, settings), settings) != "pass"
        for form in ((excess, 0.0), (0.0, excess))
    )
