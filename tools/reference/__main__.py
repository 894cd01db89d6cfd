"""`python -m tools.reference` writes the reference pages."""

from pathlib import Path

from tools.reference import api, cell_file, commands

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
PAGE_RENDERERS = {
    "api-reference.md": api.render_page,
    "cell-file.md": cell_file.render_page,
    "commands.md": commands.render_page,
}

if __name__ == "__main__":
    for name, render_page in PAGE_RENDERERS.items():
        (DOCS_DIRECTORY / name).write_text(render_page(), encoding="utf-8")
