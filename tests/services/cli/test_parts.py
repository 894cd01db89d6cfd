"""`burnish parts`, `rework`, `override` and `withdraw`."""

import csv
import io
import re
from datetime import UTC, datetime, timedelta

import pytest

from burnish.report.page import render_report
from tools.testbed.recording import BAD, BORDERLINE, GOOD

NOON = datetime(2020, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def list_parts(burnish, recording):
    for number, ra_um in enumerate([GOOD, BAD, BORDERLINE, GOOD, GOOD, BAD]):
        time = NOON + timedelta(hours=number // 2)
        recording.add_image(ra_um, f"P{number}", lot="AB"[number % 2], time=time)
    return lambda *options: burnish("parts", recording.path, *options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "543210"),
        (["--status", "pass"], "430"),
        (["--lot", "B", "--status", "fail"], "51"),
        (["--since", "2020-03-01T13:00Z", "--until", "2020-03-01T14:00Z"], "32"),
        (["--status", "refused"], ""),
        (["--part", "P2"], "2"),
        (["--search", "p4"], "4"),
        (["--recipe", "single", "--status", "pass"], "430"),
        (["--recipe", "worst"], ""),
        (["--awaiting-gauge"], "2"),
    ],
)
def test_parts_are_filtered(list_parts, options, expected):
    rows = list_parts(*options, "--json").rows
    assert [row["part"] for row in rows] == [f"P{number}" for number in expected]
    assert all(row["decided_by"] == "run" and row["lot"] for row in rows)


def test_pagination_has_no_duplicates(list_parts, monkeypatch):
    monkeypatch.setattr("burnish_services.cli.parts._BATCH_SIZE", 2)
    options = "--limit", 3, "--until", "2020-03-02", "--json"
    first = list_parts(*options)
    second = list_parts(*options, "--page", re.search(r"--page (\d+)", first.err)[1])
    assert first.rows + second.rows == list_parts("--json").rows and not second.err
    assert list_parts("--page", 999).status == 1 and list_parts("--limit", 0).status == 2


def test_matches_are_counted_and_exported(list_parts, recording, tmp_path):
    recording.add_image(BAD, "=1+1", lot="B")
    counts = {"parts": 4, "pass": 1, "fail": 3, "measure": 0, "refused": 0}
    assert list_parts("--lot", "B", "--count", "--json").rows == [counts]
    assert "2 of 7 parts" in list_parts("--limit", 2).err
    path = tmp_path / "parts.csv"
    assert list_parts("--status", "fail", "--out", path, "--json").rows[0]["parts"] == 3
    rows = csv.DictReader(io.StringIO(path.read_text("utf-8-sig")))
    assert [row["part"] for row in rows] == ["'=1+1", "P5", "P1"]


@pytest.mark.parametrize(
    "options",
    [
        ["--count", "--limit", "1"],
        ["--part", "P1", "--search", "P"],
        ["--since", "2021-01-01", "--until", "2020-01-01"],
    ],
)
def test_contradictory_options_are_usage_errors(list_parts, options):
    assert list_parts(*options).status == 2


def test_decisions_are_attributed_in_list_report_and_export(burnish, recording):
    def run_command(command, *arguments):
        (row,) = burnish(command, recording.path, "A", *arguments, "--by", "QA", "--json").rows
        return row

    recording.add_job(BORDERLINE)
    wrong = run_command("gauge", "19")
    assert (wrong["status"], run_command("gauge", "1.9")["status"]) == ("fail", "fail")
    assert wrong["id"] in burnish("withdraw", recording.path, "A", "--reason", "typo").err
    row = run_command("withdraw", "--reading", wrong["id"][:8], "--reason", "missed the point")
    assert (row["status"], row["decided_by"]) == ("pass", "gauge")
    assert run_command("override", "--to", "fail", "--reason", "dropped")["status"] == "fail"
    assert run_command("rework", "--reason", "<b>polished")["status"] == "refused"
    row = run_command("override", "--to", "pass", "--reason", "concession 7")
    assert (row["status"], row["decided_by"], row["by"]) == ("pass", "override", "QA")

    page = render_report(recording.cell, "A")
    assert all(text in page for text in ("missed the point", "dropped", "&lt;b&gt;polished"))
    rows = csv.DictReader(io.StringIO(burnish("export", recording.path, "--part", "A").out))
    assert {row["part_status"] for row in rows} == {"pass"}


@pytest.mark.parametrize(
    ("arguments", "exit_status"),
    [
        (["rework", "A"], 2),
        (["rework", "A", "--reason", " "], 1),
        (["rework", "unknown", "--reason", "polished"], 1),
        (["override", "A", "--reason", "concession"], 2),
        (["withdraw", "A", "--reason", "typo"], 1),
        (["gauge", "A", "1", "--run", "another"], 1),
    ],
)
def test_invalid_decision_records_nothing(burnish, recording, arguments, exit_status):
    recording.add_job(BAD)
    before = recording.get_status()
    assert burnish(arguments[0], recording.path, *arguments[1:]).status == exit_status
    assert recording.get_status() == before
