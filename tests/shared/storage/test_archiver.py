import shutil
from datetime import timedelta

import pytest

from burnish.config.servers import RecorderSettings
from burnish.errors import BurnishError
from burnish.messages.base import get_utc_now
from burnish.messages.records import Gap, format_input_id
from burnish.storage import archiver as archiver_module
from burnish.storage import quality_queries
from burnish.storage.archive_file import ArchiveError
from burnish.storage.archive_index import build_index
from burnish.storage.archiver import Archiver, list_archives, verify_archive
from burnish.storage.journal import Journal
from burnish.storage.queries import read_part
from tools.testbed.archiving import run_kill_trials
from tools.testbed.recording import BAD, BORDERLINE, GOOD, Recording


@pytest.fixture
def recording(tmp_path, monkeypatch):
    monkeypatch.setattr(archiver_module, "_BLOCK_BYTES", 2500)
    monkeypatch.setattr(archiver_module, "_MAX_FILE_BYTES", 12_000)
    recording = Recording(tmp_path)
    recording.add_job(BAD, "failed", lot="L0")
    for index in range(20):
        recording.add_job(
            [GOOD, BORDERLINE, GOOD, BAD][index % 4], f"P{index}", lot=f"L{index % 3}"
        )
    recording.add_reading(1.1, "P1")
    recording.add_image(GOOD, "P0")
    recording.add_gap("P2")
    recording.add_image(GOOD, None)
    return recording


def create_archiver(recording, is_forwarding=False, **settings):
    return Archiver(recording.journal, RecorderSettings(**settings), is_forwarding=is_forwarding)


def archive_all(recording, **options):
    while create_archiver(recording, **options).archive_next(get_utc_now() + timedelta(days=40)):
        pass
    return [recording.journal.archive.directory / f.name for f in list_archives(recording.journal)]


def count_live(recording, table="results"):
    return recording.journal.database.execute(f"SELECT count(*) FROM main.{table}").fetchone()[0]


def run_queries(state):
    with Journal(state) as journal:
        parts, entries = journal.parts, list(journal.iter_entries(with_status=True))
        pages = [parts.list_page(limit=6)]
        while pages[-1].next_page:
            pages.append(parts.list_page(before=pages[-1].next_page, limit=6))
        selections = quality_queries.Selection(), quality_queries.Selection(lot="L1")
        return {
            "entries": entries,
            "newest": [*journal.iter_entries(kind="roughness", newest_first=True, limit=9)],
            "range": [*journal.iter_entries(after_row=7, last_row=31)],
            "by id": [journal.find_entry(entry.fields["id"]) for entry in entries],
            "before": journal.list_before(entries[40].fields["id"], "part", 3),
            "decisive": journal.list_decisive("P3", 999, 2),
            "kinds": (sorted(journal.list_kinds()), sorted(journal.list_kinds("P1"))),
            "records": [read_part(journal, part) for part in ("failed", "P0", "P1", "P2")],
            "pages": pages,
            "position": parts.locate_page(pages[1].next_page, 6),
            "statuses": [*parts.iter_statuses(lot="L1"), *parts.iter_statuses(awaiting_gauge=True)],
            "counts": (parts.count_statuses(), parts.count_statuses(search="p1")),
            "names": (parts.list_recipes(), parts.count_ids(), quality_queries.read_lots(journal)),
            "changes": parts.list_changes(0, 99),
            "values": [[*quality_queries.iter_value_rows(journal, s)] for s in selections],
            "buckets": [quality_queries.count_statuses(journal, s) for s in selections],
        }


def test_queries_are_unchanged_after_every_step_of_archiving(recording, monkeypatch):
    state, delete_live_rows = recording.cell.state, Archiver._delete_live_rows
    expected = run_queries(state)

    def check_then_delete(self, block):
        assert run_queries(state) == expected
        delete_live_rows(self, block)

    monkeypatch.setattr(Archiver, "_delete_live_rows", check_then_delete)
    assert len(archive_all(recording)) > 2
    assert run_queries(state) == expected
    assert (count_live(recording), count_live(recording, "parts")) == (3, 0)


def test_recent_results_are_not_archived(recording):
    assert not create_archiver(recording).archive_next(get_utc_now() + timedelta(days=30))


def test_results_wait_for_influxdb(recording):
    journal = recording.journal
    assert archive_all(recording, is_forwarding=True) == []
    journal.forwarding.mark_sent(journal.forwarding.list_unsent(999), {3: "rejected"})
    assert archive_all(recording, is_forwarding=True)[0].name.endswith("3.zip")  # Statuses unsent.
    journal.parts.set_cursor("influxdb", 999)
    archive_all(recording, is_forwarding=True)
    journal.forwarding.retry_rejected()
    assert [entry.row for entry in journal.forwarding.list_unsent(9)] == [3]
    assert not journal.forwarding.get_backfill_rows()


def test_cell_without_influxdb_keeps_no_queue(recording):
    archive_all(recording)
    assert recording.journal.forwarding.count_unforwarded() == (3, 0)
    assert recording.journal.forwarding.get_backfill_rows().start == 1


