from typing import get_args

import cv2
import numpy as np
import PIL.Image
import pytest
from numba.core import caching
from pydantic import ValidationError

from burnish.errors import BurnishError
from burnish.files.tables import read_table
from burnish.jit import compile_jit
from burnish.texture import tamura
from burnish.texture.extractor import prepare
from burnish.texture.recipe import FeatureRecipe, Group
from tools.testbed.finishes import render_finish

GREY = render_finish("ground", 0)


@pytest.fixture(scope="module")
def full_extractor():
    return prepare(get_args(Group), note=print)


@pytest.mark.integration
def test_file_formats_give_identical_features(burnish, tmp_path, full_extractor):
    sixteen_bit = GREY.astype(np.uint16) * 257
    versions = {
        "grey.png": GREY,
        "colour.bmp": np.dstack([GREY] * 3),
        "alpha.png": np.dstack([GREY] * 3 + [np.full_like(GREY, 255)]),
        "deep.tif": sixteen_bit,
        "deep-alpha.png": np.dstack([sixteen_bit] * 3 + [np.full_like(sixteen_bit, 65535)]),
    }
    for name, image in versions.items():
        cv2.imwrite(str(tmp_path / name), image)
    groups = [f"--group={group}" for group in full_extractor.recipe.groups]
    result = burnish("features", "--json", *groups, *(tmp_path / name for name in versions))
    assert [row["features"] for row in result.rows] == [full_extractor(GREY)] * len(versions)


def test_colour_image_equals_grey_conversion(full_extractor):
    tinted = np.dstack([GREY // 2, GREY, GREY + 20])
    expected = full_extractor(cv2.cvtColor(tinted, cv2.COLOR_BGR2GRAY))
    assert full_extractor(tinted) == full_extractor(tinted.astype(np.uint16) * 257) == expected


@pytest.mark.parametrize("level", [0, 77, 255])
def test_blank_frame_has_finite_features(full_extractor, level):
    assert np.isfinite(list(full_extractor(np.full((64, 300), level, np.uint8)).values())).all()


def test_array_view_equals_copy_and_stays_writeable(full_extractor):
    view = np.rot90(GREY)[::-1]
    copy = view.copy()
    assert full_extractor(view) == full_extractor(copy)
    assert copy.flags.writeable


def test_extractor_accepts_a_path_a_pil_image_and_floats(tmp_path):
    extractor, bgr = prepare(["multiscale"]), np.dstack([GREY // 2, GREY, GREY + 20])
    cv2.imwrite(str(path := tmp_path / "image.png"), bgr)
    for value in path, str(path), PIL.Image.fromarray(bgr[..., ::-1]), bgr / 255:
        assert extractor(value) == extractor(bgr)
    with pytest.raises(BurnishError, match="expected a NumPy array"):
        extractor([[1, 2]])


def test_twelve_bit_data_in_a_sixteen_bit_array_is_an_error():
    with pytest.raises(BurnishError) as caught:
        prepare(["tamura"])(GREY.astype(np.uint16) * 16)
    assert caught.value.code == "bit_depth"


def test_joined_extractors_compute_a_shared_group_once(monkeypatch):
    calls = []
    monkeypatch.setattr(tamura, "compute_tamura", lambda grey: calls.append(1) or {"tamura.x": 1.0})
    features = (prepare(["tamura", "brisque"]) | prepare(["eglcm", "tamura"]))(GREY)
    assert (len(calls), len(features)) == (1, 1 + 18 + 12)


def test_a_recipe_with_network_features_names_its_network():
    with pytest.raises(ValidationError, match="need a network"):
        FeatureRecipe(groups=("depth",))


@pytest.mark.integration
def test_command_continues_after_bad_files(burnish, tmp_path):
    files = [tmp_path / f"{name}.png" for name in ("cut", "tiny", "good", "gone")]
    files[0].write_bytes(cv2.imencode(".png", GREY)[1][:2000].tobytes())
    cv2.imwrite(str(files[1]), GREY[:20])
    cv2.imwrite(str(files[2]), GREY)
    result = burnish("features", "--json", "--csv", tmp_path / "out.csv", *files)
    (row,) = result.rows
    assert (result.status, row["file"], len(row["features"])) == (1, str(files[2]), 31)
    assert [line.split(":")[0] for line in result.err.splitlines()] == [
        str(files[index]) for index in (0, 1, 3)
    ]
    saved = read_table(tmp_path / "out.csv")
    assert saved.numbers("brisque.shape") == pytest.approx([row["features"]["brisque.shape"]])


def test_command_prints_one_line_per_feature(burnish, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), GREY)
    lines = burnish("features", tmp_path / "a.png").out.splitlines()
    assert (len(lines), lines[1].split()[1]) == (32, "tamura.coarseness")


def test_kernels_run_without_cache_directory(monkeypatch):
    def multiply_by_two(value):
        return 2 * value

    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert compile_jit()(multiply_by_two)(21) == 42


def test_csv_option_rejects_image_path(burnish):
    assert burnish("features", "--csv", "a.png", "b.png").status == 1
