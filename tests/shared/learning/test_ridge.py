import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from burnish.learning.ridge import solve_path


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("group_count", [3, 12])  # With more rows than columns, and with fewer.
def test_closed_form_residuals_match_refitting(group_count, centred):
    random, penalties = np.random.default_rng(0), [0.01, 1, 30]
    rows, targets = random.normal(1, 1, (40, 5)), random.normal(2, 1, (40, 2))
    groups = random.permutation(np.arange(40) % group_count)
    path = solve_path(rows, np.eye(5), targets, groups, penalties, centred=centred)
    for penalty, weights, residuals in zip(penalties, path.weights, path.residuals, strict=True):
        reference = Ridge(penalty, fit_intercept=centred)
        refitted = cross_val_predict(reference, rows, targets, groups=groups, cv=LeaveOneGroupOut())
        assert residuals == pytest.approx(targets - refitted, abs=1e-8)
        assert pytest.approx(reference.fit(rows, targets).coef_) == weights.T
