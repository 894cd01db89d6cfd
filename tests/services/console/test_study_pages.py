import shutil

from playwright.sync_api import expect

from burnish.records.series import collect_series
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import Selection, count_statuses
from tests.support.demo_cells import SPECIAL_PART_ID
from tools.testbed.console import ConsoleClient, click_button, log_in


def test_guided_study_changes_no_status(
    start_console, page, inspection_template, tmp_path, burnish
):
    def read_statuses():
        with Journal(client.cell.state) as journal:
            parts = journal.parts.list_page().parts
            statuses = [(part.part, part.status, part.run, part.lot) for part in parts]
            return (
                statuses,
                count_statuses(journal, Selection()),
                collect_series(journal, Selection()).series,
            )

    shutil.copytree(inspection_template, tmp_path, dirs_exist_ok=True)
    client, http_client = start_console((tmp_path / "cell.toml").read_text())
    statuses = read_statuses()
    log_in(page, http_client.address)
    page.goto(f"{http_client.address}/cells/inspection/studies")
    page.get_by_label("Part ids").fill(f"P1\n{SPECIAL_PART_ID}\nP2\n")
    page.get_by_label("Trials").fill("2")
    click_button(page, "Begin study")
    for number in range(1, 7):
        expect(page.locator(".kicker")).to_contain_text(f"reading {number} of 6")
        page.get_by_label("loaded this part").check()
        click_button(page, "Measure")
    expect(page.locator(".statistics")).to_contain_text("%GRR of variation")
    assert read_statuses() == statuses
    (row,) = burnish("quality", "grr", tmp_path / "cell.toml", "--json").rows
    assert (row["reading_count"], row["predicted"], row["simulated"]) == (6, True, True)

    plan = {"recipe": "cleaned-steel", "parts": "a\nb\nc", "trials": 2}
    path = f"studies/{http_client.post('studies', **plan).json['study']}"
    assert "load this one" in http_client.post(path, attempt_count=0).json["refused"]
    stale = http_client.post(path, attempt_count=1, reloaded=True)
    assert stale.json["reason_code"] == "stale_command"
    operator = ConsoleClient(http_client.address, "inspection")
    operator.log_in("operator")
    assert operator.post("studies", **plan).status == 403