def test_archived_failure_stands(recording):
    paths = archive_all(recording)
    paths[0].unlink()
    recording.add_job(GOOD, "failed")
    recording.add_job(GOOD, "p3 ")
    assert recording.get_status("failed").status == "fail"
    assert recording.get_status("p3 ").status == "refused"
    recording.add_rework("failed")
    recording.add_job(GOOD, "failed")
    for _ in range(2):
        statuses = recording.journal.parts.iter_statuses(search="failed")
        assert [status.status for status in statuses] == ["pass"]
        archive_all(recording)


def test_part_that_changes_during_a_move_is_listed_once(recording, monkeypatch):
    register_file = archiver_module.register_file

    def change_then_register(*arguments):
        recording.add_image(BAD, "P4")
        register_file(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(archiver_module, "register_file", change_then_register)
        patch.setattr(archiver_module, "_MAX_FILE_BYTES", 10**6)
        create_archiver(recording).archive_next(get_utc_now() + timedelta(days=40))
    assert [s.status for s in recording.journal.parts.iter_statuses(search="P4")] == ["fail"]


def test_late_duplicates_are_recognised(recording):
    journal = recording.journal
    image = recording.add_image(BAD, "A", input_id=format_input_id("top", 1))
    gap = recording.commit_results(Gap(stream="top", first=2, last=3, reason="overload"))
    recording.add_job(GOOD, "B")
    start_id = next(journal.iter_entries(part="B", kind="start")).fields["id"]
    recording.add_image(GOOD, None)
    archive_all(recording)
    live_count, lost_id = count_live(recording), format_input_id("top", 2)
    late = recording.create_image(GOOD, "A", input_id=lost_id)
    wider_gap = Gap(stream="top", first=1, last=3, reason="overload")
    assert journal.commit([image, gap, late, wider_gap]) == []
    assert journal.has_result(start_id) and journal.is_lost(lost_id)
    assert (count_live(recording), count_live(recording, "lost")) == (live_count, 0)
    (conflict,) = journal.commit([recording.create_image(GOOD, "C", input_id=image.input_id)])
    assert (conflict.kind, recording.get_status("C").status) == ("conflict", "refused")


@pytest.mark.parametrize("damage", ["missing", "truncated", "altered", "swapped"])
def test_damaged_archive_gives_an_error_and_no_pass(recording, damage):
    image = next(recording.journal.iter_entries(kind="roughness")).fields
    first, second, *_ = archive_all(recording)
    content = first.read_bytes()
    first.unlink()
    if damage != "missing":
        altered = content[:200] + bytes([content[200] ^ 1]) + content[201:]
        versions = {"truncated": content[:-50], "altered": altered, "swapped": second.read_bytes()}
        first.write_bytes(versions[damage])
    recording.open_journal()
    journal = recording.journal
    with pytest.raises(ArchiveError, match=first.name):
        read_part(journal, "failed")
    with pytest.raises(ArchiveError, match=first.name):
        verify_archive(first.parent, list_archives(journal)[0])
    journal.commit([recording.create_image(GOOD, "new", input_id=image["input_id"])])
    assert recording.get_status("new").status == "refused"
    assert journal.has_result(image["id"])
    first.write_bytes(content)
    assert read_part(journal, "failed").history.part == "failed"


def test_missing_index_stops_recording_until_it_is_rebuilt(recording):
    paths, state = archive_all(recording), recording.cell.state
    expected, archived_row = run_queries(state), recording.journal.archive.get_archived_row()
    recording.open_journal()
    (state / "archive" / "index.sqlite").unlink()
    with pytest.raises(ArchiveError, match="archive reindex"):
        recording.add_job(GOOD, "failed")
    shutil.move(paths[1], state)
    with pytest.raises(ArchiveError, match="no archive has rows"):
        build_index(state / "archive", archived_row)
    shutil.move(state / paths[1].name, paths[1])
    build_index(state / "archive", archived_row)
    assert run_queries(state) == expected


def test_only_a_retention_period_deletes_results_and_failures_outlive_it(recording):
    paths, now = archive_all(recording), get_utc_now()
    assert create_archiver(recording).delete_expired(now + timedelta(days=9999)) == 0
    archiver = create_archiver(recording, retention_days=100)
    assert archiver.delete_expired(now + timedelta(days=99)) == 0
    assert archiver.delete_expired(now + timedelta(days=101)) == len(paths)
    assert not any(path.exists() for path in paths)
    build_index(paths[0].parent, recording.journal.archive.get_archived_row())
    recording.open_journal()
    parts = recording.journal.parts
    assert parts.count_statuses() == {"pass": 0, "fail": 6, "measure": 0, "refused": 0}
    assert len(parts.list_page(before=parts.list_page(limit=2).next_page).parts) == 4
    with pytest.raises(BurnishError, match="have been deleted"):
        read_part(recording.journal, "failed")
    recording.add_job(GOOD, "failed")
    assert recording.get_status("failed").status == "fail"


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_kills_during_migration_and_archiving_lose_and_double_nothing(tmp_path):
    assert run_kill_trials(tmp_path, kill_count=6, seed=1).total() == 6
