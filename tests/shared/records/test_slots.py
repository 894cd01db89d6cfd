"""Model slots are found by their fields' annotations."""

from burnish.config.cell import Cell
from burnish.records.slots import get_slot_kind, get_slots


def test_every_model_field_is_a_slot_of_its_kind():
    cell = Cell(
        name="a",
        roughness={"model": "a", "finish_model": "b", "models_by_finish": {"lap.fine": "c"}},
        spray={"model": "d"},
    )
    assert {slot: get_slot_kind(slot) for slot in get_slots(cell)} == {
        "roughness.model": "roughness",
        "roughness.finish_model": "finish",
        "roughness.models_by_finish.lap.fine": "roughness",
        "spray.model": "spray",
    }
    assert get_slot_kind("cleaning.rust_model") == "rust"


def test_file_of_camera_named_model_is_not_a_slot():
    assert get_slot_kind("cameras.model.source") is None
