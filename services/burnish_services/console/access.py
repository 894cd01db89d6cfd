"""Authentication and authorisation: the login routes, and the checks of the other routes."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from burnish.errors import BurnishError
from burnish.messages.machine import Person
from burnish.reasons import ReasonCode
from burnish.users.passwords import MAX_PASSWORD_LENGTH
from burnish.users.roles import Role
from burnish_services.console import templates
from burnish_services.console.cell_monitor import CellMonitor
from burnish_services.console.logins import Login, LoginStore, describe_login_problem

log = logging.getLogger("console")


class _Credentials(BaseModel):
    name: Person
    password: Annotated[str, Field(max_length=MAX_PASSWORD_LENGTH)]


class AccessControl:
    """Resolves a request to its login and its cell. `monitors` is keyed by cell name."""

    def __init__(self, monitors: Mapping[str, CellMonitor], logins: LoginStore) -> None:
        self.monitors, self.logins = monitors, logins
        # Hashing is slow, so logins queue on the event loop and not in the controls' thread pool.
        self._login_lock = asyncio.Lock()

    async def get_home_page(self, request: Request) -> Response:
        login = self.logins.find_login(_get_token(request))
        if not login or login.is_expired or not self.monitors:
            return self.render_login_page(request)
        return RedirectResponse(f"/cells/{next(iter(self.monitors))}", 303)

    async def log_in(self, request: Request) -> Response:
        credentials = _Credentials.model_validate_json(await request.body())
        address = request.client.host if request.client else ""
        async with self._login_lock:
            token = await run_in_threadpool(
                self.logins.create_login, credentials.name, credentials.password, address
            )
            # The replaced cookie would otherwise stay valid after the next logout.
            await run_in_threadpool(self.logins.revoke_login, _get_token(request))
        log.info("%r logged in from %s", credentials.name, address)
        response = JSONResponse({})
        is_secure = request.headers["origin"].startswith("https:")
        response.set_cookie(
            _get_cookie_name(request),
            token,
            int(self.logins.lifetime_s),
            secure=is_secure,
            httponly=True,
            samesite="strict",
        )
        return response

    async def log_out(self, request: Request) -> Response:
        await run_in_threadpool(self.logins.revoke_login, _get_token(request))
        response = JSONResponse({})
        response.delete_cookie(_get_cookie_name(request))
        return response

    def require_login(self, request: Request, *, allow_expired: bool = False) -> Login:
        """Return the request's login, or raise `login_required`, which is sent as 401."""
        if not (login := self.logins.find_login(_get_token(request))):
            raise BurnishError("login required", ReasonCode.LOGIN_REQUIRED)
        if login.is_expired and not allow_expired:
            raise BurnishError("your login has expired. Log in again.", ReasonCode.LOGIN_REQUIRED)
        return login

    def require_role(self, request: Request, role: Role, purpose: str = "this") -> Login:
        """Return the request's login, or raise `role_required` (403), which names `purpose`."""
        if not (login := self.require_login(request)).has_role(role):
            log.warning("%r was denied %s (%s)", login.name, request.url.path, purpose)
            raise BurnishError(
                f"{purpose} needs the role {role.label}, and {login.name} has the role "
                f"{login.role.label}",
                ReasonCode.ROLE_REQUIRED,
            )
        return login

    def render_page(self, request: Request, name: str, /, **values: Any) -> Response:
        """Render `html/NAME.html` with `values`, and with `cell`, `login` and `view` (`name`)."""
        cell, login = self.require_monitor(request).cell, self.require_login(request)
        common = {"cell": cell, "login": login, "view": name}
        return HTMLResponse(templates.render_page(name, **common | values))

    def render_login_page(self, request: Request, status: int = 200) -> Response:
        """With an expired login, the page has the user's name, and Stop is enabled."""
        login = self.logins.find_login(_get_token(request))
        is_locked_out = bool(describe_login_problem(self.logins.users))
        html = templates.render_page("login", login=login, is_locked_out=is_locked_out)
        return HTMLResponse(html, status)

    def require_monitor(self, request: Request) -> CellMonitor:
        """Return the monitor of the cell in the URL. Raise 401 without a login, or 404."""
        self.require_login(request)
        cell_name = request.path_params["cell"]
        if not (monitor := self.monitors.get(cell_name)):
            raise HTTPException(404, f"unknown cell {cell_name[:100]!r}")
        return monitor


def _get_cookie_name(request: Request) -> str:
    """Include the port, because browsers share cookies among all consoles on one host."""
    port = request.headers["host"].rpartition(":")[2]
    return f"burnish-{port if port.isdecimal() else 'console'}"


def _get_token(request: Request) -> str:
    return request.cookies.get(_get_cookie_name(request), "")
