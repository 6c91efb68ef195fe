"""From maps of patches to maps of pixels whose borders lie on a photo's own edges."""

import math
from functools import cached_property

import numpy as np
from numba import float32
from PIL import Image
from scipy import ndimage, special

from facetry.core.resampling import stretched
from facetry.core.types import Array, Floats, Mask
from facetry.kernels import const, kernel

# From RGB to luma and chroma. Chroma counts double, as light and shade change it less.
_YCC = np.array([(0.299, 0.587, 0.114), (-0.338, -0.662, 1), (1, -0.838, -0.162)], np.float32)
_COLOURS = 64
_PALETTE_SIDE = 64  # The palette is chosen on a thumbnail of this size.
# A pixel is compared with those this many patches around it, and this many levels from its colour.
_COLOUR_RADIUS = 4
_COLOUR_WIDTH = 10
_COLOUR_PRIOR = 0.02  # The share of a colour that either side is granted, so that none is certain.
# The weights of the patches' score and of the colours' log odds. Colour overrules the patches where they are unsure.
_SCORE_WEIGHT = 8
_COLOUR_WEIGHT = 1.5
_MEAN_FIELD_STEPS = 2
# Smoothing reaches one patch, or across a change of colour of this many levels.
_EDGE_HEIGHT = 25
_FLAT_LEVELS = 8  # Three pixels that differ by less lie on no edge.
_WHOLLY = 0.9  # A thin leg takes more than the rest of a patch.
_SWEEP_SCALES = 1, 0.5  # The second pair of sweeps removes the streaks of the first.


class EdgeGuide:
    """A photo (height, width, 3) of uint8, scaled to `side` pixels for each patch of a `grid` (rows, columns)."""

    def __init__(self, photo: Array, grid: tuple[int, ...], side: int) -> None:
        rows, columns = grid[:2]
        image = Image.fromarray(photo).resize((columns * side, rows * side), Image.Resampling.BILINEAR, reducing_gap=3)
        self.photo = np.asarray(image)
        self._side = side
        self._bins = rows, columns, _COLOURS

        palette = image.resize((_PALETTE_SIDE, _PALETTE_SIDE), Image.Resampling.NEAREST).quantize(_COLOURS)
        colours = np.resize(palette.getpalette() or [], (_COLOURS, 3)).astype(np.float32) @ _YCC.T
        self._similarity = np.exp(-((colours[:, None] - colours) ** 2).sum(axis=2) / (2 * _COLOUR_WIDTH**2))
        patches = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns).repeat(side, 0).repeat(side, 1)
        indices = np.asarray(image.quantize(palette=palette, dither=Image.Dither.NONE))
        self._pixel_bins = patches * _COLOURS + indices

    @property
    def shape(self) -> tuple[int, ...]:
        return self.photo.shape[:2]

    def log_odds(self, score: Floats) -> Floats:
        """That each pixel is the object's, from a `score` (rows, columns) that is 0 off the object and 1 on it.

        As in GrabCut (Rother and others, 2004), each side's colours are learned from the mask so far. They are local
        histograms, and the update is the mean field's of a dense CRF (Krähenbühl and Koltun, 2011).
        """
        prior = _SCORE_WEIGHT * (stretched(score, self.shape) - np.float32(0.5))
        total = self._density(None)
        floor = _COLOUR_PRIOR * total + 1e-3
        odds = prior
        for _ in range(_MEAN_FIELD_STEPS):
            inside = self._density(special.expit(odds).ravel())
            by_colour = np.log((inside + floor) / ((total - inside).clip(0) + floor))
            odds = self.smooth((prior + _COLOUR_WEIGHT * by_colour.take(self._pixel_bins))[..., None])[..., 0]
        return odds

    def smooth(self, maps: Floats) -> Floats:
        """Maps (height, width, k) blurred between the photo's edges and not across them.

        It is the recursive filter of the domain transform (Gastal and Oliveira, 2011).
        """
        maps = np.array(maps, np.float32, order="C")
        for down, across in self._couplings:
            _sweep(maps, down)
            _sweep(maps.swapaxes(0, 1), across.T)
        return maps

    def coverage(self, values: Array) -> Floats:
        """Each patch's mean (rows, columns) of a map (height, width): of a mask, the share that it covers."""
        return np.asarray(Image.fromarray(values.astype(np.float32)).reduce(self._side))

    def backdrop(self) -> Mask:
        """The patches that can be reached from the photo's top or sides without crossing an edge."""
        is_flat = ndimage.morphological_gradient(self.photo, (3, 3, 1)).max(axis=2) < _FLAT_LEVELS
        regions, _ = ndimage.label(is_flat)
        # Many photos have a thin frame. A torso or a stem reaches the bottom.
        rim = np.r_[regions[self._side // 2], regions[:, self._side // 2], regions[:, -self._side // 2]]
        return self.coverage(is_flat & np.isin(regions, rim)) > _WHOLLY

    @cached_property
    def _couplings(self) -> list[list[Floats]]:
        """For each scale, the share of a pixel's value that passes to the one below it, and to the one on its right."""
        colours = self.photo @ _YCC.T
        changes = (np.diff(colours, axis=axis) for axis in (0, 1))
        lengths = [1 / self._side + np.sqrt(np.einsum("yxc,yxc->yx", each, each)) / _EDGE_HEIGHT for each in changes]
        return [[np.exp(-each / scale) for each in lengths] for scale in _SWEEP_SCALES]

    def _density(self, weights: Floats | None) -> Floats:
        """(rows, columns, colours): the weight of the pixels of about each colour around each patch."""
        counts = np.bincount(self._pixel_bins.ravel(), weights, math.prod(self._bins)).astype(np.float32)
        nearby = ndimage.gaussian_filter(counts.reshape(self._bins), _COLOUR_RADIUS, axes=(0, 1), truncate=2.5)
        return np.asarray(nearby @ self._similarity)


@kernel((float32[:, :, :], const(float32[:, :])))
def _sweep(maps: Floats, couplings: Floats) -> None:
    """Down and up `maps` (h, w, k), in place. `couplings` (h − 1, w) link each pixel with the one below it."""
    height, width, depth = maps.shape
    for y in range(height - 1):
        for x in range(width):
            for each in range(depth):
                maps[y + 1, x, each] += couplings[y, x] * (maps[y, x, each] - maps[y + 1, x, each])
    for y in range(height - 2, -1, -1):
        for x in range(width):
            for each in range(depth):
                maps[y, x, each] += couplings[y, x] * (maps[y + 1, x, each] - maps[y, x, each])
