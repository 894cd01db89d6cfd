"""The console service: the operator's web interface."""

from collections.abc import Iterator

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.runtime.service import Service
from burnish.users.store import UserStore
from burnish_services.console.app import create_app
from burnish_services.console.cell_monitor import CellMonitor
from burnish_services.console.logins import LoginStore, describe_login_problem
from burnish_services.console.server import WebServer


class Console(Service):
    """Serves one cell. Browsers poll for the current state, so nothing queues for a slow one."""

    # Edits of other sections apply without a restart, during which Stop would be unavailable.
    startup_sections = frozenset({"console"})

    @classmethod
    def run_checks(cls, cell: Cell) -> Iterator[str]:
        if problem := describe_login_problem(UserStore(cell.secrets)):
            raise BurnishError(problem)
        yield f"the console will listen on {cell.console.host}, port {cell.console.port}"

    def start(self) -> None:
        cell, settings = self.cell, self.cell.console
        self._monitor = CellMonitor(self.client)
        self._users = UserStore(cell.secrets)
        logins = LoginStore(self._users, cell.state, settings.login_hours)
        app = create_app({cell.name: self._monitor}, logins, settings.names)
        self.server = WebServer(app, settings.host, settings.port)
        self.log.info("listening at %s", self.server.address)
        self.run_periodic()

    def run_periodic(self) -> None:
        self.problem = describe_login_problem(self._users)

    def stop(self) -> None:
        self._monitor.close()
        self.server.close()
