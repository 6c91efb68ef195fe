"""The sliding-window scan: separable correlation of templates with an image, at every scale and aspect ratio.

A level is the image at one scale and one aspect ratio. Levels lie on a fixed lattice, so that all templates share their
channels, and large ones are cut into tiles, so that memory does not grow with the image.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from facetry.core.detection.boxes import Size
from facetry.core.detection.gradients.correlation import TemplateBank, correlate
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.template import Template
from facetry.core.detection.window import Channels, Window
from facetry.core.parallel import parallel_map
from facetry.core.types import Floats, Indices

# The second stage makes up for so coarse a lattice, by moving each box onto its object.
SCALES_PER_OCTAVE = 4
# Aspect ratios a factor of √2 apart: a template still responds halfway between two.
STRETCHES_PER_OCTAVE = 2
# The share of a box's side that may lie outside the image.
OVERHANG = 0.3
# A tile of this many cells a side stays in a core's cache.
TILE_CELLS = 200
# A tile reports only its best peaks, which are more than the objects that fit in it.
TILE_PEAKS = 1000
# In an image of fewer pixels, kernels end so soon that threads only fight over the GIL.
THREADED_PIXELS = 128 * 128

Cache = Callable[[Hashable, Callable[[], Floats]], Floats]
"""Gives what it keeps under a key, or else what the function computes."""


class Level(NamedTuple):
    """A cell covers 2^(scale / 4) pixels a side, and is 2^(stretch / 2) times as wide as it is high."""

    scale: int
    stretch: int

    @property
    def cell(self) -> tuple[float, float]:
        """Its width and height, in the image's pixels."""
        side = 2 ** (self.scale / SCALES_PER_OCTAVE)
        skew = 2 ** (self.stretch / STRETCHES_PER_OCTAVE / 2)
        return side * skew, side / skew


@lru_cache(1024)
def levels(window: Window, size: Size, stretches: tuple[int, ...], min_size: float) -> tuple[Level, ...]:
    """The levels at which the square root of a box's area is `min_size` or more, and the box fits the image."""
    columns, rows = window.inner
    found = []
    for stretch in stretches:
        width, height = Level(0, stretch).cell
        smallest_cell = min_size / math.sqrt(columns * rows)
        largest_cell = min(size[0] / (columns * width), size[1] / (rows * height)) * (1 + OVERHANG)
        first, last = (math.log2(side) * SCALES_PER_OCTAVE for side in (smallest_cell, largest_cell))
        found += [Level(scale, stretch) for scale in range(math.ceil(first), round(last) + 1)]
    return tuple(found)


@dataclass(frozen=True)
class Search:
    """A template to look for at some levels. Peaks below `floor` are of no interest."""

    window: Window
    template: Template
    levels: tuple[Level, ...]
    floor: float = -math.inf


@dataclass(frozen=True)
class _Tile:
    """A part of a level, in cells. Tiles are equal if their cells are."""

    level: Level
    left: int
    top: int
    columns: int
    rows: int
    searches: Indices = field(compare=False)
    """The indices of the searches that scan it."""

    @cached_property
    def place(self) -> tuple[float, float, float, float]:
        """Its left and top in cells, and a cell's width and height in the image's pixels."""
        return self.left, self.top, *self.level.cell

    def cells(self, pyramid: Pyramid, channels: Channels) -> Floats:
        left, top, width, height = self.place
        region = np.array([[left * width, top * height, self.columns * width, self.rows * height]])
        return np.asarray(channels(pyramid, region, self.rows, self.columns)[0])


