"""The first stage: templates of one patch, whose responses are maps of where objects are, and the proposals in those.

As in FCOS (Tian and others, 2019), each patch predicts whether it is in a box, how near to its centre, and the box.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numba
import numpy as np
from scipy import ndimage

from facetry.core.detection.boxes import as_boxes, box_area, centred_boxes, clip_boxes, nms
from facetry.core.detection.neural.tokens import BLOCKS, CHANNELS, PatchImage
from facetry.core.detection.neural.views import View
from facetry.core.detection.regression import unit_rows
from facetry.core.detection.ridge import RegressionRows, predict, ridge_by_fold
from facetry.core.network import WIDTH
from facetry.core.parallel import parallel_map, slices
from facetry.core.stored import Stored
from facetry.core.types import Array, Floats, Indices
from facetry.kernels import const, kernel

# A token knows what lies where within its patch, so it predicts so many cells a side.
CELLS = 2
# λ for the maps of boxes and centres, for a patch's box, and for the mask. The fewer or noisier the targets, the more.
DENSE_RIDGE = 0.03
BOX_RIDGE = 0.1
MASK_RIDGE = 0.3
# Background away from objects is sampled at this many times the objects' share of all patches, and no less than so.
BACKGROUND_FACTOR = 1.5
MIN_BACKGROUND = 0.15
# The mask is learned from this share of those patches, each compared with so many in boxes and so many outside.
MASK_SHARE = 0.35
BOX_REFERENCES = 1000
BACKGROUND_REFERENCES = 1500
# A patch proposes its box if its two maps add up to this, or to this share of the image's best.
PROPOSAL_FLOOR = 0.25
PROPOSAL_SHARE = 0.7
# Of proposals that overlap more, one is kept: first for those of patches, then for blobs.
PATCH_NMS_IOU = 0.55
BLOB_NMS_IOU = 0.8
# Each kind gives at most one proposal for so many patches.
PATCHES_PER_PROPOSAL = 10
# Blobs are the connected cells above these levels of a map, with a box of at least so many cells.
BLOB_LEVELS = {"inside": (0.3, 0.5, 0.7), "centre": (0.2, 0.35), "mask": (0.3, 0.5)}
MIN_BLOB_CELLS = 8
# The channels' weights in a window, which even out how much they vary: inside, centre, mask, offsets, sizes, image.
_GAINS = np.array([1, 1.5, 1.5, 1, 1, 0.7, 0.7, 0.5], np.float32)
MAP_CHANNELS = len(_GAINS)
_DENSE = 2 * CELLS**2
_SLAB_PATCHES = 4096


@dataclass(frozen=True)
class ObjectMaps:
    """Each is (rows, columns) of cells."""

    inside: Floats
    """Whether a cell is in a box."""
    centre: Floats
    mask: Floats
    """Whether it is on the object itself."""
    geometry: Floats
    """(rows, columns, 4) of patches: where each lies in its box, from −1 to 1, and the log of the box's sides."""

    def proposals(self) -> Floats:
        rows, columns, _ = self.geometry.shape
        limit = math.ceil(rows * columns / PATCHES_PER_PROPOSAL)
        strength = (self.inside + self.centre).reshape(rows, CELLS, columns, CELLS).mean(axis=(1, 3))
        down, across = np.nonzero(strength >= min(PROPOSAL_FLOOR, PROPOSAL_SHARE * strength.max()))
        geometry = self.geometry[down, across]
        sides = np.exp(geometry[:, 2:].clip(-1, math.log(max(rows, columns))))
        centres = np.column_stack([across, down]) + 0.5 - geometry[:, :2].clip(-1, 1) * sides / 2
        boxes = clip_boxes(centred_boxes(centres, sides), (columns, rows))
        blobs = np.concatenate(
            [_blobs(getattr(self, name) > each) for name, levels in BLOB_LEVELS.items() for each in levels]
        )
        return np.concatenate(
            [
                boxes[nms(boxes, strength[down, across], PATCH_NMS_IOU, limit)],
                blobs[nms(blobs, box_area(blobs), BLOB_NMS_IOU, limit)],
            ]
        )

    def windows(self, regions: Floats, side: int) -> Floats:
        """The mean of each channel in each cell of a square grid over each region: (n, side, side, MAP_CHANNELS).

        All are 0 outside the image. Boxes' sizes are relative to the region's, so that a window is free of scale.
        """
        inside = self.inside.clip(0, 1)[..., None]
        channels = np.dstack([inside, self.centre, self.mask, _cells(self.geometry) * inside, np.ones_like(inside)])
        integral = np.pad(channels, ((1, 0), (1, 0), (0, 0))).cumsum(axis=0, dtype=np.float64).cumsum(axis=1)
        windows = _area_means(integral, regions * CELLS, side)
        windows[..., 5:7] -= windows[..., :1] * np.log(regions[:, None, None, 2:])
        return windows * _GAINS


