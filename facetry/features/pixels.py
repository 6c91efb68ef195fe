"""An image's own pixels."""

import numpy as np

from facetry.core.types import Array
from facetry.errors import InputError
from facetry.features.scaled import ScaledImageExtractor
from facetry.inputs import Size


class PixelExtractor(ScaledImageExtractor):
    name = "pixels"
    axes = ("row", "column", "channel")
    keeps_values = True
    is_drawn = True

    @classmethod
    def shape(cls, size: Size, channels: int) -> tuple[int, ...]:
        return size[1], size[0], channels

    def extract(self, name: str, images: Array) -> Array:
        present = images.shape[3]
        if present == (wanted := self.layout.shape[2]):
            return images
        if self.features.color is None:
            raise InputError(f"{name}: has {present} channel(s). The model takes images of {wanted}.")
        return np.repeat(images, wanted, axis=3)
