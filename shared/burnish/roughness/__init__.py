"""Estimates Ra from an image, with a conformal interval or a refusal."""

from typing import TYPE_CHECKING

from burnish.lazy_exports import create_getattr

if TYPE_CHECKING:
    from burnish.roughness.estimator import RoughnessRegressor, score_estimates

__all__ = ["RoughnessRegressor", "score_estimates"]
__getattr__ = create_getattr(__name__, estimator=__all__)
