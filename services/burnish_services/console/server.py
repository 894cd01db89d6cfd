"""Runs an ASGI application on a background thread."""

import asyncio
import socket
import threading
from concurrent.futures import Future

import uvicorn
from starlette.types import ASGIApp

from burnish.errors import BurnishError


class _EventDrivenServer(uvicorn.Server):
    """Replaces Uvicorn's 10 Hz main loop with a wait for `closing`, to save idle CPU."""

    def __init__(self, settings: uvicorn.Config) -> None:
        super().__init__(settings)
        self.closing: Future[None] = Future()

    async def main_loop(self) -> None:
        await asyncio.wrap_future(self.closing)


class WebServer:
    """Serves `app` from construction until `close`. Port 0 selects a free port; see `address`."""

    def __init__(self, app: ASGIApp, host: str, port: int) -> None:
        is_v6 = ":" in host
        try:
            listener = socket.create_server(
                (host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET
            )
        except OSError as error:
            raise BurnishError(
                f"the console cannot listen on {host}, port {port}: {error.strerror}"
            ) from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = f"http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}"
        settings = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        self._server = _EventDrivenServer(settings)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="console", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._server.closing.set_result(None)
        self._thread.join(5)
