"""Upright people by their gradients: a locator gives anchors, and the two bases describe the window around each."""

from dataclasses import dataclass

import numpy as np

from facetry.core.detection.boxes import apply_deltas, as_boxes
from facetry.core.detection.pyramid import Pyramid
from facetry.core.parallel import parallel_map, slices
from facetry.core.pose.bases import Bases
from facetry.core.pose.encoder import People, SeparatedWindow, Sightings
from facetry.core.pose.footage import Footage
from facetry.core.pose.people.crops import CropClassifier, padded_windows
from facetry.core.pose.people.ratio import RatioLocator
from facetry.core.pose.people.tracking import TrackedChunk, track_people
from facetry.core.pose.people.two_stage import TwoStageLocator
from facetry.core.pose.window import HOG_LENGTH, anchors_of, crop_windows, hog, window_boxes
from facetry.core.types import Floats

# Test-time augmentation. No anchor is exact, so a still's action scores are averaged over these deltas of it.
_VIEWS = np.array(
    [[0, 0, 0, 0], [0, 0.035, 0, 0], [0, -0.035, 0, 0]]
    + [[dx, 0, log_scale, log_scale] for dx in (-0.07, 0.07) for log_scale in (-0.07, 0.07)]
)
_BATCH = 32  # Windows that are described in one task.


@dataclass(frozen=True)
class GradientEncoder:
    bases: Bases
    locator: TwoStageLocator | RatioLocator
    crops: CropClassifier

    @property
    def threshold(self) -> float:
        return self.locator.calibration.threshold

    @property
    def descriptor_length(self) -> int:
        return len(self.bases.pose)

    def check(self) -> None:
        if self.crops.verifier and self.crops.verifier.shape != (HOG_LENGTH, 1):
            raise ValueError("its crop classifier does not fit its windows")

    def find(self, pyramid: Pyramid, threshold: float, limit: int, min_height: float | None, augment: bool) -> People:
        views = _VIEWS if augment else _VIEWS[:1]
        anchors, scores = self.locator.find(pyramid, threshold, limit, min_height)
        shifted = apply_deltas(np.repeat(anchors, len(views), axis=0), np.tile(views, (len(anchors), 1)))
        descriptors = self.bases.describe(crop_windows(pyramid, shifted))
        return People(anchors, scores, descriptors.reshape(len(anchors), len(views), self.descriptor_length))

    def track(self, footage: Footage) -> Sightings:
        length = 0
        chunks = []
        for chunk in track_people(footage, self.locator):
            length += len(chunk.pyramids)
            chunks.append((chunk.start + chunk.present, chunk.anchors, self._describe(chunk), chunk.is_main))
        return Sightings(length, *map(np.concatenate, zip(*chunks, strict=True)))

    def describe_main(self, pyramid: Pyramid) -> Floats:
        return self.bases.describe(self._main_window(pyramid)[1])

    def separate_main(self, pyramid: Pyramid) -> SeparatedWindow:
        anchor, window = self._main_window(pyramid)
        return SeparatedWindow(window_boxes(anchor), window, *self.bases.split(self.bases.encode(hog(window))))

    def classify_crop(self, pyramid: Pyramid) -> tuple[float, float]:
        rows = hog(padded_windows(pyramid, as_boxes([0, 0, *pyramid.size])))
        ratios = self.bases.ratios_of(rows)
        return self.crops(rows, ratios).item(), ratios.item()

    def _main_window(self, pyramid: Pyramid) -> tuple[Floats, Floats]:
        anchors, _ = self.locator.find(pyramid, self.threshold, 1)
        if len(anchors):
            return anchors, crop_windows(pyramid, anchors)
        whole = as_boxes([0, 0, *pyramid.size])
        return anchors_of(whole), padded_windows(pyramid, whole)

    def _describe(self, chunk: TrackedChunk) -> Floats:
        def describe(rows: slice) -> Floats:
            pairs = zip(chunk.present[rows], chunk.anchors[rows], strict=True)
            windows = [crop_windows(chunk.pyramids[at], anchor[None]) for at, anchor in pairs]
            return self.bases.describe(np.concatenate(windows))

        parts = parallel_map(describe, slices(len(chunk.present), _BATCH))
        return np.concatenate([np.empty((0, self.descriptor_length), np.float32), *parts])
