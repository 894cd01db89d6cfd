"""A cell type's dashboard as data. `tools/dashboards` converts it to Grafana's JSON.

A `measurement` is an InfluxDB measurement, a `unit` is a Grafana unit id, and a `width` is in grid
columns, of 24.
"""

from collections.abc import Mapping
from typing import NamedTuple

MICRONS, MILLIMETRES, PIXELS = "suffix: µm", "suffix: mm", "suffix: px"


class PartCounts(NamedTuple):
    """The number of parts with each status."""

    title: str


class VerdictCounts(NamedTuple):
    """The number of results with each verdict."""

    title: str
    measurement: str
    width: int = 12


class TimeChart(NamedTuple):
    """An InfluxQL `selection` over time, with one series for each value of the tag `group_by`."""

    title: str
    unit: str
    measurement: str
    selection: str
    group_by: str | None = None


class IntervalChart(NamedTuple):
    """A value with its interval and limits.

    `fields` maps the series `value`, `low`, `high`, `minimum` and `maximum` to InfluxQL fields.
    `selection` computes any series that is not a field. `repeat` names a dashboard variable, for
    each value of which the chart is drawn at full width.
    """

    title: str
    unit: str
    measurement: str
    fields: Mapping[str, str]
    selection: str | None = None
    repeat: str | None = None


class ControlChart(NamedTuple):
    """The points and frozen limits of each quantity that the regular expression `quantity` matches.

    `field` of `measurement` is drawn behind them unless it is empty.
    """

    title: str
    unit: str
    measurement: str
    field: str
    quantity: str | None = None  # By default, the name of `field` in a job's `values`.


class StationChart(NamedTuple):
    """The changes that each station check found, as fractions of their tolerances."""

    title: str


class LatestResults(NamedTuple):
    """A table of the newest results."""

    title: str
    measurement: str
    fields: tuple[str, ...]
    width: int = 24
    height: int = 8


type Panel = (
    PartCounts
    | VerdictCounts
    | TimeChart
    | IntervalChart
    | ControlChart
    | StationChart
    | LatestResults
)


class FieldVariable(NamedTuple):
    """A dashboard variable whose values are what `pattern` captures in the field names."""

    name: str
    pattern: str


class Dashboard(NamedTuple):
    """It lists the cells that have written `measurement`, and ends with a table of their parts.

    The system dashboard charts how long each `delay_measurement` result took to reach the journal.
    """

    uid: str
    title: str
    measurement: str
    delay_measurement: str
    panels: tuple[Panel, ...]
    variable: FieldVariable | None = None
