"""The detector of one label: from the peaks of its template's scan to scored boxes.

Margins run from about −1 for background to 1 for objects. A response is the template's margin alone.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from facetry.core.detection.box_regressor import BoxRegressor
from facetry.core.detection.boxes import Size, box_area, clip_boxes, nms
from facetry.core.detection.geometry import ScanGeometry
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.scan import Search
from facetry.core.detection.template import Template
from facetry.core.detection.verifier import BIAS, Verifier
from facetry.core.types import Floats, Indices

# Peaks with a higher IoU would be regressed to the same box.
PROPOSAL_NMS_IOU = 0.5
# The second stage reorders proposals, so it gets at least this many, however few detections are wanted.
MIN_PROPOSALS = 500
# An object also gives proposals at other scales.
PROPOSALS_PER_DETECTION = 3
# A proposal with a lower response is not worth the second stage's time.
CASCADE_THRESHOLD = -0.3
# The verifier's weight in a margin. The two stages err differently, so their mean beats either.
VERIFIER_WEIGHT = 0.55
# Specks outnumber everything else, so a box loses 1 of its margin for each octave below this times the minimum size.
SMALL_BOX_FACTOR = 1.25


@dataclass(frozen=True)
class NmsThresholds:
    """How far two objects may overlap: as a share of their union, and of the smaller one."""

    iou: float = 0.3
    containment: float = 0.7

    def proposals(self, boxes: Floats, responses: Floats, limit: int) -> Indices:
        """The peaks that are worth a closer look, best first."""
        return nms(boxes, responses, max(PROPOSAL_NMS_IOU, self.iou), limit)


@dataclass(frozen=True)
class SecondStage:
    regressor: BoxRegressor
    verifier: Verifier


@dataclass(frozen=True)
class ClassDetector:
    geometry: ScanGeometry
    template: Template
    nms_thresholds: NmsThresholds
    second_stage: SecondStage | None = None
    slope: float = 1.0
    """Of Platt scaling, like `offset`."""
    offset: float = 0.0

    def check(self) -> None:
        if self.template.shape != self.geometry.window.shape:
            raise ValueError("a template does not fit its window")
        if stage := self.second_stage:
            values = math.prod(self.geometry.fine_window.shape)
            if (stage.regressor.weights.shape[1], stage.verifier.support.shape[1]) != (values + 1, values):
                raise ValueError("a second stage does not fit its window")
        if self.slope < 1:
            raise ValueError("a calibration's slope is out of range")

    def scores(self, margins: Floats) -> Floats:
        """The probability that a detection with this margin is correct."""
        return np.asarray(expit(self.slope * margins.astype(np.float64) + self.offset))

    def margins(self, pyramid: Pyramid, boxes: Floats) -> Floats:
        """The margins of these boxes as they are, without box regression."""
        responses = self.template(self.geometry.window.extract(pyramid, boxes, halo=1))
        if not self.second_stage:
            return responses
        return combine_stages(responses, self.second_stage.verifier(self.geometry.fine_window.extract(pyramid, boxes)))

    def search(self, size: Size, threshold: float, min_size: float | None = None) -> Search:
        """The scan that misses nothing with a score of `threshold` or more."""
        floor = (logit(threshold) - self.offset) / self.slope
        if self.second_stage:
            floor = min(CASCADE_THRESHOLD, (floor - VERIFIER_WEIGHT * BIAS) / (1 - VERIFIER_WEIGHT))
        return Search(self.geometry.window, self.template, self.geometry.levels(size, min_size), floor)

    def detect(
        self, pyramid: Pyramid, boxes: Floats, responses: Floats, limit: int, min_size: float | None = None
    ) -> tuple[Floats, Floats]:
        """The boxes and scores of the best `limit` objects, from the boxes and responses of a scan's peaks."""
        if not len(boxes):
            return boxes, responses
        kept = self.nms_thresholds.proposals(boxes, responses, max(MIN_PROPOSALS, PROPOSALS_PER_DETECTION * limit))
        boxes, margins = boxes[kept], responses[kept]
        if stage := self.second_stage:
            window = self.geometry.fine_window
            verified = np.full(len(boxes), BIAS)
            if passed := int((margins > CASCADE_THRESHOLD).sum()):
                boxes[:passed] = stage.regressor(boxes[:passed], window.extract(pyramid, boxes[:passed]))
                verified[:passed] = stage.verifier(window.extract(pyramid, boxes[:passed]))
            margins = combine_stages(margins, verified)
        boxes, margins = self.postprocess(pyramid.size, boxes, margins, limit, min_size)
        return boxes, self.scores(margins)

    def postprocess(
        self, size: Size, boxes: Floats, margins: Floats, limit: int, min_size: float | None = None
    ) -> tuple[Floats, Floats]:
        """Penalise small boxes, clip to the image and apply NMS. Gives the boxes and their margins, best first."""
        small = min_size or SMALL_BOX_FACTOR * self.geometry.min_size_in(size)
        margins = margins - np.maximum(np.log2(small / np.sqrt(box_area(boxes))), 0)
        boxes = clip_boxes(boxes, size)
        inside = np.flatnonzero(box_area(boxes))
        thresholds = self.nms_thresholds
        kept = inside[nms(boxes[inside], margins[inside], thresholds.iou, limit, thresholds.containment)]
        return boxes[kept], margins[kept]


def combine_stages(responses: Floats, verified: Floats) -> Floats:
    """The weighted mean of the template's and the verifier's margins. What the cascade rejects is not verified."""
    verified = np.where(responses > CASCADE_THRESHOLD, np.maximum(verified, BIAS), BIAS)
    return (1 - VERIFIER_WEIGHT) * responses + VERIFIER_WEIGHT * verified
