"""Summarises a result for the banner and the list of latest parts."""

from dataclasses import dataclass

from burnish.messages.jobs import JobState
from burnish.messages.parts import PartStatus
from burnish.parts.measurements import Fields
from burnish_services.console.journal_tail import JournalTail
from burnish_services.console.run_charts import format_readings


@dataclass(frozen=True)
class Headline:
    """`label` is a verdict, or the reason that there is none.

    `status` is set only if `label` is the part's status. `time` is in ISO 8601.
    """

    part: str | None
    label: str
    css_class: str
    summary: str
    time: str | None = None
    status: PartStatus | None = None
    pass_blocked: str | None = None


def describe_result(result: Fields, tail: JournalTail) -> Headline:
    """Return the status of the result's part, or the result's own verdict if it has no part."""
    part, time = result.get("part"), result["time"]
    is_dry_run = result.get("dry_run") or result.get("ending") == "dry run"
    if is_dry_run or result.get("job") in tail.unjudged_jobs:
        summary = f"No part was judged. {result.get('summary') or format_readings(result)}"
        return Headline(part, "dry run" if is_dry_run else "station job", "idle", summary, time)
    if status := tail.statuses.get(part or ""):
        summary = status.summary or format_readings(result)
        pass_blocked = tail.pass_blocks.get(status.part)
        return Headline(part, status.status, status.status, summary, time, status, pass_blocked)
    if "job" in result:
        return Headline(part, "no verdict", "idle", result.get("summary", ""), time)
    summary = f"Latest reading: {result.get('refused') or format_readings(result)}"
    verdict = result.get("verdict", "unjudged")
    return Headline(part, verdict, verdict, summary, time, None, result.get("pass_blocked"))


def describe_missing_record(job: JobState | None, is_recorder_down: bool) -> Headline | None:
    """Return the headline to show while the journal is out of date, or None if it is current.

    `job` is the latest job's state if its result is not in the journal, and otherwise None.
    """
    if job and is_recorder_down:
        summary = "The recorder is offline, so this part has no verdict."
        return Headline(job.part, "not recorded", "alarm", summary)
    if job:
        summary = "The job's result is not in the journal, so this part has no verdict yet."
        return Headline(job.part, "awaiting record", "idle", summary)
    if is_recorder_down:
        return Headline(None, "not recording", "alarm", "The recorder is offline.")
    return None