def scan(
    pyramid: Pyramid, searches: Sequence[Search], cache: Cache = lambda _, compute: compute()
) -> list[tuple[Floats, Floats]]:
    """For each search, the boxes (n, 4) and responses (n) of its local maxima. All must use the same channels.

    With a `cache` for this image, a second scan is spared the channels, which are most of the work.
    """
    if not searches:
        return []
    bank = TemplateBank.of([search.template for search in searches])
    floors = np.array([search.floor for search in searches], np.float32)

    def peaks(tile: _Tile) -> list[Floats]:
        cells = cache(tile, partial(tile.cells, pyramid, searches[0].window.channels))
        return bank.peaks(cells, tile.searches, floors)

    tiles = _tiles(pyramid.size, *((search.window, search.levels) for search in searches))
    found = [*map(peaks, tiles)] if math.prod(pyramid.size) < THREADED_PIXELS else parallel_map(peaks, tiles)
    gathered: list[list[tuple[_Tile, Floats]]] = [[] for _ in searches]
    for tile, by_search in zip(tiles, found, strict=True):
        for index, own in zip(tile.searches.tolist(), by_search, strict=True):
            if len(own):
                gathered[index].append((tile, _best(own)))
    return [_boxed(search.window, own) for search, own in zip(searches, gathered, strict=True)]


def _best(peaks: Floats) -> Floats:
    return peaks[np.argpartition(-peaks[:, 2], TILE_PEAKS)[:TILE_PEAKS]] if len(peaks) > TILE_PEAKS else peaks


def _boxed(window: Window, found: Sequence[tuple[_Tile, Floats]]) -> tuple[Floats, Floats]:
    """The boxes and responses of these tiles' peaks."""
    if not found:
        return np.empty((0, 4)), np.empty(0)
    peaks = np.concatenate([own for _, own in found])
    places = np.repeat([tile.place for tile, _ in found], [len(own) for _, own in found], axis=0)
    corners, cells = places[:, :2], places[:, 2:]
    boxes = np.concatenate([(corners + peaks[:, :2] + window.margin) * cells, cells * window.inner], axis=1)
    return boxes, peaks[:, 2]


def response_map(pyramid: Pyramid, search: Search, height: int, width: int) -> Floats:
    """The best response at any level of the window centred on each point of a (height, width) grid over the image."""
    best = np.full((height, width), -np.inf, np.float32)
    for tile in _tiles(pyramid.size, (search.window, search.levels)):
        responses = correlate(tile.cells(pyramid, search.window.channels), search.template)
        first_centre = np.add(tile.place[:2], (search.window.columns / 2, search.window.rows / 2))
        places = []  # For rows and then columns: the grid's points that the tile covers,
        picks = []  # and the nearest response to each.
        for axis, count in ((1, height), (0, width)):
            points = (np.arange(count) + 0.5) * pyramid.size[axis] / count
            nearest = np.rint(points / tile.level.cell[axis] - first_centre[axis]).astype(int)
            inside = np.flatnonzero((nearest >= 0) & (nearest < responses.shape[1 - axis]))
            places.append(slice(inside[0], inside[-1] + 1) if len(inside) else slice(0))
            picks.append(nearest[inside])
        covered = best[places[0], places[1]]
        np.maximum(covered, responses[picks[0]][:, picks[1]], out=covered)
    return best


@lru_cache(32)
def _tiles(size: Size, *searches: tuple[Window, Sequence[Level]]) -> Sequence[_Tile]:
    """The tiles of every level that is searched. Largest first, so that the threads end together."""
    searches_at = defaultdict(list)
    extents = []
    tiles = []
    for index, (window, wanted) in enumerate(searches):
        pads = (window.margin + math.ceil(OVERHANG * side) for side in window.inner)
        extents.append((window.columns, window.rows, *pads))
        for level in wanted:
            searches_at[level].append(index)
    for level, indices in searches_at.items():
        columns, rows, pad_x, pad_y = map(max, zip(*(extents[index] for index in indices), strict=True))
        width, height = level.cell
        tiles += [
            _Tile(level, left, top, wide, high, np.array(indices, np.int64))
            for top, high in _spans(size[1] / height, pad_y, rows)
            for left, wide in _spans(size[0] / width, pad_x, columns)
        ]
    return sorted(tiles, key=lambda tile: -tile.rows * tile.columns)


def _spans(cells: float, pad: int, window: int) -> list[tuple[int, int]]:
    """Starts and lengths that cover a padded side, overlapping so that each window has its neighbours in one."""
    shared = window + 1
    places = max(math.ceil(cells) + 2 * pad - shared, 1)
    stride = math.ceil(places / math.ceil(places / TILE_CELLS))
    return [(start - pad, min(stride, places - start) + shared) for start in range(0, places, stride)]
