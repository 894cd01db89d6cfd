"""The spray form: predicts, recommends or records settings, and charts the process window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from burnish.errors import BurnishError, get_reason
from burnish.files.numbers import parse_entered_number
from burnish.kinds import Reading
from burnish.messages import spray as messages
from burnish.messages.base import generate_id
from burnish.report.charts import Scale
from burnish.report.readings import group_readings
from burnish.runtime.client import Client
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish.storage.queries import read_latest
from burnish_services.clients.spray import announce_run
from burnish_services.console.controls import FormText, parse_part_id
from burnish_services.console.history import read_status

_RECOMMEND_TIMEOUT_S = 30
_PROBABILITY_THRESHOLDS = (0.05, 0.5, 0.8, 0.95)  # Between the chart's colour bands.
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 414, 6, 286  # The plot area, in SVG units.


class SprayFormRequest(BaseModel):
    """The body of a POST to `/cells/CELL/spray`. `across` names the chart's x and y inputs."""

    action: Literal["predict", "recommend", "announce"]
    recipe: FormText = ""
    part: FormText = ""
    lot: FormText = ""
    across: list[str] = Field(default_factory=list, max_length=2)
    settings: dict[str, FormText] = Field(default_factory=dict, max_length=200)


@dataclass
class SprayFormOutcome:
    """The variables of spray_prediction.html. `message` confirms a recorded run."""

    settings: dict[str, messages.Value]
    message: str | None
    chart: ProcessWindowChart | None = None
    prediction: messages.SprayPredicted | None = None
    readings: Sequence[Reading] = ()
    refused: str | None = None
    reason_code: str | None = None


def describe_model(client: Client) -> messages.SprayDescribed:
    """Request the model's inputs and their ranges from spray-predictor."""
    return client.send_command(messages.DescribeSpray(), messages.SprayDescribed, timeout_s=2)


def read_last_run(state_directory: Path) -> messages.SprayRunEvaluated | None:
    """Return the latest recorded run, whose settings fill a new form."""
    if not (state_directory / JOURNAL_FILE).exists():
        return None
    with Journal(state_directory) as journal:
        return next(iter(read_latest(journal, messages.SprayRunEvaluated, 1)), None)


def process_form(client: Client, form: SprayFormRequest, by: str) -> SprayFormOutcome:
    """Execute `form.action`, and return the settings with their prediction and process window.

    `by` is the operator to record with a run.
    """
    recipe = form.recipe or None
    if form.action == "recommend":
        request = messages.RecommendSpray(recipe=recipe)
        choice = client.send_command(
            request, messages.SprayRecommended, timeout_s=_RECOMMEND_TIMEOUT_S
        ).choice
        settings = choice.settings if choice else {}
    else:
        settings = _parse_settings(form.settings, describe_model(client))
    message = _record_run(client, form, settings, by) if form.action == "announce" else None
    outcome = SprayFormOutcome(settings, message)
    try:
        across = list(dict.fromkeys(filter(None, form.across)))
        window_request = messages.MapSprayWindow(recipe=recipe, around=settings, across=across)
        window = client.send_command(window_request, messages.SprayWindow)
        outcome.chart = ProcessWindowChart(window)
        prediction_request = messages.PredictSpray(recipe=recipe, settings=settings)
        prediction = client.send_command(prediction_request, messages.SprayPredicted)
    except BurnishError as error:
        return replace(outcome, **get_reason(error).to_fields())
    fields = {**prediction.model_dump(), "kind": "spray", "limits": window.limits}
    readings = [reading for (reading,) in group_readings([fields])]
    refusal = prediction.model_dump(include={"refused", "reason_code"})
    return replace(outcome, prediction=prediction, readings=readings, **refusal)


def _record_run(
    client: Client, form: SprayFormRequest, settings: dict[str, messages.Value], by: str
) -> str:
    """Announce the run, and return a sentence with its verdict and any differing part status."""
    part, lot, recipe = parse_part_id(form.part), form.lot or None, form.recipe or None
    run = messages.SprayRun(
        input_id=generate_id(), part=part, lot=lot, recipe=recipe, settings=settings, by=by
    )
    verdict = announce_run(client, run).verdict
    status = read_status(client.cell.state, part)
    if status and status.status != verdict:
        return f"Recorded {part}. Its status is {status.status}; this run: {verdict} (predicted)."
    return f"Recorded {part}: {verdict} (predicted)."


def _parse_settings(
    texts: dict[str, str], model: messages.SprayDescribed
) -> dict[str, messages.Value]:
    categorical_names = {model_input.name for model_input in model.inputs if model_input.categories}
    return {
        name: text if name in categorical_names else parse_entered_number(text, name)
        for name, text in texts.items()
    }


@dataclass(frozen=True)
class Axis:
    """Divides the SVG coordinates from `start` to `end` into one equal bin per value."""

    name: str
    values: list[messages.Value]
    start: float
    end: float

    def locate_edge(self, index: float) -> float:
        return round(self.start + (self.end - self.start) * index / len(self.values), 2)

    def locate_value(self, value: messages.Value) -> float:
        first, last = self.values[0], self.values[-1]
        if isinstance(value, str) or isinstance(first, str) or isinstance(last, str):
            return self.locate_edge(self.values.index(value) + 0.5)
        scale = Scale(first, last, self.locate_edge(0.5), self.locate_edge(len(self.values) - 0.5))
        return scale(value)

    @property
    def ticks(self) -> list[messages.Value]:
        first, last = self.values[0], self.values[-1]
        if isinstance(first, str) or isinstance(last, str):
            return self.values
        return [*Scale(first, last, self.start, self.end).ticks]


class ProcessWindowChart:
    """The probability of meeting all limits over two inputs, quantised into colour bands."""

    def __init__(self, window: messages.SprayWindow) -> None:
        self.window = window
        self.x = Axis(window.x_name, window.x, _LEFT, _RIGHT)
        self.y = Axis(window.y_name or "", window.y or [""], _BOTTOM, _TOP)
        self.point = (
            self.x.locate_value(window.around[self.x.name]),
            self.y.locate_value(window.around.get(self.y.name, "")),
        )

    def iter_rectangles(self) -> Iterator[tuple[str, float, float, float, float]]:
        """Yield (band, x, y, width, height) for each row's consecutive bins of one band."""
        for row, probabilities in enumerate(self.window.chance or ()):
            top, bottom, column = self.y.locate_edge(row + 1), self.y.locate_edge(row), 0
            for band, run in groupby(probabilities, _classify_probability):
                left, column = self.x.locate_edge(column), column + len(list(run))
                yield band, left, top, self.x.locate_edge(column) - left, bottom - top


def _classify_probability(probability: float | None) -> str:
    if probability is None:
        return "none"
    return str(sum(probability >= threshold for threshold in _PROBABILITY_THRESHOLDS))
