"""Handlers of the GET routes that display a cell."""

import asyncio
import time
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse

from burnish.errors import BurnishError
from burnish.report.file_name import build_file_name
from burnish.report.page import render_report
from burnish_services.console import spray_form, templates
from burnish_services.console.access import AccessControl
from burnish_services.console.history import (
    PartFilter,
    is_part_recorded,
    iter_part_csv,
    list_parts,
    read_details,
    read_status,
)
from burnish_services.console.panels import PanelRenderer, describe_layout, split_recipes

LONG_POLL_TIMEOUT_S = 1
MAX_REPORT_RESULTS = 5000  # Bounds the console's memory. `burnish report` allows more.

_REPORT_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'; "
    "base-uri 'none'; form-action 'none'; sandbox"
)


class _Query(BaseModel):
    id: str = ""
    format: Literal["html", "csv"] = "html"
    before: int | None = Field(None, ge=1, lt=2**62)
    after: int = -1
    panels: str = ""  # The requested names, separated by commas.
    digests: str = ""  # "name:digest" of each panel that the browser has, separated by commas.


class ViewHandlers:
    def __init__(self, access: AccessControl) -> None:
        self._access = access
        self._renderers: dict[str, PanelRenderer] = {}
        # Requests queue on the event loop, so that they never exhaust the controls' thread pool.
        self._journal_lock, self._render_lock = asyncio.Lock(), asyncio.Lock()

    async def poll_panels(self, request: Request) -> Response:
        """Respond with the changed panels at the first version after `after`, or on a timeout."""
        monitor, query = self._access.require_monitor(request), _parse_query(request)
        renderer = self._renderers.get(monitor.cell.name) or PanelRenderer(
            monitor, self._access.monitors
        )
        self._renderers[monitor.cell.name] = renderer
        await monitor.wait_for_change(query.after, LONG_POLL_TIMEOUT_S)
        await asyncio.sleep(min(renderer.next_render_at - time.monotonic(), LONG_POLL_TIMEOUT_S))
        async with self._render_lock:
            snapshot = await run_in_threadpool(renderer.get_snapshot)
        requested_panels, cached_digests = query.panels.split(","), query.digests.split(",")
        panels = {
            name: {"digest": panel.digest, "html": panel.html}
            for name, panel in snapshot.panels.items()
            if name in requested_panels and f"{name}:{panel.digest}" not in cached_digests
        }
        update = {
            "version": snapshot.version,
            "allowed": snapshot.allowed_actions,
            "panels": panels,
            "configuration": snapshot.configuration,
            "layout": describe_layout(monitor.cell),
        }
        if query.id and (
            status := await run_in_threadpool(read_status, monitor.cell.state, query.id)
        ):
            update["part"] = status.model_dump(include={"status", "sequence"})
        login = self._access.require_login(request)  # It may have ended during the wait.
        return JSONResponse({**update, "now": time.time(), "role": login.role})

    async def get_preview(self, request: Request) -> Response:
        monitor, input_id = self._access.require_monitor(request), _parse_query(request).id
        if not (jpeg := monitor.previews.find_jpeg(input_id)):
            raise HTTPException(404, f"the preview {input_id[:100]!r} is no longer cached")
        return Response(jpeg, 200, {"cache-control": "private, max-age=10"}, "image/jpeg")

    def get_overview_page(self, request: Request) -> Response:
        monitor = self._access.require_monitor(request)
        job_recipes, spray_recipes = split_recipes(cell := monitor.cell)
        values: dict[str, Any] = {
            "job_recipes": job_recipes,
            "spray_recipes": spray_recipes,
            "layout": describe_layout(cell),
            "spray_model": None,
            "spray_error": None,
            "last_spray_run": None,
        }
        if "spray-predictor" in cell.services:
            try:
                values["spray_model"] = spray_form.describe_model(monitor.client)
                values["last_spray_run"] = spray_form.read_last_run(cell.state)
            except BurnishError as error:
                values["spray_error"] = str(error)
        return self._render_page(request, "overview", **values)

    async def get_parts_page(self, request: Request) -> Response:
        cell, query = self._access.require_monitor(request).cell, _parse_query(request)
        parameters = {name: value for name, value in request.query_params.items() if value.strip()}
        part_filter = PartFilter.model_validate(parameters)
        if query.format == "csv":
            return StreamingResponse(
                iter_part_csv(cell.state, part_filter),
                headers=_build_disposition("attachment", f"parts-{cell.name}.csv"),
                media_type="text/csv",
            )
        async with self._journal_lock:
            listing = await run_in_threadpool(list_parts, cell.state, query.before, part_filter)
        filters = part_filter.model_dump(mode="json", exclude_defaults=True)
        return self._render_page(request, "parts", listing=listing, filters=filters)

    async def get_part_page(self, request: Request) -> Response:
        cell, part = self._access.require_monitor(request).cell, _parse_query(request).id
        async with self._journal_lock:
            is_recorded = await run_in_threadpool(is_part_recorded, cell.state, part)
            details = await run_in_threadpool(read_details, cell, part)
        response = self._render_page(
            request, "part", part=part, details=details, is_recorded=is_recorded
        )
        response.status_code = 200 if is_recorded else 404
        return response

    async def get_report(self, request: Request) -> Response:
        cell, part = self._access.require_monitor(request).cell, _parse_query(request).id
        headers = {"content-security-policy": _REPORT_POLICY}
        async with self._journal_lock:
            if not await run_in_threadpool(is_part_recorded, cell.state, part):
                html = templates.load_macros("panels").render_unknown_part(part)
                return HTMLResponse(html, 404, headers)
            html = await run_in_threadpool(render_report, cell, part, MAX_REPORT_RESULTS)
        return HTMLResponse(
            html, 200, headers | _build_disposition("inline", build_file_name(part))
        )

    async def get_report_stylesheet(self, _: Request) -> Response:
        return Response(templates.read_source("page.css"), media_type="text/css")

    def _render_page(self, request: Request, name: str, **values: Any) -> Response:
        common = {
            "cell": self._access.require_monitor(request).cell,
            "login": self._access.require_login(request),
            "view": name,
        }
        return HTMLResponse(templates.render_page(name, **common, **values))


def _build_disposition(disposition: str, file_name: str) -> dict[str, str]:
    return {"content-disposition": f"{disposition}; filename*=UTF-8''{quote(file_name)}"}


def _parse_query(request: Request) -> _Query:
    return _Query.model_validate(dict(request.query_params))
