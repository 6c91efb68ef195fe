"""An image pyramid, from which any box can be resampled at any resolution."""

import numba
import numpy as np

from facetry.core.detection.boxes import Size
from facetry.core.detection.intensity import to_uint8
from facetry.core.types import Array, Floats, Indices
from facetry.kernels import const, kernel, subroutine

TO_RGB = np.array([[1, 1, 1], [1.25, -0.75, 0.25], [-0.5, -0.5, 1.5]], np.float32)
"""From a pyramid's luma, redness and blueness, as rows."""


class Pyramid:
    """Luma, and for a colour image two planes of chroma, at every octave.

    `pixels` is (height, width, channels). If it was decoded smaller, `size` is the size that boxes refer to.
    """

    def __init__(self, pixels: Array, size: Size | None = None) -> None:
        pixels = np.ascontiguousarray(to_uint8(pixels))
        height, width, self.planes = pixels.shape
        self.size = size or (width, height)
        self._zoom = width / self.size[0], height / self.size[1]
        octaves = []  # For each: where it starts in `_values`, its height and its width.
        end = 0
        for octave in range(min(height, width).bit_length()):
            octaves.append((end, height >> octave, width >> octave))
            end += self.planes * (height >> octave) * (width >> octave)
        self._octaves = np.array(octaves, np.int64)
        self._values = np.empty(end + 1, np.uint8)  # The last pixel has a neighbour too, of weight 0.
        _build(pixels.reshape(-1), self.planes, self._octaves, self._values)

    @property
    def nbytes(self) -> int:
        return self._values.nbytes

    @property
    def has_colour(self) -> bool:
        """False for a grey image, also if it was saved as RGB."""
        area = int(self._octaves[0, 1:].prod())
        return bool((self._values[area : self.planes * area] != _NEUTRAL).any())

    def luma(self, boxes: Floats, height: int, width: int) -> Floats:
        """Each box's content (n, height, width), from 0 to 1. Beyond its border the image is mirrored."""
        out = np.empty((len(boxes), 1, height, width), np.float32)
        self.fill(out, boxes, 1)
        return out[:, 0]

    def rgb(self, box: Floats, height: int, width: int) -> Array:
        """One box's content (height, width, 3) in 8 bits."""
        planes = np.empty((1, 3, height, width), np.float32)
        self.fill(planes, box[None], 3)
        return np.asarray((planes[0].transpose(1, 2, 0) @ (255 * TO_RGB)).clip(0, 255).round(), np.uint8)

    def fill(self, out: Floats, boxes: Floats, planes: int) -> None:
        """Resample each box into the last `planes` of `out` (n, channels, height, width): luma, then any chroma."""
        first = out.shape[1] - planes
        if planes > self.planes:
            out[:, first + self.planes :] = 0
        boxes = np.ascontiguousarray(boxes, np.float64)
        _resample(self._values, self._octaves, *self._zoom, boxes, first, min(planes, self.planes), out)


_BYTES = numba.uint8[::1]
_OCTAVES = const(numba.int64[:, ::1])
# The chroma of grey.
_NEUTRAL = 128
# Bilinear samples further apart than about two pixels skip some, so from this step on the next octave is read.
_OCTAVE_STEP = 1.7
# Where only one side has a longer step, it gets a further tap for each so many pixels.
_TAP_STEP = 2.5
# Enough for a side that is squashed 40 times more than the other.
_MAX_TAPS = 16


@subroutine
def _plane(values: Array, octaves: Indices, octave: int, plane: int) -> Array:
    start, height, width = octaves[octave, 0], octaves[octave, 1], octaves[octave, 2]
    return values[start + plane * height * width : start + (plane + 1) * height * width]


@kernel((const(_BYTES), numba.int64, _OCTAVES, _BYTES))
def _build(pixels: Array, planes: int, octaves: Indices, values: Array) -> None:
    """Fill `values` from flat `pixels` (height · width · planes). `octaves` (n, 3) has each one's start and shape."""
    luma = _plane(values, octaves, 0, 0)
    if planes == 1:
        for at in range(len(luma)):
            luma[at] = pixels[at]
    else:
        redness, blueness = _plane(values, octaves, 0, 1), _plane(values, octaves, 0, 2)
        for at in range(len(luma)):
            red, green, blue = pixels[3 * at], pixels[3 * at + 1], pixels[3 * at + 2]
            luma[at] = (red + 2 * green + blue + 2) >> 2
            redness[at] = (2 * _NEUTRAL + red - green) >> 1
            blueness[at] = (4 * _NEUTRAL + 2 * blue - red - green) >> 2
    for octave in range(1, len(octaves)):
        height, width = octaves[octave, 1], octaves[octave, 2]
        stride = octaves[octave - 1, 2]
        for plane in range(planes):
            source = _plane(values, octaves, octave - 1, plane)
            target = _plane(values, octaves, octave, plane)
            for y in range(height):
                upper, lower = source[2 * y * stride :], source[(2 * y + 1) * stride :]
                row = target[y * width :]
                for x in range(width):
                    row[x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2) >> 2


