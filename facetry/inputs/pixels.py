"""Decoded arrays to `Pixels`: their type, transparency and orientation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from facetry.inputs.content import Pixels, Size

MOST_SHRINK = 8  # As far as a JPEG's decoder goes.
# A still with more pixels is shrunk as it is converted, if its reader may: one copy in floats would take 200 MB.
LARGE_PIXELS = 2**24
# The floats of a band of rows stay in the processor's cache.
_BAND_PIXELS = 2**16

# For each EXIF orientation, the steps from stored to upright: transpose, then flip left to right, then top to bottom.
TURNS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def as_pixels(images: NDArray[Any]) -> Pixels:
    """Any numeric array as uint8, uint16 or float32, in C order and this machine's byte order."""
    kind, width = images.dtype.kind, images.dtype.itemsize
    if kind == "b":
        return np.ascontiguousarray(images * np.uint8(255))
    if kind == "u" and width <= 2:
        return np.ascontiguousarray(images, f"u{width}")
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(images / np.iinfo(images.dtype).max if kind == "u" else images, np.float32)


def on_white(pixels: Pixels, *, premultiplied: bool = False) -> Pixels:
    """Lay an image whose last channel is alpha on white."""
    is_float = pixels.dtype.kind == "f"
    white = 1 if is_float else np.iinfo(pixels.dtype).max
    if pixels[..., -1].min() == white:
        return np.ascontiguousarray(pixels[..., :-1])
    alpha = pixels[..., -1:] / np.float32(white)
    laid = pixels[..., :-1] * (np.float32(1) if premultiplied else alpha) + white * (1 - alpha)
    result: Pixels = laid if is_float else np.rint(laid).clip(0, white).astype(pixels.dtype)
    return result


def shrink_factor(size: Size, at_least: Size | None) -> int:
    """The whole factor by which a frame may be shrunk."""
    return max(1, min(size[0] // at_least[0], size[1] // at_least[1], MOST_SHRINK)) if at_least else 1


def in_bands(convert: Callable[[slice], Pixels], size: Size, shrink: int = 1) -> Pixels:
    """The image whose rows `convert` gives, with the mean of each square of `shrink` pixels a side.

    It is converted a band at a time, so only the result is ever whole.
    """
    width, height = size
    rows = shrink * max(1, _BAND_PIXELS // (width * shrink))
    bands = (_shrunk(convert(slice(top, min(top + rows, height))), shrink) for top in range(0, height, rows))
    first = next(bands)
    if height <= rows:
        return first
    image = np.empty((-(-height // shrink), *first.shape[1:]), first.dtype)
    image[: len(first)] = first
    for number, band in enumerate(bands, 1):
        image[number * len(first) :][: len(band)] = band
    return image


def _shrunk(pixels: Pixels, factor: int) -> Pixels:
    if factor == 1:
        return pixels
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return np.asarray(Image.fromarray(pixels).reduce(factor))
    return _by_plane(pixels, lambda plane: plane.reduce(factor))


def _by_plane(pixels: Pixels, change: Callable[[Image.Image], Image.Image]) -> Pixels:
    planes = (np.asarray(change(Image.fromarray(plane.astype(np.float32)))) for plane in pixels.transpose(2, 0, 1))
    return np.dstack([(each if pixels.dtype.kind == "f" else np.rint(each)).astype(pixels.dtype) for each in planes])


def turned(size: Size, orientation: int) -> Size:
    """The upright size of a stored image, or the stored size of an upright one."""
    return (size[1], size[0]) if TURNS[orientation][0] else size


def upright(pixels: Pixels, orientation: int) -> Pixels:
    if orientation == 1:
        return pixels
    transpose, flip_x, flip_y = TURNS[orientation]
    pixels = pixels.swapaxes(0, 1) if transpose else pixels
    return np.ascontiguousarray(pixels[:: -1 if flip_y else 1, :: -1 if flip_x else 1])


def conformed(pixels: Pixels, size: Size, channels: int) -> Pixels:
    """A page at its clip's size and in its channels, for the files whose pages differ."""
    if pixels.shape[1::-1] != size:
        pixels = _by_plane(pixels, lambda plane: plane.resize(size, Image.Resampling.BILINEAR))
    return pixels if pixels.shape[2] == channels else pixels.repeat(channels, axis=2)
