"""Each pixel's probability of belonging to the person in the middle of a window, by histogram back-projection.

With p and g the frequencies of a grey level along the person's axis and beside the person, a pixel of that level
becomes (p / (p + g))². Edges within the background fade, and the outline stays, be the person darker or lighter.
"""

from functools import cache

import numba
import numpy as np

from facetry.core.types import Floats
from facetry.kernels import const, kernel

_BINS = 32
_BIN_SIGMA = 1.0  # Histograms are smoothed by a Gaussian of this many bins.
_MIN_FREQUENCY = 1e-3  # A rarer grey level counts as background.
_INNER = (0.07, 0.37)  # The half-sides, in person heights, of the region that is surely the person.
_OUTER = (0.14, 0.54)  # Those of the region outside which all is background.
_SMOOTHING = np.exp(-0.5 * (np.subtract.outer(range(_BINS), range(_BINS)) / _BIN_SIGMA) ** 2, dtype=np.float32)


def foreground_probability(windows: Floats, person_height: float) -> Floats:
    """For windows (n, height, width) from 0 to 1, each centred on a person this many pixels tall."""
    windows = np.ascontiguousarray(windows, np.float32)
    histograms = np.zeros((2, len(windows), _BINS), np.float32)
    _count(windows, _region_weights(*windows.shape[1:], person_height), histograms)
    person, background = histograms @ _SMOOTHING
    probabilities = np.empty_like(windows)
    _back_project(windows, (person / (person + background + np.float32(_MIN_FREQUENCY))) ** 2, probabilities)
    return probabilities


@cache
def _region_weights(height: int, width: int, person_height: float) -> Floats:
    """The weight (2, height / 2, width / 2) of every other pixel in the person's histogram and in the background's."""
    dy, dx = (np.abs(np.arange(0, side, 2) + 0.5 - side / 2) / person_height for side in (height, width))
    person = np.outer(dy < _INNER[1], np.exp(-((dx / _INNER[0]) ** 2)))
    background = (dy[:, None] > _OUTER[1]) | (dx > _OUTER[0])
    return np.array([person / person.sum(), background / background.sum()], np.float32)


_F = numba.float32
_ZERO, _LAST = np.float32(0), np.float32(_BINS - 1.001)


@kernel((const(_F[:, :, ::1]), const(_F[:, :, ::1]), _F[:, :, ::1]))
def _count(windows: Floats, weights: Floats, histograms: Floats) -> None:
    """Add every other pixel of `windows` (n, h, w), with `weights` (2, h/2, w/2), to `histograms` (2, n, bins)."""
    for index in range(len(windows)):
        for y in range(weights.shape[1]):
            for x in range(weights.shape[2]):
                level = np.uint32(min(max(windows[index, 2 * y, 2 * x] * _LAST + np.float32(0.5), _ZERO), _LAST + 1))
                histograms[0, index, level] += weights[0, y, x]
                histograms[1, index, level] += weights[1, y, x]


@kernel((const(_F[:, :, ::1]), const(_F[:, ::1]), _F[:, :, ::1]))
def _back_project(windows: Floats, tables: Floats, out: Floats) -> None:
    """Interpolate each window's row of `tables` (n, bins) at its pixels (n, h, w), into `out` (n, h, w)."""
    for index in range(len(windows)):
        pixels, table, values = windows[index].ravel(), tables[index], out[index].ravel()
        for at in range(len(pixels)):
            level = min(max(pixels[at] * _LAST, _ZERO), _LAST)
            below = np.uint32(level)
            values[at] = table[below] + (level - np.float32(below)) * (table[below + np.uint32(1)] - table[below])
