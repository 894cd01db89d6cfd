"""The console's routes. Each declares the role that it needs."""

from collections.abc import Collection, Mapping
from functools import partial

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from burnish.errors import BurnishError, get_reason
from burnish.reasons import Reason, ReasonCode
from burnish.users.roles import Role
from burnish_services.console.access import AccessControl
from burnish_services.console.actions import ActionHandlers
from burnish_services.console.advice import name_buttons
from burnish_services.console.cell_monitor import CellMonitor
from burnish_services.console.logins import LoginStore
from burnish_services.console.recipe_pages import RecipeHandlers
from burnish_services.console.routing import ConsoleRoute, Exemption, protect_route
from burnish_services.console.security_middleware import SecurityMiddleware
from burnish_services.console.studies import StudyHandlers
from burnish_services.console.views import ViewHandlers

_HTTP_STATUSES = {ReasonCode.LOGIN_REQUIRED: 401, ReasonCode.ROLE_REQUIRED: 403}
_STATIC_FILES = StaticFiles(packages=[(__package__, "static")])


def create_app(
    monitors: Mapping[str, CellMonitor], logins: LoginStore, allowed_hosts: Collection[str]
) -> ASGIApp:
    """Return the console's ASGI application.

    Parameters
    ----------
    monitors : mapping of cell name to CellMonitor
        The cells to serve. Entries may be added while the application runs.
    logins : LoginStore
        Verifies passwords and tokens.
    allowed_hosts : collection of str
        Accepted host names, in addition to `localhost` and IP addresses.
    """
    access = AccessControl(monitors, logins)
    routes = [protect_route(route, access) for route in list_routes(access)]
    error_types = BurnishError, ValidationError, HTTPException
    handlers = dict.fromkeys(error_types, partial(_render_error, access))
    return SecurityMiddleware(Starlette(routes=routes, exception_handlers=handlers), allowed_hosts)


def list_routes(access: AccessControl) -> list[ConsoleRoute]:
    """Return every route. A handler may need a higher role for some request bodies."""
    views, actions = ViewHandlers(access), ActionHandlers(access)
    return [
        ConsoleRoute("/", access.get_home_page, Exemption.PUBLIC),
        ConsoleRoute("/login", access.log_in, Exemption.PUBLIC, method="POST"),
        ConsoleRoute("/logout", access.log_out, Exemption.ANY_LOGIN, method="POST"),
        ConsoleRoute("/stop", actions.post_stop, Exemption.ANY_LOGIN, method="POST"),
        ConsoleRoute("/cells/{cell}", views.get_overview_page, Role.VIEWER),
        ConsoleRoute("/cells/{cell}/live", views.poll_panels, Role.VIEWER),
        ConsoleRoute("/cells/{cell}/preview", views.get_preview, Role.VIEWER),
        ConsoleRoute("/cells/{cell}/parts", views.get_parts_page, Role.VIEWER),
        ConsoleRoute("/cells/{cell}/part", views.get_part_page, Role.VIEWER),
        ConsoleRoute("/cells/{cell}/report", views.get_report, Role.VIEWER),
        ConsoleRoute("/cells/{cell}/control", actions.post_control, Role.OPERATOR, method="POST"),
        ConsoleRoute("/cells/{cell}/upload", actions.post_control, Role.OPERATOR, method="POST"),
        ConsoleRoute("/cells/{cell}/spray", actions.post_spray, Role.VIEWER, method="POST"),
        *RecipeHandlers(access).list_routes(),
        ConsoleRoute("/report.css", views.get_report_stylesheet, Exemption.PUBLIC),
        *StudyHandlers(access).list_routes(),
        ConsoleRoute("/static/{name}", _get_static_file, Exemption.PUBLIC),
    ]


async def _get_static_file(request: Request) -> Response:
    return await _STATIC_FILES.get_response(request.path_params["name"], request.scope)


async def _render_error(access: AccessControl, request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        reason, status = Reason(ReasonCode.INVALID_INPUT, error.detail), error.status_code
    else:
        reason = get_reason(error)
        status = _HTTP_STATUSES.get(reason.code, 400)
    if status == 401 and "text/html" in request.headers.get("accept", ""):
        return access.render_login_page(request, status)
    return JSONResponse(Reason(reason.code, name_buttons(reason.message)).to_fields(), status)
