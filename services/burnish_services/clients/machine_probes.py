"""The device probes of `burnish check`. Each queries the running service, or else the port."""

from collections.abc import Iterator
from contextlib import closing

from burnish.config.cell import Cell
from burnish.config.machine import check_real_timeouts
from burnish.devices.grbl import Grbl
from burnish.devices.link import DeviceFault
from burnish.devices.ylp import Ylp
from burnish.errors import BurnishError
from burnish.messages.machine import GantryState, LaserState
from burnish.runtime.client import connected
from burnish_services.clients.machine import query_state


def probe_laser(cell: Cell) -> Iterator[str]:
    """Yield the findings for the laser, or raise `BurnishError`."""
    config = cell.need("laser", cell.laser)
    if finding := _probe_running_service(cell, LaserState):
        yield finding
        return
    check_real_timeouts(cell.gantry, config)
    with closing(Ylp(config)) as laser:
        laser.connect()
        laser.check_setup()
        yield f"connected, emission off; alarms: {', '.join(laser.report().alarms) or 'none'}"


def probe_gantry(cell: Cell) -> Iterator[str]:
    """Yield the findings for the gantry, or raise `BurnishError`."""
    config = cell.need("gantry", cell.gantry)
    if finding := _probe_running_service(cell, GantryState):
        yield finding
        return
    if cell.laser:  # Opening the gantry's port can toggle the gate, so disable the laser first.
        try:
            with closing(Ylp(cell.laser)) as laser:
                laser.connect()
        except DeviceFault as error:
            raise BurnishError(f"skipped, as the laser is not confirmed off: {error}") from error
    with closing(Grbl(config, cell.scan_head, cell.laser is not None)) as gantry:
        gantry.connect()
        if cell.laser and gantry.gate_problem:
            raise BurnishError(gantry.gate_problem)
    yield "connected, settings match the cell file"


def _probe_running_service[S: (GantryState, LaserState)](
    cell: Cell, state_type: type[S]
) -> str | None:
    try:
        with connected(cell) as client:
            state = query_state(client, state_type, timeout_s=1.2)
    except BurnishError:
        return "simulated" if cell.simulated else None
    if state.problem:
        raise BurnishError(state.problem)
    return f"running, {state.state}"
