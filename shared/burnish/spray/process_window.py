"""The process window: predictions on a grid of two inputs, with the others fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.spray.inputs import Input, Value, decode_settings
from burnish.spray.model import SprayModel
from burnish.spray.specification import Limits, compute_conformance, validate_limits

MAX_POINT_COUNT = 101


@dataclass(frozen=True)
class Axis:
    input: Input
    codes: Floats

    @property
    def values(self) -> list[Value]:
        return [self.input.decode_value(code) for code in self.codes]


@dataclass(frozen=True)
class ProcessWindow:
    """Each grid has a row for each value of `y`, and NaN where the model would refuse.

    A model with one input has no `y`, and one row. Without limits there is no `chance`.
    """

    x: Axis
    y: Axis | None
    around: dict[str, Value]
    limits: Limits
    predicted: dict[str, Floats]
    chance: Floats | None


def compute_process_window(
    model: SprayModel,
    limits: Limits,
    around: Mapping[str, Value] | None = None,
    across: Sequence[str] = (),
    points: int = 41,
) -> ProcessWindow:
    """Predict on a grid of `points` values along each of up to two inputs named in `across`.

    Missing axes are the most influential inputs. Other inputs take their value in `around`, or else
    their midpoint.
    """
    limits, centre_codes = validate_limits(model, limits), model.encode_settings(around or {})
    inputs = model.card.inputs
    centre = np.array(
        [centre_codes.get(model_input.name, model_input.midpoint) for model_input in inputs], float
    )
    chosen = [inputs.index(model.get_input(name)) for name in across]
    if len(chosen) > 2 or len(set(chosen)) < len(chosen) or not 2 <= points <= MAX_POINT_COUNT:
        raise BurnishError(
            f"across must name at most two different inputs and points must be 2 to "
            f"{MAX_POINT_COUNT}, got {list(across)} and {points}."
        )
    columns = list(dict.fromkeys([*chosen, *_rank_inputs(model, centre)]))[:2]
    axes = [_create_axis(inputs[column], points) for column in columns]
    meshes = np.meshgrid(*(axis.codes for axis in axes))
    codes = np.tile(centre, (meshes[0].size, 1))
    codes[:, columns] = np.column_stack([mesh.ravel() for mesh in meshes])
    distributions = model.predict_distributions(codes)
    is_out_of_range = np.any(
        [distribution.is_out_of_range for distribution in distributions], axis=0
    )

    def to_grid(values: Floats) -> Floats:
        return np.where(is_out_of_range, np.nan, values).reshape(-1, len(axes[0].codes))

    return ProcessWindow(
        axes[0],
        axes[1] if len(axes) > 1 else None,
        decode_settings(inputs, centre),
        limits,
        {
            distribution.target.name: to_grid(
                distribution.target.scale.to_natural(distribution.value)
            )
            for distribution in distributions
        },
        to_grid(compute_conformance(distributions, limits).joint_probability) if limits else None,
    )


def _create_axis(column: Input, points: int) -> Axis:
    count = len(column.categories) or points
    return Axis(column, np.linspace(column.low, column.high, count))


def _rank_inputs(model: SprayModel, centre: Floats) -> list[int]:
    """Return the indices of non-constant inputs, numeric first, by decreasing main effect."""

    def compute_sort_key(column: int) -> tuple[bool, float]:
        axis = _create_axis(model.card.inputs[column], 7)
        codes = np.tile(centre, (len(axis.codes), 1))
        codes[:, column] = axis.codes
        effect = sum(
            float(np.ptp(distribution.value)) for distribution in model.predict_distributions(codes)
        )
        return bool(axis.input.categories), -effect

    return sorted(
        (index for index, model_input in enumerate(model.card.inputs) if model_input.is_varying),
        key=compute_sort_key,
    )