@dataclass(frozen=True)
class MapRegressor:
    weights: Annotated[Floats, Stored(np.float32, CHANNELS + 1, _DENSE + 5)]
    """From a token to its cells of the maps `inside` and `centre`, then `mask`, then `geometry`."""
    label_weights: Annotated[Floats, Stored(np.float32, CHANNELS + 1, None)]
    """From a token to whether it is in a box of each label."""

    @classmethod
    def fit(cls, views: Sequence[View], label_count: int, rng: np.random.Generator) -> list[Self]:
        """One for each fold, fitted without it, and last one fitted on all."""
        targets = [_targets(view, label_count) for view in views]
        folds = [view.fold for view in views]
        share = max(BACKGROUND_FACTOR * np.mean([np.mean(each.centrality > 0) for each in targets]), MIN_BACKGROUND)
        near = (ndimage.binary_dilation(each.centrality > 0).ravel() for each in targets)
        sampled = [np.flatnonzero(each | (rng.random(len(each)) < share)) for each in near]
        masks = _mask_rows(views, targets, sampled, rng)

        def dense_rows(at: int) -> RegressionRows:
            return RegressionRows(views[at].image.rows[sampled[at]], targets[at].dense[sampled[at]])

        def box_rows(at: int) -> RegressionRows:
            own = targets[at].centrality > 0
            geometry = targets[at].geometry[own]
            # Small boxes have few patches, which count for more.
            return RegressionRows(
                views[at].image.tokens[own],
                geometry,
                targets[at].centrality[own] / np.exp(geometry[:, 2:].mean(axis=1)),
            )

        fits = zip(
            ridge_by_fold(dense_rows, folds, DENSE_RIDGE, len(BLOCKS)),
            ridge_by_fold(masks.__getitem__, folds, MASK_RIDGE, len(BLOCKS)),
            ridge_by_fold(box_rows, folds, BOX_RIDGE, len(BLOCKS)),
            strict=True,
        )
        return [cls(np.hstack([dense[:, :_DENSE], mask, box]), dense[:, _DENSE:].copy()) for dense, mask, box in fits]

    def __call__(self, image: PatchImage) -> ObjectMaps:
        rows, columns = image.grid
        outputs = _responses(image, self.weights)
        dense = outputs[..., :_DENSE].reshape(rows, columns, 2, CELLS, CELLS).transpose(2, 0, 3, 1, 4)
        inside, centre = dense.reshape(2, rows * CELLS, columns * CELLS).clip(0)
        return ObjectMaps(inside, centre, _cells(outputs[..., _DENSE].clip(0, 1)), outputs[..., _DENSE + 1 :])

    def label_maps(self, image: PatchImage) -> Floats:
        """(rows, columns, labels), from about 0 to 1."""
        return _responses(image, self.label_weights)


class _Targets(NamedTuple):
    dense: Floats
    """For each patch, its cells of the maps `inside` and `centre`, and how much of it each label's boxes cover."""
    geometry: Floats
    centrality: Floats
    """(rows, columns): how well each patch stands for the box that `geometry` describes. It is 0 outside all boxes."""


def _targets(view: View, label_count: int) -> _Targets:
    rows, columns = view.image.grid
    cells = np.zeros((2, rows * CELLS, columns * CELLS), np.float32)
    labels = np.zeros((rows, columns, label_count), np.float32)
    geometry = np.zeros((rows, columns, 4), np.float32)
    centrality = np.zeros((rows, columns), np.float32)
    for (x, y, width, height), label in zip(view.objects.boxes, view.objects.labels, strict=True):
        (cover_y, down), (cover_x, across) = _span(y, height, rows, CELLS), _span(x, width, columns, CELLS)
        np.maximum(cells[0], np.outer(cover_y, cover_x), out=cells[0])
        np.maximum(cells[1], np.outer((1 - down**2).clip(0), (1 - across**2).clip(0)) ** 2, out=cells[1])
        (cover_y, down), (cover_x, across) = _span(y, height, rows, 1), _span(x, width, columns, 1)
        labels[..., label] = np.maximum(labels[..., label], np.outer(cover_y, cover_x))
        own = np.outer(cover_y / (1 + (2 * down) ** 2), cover_x / (1 + (2 * across) ** 2))
        nearest = np.nonzero(own > centrality)
        centrality[nearest] = own[nearest]
        geometry[nearest] = np.column_stack(
            np.broadcast_arrays(across[nearest[1]], down[nearest[0]], *np.log([width, height]))
        )
    by_patch = cells.reshape(2, rows, CELLS, columns, CELLS).transpose(1, 3, 0, 2, 4).reshape(rows, columns, _DENSE)
    return _Targets(np.dstack([by_patch, labels]).reshape(rows * columns, -1), geometry, centrality)


