"""Routes that declare their required role, and the check that runs before every handler."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from burnish.users.roles import Role
from burnish_services.console.access import AccessControl


class Exemption(Enum):
    """Declared instead of a role. `ANY_LOGIN` also accepts an expired login."""

    PUBLIC = auto()
    ANY_LOGIN = auto()


class ConsoleRoute(Route):
    """A route for one HTTP `method`, which needs at least `role`."""

    def __init__(
        self, path: str, endpoint: Callable[..., Any], role: Role | Exemption, method: str = "GET"
    ) -> None:
        super().__init__(path, endpoint, methods=[method])
        self.role = role


def protect_route(route: Route, access: AccessControl) -> Route:
    """Make `route` check its declared role, or deny every request if it declares none."""
    handler, role = route.app, route.role if isinstance(route, ConsoleRoute) else None

    async def check_and_handle(scope: Scope, receive: Receive, send: Send) -> None:
        if role is None:
            message = f"the route {route.path} declares no role, so it is denied"
            raise BurnishError(message, ReasonCode.ROLE_REQUIRED)
        if role is Exemption.ANY_LOGIN:
            access.require_login(Request(scope), allow_expired=True)
        elif role is not Exemption.PUBLIC:
            access.require_role(Request(scope), role)
        await handler(scope, receive, send)

    route.app = check_and_handle
    return route
