"""Estimates Ra from an image, with a model file."""

from pathlib import Path

from burnish.files.images import ChannelOrder, ImageLike
from burnish.roughness.model import Estimate, RoughnessModel
from burnish.roughness.setup import UNKNOWN_SETUP, Setup


class RoughnessReader:
    """The `RoughnessModel` at `path`, with its extractor loaded in advance. Thread-safe."""

    def __init__(self, path: Path | str) -> None:
        self.model = RoughnessModel(path)
        self.extractor = self.model.extractor

    def read(
        self, image: ImageLike, *, channel_order: ChannelOrder = "bgr", setup: Setup = UNKNOWN_SETUP
    ) -> Estimate:
        """Return the Ra of `image` in µm with its interval, or a refusal.

        Parameters
        ----------
        image : path, PIL image, or array of shape (height, width) or (height, width, 3)
            An array is uint8, uint16, or float from 0 to 1.
        channel_order : "bgr" or "rgb", default "bgr"
            The order of an array's colour channels.
        setup : Setup, optional
            The camera's calibration and check. By default the interval is the unverified one.
        """
        return self.model.predict(image, channel_order=channel_order, setup=setup)