def _span(start: float, length: float, patches: int, cells: int) -> tuple[Floats, Floats]:
    """Along one axis: how much of each cell a box covers, and where the cell lies in it, from −1 to 1."""
    edges = np.arange(patches * cells + 1) / cells
    return np.diff(edges.clip(start, start + length)) * cells, (edges[:-1] + edges[1:] - 2 * start) / length - 1


def _mask_rows(
    views: Sequence[View], targets: Sequence[_Targets], sampled: Sequence[Indices], rng: np.random.Generator
) -> list[RegressionRows]:
    """A patch in a box is on the object if it is more like one in another fold's boxes than like any background."""
    chosen = [each[rng.random(len(each)) < MASK_SHARE] for each in sampled]
    tokens = [view.image.rows[rows] for view, rows in zip(views, chosen, strict=True)]
    boxed = [each.centrality.ravel()[rows] > 0 for each, rows in zip(targets, chosen, strict=True)]
    folds = np.repeat([view.fold for view in views], [len(each) for each in chosen])
    last_block = np.concatenate([each[:, -WIDTH:] for each in tokens])
    mean = last_block.mean(axis=0, dtype=np.float32)
    in_boxes = rng.permutation(np.flatnonzero(np.concatenate(boxed)))[:BOX_REFERENCES]
    outside = rng.permutation(np.flatnonzero(~np.concatenate(boxed)))[:BACKGROUND_REFERENCES]
    objects, background = unit_rows(last_block[in_boxes] - mean), unit_rows(last_block[outside] - mean)

    def rows(at: int) -> RegressionRows:
        asked = unit_rows(tokens[at][boxed[at], -WIDTH:] - mean)
        similarity = (asked @ objects.T)[:, folds[in_boxes] != views[at].fold].max(axis=1, initial=-1)
        on_object = np.zeros((len(tokens[at]), 1), np.float32)
        on_object[boxed[at], 0] = similarity > (asked @ background.T).max(axis=1, initial=-1)
        return RegressionRows(tokens[at], on_object)

    return parallel_map(rows, range(len(views)))


def _responses(image: PatchImage, weights: Floats) -> Floats:
    slabs = [predict(image.rows[slab], weights) for slab in slices(len(image.rows), _SLAB_PATCHES)]
    return np.concatenate(slabs).reshape(*image.grid, -1)


def _cells(by_patch: Floats) -> Floats:
    return by_patch.repeat(CELLS, axis=0).repeat(CELLS, axis=1)


def _blobs(cells: Array) -> Floats:
    found = ndimage.find_objects(ndimage.label(cells)[0])
    boxes = as_boxes(
        [[across.start, down.start, across.stop - across.start, down.stop - down.start] for down, across in found]
    )
    return boxes[box_area(boxes) >= MIN_BLOB_CELLS] / CELLS


@kernel((const(numba.float64[:, :, ::1]), const(numba.float64[:, :]), numba.int64))
def _area_means(integral: Floats, regions: Floats, side: int) -> Floats:
    """Exact means (n, side, side, channels) over a grid on each region, from an integral image that is interpolated."""
    height, width, channels = integral.shape
    means = np.empty((len(regions), side, side, channels), np.float32)
    corners = np.empty((side + 1, side + 1, channels))
    for at in range(len(regions)):
        for row in range(side + 1):
            y = min(max(regions[at, 1] + regions[at, 3] * row / side, 0), height - 1)
            top = max(min(int(y), height - 2), 0)
            for column in range(side + 1):
                x = min(max(regions[at, 0] + regions[at, 2] * column / side, 0), width - 1)
                left = max(min(int(x), width - 2), 0)
                for k in range(channels):
                    upper = integral[top, left, k] * (left + 1 - x) + integral[top, left + 1, k] * (x - left)
                    lower = integral[top + 1, left, k] * (left + 1 - x) + integral[top + 1, left + 1, k] * (x - left)
                    corners[row, column, k] = upper + (lower - upper) * (y - top)
        sums = corners[1:, 1:] - corners[:-1, 1:] - corners[1:, :-1] + corners[:-1, :-1]
        means[at] = sums * (side * side / (regions[at, 2] * regions[at, 3]))
    return means
