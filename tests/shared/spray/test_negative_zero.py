import json

import numpy as np

from burnish.spray.training import train
from burnish.spray.trials import Trials


def test_recommended_zero_has_no_sign(burnish, tmp_path):
    offset = np.tile([-2.0, -1.0, 0.0], 8)
    rng = np.random.default_rng(0)
    speed = rng.uniform(180, 280, len(offset))
    thickness = 100 + 10 * offset - speed / 10 + rng.normal(0, 0.1, len(offset))
    trials = Trials.from_columns({"offset": offset, "speed": speed}, {"thickness_um": thickness})
    train(trials, "ridge").save(path := tmp_path / "spray.burnish")
    (row,) = burnish(
        "spray", "recommend", path, "--thickness", "74:80", "--fix", "offset=-0", "--json"
    ).rows
    assert json.dumps(row["settings"]["offset"]) == "0.0"
    column = trials.inputs[0]  # 0.7 of its range is -0.4, which rounds to -0.0.
    assert json.dumps(column.decode_value(column.interpolate_codes(np.array(0.7)))) == "0.0"
