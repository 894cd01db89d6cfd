"""The job registry: each cell type's job, and the station job that they share."""

from burnish_services.cell_types import CELL_TYPES
from burnish_services.job_runner.registry import JobDefinition, JobRegistry


def _load_station_job() -> JobDefinition:
    return JobDefinition(
        lambda job, recipe: _load_station_action(recipe.action).run(job, recipe),
        lambda cell, recipe, plot: _load_station_action(recipe.action).check(cell, recipe, plot),
    )


def _load_station_action(action: str) -> JobDefinition:
    if action == "gantry":
        from burnish_services.cell_types.cleaning import camera_job

        return JobDefinition(camera_job.run_job, camera_job.check_job)
    from burnish_services.job_runner import station

    return JobDefinition(station.run_job, station.check_job)


JOBS = JobRegistry(
    {"station": _load_station_job}
    | {name: manifest.load_job for name, manifest in CELL_TYPES.items() if manifest.load_job}
)
