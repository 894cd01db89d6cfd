"""Plans the moves for a set of lines, and tracks progress along them from reported positions."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from burnish.devices.gantry import Line, Move, Point
from burnish.devices.scan_head import ScanHeadSettings, compute_max_feed_mm_s
from burnish.devices.settings import MIN_FEED_MM_S, MIN_SPEED_MM_S, GantrySettings
from burnish.errors import BurnishError

MIN_LINE_LENGTH_MM = 0.01
_LIT_SEGMENT_S = 0.08
_MAX_JOINED_LINE_S = 0.4
_MAX_JOINED_RUN_IN_S = 0.4
_MIN_SECTION_S = 0.02
_SPEED_ROUNDING_MM_S = 0.05
_RUN_IN_MARGIN = 1.1
_BACKLASH_MARGIN_MM = 0.2


def compute_run_in_mm(speed_mm_s: float, gantry: GantrySettings) -> float:
    """Return the dark distance before and after a line, for acceleration and backlash."""
    return _RUN_IN_MARGIN * speed_mm_s**2 / (2 * gantry.acceleration_mm_s2) + _BACKLASH_MARGIN_MM


def check_lines(
    lines: Sequence[Line],
    speed_mm_s: float,
    gantry: GantrySettings,
    scan_head: ScanHeadSettings | None = None,
) -> None:
    """Raise `BurnishError`, naming the limit, unless all lines and their run-ins can be driven.

    Parameters
    ----------
    lines : sequence of ((x0, y0), (x1, y1))
        The end points, in mm.
    speed_mm_s : float
        The speed along the lines, checked against the limit for lit motion.
    gantry : GantrySettings
        The travel, speed and acceleration limits.
    scan_head : ScanHeadSettings, optional
        If given, `lines` are the centre lines of its swaths, and `speed_mm_s` is the feed.
    """
    if scan_head:
        scan_head.check_feed(speed_mm_s)
    gantry.check_speed(speed_mm_s, True, MIN_FEED_MM_S if scan_head else MIN_SPEED_MM_S)
    if scan_head and speed_mm_s > (max_feed_mm_s := compute_max_feed_mm_s(gantry)):
        raise BurnishError(
            f"the feed is {speed_mm_s:g} mm/s, but above {max_feed_mm_s:g} mm/s the beam would "
            "stay on for over 0.5 s if the computer died. Lower spacing_mm, or raise "
            f"gantry.acceleration_mm_s2 ({gantry.acceleration_mm_s2:g})."
        )
    if _compute_max_section_s(speed_mm_s, gantry) < _MIN_SECTION_S:
        raise BurnishError(
            f"speed_mm_s is {speed_mm_s:g}, at which the beam would stay on for over 0.5 s if the "
            f"computer died. Lower it, or raise gantry.acceleration_mm_s2 "
            f"({gantry.acceleration_mm_s2:g})."
        )
    extra_mm = compute_run_in_mm(speed_mm_s, gantry)
    for number, line in enumerate(lines, 1):
        for point in line:
            gantry.check_point(point, f"line {number}")
        if math.dist(*line) < MIN_LINE_LENGTH_MM:
            raise BurnishError(f"line {number} is shorter than {MIN_LINE_LENGTH_MM} mm.")
        if scan_head:
            scan_head.check_direction(line, f"line {number}")
        for point in extend_line(line, extra_mm):
            gantry.check_point(point, f"the {extra_mm:.1f} mm run-in or run-out of line {number}")


def extend_line(line: Line, extra_mm: float) -> Line:
    """Return `line` extended by `extra_mm` at both ends."""
    fraction = extra_mm / math.dist(*line)
    return _interpolate_line(line, -fraction), _interpolate_line(line, 1 + fraction)


def plan_rapid_move(
    start_mm: Point, end_mm: Point, speed_mm_s: float, gantry: GantrySettings
) -> Move:
    """Return a dark move that starts and ends at rest."""
    length_mm = math.dist(start_mm, end_mm)
    peak_mm_s = min(speed_mm_s, math.sqrt(length_mm * gantry.acceleration_mm_s2))
    seconds = length_mm / peak_mm_s + peak_mm_s / gantry.acceleration_mm_s2 if length_mm else 0.0
    return Move(end_mm, speed_mm_s, seconds, deceleration_mm_s2=gantry.acceleration_mm_s2)


def stroke(
    start_mm: Point, line: Line, speed_mm_s: float, lit: bool, gantry: GantrySettings
) -> Iterator[Move]:
    """Yield the moves for one line: a rapid move, a run-in, short segments and a run-out.

    Above `compute_max_feed_mm_s`, braking takes too long to happen with the gate open. A lit line
    is then driven in abutting sections, each queued whole with its own dark run-in and run-out.

    Parameters
    ----------
    start_mm : (x, y)
        The gantry's position before the first move.
    line : ((x0, y0), (x1, y1))
        The end points, in mm.
    speed_mm_s : float
        The constant speed along `line`.
    lit : bool
        Whether the gate is open along `line`. The other moves are always dark.
    gantry : GantrySettings
        The speed and acceleration limits.
    """
    max_section_s = _compute_max_section_s(speed_mm_s, gantry) if lit else math.inf
    count = math.floor(math.dist(*line) / speed_mm_s / max(max_section_s, _MIN_SECTION_S)) + 1
    inner_points = (_interpolate_line(line, index / count) for index in range(1, count))
    for section in pairwise([line[0], *inner_points, line[1]]):
        for move in _plan_section(start_mm, section, speed_mm_s, lit, gantry):
            yield move
        start_mm = move.end_mm


def _compute_run_in_s(speed_mm_s: float, gantry: GantrySettings) -> float:
    acceleration_delay_s = speed_mm_s / (2 * gantry.acceleration_mm_s2)
    return compute_run_in_mm(speed_mm_s, gantry) / speed_mm_s + acceleration_delay_s


def _compute_max_section_s(speed_mm_s: float, gantry: GantrySettings) -> float:
    """Return the longest lit time between a run-in and a run-out. It is infinite at low speeds."""
    if speed_mm_s <= compute_max_feed_mm_s(gantry) + _SPEED_ROUNDING_MM_S:
        return math.inf
    return _MAX_JOINED_LINE_S - _compute_run_in_s(speed_mm_s, gantry)


def _plan_section(
    start_mm: Point, line: Line, speed_mm_s: float, lit: bool, gantry: GantrySettings
) -> Iterator[Move]:
    extra_mm, run_in_s = (
        compute_run_in_mm(speed_mm_s, gantry),
        _compute_run_in_s(speed_mm_s, gantry),
    )
    run_in_start, run_out_end = extend_line(line, extra_mm)
    line_s = math.dist(*line) / speed_mm_s
    is_joined = run_in_s + line_s <= _MAX_JOINED_LINE_S
    segment_count = 1 if is_joined else math.ceil(line_s / _LIT_SEGMENT_S)
    yield plan_rapid_move(start_mm, run_in_start, gantry.max_speed_mm_s, gantry)
    # At a slow feed, most of the run-in is queued alone, so that no lit move is queued far ahead.
    joined_s = run_in_s if run_in_s <= _MAX_JOINED_RUN_IN_S else _LIT_SEGMENT_S
    if joined_s < run_in_s:
        yield Move(extend_line(line, joined_s * speed_mm_s)[0], speed_mm_s, run_in_s - joined_s)
    yield Move(line[0], speed_mm_s, joined_s, joined=True)
    for segment in range(1, segment_count + 1):
        yield Move(
            _interpolate_line(line, segment / segment_count),
            speed_mm_s,
            line_s / segment_count,
            lit,
            is_joined,
        )
    yield Move(run_out_end, speed_mm_s, run_in_s, deceleration_mm_s2=gantry.acceleration_mm_s2)


def group_moves(moves: Iterable[Move]) -> Iterator[list[Move]]:
    """Yield `moves` in the groups that must be queued together."""
    batch: list[Move] = []
    for move in moves:
        batch.append(move)
        if not move.joined:
            yield batch
            batch = []
    if batch:
        yield batch


class Progress:
    """The moves that were sent and are not yet confirmed complete.

    A controller reports only a position, and a path can intersect itself. The earliest move that
    contains the position is assumed, so the queued motion is never underestimated.
    """

    def __init__(self, start_mm: Point, tolerance_mm: float) -> None:
        self.end_mm = start_mm
        self._tolerance_mm = tolerance_mm
        self._pending: deque[tuple[Line, Move]] = deque()
        self._travelled_mm = 0.0

    def __len__(self) -> int:
        return len(self._pending)

    @property
    def seconds_ahead(self) -> float:
        if not self._pending:
            return 0.0
        line, current = self._pending[0]
        length_mm = math.dist(*line)
        remaining_s = current.estimate_remaining_s(
            max(length_mm - self._travelled_mm, 0), length_mm
        )
        return sum(move.seconds for _, move in self._pending) - current.seconds + remaining_s

    def add_move(self, move: Move) -> None:
        self._pending.append(((self.end_mm, move.end_mm), move))
        self.end_mm = move.end_mm

    def is_at_end(self, position_mm: Point) -> bool:
        return math.dist(position_mm, self.end_mm) <= self._tolerance_mm

    def clear_pending(self) -> None:
        self._pending.clear()
        self._travelled_mm = 0.0

    def advance_to(self, position_mm: Point) -> bool:
        """Record a reported position, and return whether it lies on the remaining path."""
        for index, (line, _) in enumerate(self._pending):
            (x0, y0), (x1, y1) = line
            length_mm = math.dist(*line) or math.inf
            projection_mm = (
                (position_mm[0] - x0) * (x1 - x0) + (position_mm[1] - y0) * (y1 - y0)
            ) / length_mm
            if projection_mm > length_mm and self._is_continued(index):
                continue  # At a slow feed, several moves fit within the tolerance.
            travelled_mm = min(max(projection_mm, 0.0 if index else self._travelled_mm), length_mm)
            if (
                math.dist(position_mm, _interpolate_line(line, travelled_mm / length_mm))
                <= self._tolerance_mm
            ):
                for _ in range(index):
                    self._pending.popleft()
                self._travelled_mm = travelled_mm
                return True
        return not self._pending and self.is_at_end(position_mm)

    def _is_continued(self, index: int) -> bool:
        """Return whether the move after the pending move `index` extends it in a straight line."""
        if index + 1 == len(self._pending):
            return False
        (start, middle), (_, end) = self._pending[index][0], self._pending[index + 1][0]
        detour_mm = math.dist(start, middle) + math.dist(middle, end) - math.dist(start, end)
        return detour_mm < 1e-9


def _interpolate_line(line: Line, fraction: float) -> Point:
    (x0, y0), (x1, y1) = line
    return x0 + fraction * (x1 - x0), y0 + fraction * (y1 - y0)
