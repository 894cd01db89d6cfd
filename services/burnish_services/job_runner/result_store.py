"""Stores each job's result, from the job's start until the journal holds it."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from burnish.errors import BurnishError
from burnish.messages.jobs import PartFinished
from burnish.runtime.client import pack_message
from burnish.storage.job_results import (
    PENDING_RESULTS_FILE,
    RESULT_IMPORT_DIRECTORY,
    get_job_result_id,
    read_job_result,
)
from burnish.storage.journal import Journal
from burnish.storage.key_value_file import KeyValueFile


class JobResultStore:
    """A result is first saved as `interrupted`, which is what is recorded if job-runner crashes."""

    def __init__(self, state_directory: Path) -> None:
        self._state_directory = state_directory
        state_directory.mkdir(parents=True, exist_ok=True)
        self._file = KeyValueFile(state_directory / PENDING_RESULTS_FILE)

    def close(self) -> None:
        self._file.close()

    def read_all(self) -> list[PartFinished]:
        """Return the saved results, after importing those of a restored backup."""
        for path in (self._state_directory / RESULT_IMPORT_DIRECTORY).glob("*.json"):
            if not self._file.read_value(path.stem):
                self.save_result(PartFinished.from_payload(path.read_bytes()))
            path.unlink()
        return list(map(PartFinished.from_payload, self._file.read_all().values()))

    def save_result(self, job_result: PartFinished) -> None:
        self._file.write_value(str(job_result.job), pack_message(job_result).payload)

    def delete_results(self, job_results: Iterable[PartFinished]) -> None:
        self._file.delete_keys(str(job_result.job) for job_result in job_results)

    def is_known(self, job_id: str) -> bool:
        """Return whether a job with this id was ever started."""
        if self._file.read_value(job_id):
            return True
        with suppress(BurnishError), Journal(self._state_directory) as journal:
            return journal.has_result(get_job_result_id(job_id))
        return False

    def find_result(self, part: str, job_id: str) -> PartFinished | None:
        """Return the saved or recorded result of this job, if the job was for `part`."""
        if payload := self._file.read_value(job_id):
            job_result = PartFinished.from_payload(payload)
            return job_result if job_result.part == part else None
        return read_job_result(self._state_directory, part, job_id)
