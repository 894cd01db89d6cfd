"""The report on a shift, a longer period or a lot."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import get_args

from burnish.config.cell import Cell
from burnish.errors import BurnishError, format_list
from burnish.parts.measurements import NO_LIMITS, Fields
from burnish.reasons import ReasonCode
from burnish.records.control_charts import read_baselines
from burnish.records.gauge_agreement import read_agreements
from burnish.records.series import collect_series, find_limits, get_label, is_gauge_quantity
from burnish.report.quality_plots import Bar, Plot
from burnish.report.quality_sections import (
    Section,
    create_agreement_section,
    create_series_section,
    render_sections,
)
from burnish.report.templates import format_time
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import (
    STATUS_BUCKET_MS,
    Selection,
    StatusCount,
    count_statuses,
)
from burnish.verdict import Verdict

MAX_TABLE_ROWS = 40

_STATUSES: tuple[Verdict, ...] = get_args(Verdict)
_MAX_BAR_COUNT = 62
_EVENT_FORMATS: dict[str, Callable[[Fields], str]] = {
    "override": lambda event: f"{event['part']} overridden to {event['status']}: {event['reason']}",
    "rework": lambda event: f"{event['part']} reworked: {event['reason']}",
    "withdrawal": lambda event: f"A reading of {event['part']} withdrawn: {event['reason']}",
    "model": lambda event: f"`{event['slot']}` changed to {event['model']}",
    "station": lambda event: event["summary"],
    "baseline": lambda event: f"Control limits of {get_label(event['quantity']).name} frozen",
    "golden_set": lambda event: f"Golden set: {event['action']} {format_list(event['parts'])}",
    "golden_replay": lambda event: event.get("failure", "") and f"Refused: {event['failure']}",
    "drift": lambda event: event["summary"] * event["drifting"],
    "settings": lambda event: format_list(
        [f"`{change['key']}`: {change['old']} to {change['new']}" for change in event["changes"]],
        "; ",
        5,
    ),
}


def render_production_report(cell: Cell, selection: Selection) -> str:
    """Return one self-contained HTML page on the parts of `selection`, a period or a lot."""
    with Journal(cell.state) as journal:
        if not (counts := count_statuses(journal, selection)):
            raise BurnishError(
                f"{cell.name} has no part in this period or lot.", ReasonCode.TOO_FEW_POINTS
            )
        start_times_ms = [count.start_ms for count in counts]
        since = selection.since or _to_local_time(min(start_times_ms))
        until = selection.until or _to_local_time(max(start_times_ms) + STATUS_BUCKET_MS)
        agreements = read_agreements(cell, journal, selection)
        sections = [
            _create_status_section(counts),
            *_iter_series_sections(cell, journal, selection),
            *map(create_agreement_section, agreements.values()),
            *_iter_nonconforming_sections(journal, selection, counts),
            _create_event_section(journal, Selection(since, until, selection.lot)),
        ]
    title = f"{cell.name}, {since.astimezone():%Y-%m-%d}"
    if (last_day := f"{_to_local_time(max(start_times_ms)):%Y-%m-%d}") not in title:
        title += f" to {last_day}"
    return render_sections(
        cell,
        "Production report" if selection.lot is None else "Lot report",
        title if selection.lot is None else selection.lot,
        {"From": format_time(since), "Until": format_time(until)},
        sections,
    )


def _to_local_time(time_ms: int) -> datetime:
    return datetime.fromtimestamp(min(max(time_ms / 1000, 0), 1e11), UTC).astimezone()


def _format_yield(statuses: Counter[str]) -> str:
    """Round down, so that 100% means that every part passed."""
    return f"{1000 * statuses['pass'] // statuses.total() / 10:.1f}%"


def _create_status_section(counts: Sequence[StatusCount]) -> Section:
    totals: Counter[str] = Counter()
    by_lot: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for _, lot, status, part_count in counts:
        totals[status] += part_count
        by_lot[lot][status] += part_count
    section = Section("Parts", "each counted once, by its current status")
    section.figures = {
        "Parts": f"{totals.total():,}",
        **{status.title(): f"{totals[status]:,}" for status in _STATUSES},
        "Yield": _format_yield(totals),
    }
    section.plots = _create_status_plots(counts)
    if len(by_lot) > 1:
        lots = sorted(by_lot.items(), key=lambda item: item[1]["pass"] / item[1].total())
        section.columns = "Lot", "Parts", *map(str.title, _STATUSES), "Yield"
        section.rows = [
            [
                lot,
                statuses.total(),
                *(statuses[name] for name in _STATUSES),
                _format_yield(statuses),
            ]
            for lot, statuses in lots[:MAX_TABLE_ROWS]
        ]
        if len(lots) > MAX_TABLE_ROWS:
            section.notes.append(
                f"Of {len(lots):,} lots, the {MAX_TABLE_ROWS} with the lowest yield are listed."
            )
    return section


def _create_status_plots(counts: Sequence[StatusCount]) -> list[Plot]:
    """Return the parts and the yield in each hour, day or month that had any."""
    times = {count.start_ms: _to_local_time(count.start_ms) for count in counts}
    for unit, time_format in ("hour", "%Y-%m-%d %H"), ("day", "%Y-%m-%d"), ("month", "%Y-%m"):  # noqa: B007
        keys = {start_ms: format(time, time_format) for start_ms, time in times.items()}
        if len(set(keys.values())) <= _MAX_BAR_COUNT:
            break
    periods: dict[str, Counter[str]] = {key: Counter() for key in sorted(set(keys.values()))}
    for start_ms, _, status, part_count in counts:
        periods[keys[start_ms]][status] += part_count
    bars, yields = [], []
    for x, statuses in enumerate(periods.values()):
        bars.append(Bar(x - 0.4, x + 0.4, 0, statuses.total()))
        yields.append((x, 100 * statuses["pass"] / statuses.total()))
    labels = [f"{key[5:]}:00" if unit == "hour" else key for key in periods]
    ticks: dict[float, str] = dict([*enumerate(labels)][:: len(labels) // 4 + 1])
    return [
        Plot(f"Parts per {unit}", "", bars=bars, x_ticks=ticks),
        Plot(f"Yield per {unit}, %", "", points=yields, path=yields, x_ticks=ticks),
    ] * (len(periods) > 1)


def _iter_series_sections(cell: Cell, journal: Journal, selection: Selection) -> Iterator[Section]:
    baselines = read_baselines(journal)
    for key, series in collect_series(journal, selection).series.items():
        limits = find_limits(cell, journal, series)
        is_judged = limits != NO_LIMITS and not is_gauge_quantity(series.quantity)
        if is_judged or series.predicted or key in baselines:
            yield create_series_section(cell, series, limits, baselines.get(key))


def _iter_nonconforming_sections(
    journal: Journal, selection: Selection, counts: Sequence[StatusCount]
) -> Iterator[Section]:
    if not (total := sum(count.part_count for count in counts if count.status != "pass")):
        return
    rows = [
        [part.part, part.status, part.lot, part.summary]
        for status in _STATUSES
        if status != "pass"
        for part in journal.parts.list_page(
            status=status, **vars(selection), limit=MAX_TABLE_ROWS
        ).parts
    ]
    subtitle = f"the latest {MAX_TABLE_ROWS} of each status, of {total:,}"
    yield Section(
        "Parts that did not pass",
        subtitle * (len(rows) < total),
        columns=("Part", "Status", "Lot", "Summary"),
        rows=rows,
    )


def _create_event_section(journal: Journal, selection: Selection) -> Section:
    """A lot's report has every decision on its parts, even one made after its last inspection."""
    rows: dict[str, tuple[int, str | None]] = {}
    for kind, format_event in _EVENT_FORMATS.items():
        is_lot_decision = selection.lot is not None and kind in ("override", "rework", "withdrawal")
        since, until = (None, None) if is_lot_decision else (selection.since, selection.until)
        for entry in journal.iter_entries(kind=kind, since=since, until=until):
            event = entry.fields
            if is_lot_decision:
                history = journal.parts.get_history(event.get("part", ""))
                if not history or history.lot != selection.lot:
                    continue
            try:
                text = format_event(event)
            except KeyError, TypeError:  # Another program's record may lack its kind's fields.
                continue
            # A drift warning is recorded again every few minutes.
            key = f"{text}\0{'' if kind == 'drift' else entry.row}"
            if text:
                rows.setdefault(key, (entry.time_ms, event.get("by")))
    events = sorted(rows.items(), key=lambda item: item[1][0])[-2 * MAX_TABLE_ROWS :]
    subtitle = f"the latest {len(events)} of {len(rows):,}" * (len(events) < len(rows))
    return Section(
        "Decisions, checks and changes",
        subtitle if events else "none",
        columns=("Time", "By", "Event"),
        rows=[
            [f"{_to_local_time(time_ms):%Y-%m-%d %H:%M}", by, key.rpartition("\0")[0]]
            for key, (time_ms, by) in events
        ],
    )
