"""A collection's pixels or patches as rows. They are sampled or streamed, and never prepared as a whole."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from facetry.core.drift import Registration
from facetry.core.parallel import cores, parallel_map, slices
from facetry.core.samples import Samples
from facetry.core.types import Array, Floats, Indices, Mask, Report, silent, within
from facetry.datasets.items import Item
from facetry.datasets.row_packs import DOWNLOAD_SHARE
from facetry.datasets.view import Collection, Rows
from facetry.errors import InputError
from facetry.features import GridExtractor, Layout, require_bands
from facetry.inputs import as_pixels

# A band this large is read in long runs from a file in any order, and a few of them fit in memory at once.
_BAND_VALUES = 2**21
# Grids that were slow to compute are kept for another pass, up to this size in all.
_KEPT_BYTES = 2**29
# An image that is sampled at all gives at least this many rows, so that few images are decoded for little.
_LEAST_QUOTA = 64
# Where rows are empty, up to this many times an image's quota are tried.
_MOST_DRAWS = 20


@dataclass(frozen=True)
class RowGrid:
    """The rows of one still or frame. `position` is its item's in the collection, and a still's `frame` is -1."""

    item: Item
    position: int
    frame: int
    extractor: GridExtractor
    values: Array
    """As the extractor's `grid` gave them. Those of a cube are a view of its file."""
    image: Array | None = None
    """What the grid was made of, cropped and perhaps shrunk, if it was asked for."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def rows(self, where: slice | tuple[Indices, ...] = slice(None)) -> Floats:
        """All the rows (height, width, d), those of a band, or those (m, d) at (ys, xs). An empty row is all NaN."""
        return self.extractor.convert(self.values[where])

    def bands(self) -> list[slice]:
        """Slices of the height that cover the grid."""
        return slices(self.shape[0], 1 + _BAND_VALUES // (self.shape[1] * self.extractor.layout.width))

    def tags(self) -> dict[str, list[Any]]:
        return self.item.tags(self.frame)


class Grids:
    """The grid of each still and frame, in order. A few are computed at a time, on every core."""

    def __init__(self, data: Collection, layout: Layout, keep: bool = True, images: bool = False) -> None:
        """Without `keep`, there is to be no second pass. With `images`, each grid comes with its own."""
        extractor = layout.extractor
        assert isinstance(extractor, GridExtractor)
        data.suit(layout)
        self.data = data
        self.extractor = extractor
        self._kept: dict[tuple[int, int], RowGrid] = {}
        self._images = images
        self._room = _KEPT_BYTES if keep else 0

    def __iter__(self) -> Iterator[RowGrid]:
        return self.select(None)

    def select(self, numbers: Indices | None) -> Iterator[RowGrid]:
        """The grids with these rising numbers, counted over all the stills and frames. None gives all."""
        self.extractor.prepare(silent)
        tasks = self._tasks(numbers)
        while batch := list(islice(tasks, 2 * cores())):
            for grid in parallel_map(lambda task: task(), batch):
                key = grid.position, grid.frame
                is_slow = self.extractor.is_slow or self.extractor.features.align
                if is_slow and key not in self._kept and self._room > 0:
                    self._kept[key] = grid
                    self._room -= grid.values.nbytes
                yield grid

    def counts(self) -> Indices:
        """How many rows each still and frame has, by the catalogue."""
        each = [math.prod(self.extractor.grid_shape(item.size)) for item in self.data]
        return np.repeat(each, [item.frames for item in self.data])

    def sample(
        self, count: int, seed: int = 0, report: Report = silent, mask: Callable[[RowGrid], Mask | None] | None = None
    ) -> Rows:
        """About `count` random rows, or all if there are fewer. None is empty, or outside its grid's `mask`."""
        self.extractor.prepare(within(report, 0, DOWNLOAD_SHARE))
        rng = np.random.default_rng(seed)
        counts = self.counts()
        images = min(len(counts), 1 + int(count // min(_LEAST_QUOTA, counts.mean())))
        numbers = np.sort(rng.choice(len(counts), images, replace=False))
        quotas = np.ceil(count * counts[numbers] / counts[numbers].sum()).astype(int)
        pieces, places = [], []
        for grid, quota in zip(self.select(numbers), quotas.tolist(), strict=True):
            pieces.append(_draw(grid, quota, mask(grid) if mask else None, rng))
            places.append((grid.position, grid.frame))
            report(DOWNLOAD_SHARE + (1 - DOWNLOAD_SHARE) * len(pieces) / images, f"sampling {self.extractor.unit}")
        owners, frames = np.repeat(places, list(map(len, pieces)), axis=0).T
        if not len(owners):
            raise InputError(f"{self.data.names[0]}: has no pixel with data. Each is masked, missing or constant.")
        return Rows(Samples.of(np.concatenate(pieces)), self.data, owners, frames)

    def _tasks(self, numbers: Indices | None) -> Iterator[Callable[[], RowGrid]]:
        """A still is decoded by its task. A clip's frames must be decoded in turn, so that is done here."""
        start = 0
        for position, item in enumerate(self.data):
            own = None
            if numbers is not None:
                own = set((numbers[slice(*numbers.searchsorted([start, start + item.frames]))] - start).tolist())
                start += item.frames
                if not own:
                    continue
            if not item.is_clip:
                yield partial(self._grid, item, position, -1, None)
                continue
            first, count = (min(own), max(own) + 1 - min(own)) if own else (0, None)
            frames = self.data.frames(item, self.extractor.least_size(item.name, item.size), first)
            for frame, image in enumerate(islice(frames, count), first):
                if own is None or frame in own:
                    yield partial(self._grid, item, position, frame, image)

    def _grid(self, item: Item, position: int, frame: int, image: Array | None) -> RowGrid:
        if kept := self._kept.get((position, frame)):
            return kept
        if bands := self.extractor.layout.bands:
            require_bands(item.name, self.data.bands(item), bands)
        if image is None:
            image = self.data.still(item, self.extractor.least_size(item.name, item.size))
        values = self.extractor.grid(item.name, image, item.size)
        if self.extractor.features.align:
            values = self._registered(values)
        cropped = self.extractor.cropped(item.name, as_pixels(image), item.size) if self._images else None
        return RowGrid(item, position, frame, self.extractor, values, cropped)

    def _registered(self, cube: Array) -> Floats:
        """A copy in which each channel lies where the middle one does."""
        values = self.extractor.convert(cube)
        frames = Samples.of(values.reshape(-1, values.shape[2]).T)
        moved, shifts = Registration.of(frames, (*values.shape[:2], 1))(frames)
        warn_of_unregistered(self.data, shifts)
        return moved.T.reshape(values.shape)


def warn_of_unregistered(data: Collection, shifts: Floats) -> None:
    if count := np.count_nonzero(np.isnan(shifts[:, 0])):
        data.warn(f"{count:,} of {len(shifts):,} frames are too unlike the others to be aligned, and were not moved.")


def _draw(grid: RowGrid, quota: int, mask: Mask | None, rng: np.random.Generator) -> Floats:
    allowed = None if mask is None else np.flatnonzero(mask)
    total = math.prod(grid.shape) if allowed is None else len(allowed)
    drawn = rng.choice(total, min(total, _MOST_DRAWS * quota), replace=False)
    drawn = drawn if allowed is None else allowed[drawn]
    pieces = []
    for part in slices(len(drawn) or 1, quota):
        rows = grid.rows(np.unravel_index(np.sort(drawn[part]), grid.shape))
        pieces.append(rows[~np.isnan(rows).all(axis=1)])
        if 2 * sum(map(len, pieces)) >= quota:
            break
    return np.concatenate(pieces)[:quota]
