"""ASGI middleware that rejects cross-site requests and DNS rebinding, and sets security headers."""

import ipaddress
import re
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from burnish.reasons import Reason, ReasonCode

MAX_BODY_BYTES = 65_536
MAX_UPLOAD_BYTES = 22_000_000  # 16 MB of instrument files, in base64.

_SECURITY_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str]) -> None:
        self._app = app
        self._allowed_hosts = {"localhost", *map(str.lower, allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if violation := self._find_violation(scope["method"], scope["path"], Headers(scope=scope)):
            app = JSONResponse(Reason(ReasonCode.INVALID_INPUT, violation).to_fields(), 403)
        await app(scope, receive, send_with_headers)

    def _find_violation(self, method: str, path: str, headers: Headers) -> str | None:
        host = headers.get("host", "")
        if not self._is_allowed_host(host):
            return f"the host name {host[:100]!r} is not allowed. Add it to console.names."
        if method in ("GET", "HEAD"):
            return None
        if headers.get("origin") not in (f"http://{host}", f"https://{host}"):
            return "cross-origin request: the Origin header must match the console's address"
        if headers.get("content-type", "").partition(";")[0] != "application/json":
            return "the Content-Type must be application/json"
        max_bytes = MAX_UPLOAD_BYTES if path.endswith("/upload") else MAX_BODY_BYTES
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > max_bytes:
            return f"the request needs a Content-Length of at most {max_bytes:,} bytes"
        return None

    def _is_allowed_host(self, host: str) -> bool:
        """IP addresses are always allowed, because DNS rebinding needs a host name."""
        name = re.sub(r":[0-9]+$", "", host).lower()
        try:
            return name in self._allowed_hosts or bool(ipaddress.ip_address(name.strip("[]")))
        except ValueError:
            return False
