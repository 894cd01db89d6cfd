import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from influxdb_client import Point

from burnish.storage.line_protocol import format_line

TEXT = st.text(' ,="aµ\u2028#', min_size=1, max_size=6)
VALUES = st.booleans() | st.floats(0.1, 0.9) | st.text(' ,="\\aµ', max_size=6)


@given(st.dictionaries(st.sampled_from(["recipe", "cell"]), TEXT), st.dictionaries(TEXT, VALUES))
def test_line_equals_that_of_the_client_library(tags, fields):
    fields = dict(sorted({**fields, "id": "a"}.items()))
    point = Point.from_dict({"measurement": "m", "tags": tags, "fields": fields, "time": 5})
    assert format_line("m", tags, fields, 5) == point.to_line_protocol()


def test_values_are_flattened_and_made_storable():
    fields = {"a": {"b": 1, "c": [2]}, "nan": float("nan"), "n": np.float64(2), "t\\": "x\ny"}
    assert format_line("m", {"recipe": "a\\\n"}, fields | {"": 1, "none": None}, 5) == (
        'm,recipe=a/\\  a_b=1.0,n=2.0,t/="x y" 5'
    )


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_number_is_written_exactly(number):
    text = format_line("m", {}, {"a": number}, 5).removeprefix("m a=").removesuffix(" 5")
    assert float(text) == number and re.fullmatch(r"-?\d+(\.\d+)?(e[-+]?\d+)?", text)
