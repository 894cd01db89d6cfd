from dataclasses import replace

import cv2
import numpy as np
import pytest

from burnish.files.images import grey, read_image
from burnish.inspection.inspector import Inspector
from burnish.inspection.settings import SurfaceLimits
from burnish.roughness.examples import Sources, measure
from burnish.roughness.methods import FAST_FEATURES, Method
from burnish.roughness.model import Estimate, check_ra_range
from burnish.roughness.reader import RoughnessReader
from burnish.roughness.setup import Setup
from burnish.roughness.training import evaluate_method, train
from burnish.sim.surface import (
    Lighting,
    capture_image,
    compute_radiance,
    generate_height_map,
    specimen,
)
from burnish.sim.surface_model import simulated_sources
from burnish.texture.image_augmentation import rotate_image, scale_exposure
from burnish.texture.input_validation import RETRAINABLE_CODES
from tools.testbed.stations import make_calibration

SHAPE = (240, 320)
IMAGE = specimen(7, SHAPE, 2.5).image


def add_noise(image, std=2):
    noise = np.random.default_rng(0).normal(0, std, image.shape)
    return np.clip(image + noise, 0, 255).astype(np.uint8)


def add_rust(image):
    colour = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    colour[:, :200] = colour[:, :200] * [0.3, 0.6, 1.1]
    return colour


@pytest.mark.accuracy
def test_intervals_cover_new_specimens(ra_reader):
    parts = [specimen(seed, SHAPE) for seed in range(30)]
    read = [(part.ra_um, ra_reader.read(part.image)) for part in parts]
    assert sum(not e.refused and e.low_um <= true <= e.high_um for true, e in read) >= 24
    assert ra_reader.model.card.verified.margin.compute_ratio(2) < 1.25


@pytest.mark.accuracy
@pytest.mark.parametrize(
    "change",
    [
        lambda image: scale_exposure(image, 0.8),
        lambda image: scale_exposure(image, 1.2),
        lambda image: rotate_image(image, 70),
        np.rot90,
        np.flipud,
        add_noise,
    ],
)
def test_estimate_tolerates_common_perturbations(ra_reader, change):
    assert ra_reader.read(change(IMAGE)).ra_um == pytest.approx(
        ra_reader.read(IMAGE).ra_um, rel=0.08
    )


@pytest.mark.accuracy
def test_colour_and_sixteen_bit_copies_read_the_same(ra_reader):
    assert ra_reader.read(cv2.cvtColor(IMAGE, cv2.COLOR_GRAY2BGR)) == ra_reader.read(IMAGE)
    assert ra_reader.read(IMAGE.astype(np.uint16) * 257) == ra_reader.read(IMAGE)


