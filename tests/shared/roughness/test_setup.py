import json
import zipfile
from types import SimpleNamespace

import cv2
import numpy as np
import PIL.Image
import pytest

from burnish.calibration.store import store_calibration
from burnish.errors import BurnishError
from burnish.files.images import read_image
from burnish.finish.decision import Finish
from burnish.inspection.inspector import Inspector
from burnish.inspection.settings import SurfaceLimits
from burnish.kinds.roughness import KIND
from burnish.learning.intervals import compute_error_bound, estimate_effective_count
from burnish.reasons import ReasonCode
from burnish.roughness.image_check import check_image
from burnish.roughness.reader import RoughnessReader
from burnish.roughness.ridge import fit_ridge
from burnish.roughness.setup import Setup
from burnish.roughness.training import train
from burnish.sim.surface import specimen
from tools.testbed.setup_changes import OTHER_STRENGTHS, build_conditions
from tools.testbed.stations import make_calibration

SHAPE = (240, 320)
IMAGE = specimen(7, SHAPE, 2.5).image


def build_calibration(**fields):
    return make_calibration(size_px=SHAPE[::-1], **fields)


@pytest.mark.accuracy
@pytest.mark.parametrize(
    "condition", ["gamma 1.25", "vignetting + gamma 0.8", "zoom 0.87 + gamma 1.25", "sharpening"]
)
def test_unverified_intervals_cover_a_changed_setup(ra_reader, condition):
    change, parts = build_conditions(0)[condition], [specimen(seed, SHAPE) for seed in range(20)]
    results = [(part.ra_um, ra_reader.read(change(part.image))) for part in parts]
    covered = [item.low_um <= true <= item.high_um for true, item in results if not item.refused]
    assert len(covered) >= 8
    assert covered.count(False) <= 3


@pytest.mark.accuracy
@pytest.mark.parametrize(
    ("fields", "check", "expected"),
    [
        ({}, "valid", "verified"),
        ({"mm_per_px": 0.00402}, "valid", "verified"),
        ({}, "expired", "unverified"),
        ({}, "failed", "unverified"),
        ({}, None, "unverified"),
        ({"mm_per_px": 0.0042}, "valid", "unverified"),
        ({"mm_per_px": 0.0033}, "valid", "calibration_mismatch"),
        ({"gamma": 0.45}, "expired", "calibration_mismatch"),
        ({"blur_px": 1.6}, "valid", "calibration_mismatch"),
        ({"flat_field": ((0.4, 1, 0.4),)}, "valid", "calibration_mismatch"),
    ],
)
def test_the_mode_follows_the_calibration_and_its_check(
    ra_reader, tmp_path, fields, check, expected
):
    store_calibration(tmp_path, calibration := build_calibration(**fields))
    estimate = ra_reader.read(IMAGE, setup=Setup.from_state(tmp_path, calibration.id, check))
    assert (estimate.interval_mode or estimate.reason_code) == expected
    if not estimate.refused:
        assert (estimate.high_um / estimate.ra_um < 1.25) == (expected == "verified")
        assert (np.divide(estimate.map_high_um, estimate.map_um).max() < 1.3) == (
            expected == "verified"
        )


@pytest.mark.accuracy
@pytest.mark.parametrize(
    "condition",
    [
        "60% vignetting",
        "strong sharpening",
        "wide sharpening",
        "gamma 0.45 at equal brightness",
        "edge-padded zoom 0.87",
    ],
)
def test_changes_beyond_the_covered_range_are_mostly_refused(ra_reader, condition):
    images = (OTHER_STRENGTHS[condition](specimen(seed, SHAPE).image) for seed in range(20))
    assert sum(bool(ra_reader.read(image).refused) for image in images) >= 12


def test_a_missing_calibration_is_unverified(tmp_path):
    calibration = build_calibration()
    assert not Setup.from_state(tmp_path, calibration.id, "valid").is_verified(calibration)
    assert not Setup(calibration, check_valid=True).is_verified(None)


@pytest.mark.accuracy
def test_training_rejects_a_calibration_of_another_image_size(ra_examples, tmp_path):
    with pytest.raises(BurnishError, match="640x480") as caught:
        train(ra_examples, tmp_path / "model", calibration=make_calibration(size_px=(640, 480)))
    assert caught.value.code == ReasonCode.CALIBRATION_MISMATCH


@pytest.mark.accuracy
@pytest.mark.parametrize("check", ["valid", "expired", "failed"])
def test_retraining_keeps_the_verified_mode_only_for_checked_images(ra_model_path, tmp_path, check):
    store_calibration(tmp_path, calibration := build_calibration())
    results = [
        {"station_calibration": calibration.id, "station_check": status}
        for status in ("valid", check)
    ]
    samples = [SimpleNamespace(results=results)]
    request = SimpleNamespace(
        samples=samples, state_directory=tmp_path, labels=None, warn=lambda _: None
    )
    expected = calibration if check == "valid" else None
    assert KIND.create_retrainer(ra_model_path)._find_calibration(request) == expected


