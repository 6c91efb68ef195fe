"""The default locator, a two-stage detector.

1. A linear template of `core.detection` scans the image and proposes anchors.
2. The `ProposalRefiner` moves each proposal onto its person and scores it. The best are scored again where they landed.
3. Priors on size and position adjust the scores, and box voting merges overlapping anchors.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from facetry.core.detection.boxes import Size, box_area, box_intersection, box_iou, clip_boxes, nms
from facetry.core.detection.choice import DetectorConfig
from facetry.core.detection.detector import Detector
from facetry.core.detection.gradients.class_detector import PROPOSAL_NMS_IOU, NmsThresholds
from facetry.core.detection.gradients.scan import scan
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.training import train_detector
from facetry.core.parallel import cores, parallel_map, shares, slices
from facetry.core.pose.data.training_data import PERSON, TrainingData
from facetry.core.pose.people.locator import UNCALIBRATED, LocatorCalibration
from facetry.core.pose.people.refiner import ProposalRefiner, principal_axes, project
from facetry.core.pose.people.refiner_samples import refiner_samples
from facetry.core.pose.window import ANCHOR_ASPECT, MIN_PERSON_HEIGHT, anchors_of
from facetry.core.types import Floats, Report, silent, within

_TEMPLATE_SIZE = (24, 64)  # The pixels to which the scan scales an anchor.
_PROPOSAL_DENSITY = 2.35  # Proposals for each square of the image whose side is the least person height.
_MIN_PROPOSALS, _MAX_PROPOSALS = 32, 600
_MIN_RESPONSE = -0.9  # A proposal to which the template responds less is not worth refining.
_PROPOSAL_IOU = 0.7  # NMS before refinement.
_RESCORED_SHARE = 0.3  # The best refined proposals are scored again.
_RESCORED_QUALITY = 0.5  # So are any others above this.
_BATCH = 32  # Windows that are refined at once, which keeps them in a core's cache.
_VOTING_IOU = 0.45  # Refined anchors that overlap more show one person.
_VOTING_SHARPNESS = 12.0  # An anchor's vote weighs exp(this × its quality).

# Priors, in units of the refiner's quality.
_TEMPLATE_WEIGHT = 0.3
_OUTSIDE_PENALTY = 0.6  # Times the share outside the image, where a thing and its reflection look like a figure.
_PART_PENALTY = 0.2  # Legs look like a smaller person. Times the quality of a taller anchor that contains this one.
_TALLER = 1.25  # The ratio of heights from which that applies.
_SMALL_PERCENTILE = 15  # Of heights in training. Below it specks outnumber people, so there is a penalty.
_SIZE_PENALTY = 0.3  # For each octave below that height.
_RELATIVE_SIZE_PENALTY = 0.06  # Or for each octave below that share of the image.
_MAX_SIZE_PENALTY = 0.36


@dataclass(frozen=True)
class TwoStageLocator:
    detector: Detector
    refiner: ProposalRefiner
    small_height: tuple[float, float]
    """The height of the smaller people in training: in pixels, and as a share of √(their image's area)."""
    calibration: LocatorCalibration = UNCALIBRATED

    @classmethod
    def fit(cls, data: TrainingData, seed: int, report: Report = silent, rough: bool = False) -> Self:
        """Scores are calibrated on a third of the groups, with a refiner that never saw them, unless it is `rough`."""
        scenes, tracklets = data.scenes, data.tracklets
        rng = np.random.default_rng(seed)
        config = DetectorConfig(stages=1, window=_TEMPLATE_SIZE, mirror=True, seed=seed)
        detector = train_detector(scenes, [PERSON], config, within(report, 0, 0.3)).detector
        report(0.3, "training the proposal refiner")

        def propose(pyramid: Pyramid, min_height: float, count: int) -> tuple[Floats, Floats]:
            anchors, responses = _scan(detector, pyramid, min_height)
            kept = nms(anchors, responses, PROPOSAL_NMS_IOU, count)
            return anchors[kept], responses[kept]

        (features, targets), sources = refiner_samples(data, propose, 0.5 if rough else 1, seed)
        axes = principal_axes(features, rng)
        points = np.concatenate(parallel_map(lambda rows: project(features[rows], axes), shares(len(features))))
        heights = [np.median(each.track.anchors[:, 3]) / np.sqrt([1, math.prod(each.size)]) for each in tracklets]
        pixels, share = np.percentile(heights, _SMALL_PERCENTILE, axis=0).tolist()
        locator = cls(detector, ProposalRefiner.fit(axes, points, targets, rng), (pixels, share))

        held_out = set([*dict.fromkeys(scene.group for scene in scenes)][1::3])
        unseen = [scene for scene in scenes if scene.group in held_out]
        if rough or not any(len(scene.boxes) for scene in unseen) or all(each.group in held_out for each in tracklets):
            return replace(locator, calibration=LocatorCalibration.fit(locator._search, scenes, rng))
        groups = [each.group for each in tracklets] + [scene.group for scene in scenes]
        kept = np.array([group not in held_out for group in groups])[sources]
        partial = replace(locator, refiner=ProposalRefiner.fit(axes, points[kept], targets[kept], rng))
        return replace(locator, calibration=LocatorCalibration.fit(partial._search, unseen, rng))

    def check(self) -> None:
        if list(self.detector.class_detectors) != [PERSON] or min(self.small_height) <= 0:
            raise ValueError("its locator is not one of people")

    def find(
        self, pyramid: Pyramid, threshold: float, limit: int, min_height: float | None = None
    ) -> tuple[Floats, Floats]:
        found = self._search(pyramid, limit, min_height or MIN_PERSON_HEIGHT, size_prior=min_height is None)
        return self.calibration.select(*found, threshold)

    def align(self, images: Iterable[tuple[Pyramid, Floats]]) -> Floats:
        return self.refiner(images)[1]

    def _search(
        self, pyramid: Pyramid, limit: int, min_height: float, size_prior: bool = True
    ) -> tuple[Floats, Floats]:
        def priors(anchors: Floats, responses: Floats) -> Floats:
            outside = 1 - box_area(clip_boxes(anchors, pyramid.size)) / box_area(anchors)
            penalties = _OUTSIDE_PENALTY * outside + size_prior * self._size_penalties(pyramid.size, anchors[:, 3])
            return _TEMPLATE_WEIGHT * responses - penalties

        anchors, responses = _scan(self.detector, pyramid, min_height)
        if not len(anchors):
            return anchors, responses
        by_area = int(_PROPOSAL_DENSITY * math.prod(pyramid.size) / min_height**2)
        kept = nms(anchors, responses, _PROPOSAL_IOU, max(min(by_area, max(_MAX_PROPOSALS, 6 * limit)), _MIN_PROPOSALS))
        kept = kept[: max(int((responses[kept] > _MIN_RESPONSE).sum()), 3)]
        responses = responses[kept]
        quality, anchors = self._refine(pyramid, anchors[kept])
        quality += priors(anchors, responses)
        count = max(int(_RESCORED_SHARE * len(quality)), int((quality > _RESCORED_QUALITY).sum()), _MIN_PROPOSALS // 3)
        kept = np.argsort(-quality)[:count]
        anchors, responses = anchors[kept], responses[kept]
        return _box_voting(anchors, self._refine(pyramid, anchors)[0] + priors(anchors, responses), limit)

    def _refine(self, pyramid: Pyramid, anchors: Floats) -> tuple[Floats, Floats]:
        batches = slices(len(anchors), min(_BATCH, -(-len(anchors) // cores())))
        results = parallel_map(lambda rows: self.refiner([(pyramid, anchors[rows])]), batches)
        quality, refined = map(np.concatenate, zip(*results, strict=True))
        return quality, refined

    def _size_penalties(self, size: Size, heights: Floats) -> Floats:
        """A smaller photo of a like scene holds smaller people, and a larger one has more room for false alarms."""
        pixels, share = self.small_height
        absolute = np.log2(pixels / heights).clip(0)
        relative = np.log2(share * math.sqrt(math.prod(size)) / heights).clip(0)
        penalties = np.maximum(_SIZE_PENALTY * np.minimum(absolute, relative), _RELATIVE_SIZE_PENALTY * relative)
        return np.asarray(np.minimum(penalties, _MAX_SIZE_PENALTY))


def _scan(detector: Detector, pyramid: Pyramid, min_height: float) -> tuple[Floats, Floats]:
    """The anchors at the peaks of the template's response, and those responses."""
    search = detector.class_detectors[PERSON].search(pyramid.size, 0, min_height * math.sqrt(ANCHOR_ASPECT))
    ((boxes, responses),) = scan(pyramid, [search])
    return anchors_of(boxes), responses


def _box_voting(anchors: Floats, quality: Floats, limit: int) -> tuple[Floats, Floats]:
    """One anchor and margin for each person, best first (after Gidaris and Komodakis, 2015).

    Each anchor that survives NMS becomes the weighted mean of those that overlap it. Its margin is their soft maximum
    of quality, on a scale from −1 to 1.
    """
    is_inside = box_intersection(anchors, anchors) > NmsThresholds.containment * box_area(anchors)[:, None]
    is_part = is_inside & (anchors[:, 3] > _TALLER * anchors[:, 3:])
    quality = quality - _PART_PENALTY * (quality * is_part).max(axis=1)
    best = nms(anchors, quality, NmsThresholds.iou, len(anchors), NmsThresholds.containment)
    weights = (box_iou(anchors[best], anchors) > _VOTING_IOU) * np.exp(_VOTING_SHARPNESS * quality)
    merged = weights @ anchors / weights.sum(axis=1, keepdims=True)
    margins = 2 * np.log(weights.sum(axis=1)) / _VOTING_SHARPNESS - 1
    kept = nms(merged, margins, _VOTING_IOU, limit)
    return merged[kept], margins[kept]
