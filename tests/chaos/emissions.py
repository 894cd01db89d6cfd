"""Checks that the journal held each emission's arming and intended pass before it began."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

from burnish.devices.laser import Beam


class Emission(NamedTuple):
    """`last_row` is the journal's last row when the simulated laser began to emit."""

    started_at: float
    last_row: int
    beam: Beam


@dataclass
class ArmRequest:
    """`is_accepted` is None if no reply came."""

    id: str
    sent_at: float
    is_accepted: bool | None = None


def log_emissions(cell, world):
    """Append to `cell.emissions` whenever the laser of `world` begins to emit."""
    emit = world.set_emission

    def emit_and_log(beam):
        if beam and not world.emission:
            cell.emissions.append(Emission(time.monotonic(), cell.read_last_row(), beam))
        emit(beam)

    world.set_emission = emit_and_log


def find_unrecorded_emissions(records):
    """The beam is lit only during an emission, so this covers every lit span."""
    cell, used_rows = records.cell, set()
    arming_rows = {
        event["cause"]: event["row"]
        for event in records.select_kind("machine")
        if event["event"] == "armed"
    }
    for emission in cell.emissions:
        label = f"{cell.name}, after row {emission.last_row}"
        arm_ids = _list_possible_armings(cell.arm_requests, emission.started_at)
        if all(arming_rows.get(id, math.inf) > emission.last_row for id in arm_ids):
            yield f"{label}: no arming"
        intended = _find_last(records.select_kind("laser_pass"), emission.last_row)
        if not intended or intended["row"] in used_rows:
            yield f"{label}: no pass"
            continue
        used_rows.add(intended["row"])
        if not all(
            math.isclose(intended[name], getattr(emission.beam, name), rel_tol=0.02)
            for name in ("energy_mj", "frequency_khz", "pulse_ns")
        ):
            yield f"{label}: {emission.beam} differs from {intended['id']}"


def _list_possible_armings(requests, before):
    """Return the ids of the last accepted request, and of any later ones without a reply."""
    ids = []
    for request in reversed(requests):
        if request.sent_at < before and request.is_accepted is not False:
            ids.append(request.id)
            if request.is_accepted:
                break
    return ids


def _find_last(results, last_row):
    return next((result for result in reversed(results) if result["row"] <= last_row), None)
