"""The protocol of a roughness or finish method."""

from typing import Protocol

from burnish.texture.recipe import Group


class Learner[Options, Dataset, Fitted](Protocol):
    """The module of one method, which fits the feature groups `GROUPS`.

    The dataset's augmented `views` include those groups only if `LEARNS_FROM_VIEWS`.
    """

    GROUPS: tuple[Group, ...]
    LEARNS_FROM_VIEWS: bool

    def fit(self, options: Options, examples: Dataset, /) -> Fitted: ...
