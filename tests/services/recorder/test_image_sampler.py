import time
from unittest.mock import Mock

import numpy as np
import pytest

from burnish import token_bucket
from burnish.messages.base import ArrayRef
from burnish.messages.jobs import PartFinished
from burnish.storage import images
from burnish.storage.images import ImageStore, find_stored_array
from burnish_services.recorder import image_sampler
from burnish_services.recorder.image_sampler import ImageSampler, create_write_budget
from tools.testbed.recording import BAD, GOOD, Recording

IMAGE = np.zeros((100, 100), np.uint8)
ARRAY = ArrayRef(id="a", hash="h", size_bytes=IMAGE.nbytes, endpoints=("ipc://unused",))


class SampledCell:
    def __init__(self, directory, burst_image_count, quota_mb=100):
        self.recording, self.fetch_count = Recording(directory), 0
        self.store = ImageStore(self.recording.cell.state, quota_mb, keep_other=True)
        budget_gb = 25 * (burst_image_count + 0.5) * IMAGE.nbytes / 1e9
        self.sampler = ImageSampler(self.store, self.recording.journal, budget_gb)

    def add_image(self, ra_um, part, **fields):
        result = self.recording.add_image(ra_um, part, array=ARRAY, **fields)
        sampler = self.sampler
        if sampler.is_required(result) and not sampler.is_dispensable(result, IMAGE.nbytes):
            self.fetch_count += 1
            self.sampler.add_image(result.input_id, result, IMAGE)
        return result.input_id

    def list_categories(self, input_ids):
        self.sampler.review_parts()
        paths = (find_stored_array(self.recording.cell.state, id) for id in input_ids)
        return [path and path.parent.name for path in paths]


@pytest.fixture(autouse=True)
def skip_settling(monkeypatch):
    monkeypatch.setattr(image_sampler, "SETTLING_S", 0)


@pytest.mark.parametrize("burst_image_count", [0, 10])
def test_earlier_images_are_stored_when_a_part_fails_or_is_gauged(tmp_path, burst_image_count):
    cell = SampledCell(tmp_path, burst_image_count)
    input_ids = [cell.add_image(GOOD, part) for part in ("fails", "gauged", "passes")]
    sampled = "passed" if burst_image_count else None
    assert cell.list_categories(input_ids) == [sampled] * 3
    input_ids.append(cell.add_image(BAD, "fails"))
    cell.recording.add_reading(GOOD, "gauged")
    assert cell.list_categories(input_ids) == ["other", "gauged", sampled, "other"]


def test_fast_passes_are_not_fetched_unless_their_part_can_still_need_them(tmp_path, monkeypatch):
    monkeypatch.setattr(image_sampler, "MAX_BUFFER_BYTES", 3.5 * IMAGE.nbytes)
    monkeypatch.setattr(image_sampler, "MIN_BUFFER_TURNOVER_S", 1e6)
    cell = SampledCell(tmp_path, 0)
    for number in range(10):
        cell.add_image(GOOD, f"{number}.png", file=f"{number}.png")
    assert cell.fetch_count == 3
    input_ids = [cell.add_image(ra_um, "a.png", file="a.png") for ra_um in (BAD, GOOD)]
    input_ids += [cell.add_image(ra_um, "B", file=f"B_{ra_um}.png") for ra_um in (GOOD, BAD)]
    assert cell.list_categories(input_ids) == ["other"] * 4


def test_images_of_no_part_leave_budget_for_parts(tmp_path):
    cell = SampledCell(tmp_path, 8)
    assert cell.list_categories([cell.add_image(BAD, None) for _ in range(20)]).count(None) == 14
    assert cell.list_categories([cell.add_image(GOOD, f"P{n}") for n in range(5)]).count(None) == 3


def test_running_job_loses_no_image_to_a_full_buffer(tmp_path, monkeypatch):
    monkeypatch.setattr(image_sampler, "MAX_BUFFER_BYTES", IMAGE.nbytes)
    cell = SampledCell(tmp_path, 0)
    subject = cell.recording.start_job()
    input_ids = [cell.add_image(GOOD, **subject) for _ in range(3)]
    ending = {"verdict": "refused", "ending": "interrupted", "summary": "interrupted"}
    cell.recording.commit_results(PartFinished(id=f"{subject['job']}.part", **subject, **ending))
    assert cell.list_categories(input_ids) == ["other"] * 3


def test_quota_spares_failed_parts_and_retention_spares_gauged_ones(tmp_path):
    cell = SampledCell(tmp_path, 100, quota_mb=0.025)
    input_ids = [cell.add_image(BAD, f"F{n}") for n in range(4)]
    input_ids += [cell.add_image(GOOD, f"P{n}") for n in range(3)]
    cell.recording.add_reading(BAD, "F0")
    assert cell.list_categories(input_ids) == ["gauged", *["other"] * 3, None, "passed", "passed"]
    cell.store.delete_before(1e12)
    assert cell.list_categories(input_ids) == ["gauged", *[None] * 6]
    assert cell.store.total_bytes == 0


def test_budget_bounds_a_day_at_12_frames_a_second(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(image_sampler.time, "monotonic", lambda: clock[0])
    budget, written_bytes = create_write_budget(50e9, 0), 0
    for clock[0] in range(86_400):
        if budget.can_spend(36e6):
            budget.spend_tokens(36e6)
            written_bytes += 36e6
    assert 49e9 < written_bytes <= 50e9


def test_file_count_limit_spares_failed_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_FILE_COUNT", 2)
    cell = SampledCell(tmp_path, 100)
    input_ids = [cell.add_image(BAD if n < 3 else GOOD, f"P{n}") for n in range(6)]
    assert cell.list_categories(input_ids) == [*["other"] * 3, None, "passed", "passed"]


def test_slow_disk_limits_the_sample_but_not_failed_parts(tmp_path, monkeypatch):
    clock = [0.0]
    for module in image_sampler, token_bucket:
        monkeypatch.setattr(module, "time", Mock(monotonic=lambda: clock[0], time=time.time))
    cell = SampledCell(tmp_path, 100)
    store_array = cell.store.store_array

    def store_slowly(*arguments, **keywords):
        clock[0] += 0.9
        store_array(*arguments, **keywords)

    cell.store.store_array = store_slowly
    input_ids = [cell.add_image(GOOD if n < 5 else BAD, f"P{n}") for n in range(7)]
    assert cell.list_categories(input_ids) == [*["passed"] * 3, None, None, "other", "other"]
    clock[0] += 10
    assert cell.list_categories([cell.add_image(GOOD, "later")]) == ["passed"]
