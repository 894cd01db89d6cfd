"""In a free run, every file yields one image or is counted as lost."""

import os
import shutil
import sys
import threading
import time

import psutil
import pytest
import xxhash
from watchdog.events import EventsLostEvent

from burnish.devices import deliveries
from burnish.devices.deliveries import SETTLE_S, Deliveries
from burnish.devices.directory_events import DirectoryEvents, FileEvent
from burnish.devices.file_versions import read_version
from burnish.errors import BurnishError
from burnish.messages.base import get_utc_now
from tests.support.watched_directory import encode_image, get_number

pytestmark = pytest.mark.accuracy  # These wait for files to settle, in real time.

FREE_RUN = {"rate_hz": 100}


def list_names(images):
    return [image.file for image in images]


@pytest.mark.parametrize("method", ["in place", "rename"])
def test_thirty_overwrites_are_all_counted(local_directory, method):
    directory = local_directory.open_camera(**FREE_RUN)
    for number in range(30):
        directory.write_image("a.png" if method == "in place" else "a.tmp", number)
        if method == "rename":
            directory.rename_file("a.tmp", "a.png")
    assert [get_number(image) for image in directory.read_all()] == [29]
    assert directory.lost_parts == 29 * ["a.png"]


def test_overwrite_of_unread_file_is_counted(directory):
    directory.open_camera(**FREE_RUN).write_image("a.bmp", 1)
    directory.camera._monitor.update_deliveries(force=True)
    time.sleep(0.02)  # One tick of the file system's clock.
    directory.write_image("a.bmp", 2)
    directory.wait_until(lambda: directory.images)
    assert (get_number(directory.images[0]), directory.lost_count) == (2, 1)


def test_overwrite_of_read_file_is_new_image(directory):
    directory.open_camera(**FREE_RUN)
    for number in range(2):
        directory.write_image("a.bmp", number)
        directory.wait_until(lambda number=number: len(directory.images) > number)
    assert [get_number(image) for image in directory.images] == [0, 1]
    assert directory.lost_count == 0


def test_overwrite_with_same_size_and_mtime_is_new_image(local_directory):
    directory, keys = local_directory.open_camera(**FREE_RUN), set()
    for number in range(2):
        directory.write_image("a.bmp", number)
        os.utime(directory.path / "a.bmp", (1e9, 1e9))
        (image,) = directory.read_all()
        keys.add(image.key)
    assert len(keys) == 2


def test_renamed_file_counts_once(directory):
    directory.open_camera(**FREE_RUN).write_image("a.tmp", 1)
    directory.camera._monitor.update_deliveries(force=True)
    directory.rename_file("a.tmp", "a.png")
    assert list_names(directory.read_all()) == ["a.png"]
    directory.rename_file("a.png", "b.png")
    assert directory.read_all() == []
    directory.close()
    directory.rename_file("b.png", "c.png")
    assert directory.open_camera(**FREE_RUN).read_all() == []
    assert directory.lost_count == 0


def test_file_deleted_before_read_is_lost(directory):
    directory.open_camera(pattern="{part}_*.png", **FREE_RUN).write_image("A_1.png", 1)
    directory.camera._monitor.update_deliveries(force=True)
    (directory.path / "A_1.png").unlink()
    directory.wait_until(lambda: directory.lost_count)
    assert (directory.lost_parts, directory.images) == (["A"], [])


@pytest.mark.parametrize("suffix", [".jpg", ".bmp", ".pgm"])
@pytest.mark.parametrize("is_preallocated", [False, True])
def test_partial_file_is_read_when_complete(directory, suffix, is_preallocated):
    content, path = encode_image(7, suffix), directory.open_camera(**FREE_RUN).path / f"a{suffix}"
    half = len(content) // 2
    path.write_bytes(content[:half].ljust(len(content) if is_preallocated else 0, b"\0"))
    assert directory.read_all([path.name]) == []
    with path.open("r+b") as file:
        file.seek(half)
        file.write(content[half:])
    directory.wait_until(lambda: directory.images)
    assert directory.images[0].pixels.mean() > 120
    assert directory.lost_count == 0


