"""The base of extractors that bring every image to one size, and then describe it."""

from abc import abstractmethod

import numpy as np

from facetry.core.types import Array
from facetry.errors import InputError
from facetry.features.extractor import Needs
from facetry.features.images import ImageExtractor, resized
from facetry.features.layout import Features, Layout
from facetry.inputs import Size


class ScaledImageExtractor(ImageExtractor):
    @classmethod
    @abstractmethod
    def shape(cls, size: Size, channels: int) -> tuple[int, ...]:
        """The shape of an unflattened row, for images of this (width, height)."""

    @abstractmethod
    def extract(self, name: str, images: Array) -> Array:
        """The features (n, *shape) of uint8 or float32 `images` (n, height, width, channels) from the file `name`.

        They are cropped and scaled. Grey ones have one channel, even where the model's colour is RGB. Features may
        be of any numeric type, but uint8 stands for 0 to 1, as it does in the images.
        """

    @classmethod
    def resolve(cls, asked: Features, images: Array, needs: Needs) -> Layout:
        size = asked.size if isinstance(asked.size, tuple) else cls.default_size(asked, images)
        color, channels = cls.resolve_channels(asked, images)
        if min(shape := cls.shape(size, channels)) < 1:
            raise InputError(f"features.size: {size[0]}×{size[1]} is too small for {cls.name}. Give a larger size.")
        features = asked.model_copy(update={"kind": cls.name, "size": size, "color": color})
        return Layout(form="images", shape=shape, features=features)

    def image_rows(self, name: str, images: Array, size: Size) -> Array:
        if images.dtype == np.uint16:
            images = images / np.float32(np.iinfo(np.uint16).max)
        images = self.select_channels(name, images)
        x, y, width, height = self._region(name, size)
        if images.shape[2:0:-1] == size and (width, height) == self.size:
            images = images[:, y : y + height, x : x + width]
        else:
            region = self.decoded_region(name, images, size)
            images = np.stack([resized(image, region, self.size) for image in images])
        features = self.extract(name, images)
        dtype = features.dtype if features.dtype in (np.uint8, np.float64) else np.float32
        return np.ascontiguousarray(features, dtype).reshape(len(images), -1)

    def gives_shape(self) -> bool:
        size, color = self.features.size, self.features.color
        if not (isinstance(size, tuple) and super().gives_shape()):
            return False
        channels = 3 if color == "rgb" else 1 if color or self.features.channel is not None else self.layout.shape[-1]
        return self.layout.shape == self.shape(size, channels)
