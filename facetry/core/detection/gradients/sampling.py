"""The windows that one label is trained on: jittered positives, random and hard negatives, and proposals.

Targets are 1 for an object, −1 for background, and 0 for a window that is neither.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from facetry.core.detection.boxes import (
    apply_deltas,
    box_containment,
    box_iou,
    centred_boxes,
    clip_boxes,
    encode_deltas,
)
from facetry.core.detection.gradients.class_detector import MAX_DELTA, PROPOSALS_PER_DETECTION, NmsThresholds
from facetry.core.detection.gradients.geometry import ScanGeometry
from facetry.core.detection.gradients.scan import SCALES_PER_OCTAVE
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.ridge import Regressor
from facetry.core.detection.scene import Scene, SceneBoxes, large_enough, sizes_of
from facetry.core.detection.second_stage import moved
from facetry.core.detection.window import Window
from facetry.core.types import Floats, Indices

# Augmentation: objects are jittered into about this many windows, so that a few are enough to learn from.
POSITIVES = 400
# More objects than this are sampled, which bounds the time of a fit.
MAX_OBJECTS = 800
# Enough for a first template, which mining then corrects.
RANDOM_NEGATIVES = 600
# What each round of mining adds.
HARD_NEGATIVES = 300
# Mining passes over so many peaks for each object of a scene, as they may lie on it.
PEAKS_PER_OBJECT = 10
# It allows for at most this many, or a crowd would make NMS slow.
MAX_OBJECT_PEAKS = 2000
# The proposals of all scenes that the verifier learns background from, beside those on objects.
BACKGROUND_PROPOSALS = 600
# The verifier takes one in so many random negatives: what is like nothing it knows is background anyway.
VERIFIER_NEGATIVE_STEP = 4
# A window is background if its IoU with every object is lower.
NEGATIVE_IOU = 0.35
# It is an object above this. The gap keeps near misses out of both classes.
POSITIVE_IOU = 0.65
# The largest deltas by which a scan's box is off, which the box regressor learns to undo.
SCAN_JITTER = (0.15, 0.15, 0.25, 0.25)
# The largest by which a regressed box is still off, which the verifier learns to bear.
REGRESSED_JITTER = (0.03, 0.03, 0.05, 0.05)
# NMS lets objects overlap as far as this percentile of those in training do.
OVERLAP_PERCENTILE = 95
# Detected boxes are not exact, and so overlap a little more.
OVERLAP_SLACK = 0.05
# Above this, NMS would keep several boxes of one object.
MAX_NMS_IOU = 0.7
# So many scenes with several objects are enough to measure their overlap.
MAX_CROWDED_SCENES = 300


@dataclass(frozen=True)
class WindowBatch(SceneBoxes):
    """Boxes with their tensors (n, channels, rows, columns) and targets."""

    tensors: Floats
    targets: Floats

    @classmethod
    def allocate(cls, boxes: SceneBoxes, window: Window, targets: Floats) -> Self:
        """In the order of the scenes, with tensors that are still to be extracted."""
        order = np.argsort(boxes.scenes, kind="stable")
        tensors = np.empty((len(order), *window.shape), np.float32)
        return cls(boxes.scenes[order], boxes.boxes[order], tensors, targets[order].astype(np.float32))


class InitialWindows(NamedTuple):
    """The training set of each part of a class detector, before any mining."""

    template: WindowBatch
    verifier: WindowBatch
    regressor: WindowBatch
    """Its targets are box deltas (n, 4)."""
    copies: int
    """Each object is jittered into so many windows, of which the first is the annotated box."""


class Proposals(NamedTuple):
    """A scan's best peaks in one scene, before and after box regression. Both have the targets of the latter."""

    scanned: WindowBatch
    regressed: WindowBatch


