from unittest.mock import Mock

import pytest

from burnish.config.cell import Cell
from burnish.messages.base import Traced
from burnish_services.recorder import pacing
from burnish_services.recorder.pacing import BATCH_INTERVAL_S, BatchPacer

CAMERAS = {
    "free": {"kind": "folder", "folder": "a", "rate_hz": 100},
    "triggered": {"kind": "folder", "folder": "b", "play": "loop"},
}


@pytest.mark.parametrize(
    ("batch", "gap_s", "expected_s"),
    [
        ([{"source": "free"}], 0.005, BATCH_INTERVAL_S - 0.005),
        ([{"source": "free"}], 0.08, 0),
        ([{"source": "triggered"}], 0, 0),
        ([{"source": "scanner"}], 0, 0),
        ([{"source": "free"}, {"source": "free", "job": "a"}], 0, 0),
    ],
)
def test_only_a_fast_free_run_waits(monkeypatch, batch, gap_s, expected_s):
    cell, pacer, clock, sleeps = Cell(name="a", cameras=CAMERAS), BatchPacer(), [100.0], []
    monkeypatch.setattr(pacing, "time", Mock(monotonic=lambda: clock[0], sleep=sleeps.append))
    for _ in range(2):
        for fields in batch:
            pacer.add_input(cell, Traced(**fields))
        pacer.wait_for_next_batch()
        clock[0] += gap_s
    assert sum(sleeps) == pytest.approx(expected_s)
