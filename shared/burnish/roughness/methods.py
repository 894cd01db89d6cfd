"""The Ra methods by name. Each is imported on use, so that `--help` starts quickly."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, get_args

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.texture.learner import Learner
from burnish.texture.recipe import Group

if TYPE_CHECKING:
    from burnish.roughness.examples import RoughnessDataset

type RoughnessLearner = Learner[FitOptions, RoughnessDataset, FittedRegressor]


def _import_auto() -> RoughnessLearner:
    from burnish.roughness import auto

    return auto


def _import_svr() -> RoughnessLearner:
    from burnish.roughness import svr

    return svr


METHODS = {
    "auto": _import_auto,
    "ipso-svr": _import_svr,
    "pso-svr": _import_svr,
    "ga-svr": _import_svr,
    "grid-svr": _import_svr,
    "bp": _import_svr,
}
Kernel = Literal["rbf", "linear", "poly", "sigmoid"]

FAST_FEATURES: tuple[Group, ...] = ("multiscale", "sparse_pairs")
FEATURE_GROUPS: tuple[Group, ...] = tuple(group for group in get_args(Group) if group != "tiles")


@dataclass(frozen=True)
class Method:
    """One of METHODS. `features` replaces its feature groups, and `kernel` is that of an SVR."""

    name: str = "auto"
    features: tuple[Group, ...] = ()
    kernel: Kernel = "rbf"

    def __post_init__(self) -> None:
        for values, choices in [
            ((self.name,), METHODS),
            ((self.kernel,), get_args(Kernel)),
            (self.features, FEATURE_GROUPS),
        ]:
            if unknown := [value for value in values if value not in choices]:
                raise BurnishError(f"{unknown[0]!r} is not one of {', '.join(choices)}")

    @property
    def learner(self) -> RoughnessLearner:
        return METHODS[self.name]()

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.features or self.learner.GROUPS

    @property
    def is_svr(self) -> bool:
        return self.name.endswith("-svr")


AUTO = Method()


@dataclass(frozen=True)
class FittedRegressor:
    """A trained regressor, from the columns `inputs` to Ra in µm."""

    inputs: list[str]
    predict: Callable[[Floats], Floats]
    build_graph: Callable[[Floats], bytes]  # Verified against `predict` on the given rows.
    out_of_fold_um: Floats  # Of shape (images, conditions).
    settings: dict[str, float | str] = field(default_factory=dict)


@dataclass(frozen=True)
class FitOptions:
    """Tells a `Learner` to fit `method` to the features `inputs`.

    Unless `verified`, `FittedRegressor.out_of_fold_um` must have a column for each of
    `RoughnessDataset.generate_conditions`.
    """

    method: Method
    inputs: list[str]
    verified: bool
