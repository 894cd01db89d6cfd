"""A trigger accepts a file only if it cannot belong to another part."""

import os
import threading
import time

import pytest

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from tests.support.watched_directory import encode_image, get_number

pytestmark = pytest.mark.accuracy  # These wait for real timeouts.

PATTERN = {"pattern": "{part}_{view}.png", "recipe": "shaft"}


def assert_timeout(directory, part, deliver=lambda: None, **fields):
    with pytest.raises(BurnishError, match="no new image"):
        directory.trigger_capture(part, deliver, timeout_s=0.4, **fields)


def assert_unidentified(directory, part, deliver, **fields):
    with pytest.raises(BurnishError) as caught:
        directory.trigger_capture(part, deliver, **fields)
    assert caught.value.code == ReasonCode.UNIDENTIFIED_PART


@pytest.mark.parametrize("names", [["a.png", "b.png"], ["same.bmp", "same.bmp"]])
def test_trigger_returns_its_new_file(directory, names):
    directory.open_camera()
    for number, name in enumerate(names):
        image = directory.trigger_capture(f"P{number}", lambda: directory.write_image(name, number))  # noqa: B023
        assert get_number(image) == number
    assert directory.lost_count == 0


def test_late_image_matches_no_other_trigger(directory):
    assert_timeout(directory.open_camera(), "A")
    assert_unidentified(directory, "B", lambda: directory.write_image("a.png", 1), timeout_s=1)
    # B's image is now the outstanding one.
    assert_unidentified(
        directory,
        "C",
        lambda: [directory.write_image("b.png", 2), directory.write_image("c.png", 3)],
    )
    assert (
        get_number(directory.trigger_capture("D", lambda: directory.write_image("d.png", 4))) == 4
    )
    assert directory.lost_count == 3


def test_late_image_before_next_trigger_is_gap_of_its_part(directory):
    assert_timeout(directory.open_camera(), "A")
    directory.write_image("a.png", 1)
    assert (
        get_number(directory.trigger_capture("B", lambda: directory.write_image("b.png", 2))) == 2
    )
    assert directory.lost_parts == ["A"]


def test_outstanding_image_never_expires(directory):
    assert_timeout(directory.open_camera(), "A")
    directory.camera.history.triggers[0].started_at -= 3600
    assert_unidentified(directory, "B", lambda: directory.write_image("a.png", 1), timeout_s=1)
    # B's image or A's may be the outstanding one, so a retry proves nothing.
    assert_unidentified(directory, "B", lambda: directory.write_image("b.png", 2), timeout_s=1)


def test_resynchronize_cancels_outstanding_image(local_directory):
    directory = local_directory.open_camera()
    assert_timeout(directory, "A")
    assert directory.camera.history.cancel_outstanding() == 1
    assert (
        get_number(directory.trigger_capture("B", lambda: directory.write_image("b.png", 2))) == 2
    )


def test_same_part_can_be_retried_immediately(local_directory):
    directory = local_directory.open_camera()
    assert_timeout(directory, "A")
    assert (
        get_number(directory.trigger_capture("A", lambda: directory.write_image("a.png", 1), 1))
        == 1
    )


def test_extra_image_during_next_trigger_is_refused(directory):
    def write_two_images():
        directory.write_image("a2.png", 2)
        timer.start()

    directory.open_camera().trigger_capture(
        "A", lambda: [time.sleep(1.5), directory.write_image("a.png", 1)]
    )
    timer = threading.Timer(0.8, directory.write_image, ["b.png", 3])
    assert_unidentified(directory, "B", write_two_images)
    timer.join()


@pytest.mark.parametrize("pattern", [None, "{part}.png"])
def test_copy_of_old_image_does_not_match_trigger(directory, pattern):
    def copy_old_image():
        directory.write_image("B.png", 2)
        os.utime(directory.path / "B.png", (0, time.time() - 3600))

    directory.open_camera(pattern=pattern).trigger_capture(
        "A", lambda: directory.write_image("A.png", 1)
    )
    assert_unidentified(directory, "B", copy_old_image)
    assert directory.lost_count == 1


