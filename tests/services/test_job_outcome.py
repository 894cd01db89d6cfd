"""`Job.finalise_outcome`, with a stand-in for job-runner."""

from types import SimpleNamespace

import pytest

from burnish.messages.drift import DriftState
from burnish.messages.jobs import StartJob
from burnish.reasons import ReasonCode
from burnish_services.job_runner.job import Job, Outcome


@pytest.mark.parametrize(
    ("verdict", "golden_version", "expected"),
    [
        ("pass", "active", ("measure", ReasonCode.GOLDEN_SET_FAILED)),
        ("measure", "active", ("measure", ReasonCode.GOLDEN_SET_FAILED)),
        ("fail", "active", ("fail", None)),
        ("pass", "replaced", ("pass", None)),
    ],
)
def test_failed_golden_set_blocks_a_pass_under_its_version(verdict, golden_version, expected):
    runner = SimpleNamespace(
        cell=None,
        client=None,
        configuration=SimpleNamespace(version="active", error=None, reload_files=lambda: None),
        drift=DriftState(golden_failure="A bad part passes.", golden_version=golden_version),
    )
    job = Job(runner, StartJob(recipe="steel", part="A"))
    outcome = job.finalise_outcome(Outcome(verdict, "Ra 1 µm"))
    assert (outcome.verdict, outcome.reason_code) == expected
    assert ("A bad part passes." in outcome.summary) == (outcome.verdict == "measure")
