"""Whether a crop, taken as a whole, shows a person.

A crop has no surroundings, so its edges are replicated to fill the window, in training as in a query.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from facetry.core.detection.boxes import apply_deltas, box_centres, centred_boxes
from facetry.core.detection.calibration import Calibration
from facetry.core.detection.gradients.verifier import fit_verifier
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.ridge import Regressor
from facetry.core.pose.bases import Bases
from facetry.core.pose.data.training_data import TrainingData
from facetry.core.pose.people.ratio import log_ratios
from facetry.core.pose.window import (
    PERSON_HEIGHT,
    WINDOW_HEIGHT,
    WINDOW_WIDTH,
    anchors_of,
    crop_windows,
    hog,
    stacked,
    stacked_anchors,
)
from facetry.core.types import Floats, Indices

_SAMPLES = 700  # Of people, and as many of backgrounds.
_MAX_JITTER = 0.25  # As box deltas. Users' crops are looser than a tight box, and off centre.
_FOLDS = 3  # For calibration.


def padded_windows(pyramid: Pyramid, boxes: Floats) -> Floats:
    """Each box's window, with the box's edges replicated over all that is outside it."""
    halves = np.maximum(PERSON_HEIGHT / 2 * boxes[:, 2:] / boxes[:, 3:], 1)

    def nearest_inside(length: int, half: Floats) -> Indices:
        return np.arange(length).clip(np.ceil(length / 2 - half), np.floor(length / 2 + half) - 1).astype(np.intp)

    rows, columns = nearest_inside(WINDOW_HEIGHT, halves[:, 1:]), nearest_inside(WINDOW_WIDTH, halves[:, :1])
    windows = crop_windows(pyramid, anchors_of(boxes))
    return windows[np.arange(len(boxes))[:, None, None], rows[:, :, None], columns[:, None]]


@dataclass(frozen=True)
class CropClassifier:
    """Platt scaling of a kernel classifier's margin on HOG or, with the paper's method, of the log ratio."""

    verifier: Regressor | None
    calibration: Calibration

    @classmethod
    def fit(cls, data: TrainingData, bases: Bases, rng: np.random.Generator) -> Self:
        people, aspects, folds = [], [], []
        for number in rng.permutation(len(data.tracklets))[:_SAMPLES]:
            tracklet = data.tracklets[number]
            boxes = tracklet.boxes[rng.integers(len(tracklet), size=max(_SAMPLES // len(data.tracklets), 1))]
            jitter = _MAX_JITTER * rng.random((len(boxes), 1)) ** 3
            boxes = apply_deltas(boxes, jitter * rng.uniform([-0.5, -0.3, 0, 0], [0.5, 0.3, 3, 1], (len(boxes), 4)))
            people.append(padded_windows(tracklet.tiles, boxes))
            aspects += (boxes[:, 2] / boxes[:, 3]).tolist()
            folds += [tracklet.example % _FOLDS] * len(boxes)
        chosen = np.sort(rng.choice(len(data.backgrounds), _SAMPLES, len(data.backgrounds) < _SAMPLES))
        middles = box_centres(stacked_anchors(_SAMPLES, WINDOW_WIDTH, WINDOW_HEIGHT))
        sides = PERSON_HEIGHT * np.column_stack([rng.choice(aspects, _SAMPLES), np.ones(_SAMPLES)])
        backgrounds = padded_windows(
            stacked(np.stack([data.backgrounds[at] for at in chosen])), centred_boxes(middles, sides)
        )
        windows = np.concatenate([*people, backgrounds])
        windows[::2] = windows[::2, :, ::-1]
        rows = hog(windows)
        is_person = np.arange(len(windows)) < len(folds)
        if bases.paper:
            return cls(None, Calibration.fit(log_ratios(bases.ratios_of(rows)), is_person))
        all_folds = np.r_[folds, chosen * _FOLDS // len(data.backgrounds)] if len(set(folds)) > 1 else None
        verifier, margins = fit_verifier(rows, np.where(is_person, 1, -1).astype(np.float32), all_folds)
        return cls(verifier, Calibration.fit(margins, is_person))

    def __call__(self, rows: Floats, ratios: Floats) -> Floats:
        """The probability that each row of HOG shows a person."""
        return self.calibration(self.verifier(rows)[:, 0] if self.verifier else log_ratios(ratios))
