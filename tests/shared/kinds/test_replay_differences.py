"""The comparison of recorded and recomputed fields."""

import pytest

from burnish.kinds.replay import find_differences


@pytest.mark.parametrize("field", ["refused", "pass_blocked"])
@pytest.mark.parametrize("recorded_code", ["blurred", None])
def test_reworded_message_is_not_a_difference(field, recorded_code):
    recorded = {field: "Old wording.", "reason_code": recorded_code}
    assert find_differences(recorded, {field: "New wording.", "reason_code": "blurred"}) == {}


@pytest.mark.parametrize("field", ["refused", "pass_blocked"])
def test_changed_added_or_removed_reason_is_a_difference(field):
    blurred = {field: "Text.", "reason_code": "blurred"}
    changed = find_differences(blurred, blurred | {"reason_code": "underexposed"})
    assert changed == {"reason_code": ("blurred", "underexposed")}
    assert set(find_differences({}, blurred)) == {field, "reason_code"}
    assert find_differences({field: "Text."}, {field: None}) == {field: ("Text.", None)}


def test_numbers_are_compared_within_tolerance_by_dotted_name():
    recorded = {"predicted": {"low": 1.0, "high": 2.0}, "delay_ms": 5}
    recomputed = {"predicted": {"low": 1.00001, "high": 2.01}}
    assert find_differences(recorded, recomputed) == {"predicted.high": (2.0, 2.01)}
