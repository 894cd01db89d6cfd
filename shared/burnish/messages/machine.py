"""Gantry and laser messages. Each permission in the broker's ACL has its own topic."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from burnish.devices.gantry import Line, Point
from burnish.devices.laser import Beam, LaserStateName
from burnish.devices.scan_head import Sweep
from burnish.messages.base import Command, Message, Reply, Result, Stop
from burnish.subject import Id

MAX_PATH_LINES = 2000
Person = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class Motion(Command):
    """While a job is running, only a motion that names it in `job` is accepted."""

    job: Id | None = None


class Home(Motion):
    """Runs the homing cycle, which establishes the gantry's position."""

    topic = "command/gantry/dark/home"


class MoveTo(Motion):
    """An absolute move with the beam off, by default at the maximum speed."""

    topic = "command/gantry/dark/move"

    x_mm: float
    y_mm: float
    speed_mm_s: float | None = None


class Jog(Motion):
    """A relative move with the beam off."""

    topic = "command/gantry/dark/jog"

    dx_mm: float = 0
    dy_mm: float = 0
    speed_mm_s: float | None = None


class Path(Motion):
    """Straight lines at one speed. The gantry adds the traverses, run-ins and run-outs.

    `sweep` is the scan head's setting that the lines were planned for. They are then the centre
    lines of swaths, and `speed_mm_s` is the feed.
    """

    lines_mm: tuple[Line, ...] = Field(min_length=1, max_length=MAX_PATH_LINES)
    speed_mm_s: float
    sweep: Sweep | None = None


class DarkPath(Path):
    """Follows the same trajectory as a lit path, with the gate closed."""

    topic = "command/gantry/dark/path"


class LitPath(Path):
    """Moves to the path's start, reports `waiting`, and proceeds once the laser is emitting."""

    topic = "command/gantry/lit"


class EndMotion(Message):
    """Ends the motion in `cause` after the current line, or immediately with `at_once`."""

    topic = "command/gantry/end"

    at_once: bool = False


class MotionCompleted(Reply):
    """The controller's position confirms the motion. `lines_done` counts the completed lines."""

    topic = "reply/gantry"

    position_mm: Point
    lines_done: int = 0


class Arm(Command):
    """An operator's authorisation to emit. It is recorded in the journal.

    `sweep` is the setting that the operator read on the scan head's controller.
    """

    topic = "command/arm"

    by: Person
    sweep: Sweep | None = None


class Disarm(Stop):
    """Stops only the laser. Any payload is accepted, regardless of its age."""

    topic = "command/disarm"


class ResetLaser(Command):
    """Clears the latched fault and the laser's alarms, and leaves it disarmed."""

    topic = "command/reset/laser"

    by: Person


class ResetGantry(Command):
    """Clears the latched fault by reconnecting. The gantry must then be homed."""

    topic = "command/reset/gantry"

    by: Person


class Guide(Command):
    """Switches the guide beam. Switching it on disarms."""

    topic = "command/laser/guide"

    on: bool


class Fire(Command):
    """Starts emission for one `LitPath`, with the token of the current arming."""

    topic = "command/laser/emission/fire"

    token: Id
    path: Id
    beam: Beam


class RenewLease(Command):
    """Extends the emission lease to this command's deadline. It gets no reply."""

    topic = "command/laser/emission/renew"

    token: Id


class EndEmission(Command):
    """Ends emission and leaves the laser armed. Always executed, regardless of its deadline."""

    topic = "command/laser/emission/cease"


class RequestMachineState(Message):
    """Requests that the gantry and the laser publish their state immediately."""

    topic = "request/machine/state"


class GantryState(Message):
    """Published on change, on progress, and every second. Never retained, so never stale."""

    topic = "state/gantry"

    state: Literal["connecting", "fault", "door", "unhomed", "ready", "waiting", "moving"]
    problem: str | None = None
    position_mm: Point | None = None
    gate_problem: str | None = None
    advancing: bool = False  # Along the path of the command in `cause`.


class LaserState(Message):
    """Published on change, and after each poll of the laser. Never retained."""

    topic = "state/laser"

    state: LaserStateName
    problem: str | None = None
    alarms: tuple[str, ...] = ()
    guide_on: bool | None = None
    armed_by: str | None = None
    token: Id | None = None
    arming_recorded: bool = False
    path: Id | None = None
    beam: Beam | None = None  # Read back from the laser.


class MachineEvent(Result):
    """The audit record of an arming, disarming, reset or fault."""

    topic = "result/machine"

    device: Literal["gantry", "laser"]
    event: Literal["armed", "disarmed", "reset", "fault"]
    by: str | None = None
    reason: str | None = None
