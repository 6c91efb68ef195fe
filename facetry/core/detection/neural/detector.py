"""The detector of all labels that use the network: from an image to scored boxes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from facetry.core.detection.boxes import (
    Found,
    Size,
    as_boxes,
    box_area,
    box_centres,
    box_containment,
    box_iou,
    clip_boxes,
    nms,
)
from facetry.core.detection.calibration import Calibration
from facetry.core.detection.neural.classifier import BoxClassifier
from facetry.core.detection.neural.familiarity import Familiarity
from facetry.core.detection.neural.maps import MapRegressor, ObjectMaps
from facetry.core.detection.neural.refiner import Refined, Refiner
from facetry.core.detection.neural.tokens import PatchImage, PatchScale, grid_of
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.template import Template
from facetry.core.network import PATCH, Network
from facetry.core.parallel import slices
from facetry.core.types import Floats, Indices

NeuralFeatures = Literal["neural", "both"]

# Boxes that overlap more are one object.
NMS_IOU = 0.55
# Those that overlap a kept box this much vote on where it lies (Gidaris and Komodakis, 2015).
VOTING_IOU = 0.65
# A lesser overlap with a better box lowers a box's quality by exp(−overlap² / this), as in Soft-NMS (Bodla and others,
# 2017). The overlap² is that of the IoU, and for boxes of one label also this share of the containment's.
DECAY_WIDTH = 0.5
CONTAINMENT_WEIGHT = 0.4
# A box is given under at most so many of its likeliest labels.
LABELS_PER_BOX = 3
# A photo may be of this many times the training photos' size before its objects may have kept their size in pixels.
SAME_SCALE = 1.5
# A scale at which an object has this score is the right one. Counting objects would favour the finer scale's clutter.
SURE_SCORE = 0.9
# If the best object has only this score, a crop around it tells whether the other scale is worth its time.
LIKELY_SCORE = 0.5
_BOXES_AT_ONCE = 256


class Candidates(NamedTuple):
    """Boxes (n, 4), their margins (n) as objects of any label, and each label's probability (n, labels) if they are."""

    boxes: Floats
    margins: Floats
    probabilities: Floats

    @classmethod
    def of(
        cls,
        image: PatchImage,
        maps: ObjectMaps,
        refined: Refined,
        familiarity: Familiarity,
        classifier: BoxClassifier | None,
        floor: float = -math.inf,
    ) -> "Candidates":
        """NMS, box voting and classification. Margins run from −1 to 1, and those under `floor` may be left out."""
        boxes, quality = refined.boxes, refined.quality.clip(1e-3).astype(np.float64)
        kept = nms(boxes, quality, NMS_IOU, int((2 * quality - 1 >= floor).sum()))
        kept = kept[2 * quality[kept] - 1 >= floor]
        voted = np.empty((len(kept), 4))
        for batch in slices(len(kept), _BOXES_AT_ONCE):
            votes = (box_iou(boxes[kept[batch]], boxes) > VOTING_IOU) * quality**2
            voted[batch] = votes @ boxes / votes.sum(axis=1, keepdims=True)
        probabilities = classifier(image, voted) if classifier else np.ones((len(kept), 1))
        factors = _decays(voted, probabilities.argmax(axis=1)) * familiarity(image, maps, voted)
        return cls(voted, 2 * quality[kept] * factors - 1, probabilities)


@dataclass(frozen=True)
class CalibratedRefiner:
    refiner: Refiner
    calibration: Calibration

    def scores(self, candidates: Candidates, exclusive: bool) -> Floats:
        """The probability (n, labels) that each box is an object of each label, or 0 for its unlikely labels."""
        shares = candidates.probabilities
        if not exclusive:  # An object's several labels share its probability.
            shares = shares / shares.max(axis=1, keepdims=True)
        is_likely = (-shares).argsort(axis=1).argsort(axis=1) < LABELS_PER_BOX
        return np.asarray(self.calibration(candidates.margins)[:, None] * shares * is_likely)


