"""A reduced copy of the demo's cleaning cell, and a simulated operator."""

import re

from burnish.cleaning.tiles import Rectangle
from burnish.messages.jobs import StartJob
from burnish_services.cell_types.cleaning.demo import handle_operator_prompt
from burnish_services.demo import read_demo_cell_file
from burnish_services.job_runner.operating import run_part

AREA = Rectangle(100, 100, 18, 14)
POINT_BEAM = {
    "size_mm = [160, 88]": "size_mm = [80, 60]",
    "[recipes.rusty-plate]": "[recipes.rusty-plate]\nspacing_mm = [0.3, 1.0]",
}
_SCAN_HEAD_TABLES = r"(?ms)^\[(scan_head|[\w.]*overview|recipes.large-plate).*?\n\n"
WITHOUT_RA = {
    "feature-extractor = 1\nroughness-inference = 1\n": "",
    '[roughness]\nmodel = "roughness.burnish"\n': "",
    "max_ra_um = 3.2": "",
    'scene = "plate"': 'scene = "plate"\nsize_px = [160, 120]',
    "size_mm = [40, 30]": "size_mm = [18, 14]",
}


def build_cell_text(changes, extra_text="", has_scan_head=False):
    """Without `has_scan_head`, the cell has a point beam, one camera and only rectangles."""
    text = read_demo_cell_file("cleaning")
    if not has_scan_head:
        text, changes = re.sub(_SCAN_HEAD_TABLES, "", text), POINT_BEAM | changes
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return f"{text}\n{extra_text}\n"


def run_cleaning_job(client, recipe="rusty-plate", watch=bool, part="plate-1", **job_fields):
    def on_state(state):
        watch(state)
        handle_operator_prompt(client, state)

    return run_part(client, StartJob(recipe=recipe, part=part, **job_fields), on_state)


def get_world(client):
    return client.services["simulator"].world
