"""Parses the manual's pages."""

import re
import shlex
from pathlib import Path

import pytest

from burnish_services.cell_types import CELL_TYPES

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
GUIDES = [REPOSITORY / "docs" / f"{name}.md" for name in CELL_TYPES]


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def list_commands(page):
    """Return the arguments of every `burnish` line in a code block."""
    lines = re.findall(r"^ *burnish (.*)", page.read_text().replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
