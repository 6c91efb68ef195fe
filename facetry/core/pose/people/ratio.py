"""The paper's locator: a sliding window holds a person if the pose basis explains more of it than the background's."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from facetry.core.detection.boxes import as_boxes, nms
from facetry.core.detection.gradients.class_detector import NmsThresholds
from facetry.core.detection.gradients.scan import SCALES_PER_OCTAVE
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.scene import Scene
from facetry.core.hals import hals
from facetry.core.parallel import slices
from facetry.core.pose.bases import Bases
from facetry.core.pose.people.locator import UNCALIBRATED, LocatorCalibration
from facetry.core.pose.window import (
    HOG,
    HOG_LENGTH,
    HOG_SHAPE,
    MIN_BOX_HEIGHT,
    PERSON_HEIGHT,
    WINDOW_HEIGHT,
    WINDOW_WIDTH,
    anchors_at,
)
from facetry.core.types import Floats

_BAND_WINDOWS = 2000  # Windows that are encoded at once.
_SWEEPS = 12  # Of coordinate descent, for each window.
_BORDER = 0.4  # In person heights. Nearer the image's edge, a thing and its reflection look like a figure.


@dataclass(frozen=True)
class RatioLocator:
    """A window's margin is the logarithm of `Bases.ratios`."""

    bases: Bases
    median_height: float
    """Of the people in training. By default it searches from here upward, as the ratio favours too small windows."""
    calibration: LocatorCalibration = UNCALIBRATED

    @classmethod
    def fit(cls, bases: Bases, scenes: Sequence[Scene], rng: np.random.Generator) -> Self:
        """Only scenes with people calibrate it."""
        scenes = [scene for scene in scenes if len(scene.boxes)]
        height = float(np.median(np.concatenate([scene.boxes[:, 3] for scene in scenes])))
        search = cls(bases, height)._search
        return cls(
            bases, height, LocatorCalibration.fit(lambda image, limit, _: search(image, limit, height), scenes, rng)
        )

    def find(
        self, pyramid: Pyramid, threshold: float, limit: int, min_height: float | None = None
    ) -> tuple[Floats, Floats]:
        return self.calibration.select(
            *self._search(pyramid, limit, min_height or max(self.median_height, MIN_BOX_HEIGHT)), threshold
        )

    def align(self, images: Iterable[tuple[Pyramid, Floats]]) -> Floats:
        return np.concatenate([anchors for _, anchors in images])

    def _search(self, pyramid: Pyramid, limit: int, min_height: float) -> tuple[Floats, Floats]:
        count = max(math.floor(SCALES_PER_OCTAVE * math.log2(pyramid.size[1] / min_height)), 0) + 1
        heights = min(min_height, pyramid.size[1]) * 2 ** (np.arange(count) / SCALES_PER_OCTAVE)
        bands = (band for height in heights for band in self._bands(pyramid, height))
        anchors, margins = map(np.concatenate, zip(*bands, strict=True))
        kept = nms(anchors, margins, NmsThresholds.iou, limit, NmsThresholds.containment)
        return anchors[kept], margins[kept]

    def _bands(self, pyramid: Pyramid, height: float) -> Iterator[tuple[Floats, Floats]]:
        """The anchors and log ratios of all windows for one person height, a cell apart, a band of rows at a time."""
        stride = HOG.cell * height / PERSON_HEIGHT
        left, top = min(_BORDER * height, pyramid.size[0] / 2), _BORDER * height
        xs = left + np.arange(int((pyramid.size[0] - 2 * left) / stride) + 1) * stride
        for band in slices(int((pyramid.size[1] - 2 * top) / stride) + 1, max(_BAND_WINDOWS // len(xs), 1)):
            ys = top + np.arange(band.start, band.stop) * stride
            sides = np.array([WINDOW_WIDTH + (len(xs) - 1) * HOG.cell, WINDOW_HEIGHT + (len(ys) - 1) * HOG.cell])
            corner = np.array([xs[0], ys[0]]) - np.array([WINDOW_WIDTH, WINDOW_HEIGHT]) / 2 * stride / HOG.cell
            cells = HOG(pyramid.luma(as_boxes([*corner, *sides * stride / HOG.cell]), sides[1], sides[0]))[0]
            rows = np.lib.stride_tricks.sliding_window_view(cells, HOG_SHAPE).reshape(-1, HOG_LENGTH)
            products = self.bases.joint @ rows.T
            coefficients = np.zeros_like(products)
            hals(self.bases.gram, products, coefficients, _SWEEPS)
            ratios = self.bases.ratios(coefficients.T, products.T, np.vecdot(rows, rows))
            middles = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
            yield anchors_at(middles, np.full(len(middles), height)), log_ratios(ratios)


def log_ratios(ratios: Floats) -> Floats:
    return np.log(np.maximum(ratios, 1e-3))
