"""What a model keeps of every row of its dataset, in any split, to tell which are duplicates."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Self, get_args

import numpy as np

from facetry.core.curation.duplicates import (
    Groups,
    Links,
    find_duplicates,
    linked_photos,
    linked_rows,
    linked_thumbnails,
)
from facetry.core.curation.registration import SIDE, cell_means
from facetry.core.curation.search import neighbour_graph, standardized
from facetry.core.parallel import batches, parallel_map
from facetry.core.samples import MIN_BLOCK_ROWS, Samples
from facetry.core.sparse_rows import Block
from facetry.core.statistics import Moments
from facetry.core.stored import Stored
from facetry.core.types import Array, Floats, Indices
from facetry.inputs import Split
from facetry.kinds.items import ItemIndex

# Signatures shrink to their least size as the items grow in number, to stay within this many bytes.
_SIGNATURE_BYTES = 2**21
_LEAST_SIDE = 8
# Random directions. The least keep a row's distances to within about a quarter, and the most to within a fifth.
_DIRECTIONS = (8, 16)

SPLITS = (*get_args(Split), None)


@dataclass(frozen=True)
class DatasetRows:
    """All the rows of the dataset. `items` is None where they are the training rows, and `fitted` finds those."""

    splits: Annotated[Indices, Stored(np.uint8, "rows", high=len(SPLITS) - 1)]
    fitted: Annotated[Indices, Stored(np.int32, None, low=0, high="rows")] | None
    items: ItemIndex | None
    signatures: Annotated[Array, Stored(np.number, "rows", None, None)] | None
    """For images, uint8 grey thumbnails (n, side, side). For other rows, random projections (n, 1, directions)."""

    @property
    def rows(self) -> int:
        return len(self.splits)

    def check(self) -> None:
        if (self.items is None) != (self.fitted is None):
            raise ValueError("it lacks the places of its training rows")
        if self.signatures is not None and self.signatures.shape[1] not in (1, self.signatures.shape[2]):
            raise ValueError("its thumbnails are not square")

    def without_pictures(self) -> Self:
        return replace(self, items=self.items and self.items.without_names(), signatures=None)

    def training_points(self) -> Floats | None:
        """A few numbers for each training row, which are close for rows that are alike."""
        if self.signatures is None:
            return None
        own = self.signatures if self.fitted is None else self.signatures[self.fitted]
        coarse = cell_means(own[..., None], 1, _LEAST_SIDE) if _are_thumbnails(own) else own
        return np.asarray(coarse.reshape(len(own), -1))


def thumbnails_of(photos: Samples, shape: tuple[int, ...], side: int | None = None) -> Array:
    """Of the rows of images of this shape. Values other than bytes are stretched over each thumbnail's own range."""
    side = side or max(min(math.isqrt(_SIGNATURE_BYTES // len(photos)), SIDE, *shape[:2]), _LEAST_SIDE)

    def shrink(rows: slice) -> Array:
        if photos.holds_bytes:
            stored, places = photos.stored_bytes(rows)
            return (cell_means(stored.reshape(-1, *shape), 1, side, places) + 0.5).astype(np.uint8)
        small = cell_means(np.nan_to_num(photos.take(rows), copy=False).reshape(-1, *shape), 1, side)
        small -= small.min(axis=(1, 2), keepdims=True)
        small /= small.max(axis=(1, 2), keepdims=True).clip(1e-30)
        return np.asarray(small * 255 + 0.5).astype(np.uint8)

    return np.concatenate(parallel_map(shrink, batches(len(photos), MIN_BLOCK_ROWS, 4 * photos.blocks()[0].stop)))


def projections_of(samples: Samples, moments: Moments) -> Floats:
    """A missing value counts as its column's mean."""
    width = samples.shape[1]
    count = int(np.clip(_SIGNATURE_BYTES // (4 * len(samples)), *_DIRECTIONS))
    random = np.random.default_rng(0).standard_normal((width, count), np.float32)
    directions = random if width > count else np.eye(width, dtype=np.float32)
    scale = 1 / (moments.deviation or 1)
    if samples.is_sparse and not moments.incomplete:  # Its mean is too small to cost float32 any digits.
        products = samples.standardized(scale=scale).map_products(lambda _, block: block @ directions)
        return (np.concatenate(products) - (scale * moments.mean).astype(np.float32) @ directions)[:, None]
    centred = samples.standardized(moments.mean, scale)

    projections = np.empty((len(samples), directions.shape[1]), np.float32)

    def project(rows: slice, block: Block) -> None:
        projections[rows] = projected = block @ directions
        for row in np.flatnonzero(~np.isfinite(projected @ np.ones(projected.shape[1], np.float32)))[:, None]:
            projections[rows][row] = np.nan_to_num(block[row], posinf=0, neginf=0) @ directions

    centred.map_products(project)
    return projections[:, None]


def duplicate_groups(fingerprints: Indices, signatures: Array, neural: Floats | None = None) -> Groups:
    """`neural` unit vectors are the best guide to candidates, where there are any."""

    def link(rows: Indices) -> Links:
        if not _are_thumbnails(signatures):
            return linked_rows(neighbour_graph(standardized(signatures[rows, 0])))
        return linked_thumbnails(signatures[rows]) if neural is None else linked_photos(signatures[rows], neural[rows])

    return find_duplicates(fingerprints, link)


def _are_thumbnails(signatures: Array) -> bool:
    return bool(signatures.shape[1] > 1)
