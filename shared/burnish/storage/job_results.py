"""Looks up a job's final result, and its part's status, in the journal."""

from contextlib import suppress
from pathlib import Path

from burnish.errors import BurnishError
from burnish.messages.jobs import JobOutcome, PartFinished
from burnish.messages.parts import PartStatus
from burnish.reasons import ReasonCode
from burnish.storage.journal import Journal
from burnish.verdict import Verdict, select_worst_verdict

# job-runner's results that the journal may not hold yet, by job id.
PENDING_RESULTS_FILE = "jobs.sqlite"
# job-runner moves each `JOB.json` in this directory into that file when it starts.
RESULT_IMPORT_DIRECTORY = "jobs"


def get_job_result_id(job_id: str) -> str:
    return f"{job_id}.part"


def read_job_result(state_directory: Path, part: str, job_id: str) -> PartFinished | None:
    """Return the job's recorded result, or None if there is none for `part`, or no journal."""
    with suppress(BurnishError), Journal(state_directory) as journal:
        job_result = _find_job_result(journal, job_id)
        return job_result if job_result and job_result.part == part else None
    return None


def read_job_outcome(state_directory: Path, job_id: str) -> JobOutcome | None:
    """Return the job's outcome, or None if the journal is unreadable or lacks its result."""
    with suppress(BurnishError), Journal(state_directory) as journal:
        if (job_result := _find_job_result(journal, job_id)) and job_result.part:
            return _create_outcome(job_result, journal.parts.get_status(job_result.part))
    return None


def select_verdict(
    status: PartStatus | None, job_id: str, job_verdict: Verdict, job_code: ReasonCode | None
) -> tuple[Verdict, ReasonCode | None]:
    """Return the verdict by which to release a job's part, and its reason code.

    That is the part's `status`. If the job is not the run behind it, `job_verdict` can worsen it,
    so that another run's pass is never reported for this job.
    """
    if not status:
        return select_worst_verdict([job_verdict, "refused"]), job_code
    if status.run == job_id or select_worst_verdict([status.status, job_verdict]) != job_verdict:
        return status.status, status.reason_code
    return job_verdict, job_code


def _find_job_result(journal: Journal, job_id: str) -> PartFinished | None:
    entry = journal.find_entry(get_job_result_id(job_id))
    return PartFinished.from_payload(entry.body.encode()) if entry else None


def _create_outcome(job_result: PartFinished, status: PartStatus | None) -> JobOutcome:
    verdict, code, summary = job_result.verdict, job_result.reason_code, job_result.summary
    if verdict:
        verdict, code = select_verdict(status, job_result.job or "", verdict, code)
        if status and (verdict != job_result.verdict or status.run == job_result.job):
            summary = status.summary
    return JobOutcome(
        **job_result.model_dump(include={"part", "recipe", "ending", "values"}),
        verdict=verdict,
        reason_code=code,
        summary=summary,
        job_verdict=job_result.verdict,
        status=status,
    )
