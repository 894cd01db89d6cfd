import os
from collections.abc import Iterator
from unittest.mock import Mock

from burnish.config.cell import Cell
from burnish.learning.model_file import read_model
from burnish.learning.store import LiveModel
from burnish.messages.base import Result, Work
from burnish.messages.records import Refusal
from burnish.runtime.client import pack_message
from burnish.runtime.dispatch import Dispatcher
from burnish.runtime.service import Service
from burnish.texture.model import TextureCard


class Predict(Work):
    topic = "work/predict"


class Predictor(Service):
    pass


def test_input_is_refused_only_after_an_incomplete_model_stops_changing(tmp_path):
    path = tmp_path / "model.burnish"
    path.write_bytes(b"PK")
    model = LiveModel(tmp_path, path, lambda stored: read_model(stored, TextureCard))
    dispatcher = Dispatcher(Predictor(Cell(name="a", state=tmp_path), Mock()), lambda: True)

    def handle_input(_) -> Iterator[Result]:
        yield model.current()

    def dispatch_input():
        packet = pack_message(Predict(input_id="a", configuration="v"))
        return list(dispatcher.dispatch_packet(Predict, handle_input, packet))

    os.utime(path)
    assert dispatch_input() == []  # The producer resends it.
    os.utime(path, (0, 0))
    (refusal,) = dispatch_input()
    assert isinstance(refusal, Refusal) and "not a whole" in refusal.refused
    dispatcher.close()
