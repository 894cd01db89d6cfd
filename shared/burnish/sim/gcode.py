"""The G-code subset of the simulated gantry: linear moves in two axes, in mm."""

import re
from dataclasses import dataclass, field, replace

from burnish.devices.gantry import Point

_G_CODES = {0, 1, 4, 10, 17, 21, 53, 54, 90, 91, 94}
_M_CODES = {3, 4, 5, 7, 8, 9}
_COOLANT_OUTPUTS = {7: "mist", 8: "flood"}


class GcodeError(Exception):
    """Its argument is the code that Grbl sends as `error:N`."""


@dataclass(frozen=True)
class Modes:
    motion: int = 0
    distance: int = 90
    output: int = 5
    feed: float = 0.0
    power: float = 0.0
    coolant: int = 9

    @property
    def coolant_output(self) -> str | None:
        return _COOLANT_OUTPUTS.get(self.coolant)

    def __str__(self) -> str:
        return (
            f"G{self.motion} G54 G17 G21 G{self.distance} G94 M{self.output} M{self.coolant} T0 "
            f"F{self.feed:.0f} S{self.power:.0f}"
        )


@dataclass
class Words:
    g: set[int] = field(default_factory=set)
    m: set[int] = field(default_factory=set)
    values: dict[str, float] = field(default_factory=dict)

    @property
    def has_axes(self) -> bool:
        return "X" in self.values or "Y" in self.values

    def apply_modes(self, modes: Modes) -> Modes:
        return replace(
            modes,
            motion=min(self.g & {0, 1}, default=modes.motion),
            distance=min(self.g & {90, 91}, default=modes.distance),
            output=min(self.m & {3, 4, 5}, default=modes.output),
            coolant=min(self.m & {7, 8, 9}, default=modes.coolant),
            feed=self.values.get("F", modes.feed),
            power=self.values.get("S", modes.power),
        )

    def compute_target(self, modes: Modes, start: Point, work_offset: Point) -> Point:
        base = (0.0, 0.0) if 53 in self.g else start if modes.distance == 91 else work_offset
        x, y = (
            base[i] + self.values[axis] if axis in self.values else start[i]
            for i, axis in enumerate("XY")
        )
        return x, y


def parse_words(line: str) -> Words:
    words = Words()
    for letter, number in re.findall(r"(.)([-+]?(?:\d+\.?\d*|\.\d+))?", line):
        if not letter.isalpha():
            raise GcodeError(1)
        if not number:
            raise GcodeError(2)
        value = float(number)
        if letter == "G" and value in _G_CODES:
            words.g.add(int(value))
        elif letter == "M" and value in _M_CODES:
            words.m.add(int(value))
        elif letter not in "FLNPSXY":
            raise GcodeError(20)
        elif letter in words.values:
            raise GcodeError(25)
        elif value < 0 and letter not in "XY":
            raise GcodeError(4)
        else:
            words.values[letter] = value
    return words
