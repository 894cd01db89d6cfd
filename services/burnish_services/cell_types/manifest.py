"""What a cell type declares to the rest of Burnish."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from burnish_services.cell_types.dashboard import Dashboard

if TYPE_CHECKING:
    from burnish.runtime.client import Client
    from burnish_services.job_runner.registry import JobDefinition


class Demo(Protocol):
    """A module that runs a simulated cell. `burnish demo` runs `PART_COUNT` parts."""

    PART_COUNT: int

    def prepare_files(self, directory: Path) -> None:
        """Create the simulated models and calibrations that `directory/cell.toml` lacks."""

    def run_parts(self, client: Client, parts: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Act as the operator, and yield each part's `part`, `verdict`, `summary` and values."""


@dataclass(frozen=True)
class Manifest:
    """A cell type. Its key in `CELL_TYPES` is also its recipe kind and its Compose profile.

    The demo and the job are behind loaders, since they import numerical libraries.

    Attributes
    ----------
    package : str
        The package that holds its demo cell file, `cell.toml`.
    services : tuple of str
        The services of its Compose profile, apart from the recorder, console and simulator.
    topic_filters : mapping of str to tuple of str
        For each login, the MQTT topic filters on which this cell type needs it to publish.
    dashboard : Dashboard
        Its Grafana dashboard.
    load_demo : callable
        Imports its demo.
    load_job : callable or None
        Imports its job. None if its recipes only set limits.
    """

    package: str
    services: tuple[str, ...]
    topic_filters: Mapping[str, tuple[str, ...]]
    dashboard: Dashboard
    load_demo: Callable[[], Demo]
    load_job: Callable[[], JobDefinition] | None = None
