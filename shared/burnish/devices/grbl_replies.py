"""Parses the replies of Grbl, grblHAL and FluidNC. A malformed line raises `DeviceFault`."""

import re
from dataclasses import dataclass

from burnish.devices.gantry import Point
from burnish.devices.link import DeviceFault

BANNER = re.compile(r"Grbl(HAL)? \S+ \[.*\]")
_NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
_STATUS = re.compile(r"<([A-Za-z]+(?::\d+)?)((?:\|[^<>|]*)+)>")
_AXES = re.compile(rf"({_NUMBER}),({_NUMBER})(?:,{_NUMBER})*")

# Other codes differ between dialects, so they are reported by number only.
_ALARMS = {
    1: "a limit switch was hit",
    2: "a move was beyond the soft limits",
    3: "it was reset while moving",
    6: "homing was reset",
    7: "the door opened during homing",
    8: "homing could not pull off the switch",
    9: "homing found no switch",
}
_ERRORS = {
    5: "homing is disabled; set $22=1",
    8: "it is not idle",
    9: "it is locked by an alarm",
    11: "the line is too long",
    13: "the door is open",
    20: "the command is not supported",
}


@dataclass(frozen=True)
class Ok:
    pass


@dataclass(frozen=True)
class Error:
    code: int

    def __str__(self) -> str:
        return _describe_code("error", self.code, _ERRORS)


@dataclass(frozen=True)
class Alarm:
    code: int

    def __str__(self) -> str:
        return _describe_code("ALARM", self.code, _ALARMS)


@dataclass(frozen=True)
class Banner:
    pass


@dataclass(frozen=True)
class Setting:
    number: int
    value: float


@dataclass(frozen=True)
class Feedback:
    """An informational message, which acknowledges no line."""

    text: str


@dataclass(frozen=True)
class Status:
    """A status report. Positions are in the controller's unit: inches if `$13=1`.

    `inputs` has a letter for each active input pin.
    """

    state: str
    machine: Point | None = None
    work: Point | None = None
    work_offset: Point | None = None
    overridden: bool = False
    inputs: str = ""


Reply = Ok | Error | Alarm | Banner | Setting | Feedback | Status


def parse_reply(line: str) -> Reply:
    """Parse one line without its terminator. Raise `DeviceFault` if it is malformed."""
    if line == "ok":
        return Ok()
    if status := _STATUS.fullmatch(line):
        return _parse_status(line, *status.groups())
    if code_match := re.fullmatch(r"(error|ALARM):(\d{1,3})", line):
        return (Error if code_match[1] == "error" else Alarm)(int(code_match[2]))
    if BANNER.fullmatch(line):
        return Banner()
    if setting := re.fullmatch(rf"\$(\d{{1,5}})=({_NUMBER})", line):
        return Setting(int(setting[1]), float(setting[2]))
    if re.fullmatch(r"|\[.*\]|>.*:(ok|error:\d+)|\$\w+=.*", line):
        return Feedback(line)
    raise _create_parse_fault(line)


def _parse_status(line: str, state: str, field_text: str) -> Status:
    fields = dict(field.partition(":")[::2] for field in field_text[1:].split("|"))

    def parse_point(name: str) -> Point | None:
        if name not in fields:
            return None
        if not (axes := _AXES.fullmatch(fields[name])):
            raise _create_parse_fault(line)
        return float(axes[1]), float(axes[2])

    if ("MPos" in fields) == ("WPos" in fields):
        raise _create_parse_fault(line)
    overridden = fields.get("Ov", "100,100,100").split(",")[::2] != ["100", "100"]
    machine, work, work_offset = map(parse_point, ("MPos", "WPos", "WCO"))
    return Status(state, machine, work, work_offset, overridden, fields.get("Pn", ""))


def _create_parse_fault(line: str) -> DeviceFault:
    return DeviceFault(f"the gantry sent a garbled reply, {line[:80]!a}. Check the cable.")


def _describe_code(prefix: str, code: int, descriptions: dict[int, str]) -> str:
    return f"{prefix}:{code} ({descriptions.get(code, 'see the manual of the controller')})"
