"""A trained detector: each label's boxes, from gradients or from the network's tokens, in one ranked list."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from facetry.core.detection.boxes import Found, Size, nms
from facetry.core.detection.choice import FeatureKind
from facetry.core.detection.gradients.class_detector import ClassDetector
from facetry.core.detection.gradients.detector import GradientDetector
from facetry.core.detection.neural.detector import NeuralDetector
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.scene import downscaled_size
from facetry.core.detection.template import Template
from facetry.core.network import Network
from facetry.core.types import Array, Floats

# Boxes of different labels with a higher IoU are one object.
CROSS_LABEL_NMS_IOU = 0.6
# An object's less likely labels score at most this share of the default threshold.
RUNNER_UP_SHARE = 0.99


class Detections(NamedTuple):
    """Boxes (n, 4) with their scores (n) and labels (n), best first."""

    boxes: Floats
    scores: Floats
    labels: Array

    def first(self, count: int) -> "Detections":
        return Detections(self.boxes[:count], self.scores[:count], self.labels[:count])


ChannelDetector = GradientDetector | NeuralDetector
"""Both stages on one kind of channels, for some of the labels. The two have the same methods."""


@dataclass(frozen=True)
class Detector:
    """Methods need a `network` only if some label uses it."""

    labels: list[str]
    gradients: GradientDetector | None
    neural: NeuralDetector | None
    threshold: float
    exclusive: bool
    """Whether an object has only one label, as it has unless training showed otherwise."""

    def check(self) -> None:
        detected = [label for part in self._parts for label in part.features]
        if not detected or sorted(detected) != sorted(self.labels) or len(set(detected)) < len(detected):
            raise ValueError("its labels do not have one detector each")
        if not 0 <= self.threshold <= 1:
            raise ValueError("its threshold is out of range")

    @property
    def class_detectors(self) -> Mapping[str, ClassDetector]:
        """Of the labels that use gradients alone."""
        return self.gradients.by_label if self.gradients else {}

    def features(self, label: str) -> FeatureKind:
        return self._part_of[label].features[label]

    def template(self, label: str) -> Template:
        return self._part_of[label].template(label)

    def detect(
        self,
        pyramid: Pyramid,
        threshold: float | None = None,
        limit: int = 100,
        min_size: float | None = None,
        network: Network | None = None,
    ) -> Detections:
        """The best `limit` objects. `min_size` bounds the square root of a box's area, in place of what was learned."""
        threshold = self.threshold if threshold is None else threshold
        found: Found = {}
        for part in self._parts:
            found |= part.detect(pyramid, network, threshold, limit, min_size)
        boxes, scores = (np.concatenate(parts) for parts in zip(*found.values(), strict=True))
        labels = np.repeat(np.array(list(found), object), [len(each) for each, _ in found.values()])
        iou = CROSS_LABEL_NMS_IOU if self.exclusive and len(found) > 1 else math.inf
        kept = nms(boxes, scores, iou, limit)
        if self.neural:
            # The classifier's scores for an object's other labels are probabilities too, and so worth ranking.
            runners_up = np.setdiff1d(np.flatnonzero([label in self.neural.features for label in labels]), kept)
            scores[runners_up] = np.minimum(scores[runners_up], RUNNER_UP_SHARE * self.threshold)
            kept = np.concatenate([kept, runners_up])
            kept = kept[np.argsort(-scores[kept], kind="stable")[:limit]]
        kept = kept[scores[kept] >= threshold]
        return Detections(boxes[kept], scores[kept], labels[kept])

    def classify(self, pyramid: Pyramid, network: Network | None = None) -> dict[str, float]:
        """Each label's score for the whole image as one object."""
        scores = {label: each for part in self._parts for label, each in part.classify(pyramid, network).items()}
        return {label: scores[label] for label in self.labels}

    def response_maps(self, pyramid: Pyramid, network: Network | None, size: Size) -> Floats:
        """Each label's first-stage response (labels, height, width) on a grid of this size, from −1 for background."""
        maps: dict[str, Floats] = {}
        for part in self._parts:
            maps |= part.response_maps(pyramid, network, size)
        return np.maximum([maps[label] for label in self.labels], -1, dtype=np.float32)

    def decode_size(self, size: Size, min_size: float | None = None) -> Size:
        """The smallest size at which an image of this size can be decoded without loss to any label."""
        return downscaled_size(size, max(part.zoom(size, min_size) for part in self._parts))

    @property
    def _parts(self) -> list[ChannelDetector]:
        return [part for part in (self.gradients, self.neural) if part]

    @cached_property
    def _part_of(self) -> dict[str, ChannelDetector]:
        return {label: part for part in self._parts for label in part.features}
