"""The paper's method: sample parameters at random until a classifier predicts success."""

from collections.abc import Sequence

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from burnish.cleaning.choosing import Choice
from burnish.cleaning.looks import MAX_TINT_FRACTION, RustFeatures
from burnish.cleaning.parameters import ParameterBounds, PassParameters
from burnish.cleaning.trials import Trial
from burnish.errors import BurnishError

_SAMPLE_COUNT = 2000


class RandomSearch:
    """An SVM that counts a pass as successful if it leaves grade A or B and no heat tint."""

    def __init__(
        self, trials: Sequence[Trial], max_rust_fraction: float, bounds: ParameterBounds
    ) -> None:
        is_successful = [
            t.rust_after[1] <= max_rust_fraction and t.tinted[1] <= MAX_TINT_FRACTION
            for t in trials
        ]
        if len(set(is_successful)) < 2:
            raise BurnishError(
                "random-search needs successful and failed trials. Run a wider coupon."
            )
        self._bounds = bounds
        self._rng = np.random.default_rng(len(trials))
        self._model = make_pipeline(StandardScaler(), SVC(C=10))
        self._model.fit([(*trial.before, *trial.settings) for trial in trials], is_successful)

    def choose(self, look: RustFeatures, spacing_limit_mm: float = np.inf) -> Choice:
        """The paper's method has no memory of earlier passes, so it ignores `spacing_limit_mm`."""
        candidates = self._bounds.interpolate_parameters(self._rng.random((_SAMPLE_COUNT, 5)))
        margins = self._model.decision_function(
            np.hstack([np.tile(look, (_SAMPLE_COUNT, 1)), candidates])
        )
        # Take the first predicted success, or else the sample nearest to the decision boundary.
        return Choice(PassParameters(*candidates[np.minimum(margins, 0).argmax()].tolist()))

    def assess_settings(self, look: RustFeatures, settings: PassParameters) -> Choice:
        """The classifier gives no probability."""
        return Choice(settings)
