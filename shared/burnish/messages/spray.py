"""Requests to spray-predictor, and announced runs. Names and units follow the training table."""

from typing import Annotated

from pydantic import Field

from burnish.messages.base import Command, Reply, Result, Work
from burnish.spray.settings import Preference
from burnish.subject import Record, Text

Value = float | Text
Settings = Annotated[dict[Text, Value], Field(max_length=200)]
Bounds = Annotated[dict[Text, tuple[float | None, float | None]], Field(max_length=12)]
Grid = list[list[float | None]]


class Interval(Record):
    value: float
    low: float
    high: float


class SpraySpecification(Record):
    """A recipe's limits apply, except where `limits` (target to minimum and maximum) differs."""

    recipe: Text | None = None
    limits: Bounds = Field(default_factory=dict)


class DescribeSpray(Command):
    """Requests the spray model's inputs and targets."""

    topic = "request/spray/describe"


class InputRange(Record):
    """A categorical input's `categories`, or a numeric input's training range `low` to `high`."""

    name: str
    low: float
    high: float
    step: float
    categories: list[str]


class SprayDescribed(Reply):
    """The model's inputs, each target's method, and each spray recipe's limits."""

    topic = "reply/spray/model"

    model: str
    simulated: bool
    inputs: list[InputRange]
    targets: dict[str, str]
    recipes: dict[str, Bounds]


class PredictSpray(SpraySpecification, Command):
    """Requests a prediction for `settings`. Nothing is recorded."""

    topic = "request/spray/predict"

    settings: Settings


class SprayPredicted(Reply):
    """Each target's value and 90% prediction interval, and the verdict.

    If there are limits, `chance` is the probability of meeting them.
    """

    topic = "reply/spray/prediction"

    model: str
    predicted: dict[str, Interval] | None = None
    verdict: str
    chance: float | None = None


class RecommendSpray(SpraySpecification, Command):
    """Requests settings that meet the limits. Omitted fields default to the recipe's values."""

    topic = "request/spray/recommend"

    fixed: Settings = Field(default_factory=dict)
    prefer: Preference | None = None
    maximise: Text | None = None
    minimise: Text | None = None
    chance: float | None = None


class Choice(Record):
    settings: Settings
    predicted: dict[str, Interval] | None
    chance: float


class SprayRecommended(Reply):
    """The `choice`, or a refusal with the `binding` limit and the `closest` candidate."""

    topic = "reply/spray/recommendation"

    model: str
    choice: Choice | None = None
    binding: str | None = None
    closest: Choice | None = None


class MapSprayWindow(SpraySpecification, Command):
    """Requests the process window through `around`.

    `across` defaults to the two most influential inputs.
    """

    topic = "request/spray/window"

    around: Settings = Field(default_factory=dict)
    across: list[Text] = Field(default_factory=list, max_length=2)
    points: int = 41


class SprayWindow(Reply):
    """Grids with a row for each `y` and a column for each `x`. Null marks a refused setting."""

    topic = "reply/spray/window"

    model: str
    x_name: str
    x: list[Value]
    y_name: str | None
    y: list[Value]
    around: Settings
    limits: Bounds
    predicted: dict[str, Grid]
    chance: Grid | None


class SprayRun(Work):
    """Announces a spray run. Resend it with the same `input_id` until it is recorded.

    `by` names the operator.
    """

    topic = "work/spray"

    input_id: str = Field(min_length=1, max_length=150)
    part: Text = Field(min_length=1)
    settings: Settings
    by: Text | None = None


class SprayRunEvaluated(Result):
    """The prediction for an announced run, and its verdict against the recipe's `limits`."""

    topic = "result/spray"

    model: str
    settings: Settings
    by: str | None = None
    limits: Bounds
    predicted: dict[str, Interval] | None = None
    chance: float | None = None
