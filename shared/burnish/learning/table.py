"""Named features of many samples in one array, at a tenth of the memory of dictionaries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from burnish.dtypes import Floats


@dataclass(frozen=True)
class FeatureTable:
    """The last axis of `values` follows `names`. Indexing selects along the other axes.

    >>> table = FeatureTable.from_dicts([{"a.x": 1, "b.x": 2}, {"a.x": 3, "b.x": 4}])
    >>> table.get_columns(table.find_names("b.")).tolist(), table[1].to_dict()
    ([[2.0], [4.0]], {'a.x': 3.0, 'b.x': 4.0})
    """

    names: tuple[str, ...]
    values: Floats

    @classmethod
    def from_dicts(cls, feature_dicts: Sequence[Mapping[str, float]]) -> Self:
        """Build a table with one row per dictionary. All must have the same keys."""
        names = _deduplicate_names(tuple(feature_dicts[0]))
        return cls(names, np.array([to_row(features, names) for features in feature_dicts]))

    @classmethod
    def from_tables(cls, tables: Sequence[Self]) -> Self:
        """Stack `tables` on their common features: a small image lacks the coarsest scales."""
        names = min((table.names for table in tables), key=len)
        return cls(names, np.array([table.get_columns(names) for table in tables]))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.names, self.values[index])

    def find_names(self, *prefixes: str) -> list[str]:
        """Return the feature names that start with any of `prefixes`."""
        return [name for name in self.names if name.startswith(prefixes)]

    def get_columns(self, names: Sequence[str]) -> Floats:
        """Return the values of the features `names`, along the last axis."""
        index_by_name = {name: index for index, name in enumerate(self.names)}
        return self.values.take([index_by_name[name] for name in names], axis=-1)

    def to_dict(self) -> dict[str, Any]:
        """Return an array per feature or, for a single sample, a number."""
        values = np.moveaxis(self.values, -1, 0)
        return dict(zip(self.names, values if values.ndim > 1 else values.tolist(), strict=True))


def to_row(features: Mapping[str, float], names: Sequence[str]) -> Floats:
    """Return the values of `names`, in that order."""
    return np.fromiter(map(features.__getitem__, names), np.float64, len(names))


@lru_cache(16)
def _deduplicate_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """Intern `names`: a copy per table would take more memory than the values."""
    return names
