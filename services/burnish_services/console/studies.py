"""The pages that plan a gauge study, and guide it one trial at a time."""

import asyncio
import re
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.files.numbers import parse_entered_number
from burnish.messages.jobs import JobAccepted
from burnish.messages.quality import MAX_STUDY_TRIALS, StudyPlanned
from burnish.reasons import ReasonCode
from burnish.records import studies
from burnish.records.control_charts import read_model_hashes
from burnish.runtime.client import Client
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish.storage.queries import read_latest
from burnish.users.roles import Role
from burnish_services.console import templates
from burnish_services.console.access import AccessControl
from burnish_services.console.controls import FormText
from burnish_services.console.routing import ConsoleRoute

_LISTED_STUDY_COUNT = 25

_Lines = Annotated[str, StringConstraints(max_length=12_000)]


class _PlanRequest(BaseModel):
    """`parts` and `operators` have one name on each line."""

    recipe: FormText
    parts: _Lines
    operators: _Lines = ""
    trials: int = Field(ge=2, le=MAX_STUDY_TRIALS)
    reference: FormText = ""
    tolerance: FormText = ""


class _TrialRequest(BaseModel):
    """`attempt_count` identifies the state that the page displayed."""

    attempt_count: int
    reloaded: bool = False


class StudyHandlers:
    def __init__(self, access: AccessControl) -> None:
        self._access = access
        self._trial_lock = asyncio.Lock()

    def list_routes(self) -> list[ConsoleRoute]:
        path = "/cells/{cell}/studies"
        return [
            ConsoleRoute("/quality.css", self.get_stylesheet, Role.VIEWER),
            ConsoleRoute(path, self.get_list_page, Role.VIEWER),
            ConsoleRoute(path, self.post_plan, Role.QUALITY_ENGINEER, method="POST"),
            ConsoleRoute(path + "/{study}", self.get_study_page, Role.VIEWER),
            ConsoleRoute(path + "/{study}", self.post_trial, Role.OPERATOR, method="POST"),
        ]

    async def get_stylesheet(self, _: Request) -> Response:
        return Response(templates.read_source("quality.css"), media_type="text/css")

    def get_list_page(self, request: Request) -> Response:
        cell, plans = self._access.require_monitor(request).cell, []
        if (cell.state / JOURNAL_FILE).exists():
            with Journal(cell.state) as journal:
                plans = read_latest(journal, StudyPlanned, _LISTED_STUDY_COUNT)[::-1]
        recipes = studies.list_study_recipes(cell) if "job-runner" in cell.services else []
        return self._access.render_page(request, "studies", plans=plans, recipes=recipes)

    def get_study_page(self, request: Request) -> Response:
        from burnish.report.quality_sections import create_study_section

        cell = self._access.require_monitor(request).cell
        progress = _read_progress(cell, request.path_params["study"])
        section = None if progress.next_step else create_study_section(progress)
        return self._access.render_page(request, "study", progress=progress, section=section)

    async def post_plan(self, request: Request) -> Response:
        client = self._access.require_monitor(request).client
        body = _PlanRequest.model_validate_json(await request.body())
        numbers = {
            name: parse_entered_number(text, name) if (text := getattr(body, name)) else None
            for name in ("reference", "tolerance")
        }
        plan = studies.plan_study(
            client.cell,
            body.recipe,
            _split_lines(body.parts),
            body.trials,
            by=self._access.require_login(request).name,
            operators=_split_lines(body.operators),
            **numbers,
        )
        await run_in_threadpool(client.record, plan)
        return JSONResponse({"study": plan.id})

    async def post_trial(self, request: Request) -> Response:
        client = self._access.require_monitor(request).client
        body = _TrialRequest.model_validate_json(await request.body())
        study_id, by = request.path_params["study"], self._access.require_login(request).name
        async with self._trial_lock:
            await run_in_threadpool(_start_trial, client, study_id, body, by)
        return JSONResponse({})


def _split_lines(text: str) -> list[str]:
    return [name.strip() for name in re.split(r"[\r\n\t]", text) if name.strip()]


def _read_progress(cell: Cell, study_id: str) -> studies.StudyProgress:
    with Journal(cell.state) as journal:
        return studies.read_progress(journal, studies.find_study(journal, study_id))


def _start_trial(client: Client, study_id: str, request: _TrialRequest, by: str) -> None:
    progress = _read_progress(client.cell, study_id)
    if not (step := progress.next_step) or request.attempt_count != progress.attempt_count:
        raise BurnishError(
            "this trial has been measured already. Reload the page.", ReasonCode.STALE_COMMAND
        )
    if not request.reloaded:
        raise BurnishError("take the previous part out, load this one, and confirm that first.")
    if progress.plan.models != read_model_hashes(client.cell):
        raise BurnishError(
            "a model has changed since this study was planned. Plan a new study.",
            ReasonCode.CONFIGURATION_CHANGED,
        )
    client.send_command(studies.create_trial_command(progress.plan, step, by), JobAccepted)