@pytest.mark.accuracy
@pytest.mark.parametrize(
    ("fields", "expected_verdict"),
    [
        ({}, "pass"),
        ({"grey_bgr": (0.2, 0.21, 0.22)}, "pass"),
        ({"mm_per_px": 0.0044}, "measure"),
        ({"gamma": 0.85}, "measure"),
        ({"sharpening": 0.2}, "measure"),
        ({"mm_per_px": 0.006}, "refused"),
    ],
)
def test_a_finish_model_of_another_calibration_cannot_pass(ra_reader, fields, expected_verdict):
    card = SimpleNamespace(
        kind="finish", labels=["ground"], simulated=False, calibration=build_calibration()
    )
    classifier = SimpleNamespace(
        card=card, hash="0", predict_features=lambda _: Finish("ground", 0.95)
    )
    result = Inspector(ra_reader.model, classifier).inspect_surface(
        ra_reader.extractor(IMAGE),
        SurfaceLimits(max_ra_um=100, finish="ground"),
        simulated=True,
        setup=Setup(build_calibration(**fields), check_valid=True),
    )
    assert result.get("verdict", "refused") == expected_verdict
    assert result["reason_code"] == (None if expected_verdict == "pass" else "calibration_mismatch")


@pytest.mark.accuracy
def test_a_format_1_model_has_widened_intervals(ra_model_path, ra_reader, tmp_path):
    with (
        zipfile.ZipFile(ra_model_path) as source,
        zipfile.ZipFile(tmp_path / "old", "w") as archive,
    ):
        card = json.loads(source.read("card.json"))
        card |= card.pop("verified") | {
            "format_version": 1,
            "calibration": None,
            "setup_guard": None,
        }
        archive.writestr("card.json", json.dumps(card))
        archive.writestr("ra.onnx", source.read("ra_verified.onnx"))
        archive.writestr("map.onnx", source.read("map.onnx"))
    setup = Setup(build_calibration(), check_valid=True)
    estimate = RoughnessReader(tmp_path / "old").read(IMAGE, setup=setup)
    assert estimate.ra_um == ra_reader.read(IMAGE, setup=setup).ra_um
    assert estimate.interval_mode == "unverified"
    assert estimate.high_um / estimate.ra_um > 1.8


@pytest.mark.accuracy
def test_paths_pil_images_and_floats_read_the_same(ra_reader, tmp_path):
    cv2.imwrite(str(path := tmp_path / "part.png"), IMAGE)
    for value in path, PIL.Image.fromarray(IMAGE), IMAGE / 255:
        assert ra_reader.read(value) == ra_reader.read(IMAGE)
    with pytest.raises(TypeError):
        ra_reader.read(IMAGE).verdict(6.3)


@pytest.mark.accuracy
def test_a_wholly_rust_coloured_image_cannot_pass_in_either_channel_order(ra_reader):
    image = (IMAGE[..., None] * [0.6, 0.9, 1.3]).clip(0, 255).astype(np.uint8)
    estimate = ra_reader.read(image)
    assert estimate.verdict(maximum_um=100) != "pass"
    assert estimate.reason_code in ("too_rusty", "ambiguous_colour")
    assert ra_reader.read(image[..., ::-1], channel_order="rgb") == estimate


@pytest.mark.accuracy
@pytest.mark.parametrize("expected_finish", ["ground", "turned"])
def test_an_uncertain_finish_neither_passes_nor_fails(ra_reader, expected_finish):
    finish = Finish("ground", 0.95, reason_code=ReasonCode.NO_SKILL, pass_blocked="No skill.")
    card = SimpleNamespace(
        kind="finish", labels=["ground", "turned"], simulated=False, calibration=None
    )
    classifier = SimpleNamespace(card=card, hash="0", predict_features=lambda _: finish)
    limits = SurfaceLimits(max_ra_um=100, finish=expected_finish)
    inspector = Inspector(ra_reader.model, classifier)
    fields = inspector.inspect_surface(ra_reader.extractor(IMAGE), limits, simulated=True)
    assert (fields["verdict"], fields["reason_code"]) == ("measure", "no_skill")


@pytest.mark.accuracy
@pytest.mark.parametrize(("correlation", "max_bound"), [(0, 2), (0.2, 2.2), (0.9, 3)])
def test_many_images_of_five_specimens_give_a_valid_narrow_bound(correlation, max_bound):
    random, groups, bounds = np.random.default_rng(0), np.arange(5).repeat(80), []
    for _ in range(300):
        residuals = random.normal(0, correlation**0.5, 5)[groups]
        residuals += random.normal(0, (1 - correlation) ** 0.5, len(groups))
        count = estimate_effective_count(residuals, groups)
        bounds.append(compute_error_bound(np.abs(residuals), groups, 0.9, count))
    assert np.mean(np.abs(random.normal(size=(1000, 1))) <= bounds) >= 0.87
    assert np.median(bounds) < max_bound


def test_fold_models_reproduce_the_leave_one_specimen_out_predictions():
    random, specimens = np.random.default_rng(0), np.arange(60) % 12
    rows = random.normal(size=(60, 3))
    fit = fit_ridge(rows, np.exp(np.sin(rows[:, 0]) + random.normal(0, 0.2, 60)), specimens)
    assert fit.predict_out_of_fold(rows, specimens) == pytest.approx(fit.out_of_fold_um, rel=1e-6)


@pytest.mark.accuracy
def test_real_rust_is_refused_or_suspect(data):
    checks = [check_image(read_image(path)) for path in (data.parent / "cases/rust").glob("*.png")]
    assert checks
    assert all(check.refusal or check.suspect_colour for check in checks)
