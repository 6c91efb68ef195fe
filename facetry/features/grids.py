"""Extractors whose rows are an image's pixels or patches, so that each image gives a grid of rows."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from facetry.core import gradients
from facetry.core.glyphs import glyphs
from facetry.core.network import grid_for
from facetry.core.types import Array, Floats
from facetry.errors import InputError
from facetry.features.extractor import Flaw, Needs
from facetry.features.images import BaseImageExtractor, resized
from facetry.features.layout import Features, Layout
from facetry.inputs import Pixels, Size, as_pixels
from facetry.inputs.content import MOST_COLORS

# What remote sensing's formats write where there is no data: these integers, or a float near its type's limit.
_NO_DATA = (-9999, -32768)
_LARGEST_DATUM = 1e30


class GridExtractor(BaseImageExtractor):
    """`grid` gives an image's rows as they are cheapest to hold, and `convert` makes some of them into floats."""

    side: ClassVar[int] = 1
    """Of the square of the scaled image that a row stands for, in pixels."""
    default_patches: ClassVar[int | None] = None
    """About how many rows an image is scaled to give. None keeps its size."""

    @classmethod
    def resolve_scale(cls, asked: Features) -> Features:
        if asked.size or asked.patches:
            return asked
        return asked.model_copy(update={"patches": cls.default_patches} if cls.default_patches else {"size": "native"})

    def grid_shape(self, size: Size) -> tuple[int, int]:
        """The rows and columns of the grid of an image of this (width, height)."""
        features = self.features
        width, height = features.size if isinstance(features.size, tuple) else (features.crop or size)[-2:]
        if features.patches:
            return grid_for(height, width, features.patches)
        return max(round(height / self.side), 1), max(round(width / self.side), 1)

    def least_size(self, name: str, size: Size) -> Size:
        """What a decoder may shrink the image to. At twice the final size, its coarse scaling leaves no trace."""
        _, _, width, height = self._region(name, size)
        rows, columns = self.grid_shape(size)
        return math.ceil(2 * self.side * columns * size[0] / width), math.ceil(2 * self.side * rows * size[1] / height)

    @abstractmethod
    def grid(self, name: str, image: Array, size: Size) -> Array:
        """(rows, columns, depth) for an `image` (height, width, channels) of any type, which was `size` in its file."""

    def convert(self, values: Array) -> Floats:
        """Entries (..., depth) of a grid as new float32 rows (..., width). NaN is a missing value."""
        rows = np.array(values, np.float32, order="C")
        if values.dtype.kind == "u":
            rows /= np.iinfo(values.dtype).max
        return rows

    def passes_on(self, flaw: Flaw) -> bool:
        return False

    @property
    def is_grid(self) -> bool:
        return False

    def cropped(self, name: str, image: Array, size: Size) -> Array:
        """A view, where the channels allow it."""
        left, top, right, bottom = self.decoded_region(name, image[None], size)
        region = image[None, int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
        return np.asarray(self.select_channels(name, region)[0])


class PixelGridExtractor(GridExtractor):
    """A row comes from the pixels of its own square alone."""

    @classmethod
    @abstractmethod
    def shape(cls, size: Size, channels: int) -> tuple[int, ...]:
        """The shape of an unflattened row, for squares of this (width, height)."""

    @classmethod
    def resolve(cls, asked: Features, images: Array, needs: Needs) -> Layout:
        color, channels = cls.resolve_channels(asked, images)
        features = cls.resolve_scale(asked).model_copy(update={"color": color})
        return Layout(form="images", shape=cls.shape((cls.side, cls.side), channels), features=features)

    def gives_shape(self) -> bool:
        features = self.features
        channels = 3 if features.color == "rgb" else self.layout.shape[-1]
        return bool(features.size or features.patches) and self.layout.shape == self.shape((self.side,) * 2, channels)

    def scaled(self, image: Pixels, size: Size) -> Pixels:
        """A `cropped` image with `side` pixels for each row of the grid."""
        rows, columns = (self.side * count for count in self.grid_shape(size))
        if image.shape[:2] == (rows, columns):
            return image
        image = image / np.float32(np.iinfo(np.uint16).max) if image.dtype == np.uint16 else image
        return resized(image, (0, 0, image.shape[1], image.shape[0]), (columns, rows))

    def with_channels(self, name: str, image: Array) -> Array:
        """Grey as RGB, where the model has colour."""
        present, wanted = image.shape[2], self.layout.shape[-1]
        if present != wanted and self.features.color is None:
            raise InputError(f"{name}: has {present} channel(s). The model takes images of {wanted}.")
        return np.broadcast_to(image, (*image.shape[:2], wanted))


class SpectrumExtractor(PixelGridExtractor):
    """A row is a pixel's channels. Colours run from 0 to 1, and a cube's spectra keep its own numbers, in any type."""

    name = "pixels"
    unit = "pixels"
    axes = ("channel",)
    keeps_values = True

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.is_cube = layout.width > MOST_COLORS
        self.is_drawn = self.features.color == "rgb"

    @classmethod
    def shape(cls, size: Size, channels: int) -> tuple[int, ...]:
        return (channels,)

    def grid(self, name: str, image: Array, size: Size) -> Array:
        image = self.with_channels(name, self.cropped(name, image if self.is_cube else as_pixels(image), size))
        if image.shape[:2] == self.grid_shape(size):
            return image
        return self.scaled(self.convert(image), size)

    def convert(self, values: Array) -> Floats:
        """A cube's pixel is dead, and so all NaN, if it holds one value in every channel."""
        if not self.is_cube:
            return super().convert(values)
        with np.errstate(over="ignore"):
            rows = np.array(values, np.float32, order="C")
        lowest, highest = np.fmin.reduce(rows, axis=-1), np.fmax.reduce(rows, axis=-1)
        if (suspects := (lowest <= max(_NO_DATA)) | (highest > _LARGEST_DATUM)).any():
            some = rows[suspects]
            some[np.isin(some, _NO_DATA) | (np.abs(some) > _LARGEST_DATUM)] = np.nan
            rows[suspects] = some
            lowest[suspects], highest[suspects] = np.fmin.reduce(some, axis=-1), np.fmax.reduce(some, axis=-1)
        rows[lowest == highest] = np.nan
        return rows

    def draw(self, row: Floats) -> Floats:
        return row[None, None]

    def describe(self) -> str:
        return f"cubes of {self.layout.width} channels" if self.is_cube else "images"


class TileExtractor(PixelGridExtractor):
    """A row is the pixels of one square of the image."""

    name = "pixels"
    unit = "patches"
    axes = ("row", "column", "channel")
    keeps_values = True
    is_drawn = True
    side = 8
    default_patches = 64 * 64

    @classmethod
    def shape(cls, size: Size, channels: int) -> tuple[int, ...]:
        return cls.side, cls.side, channels

    def grid(self, name: str, image: Array, size: Size) -> Array:
        image = self.with_channels(name, self.scaled(self.cropped(name, as_pixels(image), size), size))
        rows, columns = self.grid_shape(size)
        return image.reshape(rows, self.side, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)


class CellExtractor(PixelGridExtractor):
    """A row is one cell's histogram of oriented gradients."""

    name = "gradients"
    unit = "patches"
    axes = ("direction",)
    is_drawn = True
    side = 8
    default_patches = 32 * 32

    @classmethod
    def shape(cls, size: Size, channels: int) -> tuple[int, ...]:
        return (gradients.Gradients(cell=cls.side).bins,)

    def grid(self, name: str, image: Array, size: Size) -> Array:
        image = self.scaled(self.cropped(name, as_pixels(image), size), size)
        return np.asarray(gradients.describe(np.ascontiguousarray(image)[None], self.side)[0])

    def draw(self, row: Floats) -> Floats:
        return glyphs(row[None, None])[..., None]
