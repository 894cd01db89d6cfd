import cv2
import numpy as np
import pytest

from burnish.errors import BurnishError
from burnish.profile.calibration import calibrate_scanner
from burnish.profile.cleaning import clean_profile
from burnish.profile.section import Ellipse
from burnish.sim.stripe import Scanner
from tests.support.scanner import fit_calibration, render_pin_views

TUBE = Ellipse(2, -5, 21, 19, 5)


def test_calibrated_scanner_measures_new_tubes():
    calibration = fit_calibration()
    for seed in range(5):
        points = calibration.points(Scanner().render_image(TUBE, seed))
        fields = clean_profile(*points, scale_error=calibration.scale_error).to_fields()
        assert (fields["major_mm"], fields["minor_mm"]) == pytest.approx((21, 19), abs=0.05)
        assert fields["centre_z_mm"] == pytest.approx(-5, abs=0.05)


@pytest.mark.accuracy
def test_vertical_stripe_calibration():
    pin_views = render_pin_views()

    def rotate_image(image):
        return cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE)

    calibration, _ = calibrate_scanner(
        {name: rotate_image(view) for name, view in pin_views.items()}, 16
    )
    fields = clean_profile(
        *calibration.points(rotate_image(Scanner().render_image(TUBE, 1)))
    ).to_fields()
    assert (fields["minor_mm"], fields["centre_z_mm"]) == pytest.approx((19, -5), abs=0.05)


def test_unusable_image_reason_codes():
    calibration = fit_calibration()
    cases = {
        "no_stripe": np.zeros((720, 1280), np.uint8),
        "image_size": np.zeros((480, 640), np.uint8),
        "out_of_range": Scanner().render_image(None, 0),
        "invalid_input": [[0]],
    }
    for code, image in cases.items():
        with pytest.raises(BurnishError) as caught:
            calibration.points(image)
        assert caught.value.code == code


@pytest.mark.accuracy
def test_inadequate_calibration_views_raise():
    pin_views = render_pin_views()
    views, other_pin = (
        list(pin_views.values()),
        Scanner().render_image(Ellipse(0, -3.25, 13, 13, 0), 4, 0),
    )
    faults = {
        "needs 6": views[:3],
        "too close": [views[4]] * 6,
        "No laser stripe": [*views, 0 * views[0]],
        "no pin": [*views, Scanner().render_image(None, 0)],
        "disagree": [*views, other_pin],
    }
    for reason, images in faults.items():
        with pytest.raises(BurnishError, match=reason):
            calibrate_scanner({str(index): image for index, image in enumerate(images)}, 16)