@pytest.mark.parametrize("suffix", [".bmp", ".pgm"])
@pytest.mark.parametrize(("zero_count", "is_refused"), [(200, True), (2000, True), (0, False)])
def test_stalled_preallocated_file_is_refused(local_directory, suffix, zero_count, is_refused):
    directory, content = local_directory, encode_image(7, suffix)
    path = directory.open_camera(timeout_s=0.3, **FREE_RUN).path / f"a{suffix}"
    path.write_bytes(content[: len(content) - zero_count].ljust(len(content), b"\0"))
    directory.wait_until(lambda: directory.images)
    assert (directory.images[0].pixels is None) == is_refused


@pytest.mark.skipif(sys.platform != "linux", reason="only inotify pairs the events of a move")
def test_move_pairing_delay_is_below_settle_time(local_directory):
    (emitter,) = local_directory.open_camera().camera._monitor._events._observer.emitters
    assert emitter._inotify._move_event_grouper._queue.delay < SETTLE_S


def test_removed_file_is_lost_despite_inode_reuse(tmp_path):
    deliveries = Deliveries(tmp_path, ())
    (tmp_path / "new.png").write_bytes(encode_image(2))
    version = read_version(tmp_path, "new.png")
    now = time.monotonic()
    deliveries.apply_event(FileEvent("created", "old.png", now, "", version._replace(mtime_ns=1)))
    deliveries.apply_listing(["new.png"], now)
    deliveries.apply_event(FileEvent("deleted", "old.png", now))
    deliveries.apply_event(FileEvent("created", "new.png", now, "", version))
    assert [delivery.name for delivery in deliveries.lost] == ["old.png"]
    assert list(deliveries.pending) == ["new.png"]


def test_file_open_for_writing_is_not_read(local_directory):
    directory = local_directory.open_camera(**FREE_RUN)
    with (directory.path / "a.bmp").open("wb", buffering=0) as file:
        file.write(encode_image(1, ".bmp"))
        assert directory.read_all(["a.bmp"]) == []
    assert list_names(directory.read_all()) == ["a.bmp"]


def test_files_with_released_keys_are_not_reread(directory):
    directory.write_image("a.png", 1)
    status = (directory.path / "a.png").stat()
    directory.processed_keys.add(
        xxhash.xxh3_128_hexdigest(f"a.png {status.st_size} {status.st_mtime_ns}".encode())
    )
    assert directory.open_camera(**FREE_RUN).read_all() == []
    directory.rename_file("a.png", "b.png")
    assert directory.read_all() == []
    assert directory.open_camera(**FREE_RUN).read_all() == []


def test_new_file_is_read_without_full_scan(local_directory, monkeypatch):
    directory, checked_names = local_directory, []
    directory.write_image("0.png", 0)
    for number in range(1, 3000):
        os.link(directory.path / "0.png", directory.path / f"{number}.png")
    version = deliveries.read_version(directory.path, "0.png")
    directory.processed_keys.update(version.compute_key(f"{number}.png") for number in range(3000))
    directory.open_camera(**FREE_RUN)
    read_version = deliveries.read_version
    monkeypatch.setattr(
        deliveries,
        "read_version",
        lambda path, name: checked_names.append(name) or read_version(path, name),
    )
    assert directory.read_all() == []
    assert len(checked_names) < 3000


