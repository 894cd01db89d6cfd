"""Surface texture parameters from the files of styluses, interferometers and microscopes."""

from typing import TYPE_CHECKING

from burnish.lazy_exports import create_getattr

if TYPE_CHECKING:
    from burnish.topography.filtering import apply_gaussian_filter, remove_form
    from burnish.topography.heights import Topography
    from burnish.topography.measurement import measure_topography
    from burnish.topography.reading import read_topography
    from burnish.topography.result import TopographyResult

__all__ = [
    "Topography",
    "TopographyResult",
    "apply_gaussian_filter",
    "measure_topography",
    "read_topography",
    "remove_form",
]
__getattr__ = create_getattr(
    __name__,
    filtering=["apply_gaussian_filter", "remove_form"],
    heights=["Topography"],
    measurement=["measure_topography"],
    reading=["read_topography"],
    result=["TopographyResult"],
)
