"""Prediction of film thickness and Ra from spray settings, and optimisation of the settings."""

from typing import TYPE_CHECKING

from burnish.lazy_exports import create_getattr

if TYPE_CHECKING:
    from burnish.spray.estimator import ProcessRegressor

__all__ = ["ProcessRegressor"]
__getattr__ = create_getattr(__name__, estimator=__all__)
