"""Sufficient statistics of repeated settings, for least-squares fits."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats
from burnish.learning.validation import encode_groups


@dataclass(frozen=True)
class Repeats:
    """A row for each distinct setting. `means` and `scatter` have a column for each output."""

    settings: Floats
    counts: NDArray[np.intp]
    means: Floats
    scatter: Floats  # The within-setting sum of squared deviations.

    @classmethod
    def from_rows(cls, rows: Floats, values: Floats) -> Self:
        setting = encode_groups(rows)
        _, first_indices, counts = np.unique(setting, return_index=True, return_counts=True)

        def sum_by_setting(columns: Floats) -> Floats:
            return np.column_stack([np.bincount(setting, column) for column in columns.T])

        means = sum_by_setting(values) / counts[:, None]
        return cls(
            rows[first_indices], counts, means, sum_by_setting((values - means[setting]) ** 2)
        )

    def sample_settings(self, max_count: int, seed: int) -> Self:
        indices = np.sort(np.random.default_rng(seed).permutation(len(self.counts))[:max_count])
        return type(self)(
            self.settings[indices], self.counts[indices], self.means[indices], self.scatter[indices]
        )
