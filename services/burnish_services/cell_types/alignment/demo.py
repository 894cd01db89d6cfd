"""The alignment demo: a drifting guide beam, two rotated cameras, and a gantry with backlash."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnish.messages.jobs import StartJob
from burnish.messages.spot import BeamAligned
from burnish.runtime.client import Client
from burnish_services.cell_types.demo_rows import create_demo_row
from burnish_services.job_runner.operating import run_part

PART_COUNT = 3


def prepare_files(directory: Path) -> None:
    """No file is needed: the first job calibrates the cameras."""


def run_parts(client: Client, parts: Sequence[str]) -> Iterator[dict[str, Any]]:
    for part in parts:
        with client.subscribe_to(BeamAligned) as alignments:
            job_result = run_part(client, StartJob(recipe="align", part=part, by="demo"))
            alignments_by_job = {
                aligned.job: aligned for aligned in iter(lambda: alignments.poll_message(0), None)
            }
        if (aligned := alignments_by_job.get(job_result.job)) and aligned.truth:
            true_error_px = aligned.truth["error_px"]
            yield create_demo_row(
                job_result, f"error {true_error_px:.2f} px", error_px=true_error_px
            )
        else:
            yield create_demo_row(job_result)
