import numpy as np
import pytest

from burnish.files.images import read_image
from burnish.profile.stripe import find_stripe


@pytest.mark.parametrize(("sigma", "peak"), [(1, 200), (3, 60), (3, 900), (10, 400)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_centre_has_subpixel_accuracy(sigma, peak, dtype):
    expected = np.linspace(100, 140, 300)
    intensity = 20 + peak * np.exp(-0.5 * ((np.arange(240)[:, None] - expected) / sigma) ** 2)
    image = np.rint(intensity.clip(0, 255) * (np.iinfo(dtype).max / 255)).astype(dtype)
    for view, direction in ((image, "horizontal"), (image.T.copy(), "vertical")):
        stripe = find_stripe(view)
        assert stripe.direction == direction
        assert np.abs(stripe.across_px - expected).max() < 0.05


def test_stripe_detection_on_real_images(data):
    stripes = {p.stem: find_stripe(read_image(p)) for p in (data / "profile/stripes").iterdir()}
    assert {name for name in stripes if stripes[name].is_detected} == {
        "imagens-img10",
        "medicao-img40",
    }
    table = stripes["medicao-img40"].across_px[200:550]
    block = stripes["medicao-img40"].across_px[580:650]
    assert np.nanstd(np.diff(table)) < 0.3
    assert np.nanmean(table) - np.nanmean(block) == pytest.approx(50, abs=2)