@dataclass(frozen=True)
class NeuralDetector:
    scale: PatchScale
    maps: MapRegressor
    refiners: Mapping[NeuralFeatures, CalibratedRefiner]
    familiarity: Familiarity
    classifier: BoxClassifier | None
    """None if there is one label."""
    labels: Sequence[str]
    """All that it tells apart."""
    features: Mapping[str, NeuralFeatures]
    """The labels that it answers for, each with its refiner."""
    exclusive: bool
    """Whether an object has only one label."""

    def check(self) -> None:
        counts = {self.maps.label_weights.shape[1], self.classifier.weights.shape[1] if self.classifier else 1}
        if counts != {len(self.labels)} or not self.features or not self.features.keys() <= set(self.labels):
            raise ValueError("its neural templates do not fit its labels")
        if self.refiners.keys() != set(self.features.values()):
            raise ValueError("its second stages do not fit its labels")

    def detect(
        self, pyramid: Pyramid, network: Network | None, threshold: float, _: int, min_size: float | None
    ) -> Found:
        threshold = min(threshold, LIKELY_SCORE)
        usual, *others = self._patch_sizes(pyramid.size, min_size)
        found = self._detect(pyramid, network, usual, threshold)
        best = _best_score(found)
        if not others or best >= SURE_SCORE:
            return found
        if best >= LIKELY_SCORE:
            crop = self._crop_around_best(found, pyramid.size)
            if _best_score(self._detect(pyramid, network, others[0], threshold, crop)) < SURE_SCORE:
                return found
        rescaled = self._detect(pyramid, network, others[0], threshold)
        return rescaled if _best_score(rescaled) >= SURE_SCORE else found

    def classify(self, pyramid: Pyramid, network: Network | None) -> dict[str, float]:
        """Each label's best score in the image, when that is scaled as one object would be."""
        patch_size = math.sqrt(math.prod(pyramid.size)) / self.scale.object_span
        found = self._detect(pyramid, network, patch_size, 0)
        return {label: float(scores.max(initial=0)) for label, (_, scores) in found.items()}

    def zoom(self, size: Size, min_size: float | None) -> float:
        return PATCH / min(self._patch_sizes(size, min_size))

    def template(self, label: str) -> Template:
        """The label's template of one patch, whose response runs from about −1 to 1."""
        *channels, bias = 2 * self.maps.label_weights[:, self.labels.index(label)]
        one = np.ones((1, 1), np.float32)
        return Template([np.array([channels]), one, one], float(bias) - 1)

    def response_maps(self, pyramid: Pyramid, network: Network | None, size: Size) -> dict[str, Floats]:
        maps = self.maps.label_maps(_patch_image(pyramid, network, self.scale.patch_size(pyramid.size)))
        images = {label: Image.fromarray(2 * maps[..., self.labels.index(label)] - 1) for label in self.features}
        return {label: np.asarray(image.resize(size, Image.Resampling.BILINEAR)) for label, image in images.items()}

    def _patch_sizes(self, size: Size, min_size: float | None) -> list[float]:
        """Objects keep their share of a photo. Small ones may instead keep their pixels, as in a mosaic or a crop."""
        usual = self.scale.patch_size(size, min_size)
        differs = abs(math.log(usual / self.scale.patch_pixels)) > math.log(SAME_SCALE)
        return [usual, self.scale.patch_pixels] if self.scale.is_tiled and differs and not min_size else [usual]

    def _crop_around_best(self, found: Found, size: Size) -> Floats:
        """As large as a training photo."""
        boxes, scores = map(np.concatenate, zip(*found.values(), strict=True))
        sides = np.minimum(math.sqrt(self.scale.patches) * self.scale.patch_pixels, size)
        return np.concatenate([(box_centres(boxes)[scores.argmax()] - sides / 2).clip(0, size - sides), sides])

    def _detect(
        self,
        pyramid: Pyramid,
        network: Network | None,
        patch_size: float,
        threshold: float,
        crop: Floats | None = None,
    ) -> Found:
        """Boxes are relative to the `crop`, if there is one."""
        image = _patch_image(pyramid, network, patch_size, crop)
        size = pyramid.size if crop is None else crop[2:]
        maps = self.maps(image)
        proposals = maps.proposals()
        found = {}
        for features, stage in self.refiners.items():
            refined = stage.refiner(image, maps, proposals)
            floor = stage.calibration.margin_at(threshold)
            candidates = Candidates.of(image, maps, refined, self.familiarity, self.classifier, floor)
            boxes = clip_boxes(candidates.boxes * np.tile(np.divide(size, image.size), 2), size)
            for label, scores in zip(self.labels, stage.scores(candidates, self.exclusive).T, strict=True):
                if self.features.get(label) == features:
                    kept = (scores > 0) & (box_area(boxes) > 0)
                    found[label] = boxes[kept], scores[kept]
        return found


def _patch_image(
    pyramid: Pyramid, network: Network | None, patch_size: float, crop: Floats | None = None
) -> PatchImage:
    assert network
    region = as_boxes([0, 0, *pyramid.size])[0] if crop is None else crop
    rows, columns = grid_of(region[2:].tolist(), patch_size)
    return PatchImage.of(pyramid.rgb(region, rows * PATCH, columns * PATCH), network)


def _best_score(found: Found) -> float:
    return max(float(scores.max(initial=0)) for _, scores in found.values())


def _decays(boxes: Floats, labels: Indices) -> Floats:
    """The factor for each box's quality. Boxes are sorted best first."""
    overlaps = np.empty(len(boxes))
    for batch in slices(len(boxes), _BOXES_AT_ONCE):
        containments = box_containment(boxes[batch], boxes)
        same_label = labels[batch, None] == labels
        squares = box_iou(boxes[batch], boxes) ** 2 + CONTAINMENT_WEIGHT * containments**2 * same_label
        overlaps[batch] = np.tril(squares, batch.start - 1).max(axis=1)
    return np.exp(-overlaps / DECAY_WIDTH)
