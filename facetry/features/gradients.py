"""Histograms of oriented gradients, which compare outlines and ignore colour."""

import numpy as np

from facetry.core import gradients
from facetry.core.glyphs import glyphs
from facetry.core.types import Array, Floats
from facetry.features.scaled import ScaledImageExtractor
from facetry.inputs import Size


class GradientExtractor(ScaledImageExtractor):
    name = "gradients"
    axes = ("row of cells", "column of cells", "direction")
    is_drawn = True

    @classmethod
    def shape(cls, size: Size, channels: int) -> tuple[int, ...]:
        return gradients.described_shape(size[1], size[0])

    def extract(self, name: str, images: Array) -> Array:
        return gradients.describe(np.ascontiguousarray(images))

    def draw(self, row: Floats) -> Floats:
        return glyphs(row.reshape(self.layout.shape))[..., None]
