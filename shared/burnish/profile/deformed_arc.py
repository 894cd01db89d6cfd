"""The verdict on an open arc that a wide dent or bulge keeps from fitting any ellipse."""

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.profile.conformity import evaluate_section
from burnish.profile.measurement import measure_roundness
from burnish.profile.section import CrossSection
from burnish.profile.settings import TubeSettings
from burnish.profile.tube_search import Tube
from burnish.reasons import Reason, ReasonCode

_MIN_ARC_DEG = 85.0
_MAX_RMS = 0.15  # As a fraction of the radius.
_DEFORMED = Reason(
    ReasonCode.POOR_FIT,
    "The arc is too deformed to fit an ellipse: it may have a wide dent or bulge. Use the gauge.",
)


def evaluate_deformed_arc(
    x: Floats, z: Floats, tube: Tube, settings: TubeSettings, scale_error: float
) -> CrossSection | None:
    """Return a failed section if the arc certainly exceeds a limit, or else a refused one.

    Return None if `tube` is not a deformed arc with a radius within `settings.radius_range_mm`.
    """
    if not (tube.form.is_open and tube.has_form):
        return None
    surface, noise = tube.surface, tube.fit.peak_noise_mm
    try:
        measurement = measure_roundness(x[surface], z[surface], noise, settings, scale_error)
    except BurnishError:
        return None
    radius = measurement.ellipse.major_mm / 2
    min_radius, max_radius = settings.radius_range_mm
    if not (
        min_radius <= radius <= max_radius
        and measurement.arc_deg > _MIN_ARC_DEG
        and measurement.rms_mm < _MAX_RMS * radius
    ):
        return None
    if evaluate_section(measurement, settings) == "fail":
        return CrossSection(surface, "fail", None, measurement)
    return CrossSection.from_refusal(_DEFORMED, len(x))
