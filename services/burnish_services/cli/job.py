"""`burnish job`: start and control jobs in a running cell."""

import argparse
from contextlib import suppress
from typing import Any

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.base import Stop
from burnish.messages.jobs import ControlJob, JobAccepted, JobState, PartFinished, StartJob
from burnish.messages.parts import GetPartStatus, PartStatus, PartStatusReply
from burnish.runtime.client import Client, connected
from burnish_services.cell_types.jobs import JOBS
from burnish_services.cli.cell_options import add_by_argument
from burnish_services.cli.output import enable_subcommands, print_rows, warn
from burnish_services.clients.machine import stop_cell
from burnish_services.job_runner.operating import run_part

_STOP_TIMEOUT_S = 3
_RESULT_FIELDS = {
    *("part", "lot", "job", "recipe", "ending", "verdict", "summary", "values"),
    *("refused", "pass_blocked", "reason_code", "by", "configuration"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    check_parser = add_subcommand("check", run_check, plot="the path")
    start_parser = add_subcommand("start", run_start)
    status_parser = add_subcommand("status", run_status)
    control_parsers = [
        add_subcommand("pause", run_pause),
        add_subcommand("resume", run_resume),
        add_subcommand("confirm", run_confirm),
        add_subcommand("abort", run_abort),
        add_subcommand("stop", run_stop),
    ]
    for subparser in (start_parser, *control_parsers):
        add_by_argument(subparser)
    for subparser in (check_parser, start_parser, status_parser, *control_parsers):
        subparser.add_argument("cell", metavar="CELL", help="the cell file")
    for subparser in (check_parser, start_parser):
        subparser.add_argument("recipe", metavar="RECIPE", help="a recipe's name in the cell file")
    add_argument = start_parser.add_argument
    add_argument("part", metavar="PART", help="the part's id")
    add_argument("--lot", help="the part's lot")
    add_argument("--dry-run", action="store_true", help="trace the path with the beam off")
    add_argument("--detach", action="store_true", help="do not wait for the verdict")


def run_check(arguments: argparse.Namespace) -> None:
    """validate a recipe against the cell's limits, without motion"""
    fields = JOBS.describe_recipe(read_cell(arguments.cell), arguments.recipe, arguments.plot)
    print_rows([{"recipe": arguments.recipe, **fields}], arguments.json, ["recipe", "plan"])


def run_start(arguments: argparse.Namespace) -> int:
    """run a recipe on a part, and print its verdict"""
    command = StartJob(
        recipe=arguments.recipe,
        part=arguments.part,
        lot=arguments.lot,
        dry_run=arguments.dry_run,
        by=arguments.by,
    )
    with connected(read_cell(arguments.cell)) as client:
        if arguments.detach:
            job_id = client.send_command(command, JobAccepted).job
            print_rows([{"part": command.part, "job": job_id}], arguments.json)
            return 0
        try:
            job_result = run_part(
                client, command, lambda state: warn(f"{state.stage}: {state.step}")
            )
        except KeyboardInterrupt:
            client.send(Stop(by=command.by))  # Ctrl-C must stop the machine, not only this client.
            raise
        status = _request_status(client, job_result)
    row = {**job_result.model_dump(include=_RESULT_FIELDS), "status": status and status.status}
    print_rows([row], arguments.json, ["part", "verdict", "status", "summary"])
    if status and status.status != job_result.verdict:
        warn(
            f"The run's verdict is {job_result.verdict}, but the part's status is {status.status}."
        )
        warn(status.summary)
    return 0 if job_result.ending in ("finished", "dry run") else 1


def run_status(arguments: argparse.Namespace) -> None:
    """print the job's stage and step"""
    with connected(read_cell(arguments.cell)) as client, client.subscribe_to(JobState) as states:
        states.poll_message(0.5)  # Skip the retained state: its job-runner may have exited.
        print_rows([states.get(3).model_dump(exclude={"id", "time", "cause"})], arguments.json)


def run_pause(arguments: argparse.Namespace) -> None:
    """pause at the next safe point, with the beam off"""
    _send_job_action(arguments, "pause")


def run_resume(arguments: argparse.Namespace) -> None:
    """resume a paused job"""
    _send_job_action(arguments, "resume")


def run_confirm(arguments: argparse.Namespace) -> None:
    """confirm a manual step, such as a tool change"""
    _send_job_action(arguments, "confirm")


def run_abort(arguments: argparse.Namespace) -> None:
    """abort the job, or clear an interrupted one"""
    _send_job_action(arguments, "abort")


def run_stop(arguments: argparse.Namespace) -> None:
    """stop the beam, the gantry and the job immediately"""
    with connected(read_cell(arguments.cell)) as client:
        warn(stop_cell(client, arguments.by, _STOP_TIMEOUT_S))


def _request_status(client: Client, job_result: PartFinished) -> PartStatus | None:
    if job_result.verdict and job_result.part:
        with suppress(BurnishError):  # The recorder may be down.
            return client.send_command(GetPartStatus(part=job_result.part), PartStatusReply).status
    return None


def _send_job_action(arguments: argparse.Namespace, action: Any) -> None:
    with connected(read_cell(arguments.cell)) as client:
        client.send_command(ControlJob(action=action, by=arguments.by))
    warn("Done.")
