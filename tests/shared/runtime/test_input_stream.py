import numpy as np
import pytest

from burnish.config.cell import Cell
from burnish.messages.base import Result
from burnish.messages.frames import SurfaceFrame
from burnish.messages.records import Gap
from burnish.runtime.client import ReplyTimeoutError
from burnish.runtime.input_stream import InputStream
from burnish.runtime.profiles import POINTS_PER_BATCH, ProfileSender
from burnish.storage.journal import Journal

PIXELS = np.zeros((100, 100), np.uint8)


@pytest.fixture
def cell(tmp_path):
    settings = {"in_flight": 2, "hold_mb": 0.03, "resend_s": 1000}
    return Cell(name="a", state=tmp_path, arrays=settings)


def filter_gaps(sent):
    return [message for message in sent if isinstance(message, Gap)]


def test_in_flight_inputs_are_limited(cell):
    sent = []
    inputs = InputStream(cell, "cam", sent.append)
    ids = [inputs.add_input(SurfaceFrame, PIXELS) for _ in range(3)]
    assert [frame.input_id for frame in sent] == ids[:2] and not inputs.has_capacity()
    assert inputs.confirm_receipts([ids[0], "another's"]) == [ids[0]]
    assert [frame.input_id for frame in sent] == ids and inputs.has_capacity()
    inputs.close()


def test_dropped_inputs_become_one_gap(cell):
    sent = []
    inputs = InputStream(cell, "cam", sent.append)
    inputs.add_input(SurfaceFrame, PIXELS)
    for _ in range(5):
        inputs.drop_input()
    assert inputs.add_input(SurfaceFrame, PIXELS).endswith("-7")
    assert [(gap.first, gap.last) for gap in filter_gaps(sent)] == [(2, 6)]
    inputs.close()


def test_long_profiles_are_split_into_batches(tmp_path):
    sent, z = [], np.zeros((50, 32_000), np.float32)
    inputs = InputStream(Cell(name="a", state=tmp_path), "scanner", sent.append)
    ProfileSender(inputs, "scanner", 1).send(z[0], z, along_mm=range(50))
    inputs.close()
    assert [along for batch in sent for along in batch.along_mm] == list(range(50))
    assert max(len(batch.along_mm) for batch in sent) * 32_000 < 1.1 * POINTS_PER_BATCH


def test_unconfirmed_inputs_are_counted_once_after_restart(cell):
    first_owner = InputStream(cell, "cam", lambda message: None)
    ids = [first_owner.add_input(SurfaceFrame, PIXELS) for _ in range(3)]
    first_owner.close()
    with Journal(cell.state, writable=True) as journal:
        journal.commit([Result(input_id=ids[1])])
        sent = []
        for _ in range(2):  # The second producer also exits before the gap is confirmed.
            InputStream(cell, "cam", sent.append).close()
        assert [gap.count for gap in journal.commit(filter_gaps(sent))] == [2]
        assert journal.commit([Result(input_id=ids[0])]) == []
    last_owner = InputStream(cell, "cam", sent.append)
    last_owner.confirm_receipts([sent[-1].id])
    assert last_owner.add_input(SurfaceFrame, PIXELS).endswith("-4")
    assert len(list((cell.state / "inputs" / "cam").iterdir())) == 1
    last_owner.close()


def list_spans(sent):
    return [(gap.part, gap.first, gap.last) for gap in filter_gaps(sent)]


def test_lost_input_is_reported_with_its_part(cell):
    sent = []
    inputs = InputStream(cell, "cam", sent.append)
    inputs.drop_input()
    inputs.report_lost("overwritten", 2, part="A", lot="L", view="top")
    inputs.close()
    assert list_spans(sent) == [(None, 1, 1), ("A", 2, 3)]
    assert (sent[-1].lot, sent[-1].reason_code) == ("L", "input_lost")


@pytest.mark.parametrize("confirmed_count", [0, 500])
def test_recovered_gaps_name_their_parts(tmp_path, confirmed_count):
    cell, sent = Cell(name="a", state=tmp_path), []
    inputs = InputStream(cell, "cam", lambda message: None)
    for number in range(confirmed_count):
        inputs.confirm_receipts(
            [inputs.add_input(SurfaceFrame, PIXELS, part=f"confirmed-{number}")]
        )
    for part in ("A", "A", None, 'B\n"é'):
        inputs.add_input(SurfaceFrame, PIXELS, part=part)
    inputs.report_lost(part="C")
    inputs.close()
    (ledger,) = (tmp_path / "inputs" / "cam").iterdir()
    assert ledger.stat().st_size < 4096
    InputStream(cell, "cam", sent.append).close()
    spans = [(part, last - first + 1) for part, first, last in list_spans(sent)]
    assert spans == [("A", 2), (None, 1), ('B\n"é', 1), ("C", 1)]


def test_timed_out_batches_become_a_gap(cell):
    sent, z = [], np.zeros((50, 32_000), np.float32)
    inputs = InputStream(cell, "scanner", sent.append)
    with pytest.raises(ReplyTimeoutError):
        ProfileSender(inputs, "scanner", 0).send(z[0], z, part="T")
    inputs.close()
    assert sent[0].view == "batch 1/3" and list_spans(sent) == [("T", 2, 3)]
