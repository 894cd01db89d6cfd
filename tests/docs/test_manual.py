"""The manual's examples run, its links resolve, and its generated pages are current."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from burnish.config.cell import read_cell
from burnish_services import cli
from burnish_services.catalog import read_runnable_cell
from burnish_services.cli import COMMANDS
from burnish_services.deployment.installation import render_cell_file
from tests.docs.example_inputs import READING_WRITERS, write_beams_and_scans, write_part_images
from tests.docs.pages import (
    GUIDES,
    PAGES,
    REPOSITORY,
    list_anchors,
    list_commands,
    parametrize_pages,
    read_code_blocks,
)
from tools import write_topics
from tools.reference.__main__ import PAGE_RENDERERS


@pytest.mark.integration
@parametrize_pages(page for page in PAGES if read_code_blocks(page, "python"))
def test_python_examples_run(page, tmp_path, copy_demo_models):
    script = "\n".join(read_code_blocks(page, "python"))
    for cell_type, directory in re.findall(r'prepared_cell\("(\w+)", Path\("(\w+)"\)', script):
        copy_demo_models(cell_type, tmp_path / directory)
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr


@pytest.mark.integration
@parametrize_pages([PAGES[0], *GUIDES])
def test_file_commands_run_in_order(page, burnish, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_part_images()
    write_beams_and_scans()
    for arguments in list_commands(page):
        if "cell.toml" in arguments:
            continue
        result = burnish(
            *(
                name
                for argument in arguments
                for name in sorted(Path().glob(argument)) or [argument]
            )
        )
        assert result.status == 0, (arguments, result.err)
        if arguments[1] == "plan" and arguments[-1] in READING_WRITERS:
            READING_WRITERS[arguments[-1]]()


@parametrize_pages(filter(list_commands, PAGES))
def test_every_command_line_parses(page, burnish, monkeypatch):
    monkeypatch.setattr(cli, "_run_command", lambda arguments: 0)
    assert [arguments for arguments in list_commands(page) if burnish(*arguments).status] == []


@parametrize_pages(guide for guide in GUIDES if read_code_blocks(guide, "toml"))
def test_guide_settings_are_valid(page, tmp_path, monkeypatch):
    path = tmp_path / "cell.toml"
    path.write_text(render_cell_file(page.stem, "plant", "guide", 1883, in_containers=False))
    for settings in read_code_blocks(page, "toml"):
        monkeypatch.setenv("BURNISH_SETTINGS", settings)
        read_cell(path)


def test_tutorial_cell_file_accepts_plc_triggers(tmp_path):
    path = tmp_path / "cell.toml"
    path.write_text(*read_code_blocks(REPOSITORY / "docs/tutorial.md", "toml"))
    cell = read_runnable_cell(str(path))
    assert cell.modbus and not cell.cameras["top"].rate_hz and not cell.influxdb


@parametrize_pages(PAGES)
def test_links_and_commands_exist(page):
    text = page.read_text()
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in list_anchors(target)), (name, anchor)
    assert set(re.findall(r"`burnish ([a-z]+)", text)) <= set(COMMANDS)


def test_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_topics_page_is_current():
    assert write_topics.PAGE_PATH.read_text() == write_topics.render_page(), "run `make generated`"


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("deploy/cells/*")), ids=lambda p: p.name)
def test_example_cell_files_are_valid(path):
    assert not read_runnable_cell(str(path)).simulated


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(burnish, command):
    result = burnish(command, "--help")
    assert result.status == 0 and result.out.startswith(f"usage: burnish {command}")


def test_example_watched_directory_is_free_running():
    cell = read_runnable_cell(str(REPOSITORY / "deploy/cells/watched-folder.toml"))
    assert cell.cameras["microscope"].rate_hz


@pytest.mark.parametrize("name", PAGE_RENDERERS)
def test_reference_page_is_current_and_complete(name):
    page = PAGE_RENDERERS[name]()
    assert (REPOSITORY / "docs" / name).read_text() == page, "run `make generated`"
    assert [row for row in page.splitlines() if row.endswith("|  |")] == []


@pytest.mark.parametrize("name", ["api.md", "extending.md"])
def test_released_examples_are_among_those_that_run(name):
    """The other tests run the current pages, which must contain every released code block."""
    released_blocks = (REPOSITORY / f"tests/lifecycle/released/0.1.0-{name}").read_text()
    page = (REPOSITORY / "docs" / name).read_text()
    blocks = re.findall(r"^```.*?^```", released_blocks, re.DOTALL | re.MULTILINE)
    assert blocks and [block for block in blocks if block not in page] == []
