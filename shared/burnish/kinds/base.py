"""The interface between a kind of result and the operations on records."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from burnish.kinds.replay import ReplayInputs
from burnish.kinds.retraining import Retrainer
from burnish.parts.measurements import Fields
from burnish.rounding import format_estimate, format_numbers
from burnish.verdict import Verdict, evaluate_interval


@dataclass(frozen=True)
class Reading:
    """One measured value in a result, with its interval and limits, all in `unit`.

    `quantity` is its name in gauge readings, and `gauged` the gauge's value if there is one.
    `along_mm` is its position, for a series of readings along a part. `is_predicted` marks a
    model's prediction. For a tile, `coverage` is the numbers of judged tiles and of all.
    """

    name: str
    unit: str
    value: float
    low: float
    high: float
    minimum: float | None = None
    maximum: float | None = None
    quantity: str | None = None
    gauged: float | None = None
    along_mm: float | None = None
    is_predicted: bool = False
    coverage: tuple[int, int] | None = None

    @property
    def title(self) -> str:
        return f"{self.name}, predicted" if self.is_predicted else self.name

    @property
    def is_partial(self) -> bool:
        """Whether some of the part's tiles have not been judged."""
        return bool(self.coverage and self.coverage[0] < self.coverage[1])

    @property
    def verdict(self) -> Verdict | Literal["none"]:
        """The verdict on this value alone, or "none" if it has no limit."""
        if self.minimum is None and self.maximum is None:
            return "none"
        return evaluate_interval(self.low, self.high, minimum=self.minimum, maximum=self.maximum)

    @property
    def digits(self) -> int:
        """The number of significant digits that distinguishes the interval's bounds."""
        relative_width = (self.high - self.low) / abs(self.value or 1)
        return 3 if relative_width > 0.03 else 4 if relative_width > 0.003 else 5

    def format_numbers(self) -> list[str]:
        """Return the value and its bounds as text, none rounded onto or across a limit."""
        limits = self.minimum, self.maximum
        return format_numbers((self.value, self.low, self.high), limits, self.digits)

    def format_estimate(self) -> str:
        """Return the value, its unit and its interval as text."""
        limits = self.minimum, self.maximum
        return format_estimate((self.value, self.low, self.high), limits, self.unit, self.digits)

    @property
    def plotted_values(self) -> list[float]:
        """The values that a chart's axis must span."""
        values = self.low, self.high, self.minimum, self.maximum, self.gauged
        return [value for value in values if value is not None]


@dataclass(frozen=True)
class Kind:
    """The optional hooks of a kind of result. Without any, it is still recorded and reported.

    Attributes
    ----------
    iter_readings : callable
        Yields a result's measured values, which reports and the console chart.
    get_gauge_limits : callable
        Returns the (minimum, maximum) of each quantity that `burnish gauge` can check in a result.
    recompute : callable, optional
        Returns a result's fields, computed again from its stored input, for `burnish replay`.
    load_model : callable, optional
        Opens a model file or raises `BurnishError`. `burnish model use` calls it before switching.
    create_retrainer : callable, optional
        Returns the `Retrainer` of a model file, for `burnish model retrain` and `compare`.
    """

    iter_readings: Callable[[Fields], Iterable[Reading]] = lambda _: ()
    get_gauge_limits: Callable[[Fields], Mapping[str, Sequence[float | None]]] = lambda _: {}
    recompute: Callable[[ReplayInputs, Fields], Fields] | None = None
    load_model: Callable[[Path], object] | None = None
    create_retrainer: Callable[[Path], Retrainer] | None = None

    @property
    def is_gauged(self) -> bool:
        return self.get_gauge_limits is not Kind.get_gauge_limits
