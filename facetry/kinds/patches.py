"""An image's patches as the kinds that compare them by distance take them."""

import numpy as np

from facetry.core.types import Floats, Indices
from facetry.datasets import Collection, Grids, Item, RowGrid
from facetry.errors import InputError
from facetry.features import Layout

# Parts need a finer grid than a factorization's default: about 392×392 pixels for the network.
FINE_PATCHES = 28 * 28
# A fit reads this many images even where they have more patches than it would like.
ENOUGH_IMAGES = 16


def images_to_read(counts: Indices, most_patches: int) -> Indices:
    """The numbers of evenly spaced images with about `most_patches` in all, of those with these `counts` of them."""
    return evenly_spaced(len(counts), max(int(most_patches / counts.mean()), ENOUGH_IMAGES))


def patch_bytes(data: Collection, layout: Layout, most_patches: int) -> int:
    """Of one float32 copy of the patches of `images_to_read`."""
    counts = Grids(data, layout).counts()
    return int(4 * patch_depth(layout) * min(counts.sum(), max(most_patches, ENOUGH_IMAGES * counts.max())))


def evenly_spaced(length: int, most: int) -> Indices:
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)


def patch_depth(layout: Layout) -> int:
    """The length of a patch's vector, in which the network's blocks are averaged."""
    assert layout.features is not None
    return layout.width // len(layout.features.blocks or [0])


def patches_of(grid: RowGrid) -> Floats:
    """(rows, columns, depth). The network's are the mean of its blocks, at unit length."""
    patches, layout = grid.rows(), grid.extractor.layout
    if not np.isfinite(patches).all():
        raise InputError(f"{grid.item.name}: has missing values, which this model cannot take. Fill them in.")
    if not layout.weights:
        return patches
    patches = patches.reshape(*grid.shape, -1, patch_depth(layout)).sum(axis=2)
    return np.asarray(patches / np.linalg.norm(patches, axis=2, keepdims=True))


def seen_box(layout: Layout, item: Item) -> tuple[int, int, int, int]:
    """The part of an image that a model sees."""
    assert layout.features is not None
    return layout.features.crop or (0, 0, *item.size)
