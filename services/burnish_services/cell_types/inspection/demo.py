"""The inspection demo: the Ra of simulated laser-cleaned parts is compared with a limit."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnish.config.cell import read_cell
from burnish.messages.jobs import StartJob
from burnish.messages.records import AnyResult
from burnish.runtime.client import Client
from burnish_services.cell_types.demo_rows import create_demo_row
from burnish_services.job_runner.operating import run_part

PART_COUNT = 6


def prepare_files(directory: Path) -> None:
    from burnish.sim.station import prepare_simulated_station

    calibration = prepare_simulated_station(read_cell(directory / "cell.toml"), "surface")
    if not (model := directory / "roughness.burnish").exists():
        from burnish.sim.surface_model import train_simulated

        train_simulated(model, calibration=calibration)


def run_parts(client: Client, parts: Sequence[str]) -> Iterator[dict[str, Any]]:
    for part in parts:
        with client.subscribe_to(AnyResult) as results:
            job_result = run_part(client, StartJob(recipe="cleaned-steel", part=part, by="demo"))
            reading = results.poll_message(0, lambda result: bool(result.truth))
        if reading:
            true_um = reading.truth["ra_um"]
            yield create_demo_row(job_result, f"{true_um:.3g} µm", ra_um=true_um)
        else:
            yield create_demo_row(job_result)
