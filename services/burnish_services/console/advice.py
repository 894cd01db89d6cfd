"""Adapts the services' messages, which name commands, for display in the console."""

import re

from burnish.calibration.settings import StationRecipe
from burnish.config.cell import Cell

_BUTTONS = {
    "machine reset": "Reset",
    "machine arm": "Arm",
    "machine disarm": "Disarm",
    "station resynchronize": "Resynchronize",
}
_COMMAND = re.compile(rf"(?:\b([Rr]un) )?`burnish ({'|'.join(_BUTTONS)})`")
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.;]) (?=\S)")
_STATE_COMMAND = re.compile(r"`burnish (?:machine|station)\b")


def name_buttons(message: str) -> str:
    """Replace each command that has a button with that button.

    >>> name_buttons("The door opened. Run `burnish machine reset` once it is closed.")
    'The door opened. Press Reset once it is closed.'
    """

    def replace_command(match: re.Match[str]) -> str:
        button = _BUTTONS[match[2]]
        return {"Run": f"Press {button}", "run": f"press {button}"}.get(
            match[1], f"the {button} button"
        )

    return _COMMAND.sub(replace_command, message)


def name_station_recipes(message: str, cell: Cell, camera: str) -> str:
    """Replace each station command with a recipe of `cell` that does the same for `camera`."""
    for name, recipe in cell.recipes.items():
        if isinstance(recipe, StationRecipe) and recipe.camera == camera:
            command = f"Run `burnish station {recipe.action}`"
            message = message.replace(command, f"Start the recipe {name}")
    return message


def remove_state_advice(message: str) -> str:
    """Remove advice about the cell's state from a recorded message, which outlives that state.

    The live panels give the same advice for as long as its cause lasts.

    >>> remove_state_advice("The door opened. Run `burnish machine reset` once it is closed.")
    'The door opened.'
    """
    cause, *sentences = _SENTENCE_BOUNDARY.split(message)
    remaining = [sentence for sentence in sentences if not _STATE_COMMAND.search(sentence)]
    return name_buttons(" ".join([cause, *remaining]))
