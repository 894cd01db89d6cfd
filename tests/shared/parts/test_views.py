"""Runs that need several views or profile batches."""

import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.profile import SectionMeasured
from tools.testbed.recording import BAD, GOOD


@pytest.mark.parametrize(
    ("recipe", "images"),
    [
        ("worst", [{"view": "left"}, {"view": "left"}, {"view": "other"}, {}, {"view": "right"}]),
        ("counted", [{}, {}, {}]),
        ("cameras", [{"source": "top"}, {"source": "top"}, {"source": "side"}]),
    ],
)
def test_group_passes_only_with_all_views(recording, recipe, images):
    for fields in images[:-1]:
        recording.add_image(GOOD, recipe=recipe, **fields)
        status = recording.get_status()
        assert (status.status, status.reason_code) == ("refused", "missing_view")
        assert not status.complete
    recording.add_image(GOOD, recipe=recipe, **images[-1])
    status = recording.get_status()
    assert (status.status, status.complete, status.run_count) == ("pass", True, 1)


def test_summary_names_roughest_worst_view(recording):
    for view, ra_um in {"1": 1.0, "2": 1.4, "3": 1.2}.items():
        recording.add_image(ra_um, recipe="counted", view=view)
    assert "View 2: Ra 1.4 µm" in recording.get_status().summary


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ("0", "must be 1 to"),
        ('["a", "a"]', "a different name"),
        ("{ a = { x_mm = 1 } }", "both x_mm and y_mm"),
        ('{ a = { camera = "absent" } }', "no .cameras.absent. exists"),
    ],
)
def test_invalid_views_are_rejected(recording, views, message):
    recording.path.write_text(recording.path.read_text().replace("views = 3", f"views = {views}"))
    with pytest.raises(BurnishError, match=message):
        read_cell(recording.path)


def test_extra_images_cannot_improve_mean(recording):
    for part, values in {"A": (1.0, 2.4), "B": (1.6, 2.4)}.items():
        for view, ra_um in zip(("left", "right"), values, strict=True):
            recording.add_image(ra_um, part, "mean", view=view)
    assert [recording.get_status(part).status for part in "AB"] == ["pass", "measure"]
    recording.add_image(BAD, "A", "mean", view="right")
    recording.add_image(0.3, "B", "mean", view="right")
    assert [recording.get_status(part).status for part in "AB"] == ["fail", "measure"]


def test_tube_passes_only_with_all_batches(recording):
    statuses = []
    for view in "batch 1/2", "batch 2/2", "batch 1/2", "batch 2/2":
        sections = (SectionMeasured(part="A", view=view, index=n, verdict="pass") for n in (0, 1))
        recording.commit_results(*sections)
        statuses.append(recording.get_status().status)
    assert statuses == ["refused", "pass", "refused", "pass"]


def test_retake_of_all_views_replaces_refused_run(recording):
    recording.add_image(GOOD, recipe="worst", view="left", refused="blurred")
    for view, expected in ("right", "refused"), ("left", "refused"), ("right", "pass"):
        recording.add_image(GOOD, recipe="worst", view=view)
        assert recording.get_status().status == expected
    assert recording.get_status().run_count == 2
