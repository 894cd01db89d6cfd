"""The tube demo: simulated elbows are scanned section by section, and judged by ovality."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnish.messages.jobs import StartJob
from burnish.messages.records import AnyResult
from burnish.runtime.client import Client
from burnish_services.cell_types.demo_rows import create_demo_row
from burnish_services.job_runner.operating import run_part

PART_COUNT = 4
_PIN_MM = 16.0


def prepare_files(directory: Path) -> None:
    """Calibrate the simulated scanner from rendered images of a gauge pin."""
    if not (path := directory / "stripe-calibration.json").exists():
        from burnish.profile.calibration import calibrate_scanner
        from burnish.sim.stripe import Scanner

        calibration, _ = calibrate_scanner(Scanner().render_pin_views(_PIN_MM, seed=0), _PIN_MM)
        calibration.model_copy(update={"simulated": True}).write(path)


def run_parts(client: Client, parts: Sequence[str]) -> Iterator[dict[str, Any]]:
    for part in parts:
        with client.subscribe_to(AnyResult) as results:
            job_result = run_part(client, StartJob(recipe="elbow", part=part, by="demo"))
            results_by_id = {
                result.id: result for result in iter(lambda: results.poll_message(0), None)
            }
        section = results_by_id.get(job_result.detail.get("worst_section", ""))
        if section and section.truth:
            true_ovality = section.truth["ovality"]
            yield create_demo_row(job_result, f"{true_ovality:.2%}", ovality=true_ovality)
        else:
            yield create_demo_row(job_result)
