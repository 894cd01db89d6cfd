"""Filters, counts and pages of parts, against a plain scan of the statuses."""

import random
from datetime import UTC, datetime, timedelta
from itertools import combinations

from burnish.parts.status import list_missing_quantities
from burnish.reasons import ReasonCode
from tools.testbed.recording import BAD, BORDERLINE, GOOD

START = datetime(2020, 3, 1, tzinfo=UTC)
FILTERS = {
    "status": ("measure", lambda status: status.status == "measure"),
    "lot": ("L1", lambda status: status.lot == "L1"),
    "recipe": ("other", lambda status: status.recipe == "other"),
    "search": ("ÖSS%", lambda status: "öß%" in status.part),
    "since": (START + timedelta(hours=2), lambda status: status.time.hour >= 2),
    "until": (START + timedelta(hours=7), lambda status: status.time.hour < 7),
    "awaiting_gauge": (True, lambda status: status.status == "measure"),
}


def test_filter_combinations_match_a_scan(recording):
    choose, table = random.Random(0).choice, recording.journal.parts
    parts = [f"{number}-{choose(['Größ%', 'größ%', 'größe'])}-x" for number in range(70)]
    for part in parts:  # Times repeat, and are not in the order of the rows.
        fields = {"lot": choose(["L1", "L2"]), "time": START + timedelta(hours=choose(range(9)))}
        recording.add_image(
            choose([GOOD, BORDERLINE, BAD]), part, choose(["single", "other"]), **fields
        )
    statuses = sorted(
        map(table.get_status, parts), key=lambda status: (status.time, status.sequence)
    )
    assert table.list_recipes() == ["other", "single"]
    for names in (names for size in range(4) for names in combinations(FILTERS, size)):
        filters = {name: FILTERS[name][0] for name in names}
        expected = [
            status for status in statuses if all(FILTERS[name][1](status) for name in names)
        ]
        expected = expected if "awaiting_gauge" in names else expected[::-1]
        assert list(table.iter_statuses(**filters)) == expected
        for verdict, count in table.count_statuses(**filters).items():
            assert count == sum(status.status == verdict for status in expected)
        listed, cursor = table.list_page(limit=7, **filters)
        previous_cursor = None
        while cursor:
            assert table.locate_page(cursor, 7, **filters) == (len(listed), previous_cursor)
            page = table.list_page(before=cursor, limit=7, **filters)
            listed, previous_cursor, cursor = listed + page.parts, cursor, page.next_page
        assert listed == expected


def test_export_lists_a_part_once_if_it_is_inspected_meanwhile(recording, monkeypatch):
    monkeypatch.setattr("burnish.storage.part_table._BATCH_SIZE", 1)
    for part in "ABC":
        recording.add_job(GOOD, part)
    statuses = recording.journal.parts.iter_statuses()
    assert next(statuses).part == "C"
    recording.add_job(BAD, "A")
    assert [(status.part, status.status) for status in statuses] == [("B", "pass"), ("A", "fail")]


def test_worklist_has_the_parts_that_a_gauge_can_decide(recording):
    def list_worklist():
        return [status.part for status in table.list_page(awaiting_gauge=True).parts]

    table = recording.journal.parts
    recording.add_job(BORDERLINE, "inconclusive")
    recording.add_image(
        0, "blurred", refused="Blurred.", reason_code=ReasonCode.BLURRED, verdict="refused"
    )
    recording.add_image(
        0, "rusty", refused="Rusty.", reason_code=ReasonCode.TOO_RUSTY, verdict="refused"
    )
    recording.add_spray(BORDERLINE, 60, "sprayed")
    assert list_worklist() == ["inconclusive", "blurred", "sprayed"]
    recording.add_reading(1.9, "inconclusive")
    recording.add_rework("blurred")
    recording.add_reading(1.9, "sprayed")
    assert list_worklist() == ["sprayed"]
    assert list_missing_quantities(table.get_history("sprayed")) == ["thickness_um"]
