"""How far one small grey image is from being an edited copy of another.

One is taken for a window of the other, or of its mirror image. A coarse search finds the window, Gauss-Newton steps
refine it (Lucas and Kanade, 1981), and the images' gradients are compared there. Gradients ignore brightness, and
are seldom alike in two photos whose light and dark areas are.
"""

from functools import lru_cache

import numba
import numpy as np

from facetry.core.parallel import parallel_map, slices
from facetry.core.types import Array, Floats, Indices
from facetry.kernels import const, kernel, subroutine

SIDE = 32
"""The side of thumbnails that shows enough to find a crop."""
# The coarse search tries windows whose edges lie on this many steps across, down to half of each side.
_STEPS = 10
# It compares windows by their means over this many cells a side.
_CELLS = 6
# A window that correlates less than this is not refined.
_PROMISING = 0.6
_ROUNDS = 6
# A copy that was both cropped and padded, or two crops of one photo, must still share this much of the frame.
_LEAST_OVERLAP = 0.6
_BLOCK = 64
LUMA = np.array([0.299, 0.587, 0.114], np.float32)

_INTERVALS = np.array([(a, b) for a in range(_STEPS) for b in range(a + _STEPS // 2, _STEPS + 1)]) / _STEPS
_WHOLE = _INTERVALS.tolist().index([0, 1])


def mismatches(thumbnails: Array, pairs: Indices) -> Floats:
    """1 − the correlation of gradients at the best window, for `pairs` (m, 2) of uint8 `thumbnails` (n, side, side)."""
    side = thumbnails.shape[1]
    weights = _cell_weights(_INTERVALS, _CELLS, side)
    result = np.empty(len(pairs), np.float32)

    def compare(part: slice) -> None:
        images = thumbnails[pairs[part]].astype(np.float32)
        rows = (images.reshape(-1, side) @ weights.T).reshape(*images.shape[:3], -1)
        _compare(images, weights @ rows, _INTERVALS, _WHOLE, result[part])

    parallel_map(compare, slices(len(pairs), _BLOCK))
    return result


def cell_means(images: Array, zoom: float, cells: int, chosen: Indices | None = None) -> Floats:
    """The central `zoom` of each side of `images` (n, height, width, channels), in grey, on `cells` × `cells`.

    With `chosen`, it is of those images alone.
    """
    count, height, width, channels = images.shape
    chosen = np.arange(count) if chosen is None else chosen
    down, across = _shrinking(height, zoom, cells), _shrinking(width, zoom, cells).T
    dtype = np.uint8 if images.dtype == np.uint8 else np.float32
    flat = np.ascontiguousarray(images, dtype).reshape(count, height * width * channels)
    means = np.empty((len(chosen), cells, cells), np.float32)
    for part in slices(len(chosen), _BLOCK):
        bands = np.zeros((part.stop - part.start, cells, width), np.float32)
        _add_rows(flat, chosen[part], down, bands)
        np.matmul(bands.reshape(-1, width), across, out=means[part].reshape(-1, cells))
    return means


@kernel(
    *(
        (const(pixel[:, ::1]), const(numba.int64[::1]), const(numba.float32[:, ::1]), numba.float32[:, :, ::1])
        for pixel in (numba.uint8, numba.float32)
    )
)
def _add_rows(images: Array, chosen: Indices, weights: Floats, bands: Floats) -> None:
    """`bands` (m, cells, w) += `weights` (cells, h) @ each `chosen` (m,) of the flat `images` in grey (h, w)."""
    width = bands.shape[2]
    grey = np.empty(weights.shape[1] * width, np.float32)
    channels = images.shape[1] // len(grey)
    cells, rows = np.nonzero(weights)
    for place in range(len(chosen)):
        image = images[chosen[place]]
        if channels == 3:
            for i in range(len(grey)):
                grey[i] = LUMA[0] * image[3 * i] + LUMA[1] * image[3 * i + 1] + LUMA[2] * image[3 * i + 2]
        elif channels == 1:
            for i in range(len(grey)):
                grey[i] = image[i]
        else:
            for i in range(len(grey)):
                grey[i] = image[channels * i : channels * (i + 1)].mean()
        for entry in range(len(cells)):
            weight = weights[cells[entry], rows[entry]]
            source, target = grey[rows[entry] * width :], bands[place, cells[entry]]
            for column in range(width):
                target[column] += weight * source[column]


@lru_cache(16)
def _shrinking(side: int, zoom: float, cells: int) -> Floats:
    return _cell_weights(np.array([[1 - zoom, 1 + zoom]]) / 2, cells, side)


def _cell_weights(intervals: Floats, cells: int, side: int) -> Floats:
    """Each pixel's share (intervals · cells, side) of each cell of each interval."""
    edges = np.linspace(intervals[:, 0], intervals[:, 1], cells + 1, axis=1) * side
    covered = np.diff((edges[..., None] - np.arange(side)).clip(0, 1), axis=1).reshape(-1, side)
    return np.asarray(covered / covered.sum(axis=1, keepdims=True), np.float32)


@subroutine
def _best_window(cells: Floats, wanted: Floats) -> tuple[float, int, int]:
    """The correlation and the intervals, down and across, of the window in `cells` that is most like `wanted`."""
    wanted = wanted - wanted.mean()
    wanted /= np.sqrt((wanted**2).sum()) + 1e-6
    best = -1.0, 0, 0
    for down in range(len(cells) // _CELLS):
        for across in range(len(cells) // _CELLS):
            product = total = square = 0.0
            for row in range(_CELLS):
                for column in range(_CELLS):
                    value = np.float64(cells[down * _CELLS + row, across * _CELLS + column])
                    product += value * wanted[row, column]
                    total += value
                    square += value * value
            correlation = product / np.sqrt(max(square - total * total / _CELLS**2, 1.0))
            if correlation > best[0]:
                best = correlation, down, across
    return best


@subroutine
def _sampled(image: Floats, window: Floats) -> Floats:
    """The `window` (top, bottom, left, right) of `image`, at its size. It is NaN outside the image."""
    side = len(image)
    result = np.full((side, side), np.nan)
    for row in range(side):
        y = window[0] * side + (row + 0.5) * (window[1] - window[0]) - 0.5
        for column in range(side):
            x = window[2] * side + (column + 0.5) * (window[3] - window[2]) - 0.5
            if -0.5 <= y <= side - 0.5 and -0.5 <= x <= side - 0.5:
                top, left = min(max(int(y), 0), side - 2), min(max(int(x), 0), side - 2)
                upper = image[top, left] + (x - left) * (image[top, left + 1] - image[top, left])
                lower = image[top + 1, left] + (x - left) * (image[top + 1, left + 1] - image[top + 1, left])
                result[row, column] = upper + (y - top) * (lower - upper)
    return result


@subroutine
def _step(seen: Floats, copy: Floats) -> tuple[float, Floats]:
    """The mismatch of a sampled window with `copy`, and how far to move its four edges, as shares of the window."""
    side = len(copy)
    normal, moments, terms = np.eye(6) * 1e-3, np.zeros(6), np.ones(6)
    product = first = second = 1e-6
    count = 0
    for row in range(1, side - 1):
        for column in range(1, side - 1):
            down = seen[row + 1, column] - seen[row - 1, column]
            across = seen[row, column + 1] - seen[row, column - 1]
            if np.isnan(down + across):
                continue
            count += 1
            copy_down = copy[row + 1, column] - copy[row - 1, column]
            copy_across = copy[row, column + 1] - copy[row, column - 1]
            product += down * copy_down + across * copy_across
            first += down**2 + across**2
            second += copy_down**2 + copy_across**2
            # copy ≈ gain · (seen + its change as each edge moves) + offset
            y, x = (row + 0.5) / side, (column + 0.5) / side
            terms[0], terms[1] = down * (1 - y), down * y
            terms[2], terms[3] = across * (1 - x), across * x
            terms[4] = seen[row, column]
            for one in range(6):
                moments[one] += terms[one] * copy[row, column]
                for other in range(6):
                    normal[one, other] += terms[one] * terms[other]
    if count < _LEAST_OVERLAP * (side - 2) ** 2 or min(first, second) < count:
        return 1.0, np.zeros(4)
    solution = np.linalg.solve(normal, moments)
    return 1 - product / np.sqrt(first * second), solution[:4] * 2 / side / max(solution[4], 0.1)


@kernel(
    (
        const(numba.float32[:, :, :, ::1]),
        const(numba.float32[:, :, :, ::1]),
        const(numba.float64[:, ::1]),
        numba.int64,
        numba.float32[::1],
    )
)
def _compare(images: Floats, cells: Floats, intervals: Floats, whole: int, result: Floats) -> None:
    """`images` (m, 2, side, side), and their means `cells` (m, 2, intervals · cells, intervals · cells)."""
    frame = slice(whole * _CELLS, (whole + 1) * _CELLS)
    for pair in range(len(images)):
        result[pair] = 1
        for original in range(2):
            for direction in (1, -1):
                copy = images[pair, 1 - original, :, ::direction]
                wanted = cells[pair, 1 - original, frame, frame][:, ::direction]
                correlation, down, across = _best_window(cells[pair, original], wanted)
                window = np.concatenate((intervals[down], intervals[across]))
                for _ in range(_ROUNDS if correlation > _PROMISING else 0):
                    mismatch, move = _step(_sampled(images[pair, original], window), copy)
                    result[pair] = min(result[pair], max(mismatch, 0))
                    window[:2] += move[:2] * (window[1] - window[0])
                    window[2:] += move[2:] * (window[3] - window[2])
