"""Lets gantry-motion and laser-control refuse manual commands that conflict with a running job."""

from pathlib import Path

from burnish.errors import BurnishError
from burnish.messages.jobs import JobState
from burnish.reasons import ReasonCode
from burnish.runtime.job_lock import is_job_running


class RunningJob:
    """The job lock shows whether a job runs, since a crashed job-runner's state stays retained."""

    def __init__(self, state_directory: Path) -> None:
        self.state = JobState(stage="idle")
        self._state_directory = state_directory

    def check_manual_motion(self) -> None:
        """Raise if a job is running, and is neither paused nor waiting for an operator."""
        if self.state.stage not in ("paused", "waiting"):
            self._raise_if_running("Only the job moves the gantry. Pause or abort it first.")

    def check_arming(self) -> None:
        """Raise if a job is running that is not waiting for the laser to be armed."""
        if self.state.awaits != "arming":
            self._raise_if_running("Arm the laser when the job asks for it.")

    def _raise_if_running(self, remedy: str) -> None:
        if is_job_running(self._state_directory):
            job = f"The job for {self.state.part}" if self.state.part else "A job"
            raise BurnishError(f"{job} is in progress. {remedy}", ReasonCode.BUSY)
