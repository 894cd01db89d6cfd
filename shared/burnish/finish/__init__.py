"""Classifies the process that produced a surface, with a probability or a refusal."""

from typing import TYPE_CHECKING

from burnish.lazy_exports import create_getattr

if TYPE_CHECKING:
    from burnish.finish.estimator import FinishClassifier

__all__ = ["FinishClassifier"]
__getattr__ = create_getattr(__name__, estimator=__all__)
