"""Results of an earlier grading method are reproduced, or say that the method has changed."""

import pytest

from burnish.cleaning.looks import METHOD_VERSION, view_tile
from burnish.errors import BurnishError
from burnish.kinds.rust import KIND
from burnish.records.replay import ReplayInputs
from burnish.sim.bench import TILE_MM
from burnish.sim.plate import Plate


def test_replay_reports_changed_method_version(create_cleaning_cell):
    image = Plate(0).photograph((120, 115), TILE_MM, (120, 160))
    inputs = ReplayInputs(create_cleaning_cell(is_calibrated=False), None)
    inputs.read_image = lambda _: image
    settings = {"grades": {}, "blueness": 0.15, "crop": [1, 1], "light": 0.0}
    fields = view_tile(image, light=0.0).to_fields()
    result = fields | {"detail": {"settings": settings}}
    del result["reason_code"]  # Method version 1 recorded none.
    assert KIND.recompute(inputs, result) == fields
    result["fraction"] += 0.01
    with pytest.raises(BurnishError, match=r"method has changed.*fraction"):
        KIND.recompute(inputs, result)
    result["detail"]["method_version"] = METHOD_VERSION
    assert KIND.recompute(inputs, result)["fraction"] == fields["fraction"]
