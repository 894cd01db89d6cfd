"""Renders the dynamic panels of a cell's pages, once for all browsers."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import xxhash

from burnish.config.cell import Cell
from burnish.errors import format_error
from burnish.messages.base import Traced
from burnish.messages.jobs import JobState
from burnish.spray.settings import SprayRecipe
from burnish.storage.job_results import read_job_result
from burnish_services.console import templates
from burnish_services.console.cell_monitor import CellMonitor
from burnish_services.console.cell_state import CellState
from burnish_services.console.headline import Headline, describe_missing_record, describe_result
from burnish_services.console.journal_tail import JournalTail
from burnish_services.console.run_charts import build_charts

MIN_RENDER_INTERVAL_S = 0.05
MAX_SNAPSHOT_AGE_S = 0.5
DEFAULT_STALE_AFTER_S = 300

log = logging.getLogger("console")


@dataclass(frozen=True)
class Panel:
    html: str

    @cached_property
    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(self.html.encode())


@dataclass(frozen=True)
class PageSnapshot:
    """The rendered panels and the enabled controls for one `CellMonitor.version`."""

    version: int = -1
    rendered_at: float = -MAX_SNAPSHOT_AGE_S
    allowed_actions: list[str] = field(default_factory=list)
    panels: dict[str, Panel] = field(default_factory=dict)
    configuration: str | None = None


class PanelRenderer:
    """Renders the cell of `monitor`. `monitors` has every cell that the header lists, by name."""

    def __init__(self, monitor: CellMonitor, monitors: Mapping[str, CellMonitor]) -> None:
        self.next_render_at = 0.0  # Limits rendering to a third of one core.
        self._monitor, self._monitors = monitor, monitors
        self._tail = JournalTail(monitor.cell.state)
        self._recorded_job: str | None = None
        self._lock = threading.Lock()
        self._snapshot = PageSnapshot()
        self._headline: Headline | None = None
        self._result_panel_cache: dict[str, Panel] = {}

    def get_snapshot(self) -> PageSnapshot:
        """Return the cached snapshot, after rendering a new one if it is out of date."""
        with self._lock:
            version = self._monitor.version
            started_at, cpu_start_s = time.monotonic(), time.thread_time()
            age_s = started_at - self._snapshot.rendered_at
            is_due = version != self._snapshot.version and started_at >= self.next_render_at
            if is_due or age_s > MAX_SNAPSHOT_AGE_S:
                cell_state = CellState.from_monitor(self._monitor)
                panels = self._render_panels(cell_state)
                configuration = cell_state.common_configuration
                self._snapshot = PageSnapshot(
                    version, started_at, cell_state.allowed_actions, panels, configuration
                )
                cpu_s = time.thread_time() - cpu_start_s
                self.next_render_at = started_at + max(MIN_RENDER_INTERVAL_S, 3 * cpu_s)
            return self._snapshot

    def _render_panels(self, cell_state: CellState) -> dict[str, Panel]:
        # Look up the job first, so that a result found here is also among those read below.
        job = self._find_unrecorded_job()
        panels = self._render_result_panels()
        missing_record = describe_missing_record(job, cell_state.is_recorder_down)
        run = self._tail.get_current_run()
        is_previous_run = job and run and run[0].get("job") != job.job
        if is_previous_run or cell_state.is_recorder_down:
            panels = {**panels, "charts": Panel("")}
        return {**panels, **self._render_state_panels(cell_state, missing_record or self._headline)}

    def _find_unrecorded_job(self) -> JobState | None:
        """Return the latest job's state, unless the journal has its result."""
        job, cell = self._monitor.last_job, self._monitor.cell
        if not (job and job.job and job.part and "job-runner" in cell.services):
            return None
        if job.job != self._recorded_job and not read_job_result(cell.state, job.part, job.job):
            return job
        self._recorded_job = job.job
        return None

    def _render_state_panels(
        self, cell_state: CellState, headline: Headline | None
    ) -> dict[str, Panel]:
        cell, macros = self._monitor.cell, templates.load_macros("panels")
        badges = {
            name: (
                cell_state if monitor is self._monitor else CellState.from_monitor(monitor)
            ).badge
            for name, monitor in list(self._monitors.items())
        }
        job_recipes, spray_recipes = split_recipes(cell)
        previews, image_results = self._monitor.previews.get_latest(), self._tail.image_results
        stale_after_s = _compute_stale_after_s(cell)
        return {
            "cells": Panel(macros.render_cells(badges, cell.name)),
            "problems": Panel(macros.render_problems(cell_state.problems)),
            "banner": Panel(macros.render_banner(cell, cell_state, headline, stale_after_s)),
            "laser": Panel(macros.render_laser(cell_state.laser)),
            "gantry": Panel(macros.render_gantry(cell_state.gantry)),
            "services": Panel(macros.render_services(cell_state)),
            "stations": Panel(macros.render_stations(cell_state.stations)),
            "configuration": Panel(macros.render_configuration(cell_state.configurations)),
            "job-recipes": Panel(macros.render_job_recipes(job_recipes)),
            "spray-recipes": Panel(macros.render_options(spray_recipes)),
            "cameras": _render_isolated(
                lambda: macros.render_cameras(cell, previews, image_results, stale_after_s)
            ),
        }

    def _render_result_panels(self) -> dict[str, Panel]:
        tail, cell, cache = self._tail, self._monitor.cell, self._result_panel_cache
        macros = templates.load_macros("panels")

        def render_charts() -> str:
            if not tail.read_new_results() and "charts" in cache:
                return cache["charts"].html
            self._headline = None
            headlines = [describe_result(result, tail) for result in reversed(tail.latest_parts)]
            cache["latest-parts"] = Panel(macros.render_latest_parts(cell.name, headlines))
            for result in tail.image_results.values():
                self._monitor.previews.on_frame(Traced.model_validate(result))
            if run := tail.get_current_run():
                self._headline = describe_result(run[-1], tail)
            charts = build_charts(run, tail.recent, cell.state)
            return str(macros.render_charts(self._headline, _compute_stale_after_s(cell), **charts))

        cache["charts"] = _render_isolated(render_charts)
        return cache


def split_recipes(cell: Cell) -> tuple[list[str], list[str]]:
    """Return the names of the recipes that the job form offers, and of the spray recipes."""
    spray = [name for name, recipe in cell.recipes.items() if isinstance(recipe, SprayRecipe)]
    job_recipes = [name for name in cell.recipes if name not in spray]
    return job_recipes if "job-runner" in cell.services else [], spray


def describe_layout(cell: Cell) -> str:
    """Return a key for the live page's structure. A page with another key must be reloaded."""
    features = cell.gantry, cell.laser, "spray-predictor" in cell.services, *split_recipes(cell)
    return "".join(str(int(bool(feature))) for feature in features)


def _render_isolated(render: Callable[[], str]) -> Panel:
    """Show a rendering error in its own panel, so that it cannot hide the machine's state."""
    try:
        return Panel(render())
    except Exception as error:
        log.debug("panel rendering failed", exc_info=error)
        return Panel(templates.load_macros("panels").render_error(format_error(error)))


def _compute_stale_after_s(cell: Cell) -> float:
    """Return three frame periods for free-running cameras. A triggered camera is often idle."""
    rates = [camera.rate_hz for camera in cell.cameras.values() if camera.rate_hz]
    return max(3, 3 / min(rates)) if rates else DEFAULT_STALE_AFTER_S
