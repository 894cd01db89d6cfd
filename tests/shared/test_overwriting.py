"""A mistyped output name replaces an earlier output, and never a user's own file."""

import pytest

from burnish.errors import BurnishError
from burnish.learning.model_file import Card, write_model
from burnish.plots import create_figure


def write_empty_plot(path):
    with create_figure(path, (1, 1)):
        pass


def write_empty_model(path):
    write_model(path, Card(kind="any", method="none", data_hash=""), {})


@pytest.mark.parametrize("write", [write_empty_plot, write_empty_model])
def test_only_an_earlier_output_is_replaced(tmp_path, write):
    for _ in range(2):
        write(tmp_path / "output")
    (user_file := tmp_path / "labels.csv").write_text("image,ra_um")
    with pytest.raises(BurnishError, match=r"labels\.csv"):
        write(user_file)
    assert user_file.read_text() == "image,ra_um"