@pytest.mark.parametrize("name", ["a.png", "a.tmp"])
def test_image_started_before_trigger_does_not_match(directory, name):
    content = encode_image(1)
    with (directory.open_camera().path / name).open("wb", buffering=0) as file:
        file.write(content[:500])

        def complete_file():
            file.write(content[500:])
            file.close()
            directory.rename_file(name, "b.png")

        assert_timeout(directory, "A", complete_file)
    directory.wait_until(lambda: directory.lost_count)
    assert directory.lost_parts == [None]


def test_completed_truncated_image_matches_no_trigger(directory):
    content, path = encode_image(1), directory.open_camera().path / "a.png"
    assert (
        directory.trigger_capture("A", lambda: path.write_bytes(content[:500]), 0.6).pixels is None
    )
    assert_timeout(directory, "B", lambda: path.write_bytes(content))


def test_renamed_image_does_not_match_trigger(directory):
    directory.open_camera().trigger_capture("A", lambda: directory.write_image("a.png", 1))
    assert_timeout(directory, "B", lambda: directory.rename_file("a.png", "b.png"))
    assert directory.lost_count == 0


def test_touched_image_does_not_match_trigger(directory):
    directory.open_camera().trigger_capture("A", lambda: directory.write_image("a.png", 1))
    assert_timeout(directory, "B", lambda: os.utime(directory.path / "a.png"))


def test_four_images_for_one_trigger_are_gap(directory):
    directory.open_camera()
    assert_unidentified(
        directory, "A", lambda: [directory.write_image(f"{n}.png", n) for n in range(4)]
    )
    assert directory.lost_parts == 4 * ["A"]


@pytest.mark.parametrize("rate_hz", [None, 100])
def test_extra_image_after_trigger_is_gap_of_its_part(directory, rate_hz):
    directory.open_camera(rate_hz=rate_hz).trigger_capture(
        "A", lambda: directory.write_image("1.png", 1), job="J"
    )
    directory.write_image("2.png", 2)
    directory.wait_until(lambda: directory.lost_count)
    assert [(files.subject.part, files.subject.job) for files in directory.skipped] == [("A", "J")]


def test_existing_files_are_counted_once(local_directory):
    directory = local_directory
    for number in range(40):
        directory.write_image(f"{number}.png", number)
    directory.open_camera().wait_until(lambda: directory.lost_count == 40)
    directory.open_camera().trigger_capture("A", lambda: directory.write_image("a.png", 1))
    assert directory.lost_parts == 40 * [None]


def test_pattern_restricts_trigger_to_matching_file(directory):
    assert_timeout(directory.open_camera(**PATTERN), "A", view="front")
    names = ["A_front.png", "B_back.png", "junk.png", "B_front.png"]
    image = directory.trigger_capture(
        "B", lambda: [directory.write_image(name, 1) for name in names], view="front"
    )
    assert image.file == "B_front.png"
    directory.wait_until(lambda: directory.lost_count == 2 and directory.images)
    assert sorted(directory.lost_parts) == ["A", "B"]
    assert directory.images[0].reason_code == ReasonCode.UNIDENTIFIED_PART


def test_job_accepts_named_views_that_arrive_together(directory):
    directory.open_camera(**PATTERN)
    names = ["A_back.png", "A_front.png"]
    directory.trigger_capture(
        "A", lambda: [directory.write_image(n, 1) for n in names], view="front", job="J"
    )
    directory.poll_camera()
    assert directory.trigger_capture("A", view="back", job="J").file == "A_back.png"
    assert directory.lost_count == 0


def test_station_reference_needs_no_matching_name(local_directory):
    directory = local_directory.open_camera(**PATTERN)
    image = directory.trigger_capture(
        None, lambda: directory.write_image("card.png", 1), reference="card"
    )
    assert get_number(image) == 1
