"""The cleaning demo: a simulated rusty plate is scanned, cleaned and inspected."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnish.cleaning.trials import write_trials
from burnish.config.cell import read_cell
from burnish.config.cleaning import CleaningRecipe
from burnish.messages.jobs import ControlJob, JobState, StartJob
from burnish.messages.machine import Arm, LaserState, ResetLaser
from burnish.messages.records import AnyResult
from burnish.runtime.client import Client
from burnish_services.cell_types.cleaning.trial_store import get_trials_path
from burnish_services.cell_types.demo_rows import create_demo_row
from burnish_services.clients.machine import query_state
from burnish_services.job_runner.operating import run_part

PART_COUNT = 1


def prepare_files(directory: Path) -> None:
    """Simulate the station calibration, gauged plates and coupon that a new cell starts from."""
    from burnish.sim.station import prepare_simulated_station

    cell = read_cell(directory / "cell.toml")
    if overview := cell.need("cleaning", cell.cleaning).overview:
        prepare_simulated_station(cell, overview.camera)
    calibration = prepare_simulated_station(cell, "plate")
    if not (model := directory / "roughness.burnish").exists():
        from burnish.sim.plate_model import train_on_plates

        train_on_plates(model, calibration=calibration)
    if not (path := get_trials_path(cell, "steel", coupon=True)).exists():
        from burnish.sim.bench import simulate_coupon_trials
        from burnish_services.cell_types.cleaning.bounds import resolve_bounds

        bounds = resolve_bounds(cell, cell.get_recipe("coupon", CleaningRecipe))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_trials(path, simulate_coupon_trials(0, bounds, cell.scan_head))


def handle_operator_prompt(client: Client, state: JobState) -> None:
    """Arm the laser or confirm the step, if the job is waiting for either."""
    if state.stage == "waiting":
        awaits_arming = state.awaits == "arming"
        client.send_command(
            Arm(by="demo") if awaits_arming else ControlJob(action="confirm", by="demo"),
            timeout_s=30,
        )


def run_parts(client: Client, parts: Sequence[str]) -> Iterator[dict[str, Any]]:
    if query_state(client, LaserState).state == "fault":  # An earlier demo was killed while armed.
        client.send_command(ResetLaser(by="demo"))
    for part in parts:
        with client.subscribe_to(AnyResult) as results:
            command = StartJob(recipe="rusty-plate", part=part, by="demo")
            job_result = run_part(
                client, command, lambda state: handle_operator_prompt(client, state)
            )
            true_values_um = []
            while reading := results.poll_message(0, lambda result: result.step == "ra"):
                true_values_um.append(reading.truth.get("ra_um", 0))
        if true_values_um:
            true_um = max(true_values_um)
            yield create_demo_row(job_result, f"{true_um:.3g} µm", ra_um=true_um)
        else:
            yield create_demo_row(job_result)
