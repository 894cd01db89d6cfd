import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.errors import BurnishError
from burnish.spray.inputs import Input
from burnish.spray.trials import Trials, read_trials

HEADER = "Speed (mm/s),primer,film"
ROWS = [f"{100 + 10 * row},{'ab'[row % 2]},{60 - row}" for row in range(9)]


@pytest.fixture
def read_csv_trials(tmp_path):
    def read(rows=ROWS, header=HEADER, targets=("film",), **options):
        (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
        return read_trials(tmp_path / "t.csv", targets, **options)

    return read


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        (",a,58", r"row 4: Speed \(mm/s\) is empty"),
        ("120,,58", "row 4: primer is empty"),
        ("120,a,", "row 4: film is empty"),
        ("120 mm/s,a,58", r'row 4: Speed \(mm/s\) is "120 mm/s", not a number'),
        ("n/a,a,58", r'row 4: Speed \(mm/s\) is "n/a", not a number'),
        ("120,a,58um", 'row 4: film is "58um", not a number'),
        ("120,a,inf", 'row 4: film is "inf"'),
    ],
)
def test_invalid_cell_error_names_row_and_column(read_csv_trials, row, fault):
    with pytest.raises(BurnishError, match=fault):
        read_csv_trials([*ROWS[:2], row, *ROWS[3:]])


def test_unit_suffix_requires_explicit_categories(read_csv_trials):
    rows = [f"{row},{1 + number % 2}K" for number, row in enumerate(ROWS)]
    with pytest.raises(BurnishError, match=r'row 2: paint is "1K".*--categories'):
        read_csv_trials(rows, f"{HEADER},paint")
    assert read_csv_trials(rows, f"{HEADER},paint", categories=["paint"]).inputs[2].categories == (
        "1K",
        "2K",
    )


def test_repeats_do_not_count_as_settings(read_csv_trials):
    with pytest.raises(BurnishError, match=r"t.csv: too few settings: the 12 rows .* 3 distinct"):
        read_csv_trials(ROWS[:3] * 4)


def test_constants_and_row_labels_are_left_out_with_a_note(read_csv_trials):
    rows = [f"{row},90,{number + 1},panel {number},,5" for number, row in enumerate(ROWS)]
    trials = read_csv_trials(rows, f"{HEADER},angle,No,id,remarks,gloss", ["film", "gloss"])
    assert [column.name for column in trials.inputs if column.is_varying] == [
        "Speed (mm/s)",
        "primer",
    ]
    assert trials.targets == ("film",)
    assert [note.split()[0] for note in trials.notes] == ["No", "id", "remarks", "angle", "gloss"]


@pytest.mark.parametrize(
    ("name", "cells", "is_input"),
    [
        ("Run no.", [104, 101, 109, 103, 102, 108, 107, 105, 106], False),
        ("id", [f"{1 + index // 3}{'abc'[index % 3]}" for index in range(9)], False),
        ("Panel ID", range(501, 510), False),
        ("remarks", ["", "nozzle cleaned", ""] * 3, False),
        ("panel", ["DC01", "AA6061", "S235"] * 3, True),
        ("Replicate", [1, 2, 3] * 3, True),
    ],
)
def test_identifiers_are_distinguished_from_settings(read_csv_trials, name, cells, is_input):
    rows = [f"{row},{cell}" for row, cell in zip(ROWS, cells, strict=True)]
    trials = read_csv_trials(rows, f"{HEADER},{name}")
    assert (trials.inputs[-1].name == name) == is_input
    assert bool(trials.notes) == (not is_input)


def test_singleton_category_is_reported(read_csv_trials):
    assert read_csv_trials([*ROWS, "200,bb,50"]).notes == (
        'row 11: no other primer is "bb". Check it.',
    )


def test_categories_are_case_insensitive(read_csv_trials):
    assert read_csv_trials([*ROWS, "200,A,50"]).inputs[1].categories == ("a", "b")


def test_a_target_is_not_also_an_input(read_csv_trials):
    with pytest.raises(BurnishError, match="both an input and a target"):
        read_csv_trials(inputs=["speed", "film"])


def test_further_trials_widen_the_ranges(read_csv_trials):
    grown = read_csv_trials().append_rows([{"Speed (mm/s)": 300, "primer": "A0"}], [{"film": 40}])
    assert (grown.inputs[0].high, grown.inputs[1].categories) == (300, ("A0", "a", "b"))
    assert grown.codes[[0, -1]].tolist() == [[100, 1], [300, 0]]
    with pytest.raises(BurnishError, match="not a number"):
        read_csv_trials().append_rows([{"Speed (mm/s)": "fast", "primer": "a"}], [{"film": 40}])


def test_from_columns_validates_values():
    with pytest.raises(BurnishError, match="trial 2: x is nan"):
        Trials.from_columns({"x": [1, np.nan, 3, 4]}, {"y": [1, 2, 3, 4]})
    with pytest.raises(BurnishError, match="lot has 300"):
        Trials.from_columns({"lot": [f"l{n}" for n in range(300)]}, {"y": range(300)})


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6))
def test_interpolated_codes_span_training_range(low, span):
    column = Input.from_values("x", [low, low + span])
    values = [column.decode_value(code) for code in column.interpolate_codes(np.linspace(0, 1, 20))]
    assert [column.encode_value(value) for value in values] == sorted(values)
    assert values[0] <= low + column.step and values[-1] >= low + span - column.step
