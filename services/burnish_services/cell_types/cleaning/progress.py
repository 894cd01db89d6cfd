"""The completed fraction of a cleaning job, and its estimated machine time left."""

from burnish_services.job_runner.job import Job


class Progress:
    """Counts down the estimated time of the current phase, with that of later phases added."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._elapsed_s = self._phase_s = self._later_s = self._fraction = 0.0

    def start_phase(self, phase_s: float, later_s: float) -> None:
        self._elapsed_s += self._phase_s
        self._phase_s, self._later_s = phase_s, later_s

    def start_planned_phase(self, phase_s: float) -> None:
        """Start a phase that is included in the previous estimate of later phases."""
        self.start_phase(phase_s, max(self._later_s - phase_s, 0))

    def report_step(self, step: str, step_s: float = 0) -> None:
        """Publish `step`, which takes `step_s` of the phase, then pause or abort if requested."""
        remaining_s = self._phase_s + self._later_s
        fraction = self._elapsed_s / (self._elapsed_s + remaining_s or 1)
        self._fraction = min(max(self._fraction, fraction), 0.99)
        self._job.report_progress(step, self._fraction, round(remaining_s, 1))
        step_s = min(step_s, self._phase_s)
        self._elapsed_s += step_s
        self._phase_s -= step_s
