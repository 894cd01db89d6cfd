import pytest

from burnish.config.cell import read_cell
from burnish.devices.name_pattern import NamePattern
from burnish.errors import BurnishError
from tests.support.watched_directory import RECIPE_VIEWS
from tools.testbed.cells import format_directory_cell, write_cell


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("{part}_{view}.png", "A_17_front.PNG", {"part": "A_17", "view": "front"}),
        ("{part}.*", "007.1e3.tif", {"part": "007.1e3"}),
        ("{part}.png", "=Prüf {0} (a).png", {"part": "=Prüf {0} (a)"}),
        ("[{lot}] {part}+*.jpg", "[L1] A+0042.jpg", {"lot": "L1", "part": "A"}),
        ("{recipe}-{part}.png", "pin-A-17.png", {"recipe": "pin", "part": "A-17"}),
    ],
)
def test_name_is_parsed_into_string_fields(pattern, name, expected):
    subject, refusal = NamePattern(pattern).parse_name(name, RECIPE_VIEWS, "shaft")
    assert (subject.model_dump(exclude_none=True), refusal) == (expected, None)


@pytest.mark.parametrize(
    ("pattern", "name", "code", "part"),
    [
        ("{part}_{view}.png", "photo.png", "unidentified_part", None),
        ("{part}_{view}.png", "_front.png", "unidentified_part", None),
        ("{part}_{view}.png", "A_top_left.png", "unidentified_part", None),
        ("{lot}_{part}.png", "L_1_A.png", "unidentified_part", None),
        ("{part}.png", "Pr\udcfcf.png", "unidentified_part", None),
        ("{part}.png", "A\nB.png", "unidentified_part", None),
        ("{part}.png", 201 * "A" + ".png", "unidentified_part", None),
        ("{part}_{view}.png", "A_side.png", "invalid_input", "A"),
        ("{recipe}_{part}_{view}.png", "pin_A_front.png", "invalid_input", "A"),
        ("{recipe}_{part}.png", "bolt_A.png", "unknown_recipe", "A"),
    ],
)
def test_invalid_or_ambiguous_name_is_refused(pattern, name, code, part):
    subject, refusal = NamePattern(pattern).parse_name(name, RECIPE_VIEWS, "shaft")
    assert (refusal.code, subject.part, subject.view) == (code, part, None)


@pytest.mark.parametrize(
    "pattern",
    [
        *("", "{view}.png", "{serial}.png", "{part}_{part}.png", "{part}{view}.png", "{part}"),
        *("{part.__class__}.png", "{part}_{view.png", "in/{part}.png", ".{part}.png"),
    ],
)
def test_invalid_pattern_is_cell_file_error(tmp_path, pattern):
    with pytest.raises(BurnishError, match=r"cameras\.top\.pattern"):
        read_cell(write_cell(tmp_path, format_directory_cell({}, pattern=pattern)))
