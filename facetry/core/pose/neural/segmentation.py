"""Which patches of an image show people, the boxes of those people, and each one's pooled features.

A logistic regression on a patch's features gives the probability that it shows a person. It is the same for every
model, so it needs no boxes and learns no room by heart. `benchmarks/person_probe.py` fits it.
"""

import json
import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Self

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import expit

from facetry.core.detection.boxes import Size, as_boxes, box_centres, nms
from facetry.core.detection.gradients.class_detector import NmsThresholds
from facetry.core.detection.pyramid import TO_RGB, Pyramid
from facetry.core.detection.regression import unit_rows
from facetry.core.network import PATCH, WIDTH, Network, grid_for
from facetry.core.types import Floats

MIN_PATCHES, MAX_PATCHES = 300, 1600  # In an image. The first take about 50 ms of a core, and the last ten times that.
_PERSON_PATCHES = 4  # A person must span about this many patches.
_UPSAMPLING = 4  # Of the map of logits, so that boxes are finer than patches.
_OUTLINE = 0.3  # The probability at a person's outline. A higher one cuts people into pieces.
_SCORED_PATCHES = 2  # A region scores by its best area of this size, so that a speck scores low.
# Features are pooled over this many horizontal bands. Columns add nothing, and would tell a pose from its mirror image.
_BANDS = 3
FEATURE_LENGTH = _BANDS * WIDTH


def patches_for(size: Size, person_height: float) -> int:
    """How many patches an image needs, for a person this tall to be seen."""
    return int(np.clip(math.prod(size) * (_PERSON_PATCHES / person_height) ** 2, MIN_PATCHES, MAX_PATCHES))


def zoom_for(size: Size, patches: int) -> float:
    """The share of its size at which the network sees an image."""
    return PATCH * math.sqrt(patches / math.prod(size))


@dataclass(frozen=True)
class Segmentation:
    """An image's patch `features` (rows, columns, WIDTH), and the `logits` (rows, columns) that they show a person."""

    size: Size
    features: Floats
    logits: Floats

    @classmethod
    def of(cls, network: Network, pyramid: Pyramid, patches: int) -> Self:
        grid = grid_for(pyramid.size[1], pyramid.size[0], patches)
        rows, columns = grid
        planes = np.empty((1, 3, rows * PATCH, columns * PATCH), np.float32)
        pyramid.fill(planes, as_boxes([0, 0, *pyramid.size]), 3)
        colours = (np.moveaxis(planes[0], 0, -1) @ TO_RGB).clip(0, 1)
        (features,) = network.patches((colours * 255).astype(np.uint8), grid)
        return cls(pyramid.size, features, features @ _probe()[:-1] + _probe()[-1])

    def people(self) -> tuple[Floats, Floats]:
        """The boxes (n, 4) and scores (n,) of the connected regions, best first. People who touch are one region."""
        rows, columns = np.multiply(self.logits.shape, _UPSAMPLING).tolist()
        logits = np.asarray(Image.fromarray(self.logits).resize((columns, rows), Image.Resampling.BICUBIC))
        regions, _ = ndimage.label(expit(logits) > _OUTLINE)
        area = _SCORED_PATCHES * _UPSAMPLING**2
        boxes, scores = [], []
        for number, (ys, xs) in enumerate(ndimage.find_objects(regions), 1):
            boxes.append([xs.start, ys.start, xs.stop - xs.start, ys.stop - ys.start])
            scores.append(expit(np.sort(logits[ys, xs][regions[ys, xs] == number])[-area:]).sum() / area)
        found = as_boxes(boxes) * np.tile(np.divide(self.size, (columns, rows)), 2)
        kept = nms(found, np.array(scores), NmsThresholds.iou, len(found), NmsThresholds.containment)
        return found[kept], np.array(scores, np.float64)[kept]

    def pool(self, boxes: Floats) -> Floats:
        """Each box's features (n, FEATURE_LENGTH) at unit length: of its patches, weighted by their probability.

        The bands divide the square around the box, so whoever lies down is all in the middle one.
        """
        rows, columns = self.logits.shape
        boxes = boxes * np.tile(np.divide((columns, rows), self.size), 2)
        centres, sides = box_centres(boxes)[:, :, None], boxes[:, 2:, None]
        dx, dy = np.arange(columns) + 0.5 - centres[:, 0], np.arange(rows) + 0.5 - centres[:, 1]
        across, down = (sides[:, 0] / 2 + 0.5 - np.abs(dx)).clip(0, 1), (sides[:, 1] / 2 + 0.5 - np.abs(dy)).clip(0, 1)
        band_offsets = (dy / sides.max(axis=1).clip(1) * _BANDS)[:, None] - (np.arange(_BANDS)[:, None] - _BANDS // 2)
        bands = np.exp(-2 * band_offsets**2) * down[:, None]
        weights = (bands[..., None] * across[:, None, None] * expit(self.logits)).astype(np.float32)
        return unit_rows(np.tensordot(weights, self.features).reshape(len(boxes), FEATURE_LENGTH))


@cache
def _probe() -> Floats:
    """WIDTH weights, and then the offset."""
    return np.array(json.loads(files(__package__).joinpath("person_probe.json").read_text()), np.float32)
