"""The detector of one label: from the peaks of its template's scan to scored boxes.

Margins run from about −1 for background to 1 for objects. A response is the template's margin alone.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from facetry.core.detection.boxes import Size, box_area, clip_boxes, nms
from facetry.core.detection.calibration import UNCALIBRATED, Calibration
from facetry.core.detection.gradients.geometry import ScanGeometry
from facetry.core.detection.gradients.scan import Search
from facetry.core.detection.gradients.verifier import BIAS
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.second_stage import SecondStage
from facetry.core.detection.template import Template
from facetry.core.types import Floats, Indices

# Peaks with a higher IoU would be regressed to the same box.
PROPOSAL_NMS_IOU = 0.5
# The second stage reorders proposals, so it gets at least this many, however few detections are wanted.
MIN_PROPOSALS = 500
# An object also gives proposals at other scales.
PROPOSALS_PER_DETECTION = 3
# A proposal with a lower response is not worth the second stage's time.
CASCADE_THRESHOLD = -0.3
# Box regression learns from smaller deltas than this.
MAX_DELTA = 0.35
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
class ClassDetector:
    geometry: ScanGeometry
    template: Template
    nms_thresholds: NmsThresholds
    second_stage: SecondStage | None = None
    calibration: Calibration = UNCALIBRATED
    cascade: float = CASCADE_THRESHOLD
    """The response that a proposal must pass to reach the second stage."""

    def check(self) -> None:
        if self.template.shape != self.geometry.window.shape:
            raise ValueError("a template does not fit its window")
        if self.second_stage:
            self.second_stage.check_fits(math.prod(self.geometry.fine_window.shape))

    def scores(self, pyramid: Pyramid, boxes: Floats) -> Floats:
        """The scores of these boxes as they are, without box regression."""
        margins = self.template(self.geometry.window.extract(pyramid, boxes, halo=1))
        if stage := self.second_stage:
            margins = self.combine_stages(margins, stage.verify(self.geometry.fine_window.extract(pyramid, boxes)))
        return self.calibration(margins)

    def search(self, size: Size, threshold: float, min_size: float | None = None) -> Search:
        """The scan that misses nothing with a score of `threshold` or more."""
        floor = self.calibration.margin_at(threshold)
        if self.second_stage:
            floor = min(self.cascade, (floor - VERIFIER_WEIGHT * BIAS) / (1 - VERIFIER_WEIGHT))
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
            verified = np.full(len(boxes), BIAS)
            if passed := int((margins > self.cascade).sum()):
                windows_of = partial(self.geometry.fine_window.extract, pyramid)
                *_, (boxes[:passed], windows) = stage.cascade(windows_of, boxes[:passed])
                verified[:passed] = stage.verify(windows)
            margins = self.combine_stages(margins, verified)
        boxes, margins = self.postprocess(pyramid.size, boxes, margins, limit, min_size)
        return boxes, self.calibration(margins)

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

    def combine_stages(self, responses: Floats, verified: Floats) -> Floats:
        """The weighted mean of the template's and the verifier's margins. What the cascade rejects is not verified."""
        verified = np.where(responses > self.cascade, np.maximum(verified, BIAS), BIAS)
        return (1 - VERIFIER_WEIGHT) * responses + VERIFIER_WEIGHT * verified
