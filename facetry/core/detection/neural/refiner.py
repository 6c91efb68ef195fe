"""The second stage: a cascade of box regressions, and a verifier that predicts each box's IoU with an object.

Each step is kernel ridge regression on a proposal's window: the first stage's maps, and maybe gradient channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from facetry.core.detection.boxes import apply_deltas, box_centres, box_iou, centred_boxes, encode_deltas
from facetry.core.detection.neural.maps import MAP_CHANNELS, ObjectMaps
from facetry.core.detection.neural.tokens import PatchImage
from facetry.core.detection.neural.views import View
from facetry.core.detection.regression import flatten
from facetry.core.detection.ridge import Regressor
from facetry.core.detection.second_stage import SecondStage, moved
from facetry.core.detection.window import Channels, Window
from facetry.core.parallel import parallel_map
from facetry.core.types import Floats

# A window has so many cells a side, over this many times its box.
WINDOW_SIDE = 8
CONTEXT = 1.6
GRADIENT_WINDOW = Window(Channels(colour=True), WINDOW_SIDE, WINDOW_SIDE, margin=1)
# The weights of the gradient channels and of the log of the box's sides, beside the maps.
GRADIENT_GAIN = 0.5
SIZE_GAIN = 1.5
# Each regression learns from the boxes that have this IoU with an object, as in Cascade R-CNN (Cai and others, 2018).
CASCADE_IOUS = (0.35, 0.5)
MAX_DELTA = 0.7
# The verifier's target rises from 0 to 1 between these IoUs.
VERIFIED_IOUS = (0.3, 0.75)
# Beside its proposals, a view gives about so many jittered boxes of its objects, with deltas of these deviations,
JITTERED = 12
JITTER = (0.15, 0.15, 0.3, 0.3)
# each scaled by a factor in this range.
JITTER_SCALES = (0.2, 1.3)


class Refined(NamedTuple):
    boxes: Floats
    quality: Floats
    """From about 0 for background to 1 for a box that fits an object."""


@dataclass(frozen=True)
class Refiner:
    gradients: bool
    """Whether windows have gradient channels too."""
    stage: SecondStage

    @classmethod
    def fit(
        cls,
        views: Sequence[View],
        maps: Sequence[ObjectMaps],
        proposals: Sequence[Floats],
        gradients: bool,
        rng: np.random.Generator,
    ) -> tuple[Self, list[Refined]]:
        """From each view's out-of-fold maps and proposals. Also gives what it makes of those, out of fold."""
        folds = [view.fold for view in views]
        boxes = [np.concatenate([own, _jittered(view, rng)]) for view, own in zip(views, proposals, strict=True)]

        def examples() -> tuple[list[Floats], Sequence[Floats], Sequence[Floats]]:
            windows = parallel_map(
                lambda at: _windows(views[at].image, maps[at], boxes[at], gradients), range(len(views))
            )
            ious, deltas = zip(*map(_nearest_objects, views, boxes), strict=True)
            return windows, ious, deltas

        regressors = []
        windows, ious, deltas = examples()
        proposed = [each[: len(own)] for each, own in zip(windows, proposals, strict=True)]
        for least in CASCADE_IOUS:
            regressor, predicted = Regressor.kernel_by_fold(
                windows, deltas, [each > least for each in ious], folds, rng
            )
            regressors.append(regressor)
            for at, view in enumerate(views):
                # Half of the jittered boxes stay, so that later steps still see every kind of error.
                moves = (np.arange(len(boxes[at])) < len(proposals[at])) | (rng.random(len(boxes[at])) < 0.5)
                boxes[at][moves] = moved(boxes[at], predicted[at], MAX_DELTA, view.image.size)[moves]
            windows, ious, deltas = examples()
        for at in range(len(views)):
            windows[at] = np.concatenate([proposed[at], windows[at]])
            boxes[at] = np.concatenate([proposals[at], boxes[at]])
        targets = [
            np.interp(_nearest_objects(*pair)[0], VERIFIED_IOUS, (0, 1)) for pair in zip(views, boxes, strict=True)
        ]
        used = [np.ones(len(each), bool) for each in boxes]
        verifier, quality = Regressor.kernel_by_fold(windows, [each[:, None] for each in targets], used, folds, rng)
        counts = (2 * len(own) for own in proposals)
        refined = [Refined(boxes[at][:count], quality[at][:count, 0]) for at, count in enumerate(counts)]
        return cls(gradients, SecondStage(regressors, verifier, MAX_DELTA)), refined

    def check(self) -> None:
        channels = MAP_CHANNELS + self.gradients * len(GRADIENT_WINDOW.channels)
        self.stage.check_fits(WINDOW_SIDE**2 * channels + 2)

    def __call__(self, image: PatchImage, maps: ObjectMaps, proposals: Floats) -> Refined:
        """Each proposal as it is, and then as the cascade moved it. The cascade may merge objects that touch."""
        steps = list(
            self.stage.cascade(lambda boxes: _windows(image, maps, boxes, self.gradients), proposals, image.size)
        )
        boxes, windows = map(np.concatenate, zip(steps[0], steps[-1], strict=True))
        return Refined(boxes, self.stage.verify(windows))


def _windows(image: PatchImage, maps: ObjectMaps, boxes: Floats, gradients: bool) -> Floats:
    regions = centred_boxes(box_centres(boxes), CONTEXT * boxes[:, 2:])
    parts = [flatten(maps.windows(regions, WINDOW_SIDE)), SIZE_GAIN * np.log(boxes[:, 2:])]
    if gradients:
        parts.append(GRADIENT_GAIN * flatten(GRADIENT_WINDOW.extract(image.pyramid, boxes)))
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _jittered(view: View, rng: np.random.Generator) -> Floats:
    boxes = view.objects.boxes
    boxes = boxes.repeat(max(round(JITTERED / max(len(boxes), 1)), 1), axis=0)
    return apply_deltas(boxes, rng.normal(size=boxes.shape) * JITTER * rng.uniform(*JITTER_SCALES, (len(boxes), 1)))


def _nearest_objects(view: View, boxes: Floats) -> tuple[Floats, Floats]:
    """Each box's highest IoU with an object, and the deltas that take it there."""
    if not len(view.objects.boxes):
        return np.zeros(len(boxes)), np.zeros_like(boxes)
    ious = box_iou(boxes, view.objects.boxes)
    return ious.max(axis=1), encode_deltas(boxes, view.objects.boxes[ious.argmax(axis=1)])