@pytest.mark.accuracy
@pytest.mark.parametrize(
    ("reason", "image"),
    [
        ("blurred", cv2.GaussianBlur(IMAGE, (0, 0), 2.5)),
        ("blurred", add_noise(cv2.GaussianBlur(specimen(8, SHAPE, 5).image, (0, 0), 3))),
        ("magnified", rotate_image(IMAGE, 0, zoom=2.5)),
        ("under-exposed", scale_exposure(IMAGE, 0.3)),
        ("under-exposed", np.zeros(SHAPE, np.uint8)),
        ("over-exposed", scale_exposure(IMAGE, 2.5)),
        ("blank", np.full(SHAPE, 110, np.uint8)),
        ("blank", add_noise(np.full(SHAPE, 110))),
        ("too rusty", add_rust(IMAGE)),
        ("size is 160x120", IMAGE[:120, :160]),
        ("size is 9x5", IMAGE[:5, :9]),
        ("unlike the training", np.tile(np.repeat(np.uint8([60, 160]), 8), (240, 20))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_image_is_refused_with_reason(ra_reader, reason, image):
    estimate = ra_reader.read(image)
    assert reason in estimate.refused
    assert estimate == Estimate(refused=estimate.refused, reason_code=estimate.reason_code)
    assert (estimate.reason_code in RETRAINABLE_CODES) == (reason == "unlike the training")
    assert estimate.verdict(maximum_um=100) == "refused"


@pytest.mark.accuracy
def test_result_flags_retrainable_refusals(ra_reader):
    def inspect_image(image):
        features = ra_reader.extractor(image)
        return Inspector(ra_reader.model).inspect_surface(features, SurfaceLimits(), simulated=True)

    stripes = np.tile(np.repeat(np.uint8([60, 160]), 8), (240, 20))
    flags = [
        inspect_image(test_image).get("unfamiliar")
        for test_image in (IMAGE, scale_exposure(IMAGE, 0.3), stripes)
    ]
    assert flags == [None, False, True]


def test_extrapolation_is_refused():
    assert check_ra_range(7, (1, 6)) is None
    assert check_ra_range(10, (1, 6)).code == "out_of_range"
    assert "rougher" in check_ra_range(10, (1, 6)).message
    assert "smoother" in check_ra_range(-1, (1, 6)).message
    assert check_ra_range(float("nan"), (1, 6))


@pytest.mark.accuracy
def test_map_follows_roughness_gradient(ra_reader):
    random = np.random.default_rng(0)
    heights = generate_height_map(SHAPE, 1, random) * np.linspace(2, 3, SHAPE[1], dtype=np.float32)
    estimate = ra_reader.read(
        capture_image(compute_radiance(heights, Lighting()), Lighting(), random)
    )
    columns = np.mean(estimate.map_um, axis=0)
    assert (np.diff(columns) > 0).all()
    assert columns.mean() == pytest.approx(estimate.ra_um)


@pytest.mark.accuracy
def test_tile_intervals_cover_true_ra(ra_reader):
    is_covered, setup = [], Setup(ra_reader.model.card.calibration, check_valid=True)
    for part in (specimen(seed, SHAPE, 1.2 + seed / 4) for seed in range(12)):
        estimate, true = ra_reader.read(part.image, setup=setup), part.tiles_um
        is_covered += [(estimate.map_low_um <= true) & (true <= estimate.map_high_um)]
        ratios = np.divide(estimate.map_high_um, estimate.map_um)
        assert estimate.high_um / estimate.ra_um - 1e-9 <= ratios.min() <= ratios.max() < 1.4
    assert np.mean(is_covered) >= 0.85


@pytest.mark.accuracy
@pytest.mark.parametrize("zoom", [0.55, 1.8])
def test_changed_magnification_is_refused(ra_reader, zoom):
    estimates = [ra_reader.read(specimen(seed, SHAPE, zoom=zoom).image) for seed in range(10)]
    assert sum(bool(estimate.refused) for estimate in estimates) >= 8


@pytest.mark.accuracy
def test_rust_coloured_material_is_accepted(tmp_path):
    def apply_copper_tint(image):
        return (image[..., None] * [0.3, 0.6, 1.1]).clip(0, 255).astype(np.uint8)

    steel, method, warnings = simulated_sources(10, (128, 160)), Method(features=FAST_FEATURES), []
    copper = replace(
        steel, loaders=[lambda load=load: apply_copper_tint(load()) for load in steel.loaders]
    )
    train(measure(copper, [method], note=warnings.append), tmp_path / "copper.burnish", method)
    assert "colour of rust" in warnings[0]
    read = RoughnessReader(tmp_path / "copper.burnish").read
    assert read(copper.loaders[4]()).verdict(maximum_um=100) == "pass"
    rust = read((steel.loaders[4]()[..., None] * [0.2, 0.55, 1.4]).clip(0, 255).astype(np.uint8))
    assert (rust.verdict(maximum_um=100), rust.reason_code) == ("measure", "ambiguous_colour")


@pytest.mark.accuracy
def test_real_micrographs(data, tmp_path):
    method, path = Method(features=FAST_FEATURES), tmp_path / "real.burnish"
    examples = measure(Sources.from_table(data / "roughness/labels.csv"), [method])
    metrics = train(examples, path, method, calibration=make_calibration(size_px=(1280, 960)))[
        0
    ].validation
    assert metrics["mape_percent"] < 15
    splits = [
        evaluate_method(examples, method, folds=examples.make_folds(5, seed)) for seed in (1, 2)
    ]
    assert np.mean([split.metrics["mape_percent"] for split in splits]) < 15
    assert 85 <= metrics["verified_coverage_percent"] <= 97
    assert metrics["coverage_percent"] >= 85
    assert metrics["interval_percent"] <= 100 * (1.5 - 1 / 1.5) / 2
    assert metrics["refused_percent"] <= 10
    read = RoughnessReader(path).read
    for tinted in map(read_image, sorted((data / "rust/bare-metal").glob("*.jpg"))):
        assert read(tinted).ra_um
        assert read(tinted).ra_um == read(grey(tinted)).ra_um
    parts = map(read_image, sorted((data / "roughness/images").iterdir())[::4])
    refusals = [read(rotate_image(part, 0, zoom)).refused for part in parts for zoom in (0.7, 1.35)]
    assert all(refusals)
    assert any("another scale" in refusal for refusal in refusals)
    for file in sorted((data / "finish/images").iterdir())[::6]:
        assert read(cv2.resize(read_image(file), (1280, 960))).refused
