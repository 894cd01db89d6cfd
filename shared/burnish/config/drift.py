"""`[drift]`: window sizes and thresholds of the drift checks."""

from pydantic import Field

from burnish.settings import ConfigModel


class DriftSettings(ConfigModel):
    """Drift checks on gauge residuals and on image statistics."""

    readings: int = Field(20, ge=5, le=200)
    """Number of recent gauge readings, one per part, that the residual tests use."""
    pictures: int = Field(40, ge=10, le=10_000)
    """Number of images in each camera's sliding window."""
    brightness_percent: float = Field(12, gt=0)
    """Change in median brightness from training that raises a warning, in percent."""
    zoom_percent: float = Field(10, gt=0)
    """Change in median magnification from training that raises a warning, in percent."""