class WindowSampler:
    """Methods take a scene by its `index`. A `quota` is spread over the `scene_count` scenes of a pass."""

    def __init__(self, scenes: Sequence[Scene], label: str, geometry: ScanGeometry, share: float = 1) -> None:
        """The label gets this `share` of each number of windows."""
        self.scenes = scenes
        self.label = label
        self.geometry = geometry
        self.share = share
        self._sizes = sizes_of(scenes)
        self._annotated = SceneBoxes.annotated(scenes, lambda name: name == label)
        self._other_labels = large_enough(SceneBoxes.annotated(scenes, lambda name: name != label))
        self.positives = geometry.positives(self._annotated, self._sizes)
        self.nms_thresholds = _nms_thresholds(self.positives)

    def targets(self, index: int, boxes: Floats) -> Floats:
        """A box on an annotated object that is not learned from has the target 0."""
        if not len(annotated := self._annotated.of(index)):
            return np.full(len(boxes), -1, np.float32)
        positive_iou = box_iou(boxes, self.positives.of(index)).max(axis=1, initial=0)
        any_iou = np.maximum(positive_iou, box_iou(clip_boxes(boxes, self._sizes[index]), annotated).max(axis=1))
        return np.asarray(np.subtract(positive_iou > POSITIVE_IOU, any_iou < NEGATIVE_IOU, dtype=np.float32))

    def sample(self, indices: Indices, two_stages: bool, rng: np.random.Generator) -> InitialWindows:
        """Choose the first windows in these scenes. `extract` fills in their tensors."""
        geometry = self.geometry
        objects = self.positives[np.isin(self.positives.scenes, indices)]
        copies = max(math.ceil(self.share * POSITIVES / len(objects)), 2)
        exact = objects[np.repeat(np.flatnonzero(rng.random(len(objects)) < MAX_OBJECTS / len(objects)), copies)]
        jitter = rng.uniform(-1, 1, exact.boxes.shape)
        jitter[::copies] = 0
        # A scan meets an object up to half a cell and half a level off.
        level_step = math.log(2) / SCALES_PER_OCTAVE
        half_steps = np.array([*np.reciprocal(geometry.window.inner, dtype=float), level_step, level_step]) / 2
        scanned = apply_deltas(geometry.nearest_anchors(exact.boxes), jitter[:, [0, 1, 2, 2]] * half_steps)
        regressed = apply_deltas(exact.boxes, jitter * REGRESSED_JITTER)
        errors = rng.uniform(-1, 1, jitter.shape) * np.sqrt(rng.random((len(exact), 1))) * SCAN_JITTER
        misplaced = SceneBoxes(exact.scenes, apply_deltas(exact.boxes, errors))
        deltas = encode_deltas(misplaced.boxes, exact.boxes)
        randoms, others = self._negatives(indices, objects.boxes[:, 2:], rng)

        def two_classes(window: Window, positives: Floats, *negatives: SceneBoxes) -> WindowBatch:
            boxes = SceneBoxes.concatenate([SceneBoxes(exact.scenes, positives), *negatives])
            return WindowBatch.allocate(boxes, window, np.where(np.arange(len(boxes)) < len(positives), 1, -1))

        if_two_stages = slice(None if two_stages else 0)
        return InitialWindows(
            two_classes(geometry.window, scanned, randoms, others),
            two_classes(geometry.fine_window, regressed, randoms[::VERIFIER_NEGATIVE_STEP], others)[if_two_stages],
            WindowBatch.allocate(misplaced, geometry.fine_window, deltas)[if_two_stages],
            copies,
        )

    def extract(self, windows: InitialWindows, index: int, pyramid: Pyramid) -> None:
        """Fill in the tensors of this scene's windows."""
        for batch, window, halo in (
            (windows.template, self.geometry.window, 1),
            (windows.verifier, self.geometry.fine_window, 0),
            (windows.regressor, self.geometry.fine_window, 0),
        ):
            rows = batch.rows_of(index)
            batch.tensors[rows] = window.extract(pyramid, batch.boxes[rows], halo)

    def hard_negatives(
        self, index: int, pyramid: Pyramid, boxes: Floats, responses: Floats, scene_count: int
    ) -> WindowBatch:
        """The best peaks on background: twice this scene's share, so that hard scenes can supply more than theirs."""
        quota = math.ceil(2 * self.share * HARD_NEGATIVES / scene_count)
        on_objects = min(PEAKS_PER_OBJECT * len(self._annotated.of(index)), MAX_OBJECT_PEAKS)
        boxes = boxes[self.nms_thresholds.proposals(boxes, responses, quota + on_objects)]
        boxes = boxes[self.targets(index, boxes) < 0][:quota]
        tensors = self.geometry.window.extract(pyramid, boxes, halo=1)
        return WindowBatch(np.full(len(boxes), index), boxes, tensors, np.full(len(boxes), -1, np.float32))

    def proposals(
        self,
        index: int,
        pyramid: Pyramid,
        boxes: Floats,
        responses: Floats,
        scene_count: int,
        regressor: Regressor | None,
    ) -> Proposals:
        """The best peaks, on objects or not. Without a `regressor`, none is regressed."""
        window, fine_window = self.geometry.window, self.geometry.fine_window
        on_objects = PROPOSALS_PER_DETECTION * min(len(self._annotated.of(index)), MAX_OBJECTS)
        quota = math.ceil(self.share * BACKGROUND_PROPOSALS / scene_count) + on_objects
        boxes = boxes[self.nms_thresholds.proposals(boxes, responses, quota)]
        regressed = moved(boxes, regressor(fine_window.extract(pyramid, boxes)), MAX_DELTA) if regressor else boxes
        scenes = np.full(len(boxes), index)
        targets = self.targets(index, regressed)
        scanned = WindowBatch(scenes, boxes, window.extract(pyramid, boxes, halo=1), targets)
        if not regressor:
            return Proposals(scanned, scanned[:0])
        return Proposals(scanned, WindowBatch(scenes, regressed, fine_window.extract(pyramid, regressed), targets))

    def _negatives(self, indices: Indices, shapes: Floats, rng: np.random.Generator) -> tuple[SceneBoxes, SceneBoxes]:
        """Random boxes of the objects' `shapes` (n, 2), and up to as many of other labels' objects."""
        quota = math.ceil(self.share * RANDOM_NEGATIVES / len(indices))
        sources = np.setdiff1d(indices, self._annotated.scenes if self.geometry.from_patches else [])
        scenes = np.repeat(sources, quota)
        sides = np.minimum(rng.choice(shapes, len(scenes)), self._sizes[scenes])
        centres = sides / 2 + rng.random(sides.shape) * (self._sizes[scenes] - sides)
        randoms = SceneBoxes(scenes, centred_boxes(centres, sides))
        others = self._other_labels[np.isin(self._other_labels.scenes, sources)]
        others = others[np.lexsort((rng.random(len(others)), others.scenes))]
        place_in_scene = np.arange(len(others)) - others.scenes.searchsorted(others.scenes)
        return self._on_background(randoms), self._on_background(others[place_in_scene < quota])

    def _on_background(self, boxes: SceneBoxes) -> SceneBoxes:
        negative = np.ones(len(boxes), bool)
        for index in np.intersect1d(boxes.scenes, self._annotated.scenes):
            negative[boxes.rows_of(index)] = self.targets(index, boxes.of(index)) < 0
        return boxes[negative]


def _nms_thresholds(objects: SceneBoxes) -> NmsThresholds:
    """The defaults, raised as far as each object overlaps its nearest neighbour in training."""
    crowded = np.flatnonzero(np.bincount(objects.scenes) > 1)
    if not len(crowded):
        return NmsThresholds()
    overlaps = []
    for index in crowded[:: 1 + len(crowded) // MAX_CROWDED_SCENES]:
        boxes = objects.of(index)[:MAX_OBJECTS]
        off_diagonal = 1 - np.eye(len(boxes))
        overlaps.append((np.stack([box_iou(boxes, boxes), box_containment(boxes, boxes)]) * off_diagonal).max(axis=2).T)
    iou, containment = np.percentile(np.concatenate(overlaps), OVERLAP_PERCENTILE, axis=0) + OVERLAP_SLACK
    return NmsThresholds(
        min(max(iou, NmsThresholds.iou), MAX_NMS_IOU), min(max(containment, NmsThresholds.containment), 1)
    )
