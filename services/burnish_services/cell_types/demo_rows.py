"""The row that a demo yields for a job."""

from typing import Any

from burnish.messages.jobs import PartFinished


def create_demo_row(
    job_result: PartFinished, truth: str = "", **true_values: float
) -> dict[str, Any]:
    """`true_values` is the simulator's ground truth, and `truth` its text for the summary."""
    return {
        "part": job_result.part,
        "verdict": job_result.verdict,
        "summary": f"{job_result.summary}; true {truth}" if truth else job_result.summary,
        **job_result.values,
        **{f"true_{name}": value for name, value in true_values.items()},
    }
