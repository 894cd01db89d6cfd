"""Handlers of the POST routes that act on a cell."""

import logging
import time

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from burnish_services.console import controls, spray_form, templates
from burnish_services.console.access import AccessControl
from burnish_services.console.stop_sender import stop_cells

MAX_PAGE_AGE_S = 10

log = logging.getLogger("console")


class ActionHandlers:
    def __init__(self, access: AccessControl) -> None:
        self._access = access

    async def post_stop(self, request: Request) -> Response:
        """Stop every served cell, and respond with the confirmations."""
        by = self._access.require_login(request, allow_expired=True).name
        senders = {
            name: monitor.stop_sender for name, monitor in list(self._access.monitors.items())
        }
        try:
            return JSONResponse({"message": await stop_cells(senders, by)})
        finally:
            log.info("%r: stop", by)

    async def post_control(self, request: Request) -> Response:
        monitor = self._access.require_monitor(request)
        body = controls.ControlRequest.model_validate_json(await request.body())
        is_restricted = body.action not in controls.SAFETY_ACTIONS
        if is_restricted:  # A safety action never waits for the journal.
            role, purpose = await run_in_threadpool(controls.resolve_role, monitor.cell, body)
            self._access.require_role(request, role, purpose)
        by = self._access.require_login(request).name
        page_age_s = time.time() - body.page_time
        if is_restricted and not 0 <= page_age_s < MAX_PAGE_AGE_S:
            message = (
                f"not executed: the page was {page_age_s:.0f} s out of date "
                f"(limit {MAX_PAGE_AGE_S} s). Reload it, check the cell's state, and repeat."
            )
            raise BurnishError(message, ReasonCode.STALE_COMMAND)
        log.info("%r: %s", by, body.action)
        confirmation = await run_in_threadpool(controls.execute_control, monitor.client, body, by)
        return JSONResponse({"message": confirmation})

    async def post_spray(self, request: Request) -> Response:
        monitor = self._access.require_monitor(request)
        body = spray_form.SprayFormRequest.model_validate_json(await request.body())
        if body.action not in ("predict", "recommend"):
            role, purpose = await run_in_threadpool(
                controls.resolve_run_role, monitor.cell, body.part, body.recipe
            )
            self._access.require_role(request, role, purpose)
        outcome = await run_in_threadpool(
            spray_form.process_form, monitor.client, body, self._access.require_login(request).name
        )
        return JSONResponse(
            {
                "html": templates.render_page("spray_prediction", **vars(outcome)),
                "settings": outcome.settings,
                "message": outcome.message,
                "refused": outcome.refused,
                "reason_code": outcome.reason_code,
            }
        )
