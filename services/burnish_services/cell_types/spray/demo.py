"""The spray demo: request settings, announce the run, simulate it, and enter gauge readings."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnish.messages.base import generate_id
from burnish.messages.spray import RecommendSpray, SprayRecommended, SprayRun, SprayRunEvaluated
from burnish.records.gauging import gauge_reading
from burnish.rounding import format_estimate
from burnish.runtime.client import Client
from burnish.sim.booth import Booth
from burnish_services.clients.spray import announce_run

RECIPE = "topcoat"
# The recommendation's objective, and the factor that the operator applies to its speed.
_SCENARIOS = (
    ("fastest", 1.0),
    ("least-paint", 1.0),
    ("most-margin", 1.0),
    ("fastest", 0.94),
    ("fastest", 0.75),
    ("fastest", 1.2),
)
PART_COUNT = len(_SCENARIOS)


def prepare_files(directory: Path) -> None:
    if not (model := directory / "spray.burnish").exists():
        from burnish.spray.training import train

        train(Booth().trials(72), simulated=True).save(model)


def run_parts(client: Client, parts: Sequence[str]) -> Iterator[dict[str, Any]]:
    for part in parts:
        number = part.rpartition("-")[2]
        index = (int(number) - 1) % PART_COUNT if number.isdecimal() else 0
        prefer, speed_factor = _SCENARIOS[index]
        request = RecommendSpray(recipe=RECIPE, prefer=prefer)
        choice = client.send_command(request, SprayRecommended, timeout_s=30).choice
        assert choice  # A reply without one is a refusal, for which `send_command` raises.
        settings = {name: float(value) for name, value in choice.settings.items()}
        settings["speed"] = round(speed_factor * settings["speed"])
        booth = Booth(zlib.crc32(part.encode()))
        truth = {name: float(value) for name, value in booth.compute_truth(settings).items()}
        run = SprayRun(
            input_id=generate_id(), part=part, recipe=RECIPE, settings=settings, truth=truth
        )
        result = announce_run(client, run, timeout_s=30)
        if result.predicted:
            for name, value in booth.simulate_readings(settings).items():
                reading = gauge_reading(client.cell, part, float(value), name, by="simulated gauge")
                client.record(reading)
        scenario = (
            prefer if speed_factor == 1 else f"{prefer}, speed changed by {speed_factor - 1:+.0%}"
        )
        yield {
            "part": part,
            "verdict": result.verdict,
            "summary": f"{scenario}: {_format_summary(result)}",
            **{name: prediction.value for name, prediction in (result.predicted or {}).items()},
            **{f"true_{name}": value for name, value in truth.items()},
        }


def _format_summary(result: SprayRunEvaluated) -> str:
    return result.refused or "; ".join(
        f"{name} "
        + format_estimate(
            (prediction.value, prediction.low, prediction.high), result.limits.get(name, ())
        )
        + f", true {result.truth[name]:.3g}"
        for name, prediction in (result.predicted or {}).items()
    )
