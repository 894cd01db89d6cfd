"""The recipe pages in Chromium."""

import os

from playwright.sync_api import expect

from burnish.config.cell import read_cell
from burnish.messages.base import generate_id
from tools.testbed.cells import read_results, wait_until
from tools.testbed.console import INJECTION_TEXT, click_button, log_in, record_job

CELL_TEXT = """name = "box"
[services]
recorder = 1
[cameras.top]
kind = "folder"
folder = "images"
[recipes.plate]
kind = "inspection"
camera = "top"
max_ra_um = 2 # From the drawing.
"""


def test_limits_are_previewed_saved_copied_and_listed(page, start_console, monkeypatch):
    client, http_client = start_console(CELL_TEXT)
    path = client.cell.source.path
    for verdict in "pass", "measure", "fail":
        record_job(client, f"<{verdict}>", generate_id(), verdict, recipe="plate")
    log_in(page, http_client.address)
    page.get_by_role("link", name="Recipes").click()
    page.get_by_role("link", name="plate").click()
    limit, preview = page.get_by_label("Maximum Ra"), page.locator("#recipe-preview")
    limit.fill("-1")
    expect(page.locator("#recipe-error")).to_contain_text("greater than 0")
    expect(page.get_by_role("button", name="Save the limits")).to_be_disabled()
    limit.fill("2,5")
    expect(preview).to_contain_text("1 of 3 would be judged differently, and 1 would pass")
    expect(preview.locator(".changed a")).to_have_text("<measure>")
    page.get_by_label("Reason").fill(INJECTION_TEXT)
    click_button(page, "Save the limits")
    expect(page.locator("#history td")).to_contain_text(["→ 2.5", "Ana", INJECTION_TEXT])
    assert "max_ra_um = 2.5 # From the drawing.\n" in path.read_text()
    wait_until(lambda: len(read_results(client.cell, kind="settings")) == 2)

    limit.fill("3")
    page.get_by_label("Reason").fill("A concurrent edit")
    expect(preview).to_contain_text("→ 3")
    path.write_text(path.read_text().replace("= 2.5", "= 1.5"))
    click_button(page, "Save the limits")
    expect(page.locator("#toast")).to_contain_text("has changed since")
    wait_until(lambda: len(read_results(client.cell, kind="settings")) == 3)

    page.get_by_role("link", name="Copy to a new recipe").click()
    page.get_by_label("New name").fill("plate-fine")
    page.get_by_label("Minimum Ra").fill("20 µin")
    page.get_by_label("Reason").fill("A new customer")
    click_button(page, "Create the recipe")
    expect(page.locator("h1")).to_have_text("plate-fine")
    copy = read_cell(path).recipes["plate-fine"]
    assert (copy.min_ra_um, copy.max_ra_um) == (0.508, 1.5)
    wait_until(lambda: len(read_results(client.cell, kind="settings")) == 4)
    page.get_by_role("link", name="Recipes").click()
    expect(page.locator("#history tr:has(td)")).to_contain_text(
        ["Copied from plate", "outside the console", "Ana"]
    )
    expect(page.locator("#history tr:has(td)")).to_have_count(3)

    monkeypatch.setattr(os, "access", lambda *_: False)  # Permission bits do not restrict root.
    page.goto(f"{http_client.address}/cells/box/recipe?name=plate")
    expect(page.locator("main")).to_contain_text("read-only")
    expect(page.locator("main button")).to_have_count(0)
    expect(preview).to_contain_text("last 3 parts")
