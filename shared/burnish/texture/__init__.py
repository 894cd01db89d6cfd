"""Texture features of images, augmentation and out-of-distribution checks."""

from typing import TYPE_CHECKING

from burnish.lazy_exports import create_getattr

if TYPE_CHECKING:
    from burnish.texture.transformer import TextureTransformer

__all__ = ["TextureTransformer"]
__getattr__ = create_getattr(__name__, transformer=__all__)
