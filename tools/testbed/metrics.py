"""Metrics and timing. A benchmark is a module with `run() -> Iterator[Metric]`."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    """A formatted measurement and its target. `met` is None if there is no target."""

    name: str
    measured: str
    target: str = ""
    met: bool | None = None


def measure_min_times(
    *functions: Callable[[], object], runs: int = 7, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Return each function's minimum time in seconds, over `runs` calls after one warm-up.

    The calls are interleaved, so that all functions run under the same load.
    """
    min_times_s = [float("inf")] * len(functions)
    for function in functions:
        function()
    for _ in range(runs):
        for index, function in enumerate(functions):
            start = clock()
            function()
            min_times_s[index] = min(min_times_s[index], clock() - start)
    return min_times_s


def compare_speed(
    name: str, peer: str, peer_s: float, burnish_s: float, target: float = 2
) -> Metric:
    times = f"{format_duration(burnish_s)}; {peer} {format_duration(peer_s)}"
    ratio = peer_s / burnish_s
    return Metric(name, f"{ratio:.1f}x ({times})", f"{target:g}x", ratio >= target)


def format_duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"
