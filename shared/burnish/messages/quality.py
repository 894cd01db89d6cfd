"""Records of gauge studies, control charts and the golden set. None belongs to a part."""

from typing import Annotated, Literal

from pydantic import Field

from burnish.messages.base import Result
from burnish.subject import Text

MAX_STUDY_PARTS = 50
MAX_STUDY_OPERATORS = 6
MAX_STUDY_TRIALS = 100


class StudyPlanned(Result):
    """A gauge study of `recipe` began. Its trials are dry runs, in the lots `study ID/STEP`.

    One part with its `reference` value makes a type-1 study, and several parts a gauge R&R.
    `models` maps the cell's model keys to their hashes at the time.
    """

    topic = "result/study"

    recipe: Text
    quantity: Text
    parts: list[Text] = Field(min_length=1, max_length=MAX_STUDY_PARTS)
    operators: list[Text] = Field(default_factory=list, max_length=MAX_STUDY_OPERATORS)
    trial_count: int = Field(ge=2, le=MAX_STUDY_TRIALS)
    reference: float | None = None
    tolerance: float | None = Field(None, gt=0)
    models: dict[str, str] = Field(default_factory=dict)
    by: Text


class BaselineFrozen(Result):
    """Control limits for `quantity` of `recipe`, which replace any earlier ones.

    They apply to the parts after the journal row `last_row`. `limits` has the fields of
    `burnish.quality.ControlLimits`, and `rules` the numbers of Nelson's rules.
    """

    topic = "result/baseline"

    quantity: Text
    limits: dict[str, bool | int | float]
    rules: list[Annotated[int, Field(ge=1, le=8)]]
    last_row: int
    models: dict[str, str] = Field(default_factory=dict)
    by: Text


class PointCharted(Result):
    """Point `number` of the control chart of `baseline`: one part, or a subgroup's mean.

    `violation` is 1 if the point completes any of `violated_rules`, and otherwise 0. The recorder
    writes it to the journal and InfluxDB only. `last_row` is the journal row of `last_part`.
    """

    topic = "result/control"

    baseline: str
    quantity: Text
    number: int
    last_part: Text
    last_row: int
    members: list[float]
    value: float
    centre: float
    lower: float
    upper: float
    range: float | None = None
    range_upper: float
    violation: int
    violated_rules: str


class GoldenSetChanged(Result):
    """A person added `parts` to the golden set, or removed them."""

    topic = "result/golden_set"

    action: Literal["add", "remove"]
    parts: list[Text]
    by: Text
    reason: str | None = None


class GoldenSetReplayed(Result):
    """The golden set's bad parts were replayed with `models`. `failure` is None if none passed.

    `key` is the hash of the set, the models, the calibrations and the settings.
    """

    topic = "result/golden_replay"

    key: str
    models: dict[str, str]
    bad_count: int
    failure: str | None = None