def test_new_file_precedes_backlog_of_other_parts(local_directory):
    directory = local_directory
    directory.write_image("A_1.png", 1)
    directory.write_image("B_1.png", 2)
    directory.open_camera(pattern="{part}_*.png", **FREE_RUN)
    directory.write_image("B_2.png", 3)
    directory.write_image("C_1.png", 4)
    pending = directory.camera._deliveries.pending
    while len(pending) < 4 or any(
        file.is_open or file.due_at > time.monotonic() for file in pending.values()
    ):
        directory.camera.poll_directory()
        time.sleep(0.05)
    directory.wait_until(lambda: len(directory.images) == 4)
    assert list_names(directory.images) == ["C_1.png", "A_1.png", "B_1.png", "B_2.png"]


def test_file_is_read_after_event_overflow(local_directory, monkeypatch):
    directory, dispatch = (
        local_directory.open_camera(timeout_s=600, **FREE_RUN),
        DirectoryEvents.dispatch,
    )
    with (directory.path / "a.png").open("wb", buffering=0) as file:
        file.write(encode_image(1))
        assert directory.read_all(["a.png"]) == []
        monkeypatch.setattr(DirectoryEvents, "dispatch", lambda *_: None)
    directory.write_image("b.png", 2)
    dispatch(directory.camera._monitor._events, EventsLostEvent(str(directory.path)))
    assert sorted(list_names(directory.read_all())) == ["a.png", "b.png"]


def test_delayed_events_of_archived_file_cause_no_gap(local_directory, monkeypatch):
    directory, delayed = local_directory.open_camera(**FREE_RUN), []
    dispatch = DirectoryEvents.dispatch
    monkeypatch.setattr(deliveries, "EVENT_DELAY_S", 60)
    with monkeypatch.context() as patch:
        patch.setattr(DirectoryEvents, "dispatch", lambda *call: delayed.append(call))
        directory.write_image("a.png", 1)
        directory.wait_until(lambda: directory.images)
        (directory.path / "a.png").unlink()
        directory.wait_until(lambda: any(event.event_type == "deleted" for _, event in delayed))
    for call in delayed:
        dispatch(*call)
    assert (list_names(directory.read_all()), directory.lost_count) == (["a.png"], 0)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_recreated_directory_is_watched_again(directory, tmp_path, is_deleted):
    directory.open_camera(**FREE_RUN).write_image("a.png", 1)
    directory.read_all()
    directory.path.rename(tmp_path / "away")
    with pytest.raises(BurnishError, match="cannot watch"):
        directory.camera._monitor.update_deliveries(force=True)
    if is_deleted:
        shutil.rmtree(tmp_path / "away")
        (tmp_path / "away").mkdir()
    (tmp_path / "away" / "b.png").write_bytes(encode_image(2))
    (tmp_path / "away").rename(directory.path)
    assert list_names(directory.read_all()) == ["b.png"]
    assert directory.lost_count == 0


@pytest.mark.parametrize("offset_s", [-3600, 3600])
def test_seen_at_uses_local_clock(directory, offset_s):
    def write_image(name, age_s=0):
        directory.write_image("next.tmp", len(directory.images))
        os.utime(directory.path / "next.tmp", (0, time.time() + offset_s - age_s))
        directory.rename_file("next.tmp", name)
        directory.wait_until(lambda: name in list_names(directory.images))
        return (get_utc_now() - directory.images[-1].seen_at).total_seconds()

    directory.open_camera(**FREE_RUN)
    assert 0 < write_image("new.png") < 60
    assert write_image("copied-late.png", age_s=300) == pytest.approx(300, abs=60)


def test_existing_file_keeps_its_timestamp(directory):
    directory.write_image("a.png", 1)
    written_at = get_utc_now()
    (image,) = directory.open_camera(**FREE_RUN).read_all()
    assert image.seen_at <= written_at


def test_close_releases_threads_and_descriptors(local_directory):
    threads, descriptor_count = set(threading.enumerate()), psutil.Process().num_fds()
    for _ in range(3):
        local_directory.open_camera(**FREE_RUN).read_all()
    local_directory.close()
    local_directory.camera = None
    assert set(threading.enumerate()) <= threads
    assert psutil.Process().num_fds() <= descriptor_count