@subroutine
def _locate(position: float, length: int) -> tuple[int, np.float32]:
    """The pixel whose centre comes last before a position, and how far it is from there to the next.

    A mirror at the border gives a patch likely surroundings. Repeated pixels would give away where it ends.
    """
    if not 0 <= position <= length:
        position = length - abs(position % (2 * length) - length)
    position = min(position - 0.5, length - 1.0) if position > 0.5 else 0.0
    return int(position), np.float32(position - int(position))


@subroutine
def _taps(step: float) -> int:
    return max(1, min(int(step / _TAP_STEP) + 1, _MAX_TAPS))


@subroutine
def _add_pairs(row: Array, weight: int, pairs: Array) -> None:
    """Add `weight` times each byte of `row` to the low half of a word of `pairs`, and the next byte to the high."""
    for x in range(len(pairs)):
        pairs[x] += weight * (row[x] | row[x + 1] << 16)


_I = numba.int64
_D = numba.float64


@kernel((const(_BYTES), _OCTAVES, _D, _D, const(_D[:, ::1]), _I, _I, numba.float32[:, :, :, ::1]))
def _resample(
    values: Array, octaves: Indices, zoom_x: float, zoom_y: float, boxes: Floats, first: int, planes: int, out: Floats
) -> None:
    """Resample `boxes` (n, 4) into `planes` channels of `out` (n, channels, rows, columns), from channel `first`.

    It is bilinear, from the octave nearest in resolution. A side that is squashed further averages several taps.

    Picking columns is the one step that does not vectorise. So rows are blended first, in fixed point, into words that
    hold a pixel and its right neighbour, and one plain copy fetches both.
    """
    rows, columns = out.shape[2:]
    pairs = np.empty(octaves[0, 2], np.uint32)
    picked = np.empty(columns, np.uint32)
    before = np.empty((_MAX_TAPS, columns), np.uint32)
    fractions = np.empty((_MAX_TAPS, columns), np.float32)
    for index in range(len(boxes)):
        left, top = boxes[index, 0] * zoom_x, boxes[index, 1] * zoom_y
        step_x, step_y = boxes[index, 2] * zoom_x / columns, boxes[index, 3] * zoom_y / rows
        octave = 0
        while min(step_x, step_y) >= _OCTAVE_STEP and octave + 1 < len(octaves):
            left, top = left / 2, top / 2
            step_x, step_y = step_x / 2, step_y / 2
            octave += 1
        height, width = octaves[octave, 1], octaves[octave, 2]
        taps_x, taps_y = _taps(step_x), _taps(step_y)
        start, stop = width, 0
        for tap in range(taps_x):
            for x in range(columns):
                pixel, fractions[tap, x] = _locate(left + (x + (tap + 0.5) / taps_x) * step_x, width)
                before[tap, x] = pixel
                start, stop = min(start, pixel), max(stop, pixel + 1)
        span = pairs[start:stop]
        weight = 256 // taps_y
        unit = np.float32(1 / (255 * taps_x * taps_y * weight))
        for plane in range(planes):
            source = values[octaves[octave, 0] + plane * height * width + start :]
            out[index, first + plane].fill(-_NEUTRAL / 255 if plane else 0)
            for y in range(rows):
                span.fill(0)
                for tap in range(taps_y):
                    pixel, fraction = _locate(top + (y + (tap + 0.5) / taps_y) * step_y, height)
                    _add_pairs(source[pixel * width :], weight - int(fraction * weight + 0.5), span)
                    _add_pairs(source[min(pixel + 1, height - 1) * width :], int(fraction * weight + 0.5), span)
                row = out[index, first + plane, y]
                for tap in range(taps_x):
                    for x in range(columns):
                        picked[x] = pairs[before[tap, x]]
                    for x in range(columns):
                        near, far = np.float32(np.int32(picked[x] & 0xFFFF)), np.float32(np.int32(picked[x] >> 16))
                        row[x] += unit * (near + fractions[tap, x] * (far - near))
