"""The feature groups that a model was trained on. Every card holds one, so imports are light."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Group = Literal[
    "tamura",
    "brisque",
    "eglcm",
    "eglcm_moments",
    "glcm",
    "glcm_moments",
    "haralick",
    "multiscale",
    "tiles",
    "pairs",
    "sparse_pairs",
    "depth",
    "stages",
    "dinov2",
]

HANDCRAFTED_GROUPS: tuple[Group, ...] = ("tamura", "brisque", "eglcm")
NETWORK_GROUPS: tuple[Group, ...] = ("depth", "stages")


class FeatureRecipe(BaseModel):
    """Feature groups, and the name of the network behind `depth` and `stages`.

    `dinov2` has a graph of its own, which `network` does not affect.
    A feature's name is its group, a dot, and the rest: `tamura.coarseness`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    groups: tuple[Group, ...] = Field(HANDCRAFTED_GROUPS, min_length=1)
    network: str | None = None

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        if self.network is None and set(self.groups) & set(NETWORK_GROUPS):
            raise ValueError("the depth and stages groups need a network")
        return self


def get_group(feature: str) -> str:
    """Return the group of the feature named `feature`."""
    return feature.partition(".")[0]
