"""The interface of the two locators, and the calibration of their margins."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from facetry.core.detection.calibration import Calibration
from facetry.core.detection.evaluation import PrecisionRecall, match_boxes
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.scene import Scene
from facetry.core.parallel import parallel_map
from facetry.core.pose.data.training_data import load_scene
from facetry.core.types import Floats, Mask

_CALIBRATION_SCENES = 100
_EXTRA_CANDIDATES = 12  # In each scene, beyond its number of people.
_THRESHOLD_PER_F1 = 0.25  # F1 peaks at a threshold of half its value, but a miss costs more than a false alarm.
_MIN_THRESHOLD = 0.15
# The threshold rises to half this percentile of true people's scores, which costs little and guards unfamiliar scenes.
_WEAK_PERCENTILE = 10

PersonSearch = Callable[[Pyramid, int, float], tuple[Floats, Floats]]
"""From an image, a limit and a least height to anchors and their margins, best first."""


class LocatorCalibration(NamedTuple):
    """From margins to scores, and the default least score."""

    scores: Calibration = Calibration()
    threshold: float = 0.5

    @classmethod
    def fit(cls, search: PersonSearch, scenes: Sequence[Scene], rng: np.random.Generator) -> Self:
        def evaluate(scene: Scene) -> tuple[Floats, Mask]:
            pyramid, min_height = load_scene(scene)
            anchors, margins = search(pyramid, _EXTRA_CANDIDATES + len(scene.boxes), min_height)
            return margins, match_boxes(anchors, scene.boxes) >= 0

        chosen = [scenes[at] for at in rng.permutation(len(scenes))[:_CALIBRATION_SCENES]]
        margins, correct = map(np.concatenate, zip(*parallel_map(evaluate, chosen), strict=True))
        calibration = Calibration.fit(margins, correct)
        scores = calibration(margins)
        people = sum(len(scene.boxes) for scene in chosen)
        weak = np.percentile(np.r_[scores[correct], np.zeros(max(people, 1) - correct.sum())], _WEAK_PERCENTILE)
        by_f1 = _THRESHOLD_PER_F1 * PrecisionRecall.of(scores, correct, people).best_f1
        return cls(calibration, max(by_f1, float(weak) / 2, _MIN_THRESHOLD))

    def check(self) -> None:
        if not 0 < self.threshold < 1:
            raise ValueError("its calibration is out of range")

    def select(self, anchors: Floats, margins: Floats, threshold: float) -> tuple[Floats, Floats]:
        """The anchors that score at least `threshold`, and their scores."""
        scores = self.scores(margins)
        return anchors[scores >= threshold], scores[scores >= threshold]


UNCALIBRATED = LocatorCalibration()


class Locator(Protocol):
    @property
    def calibration(self) -> LocatorCalibration: ...

    def find(
        self, pyramid: Pyramid, threshold: float, limit: int, min_height: float | None = None
    ) -> tuple[Floats, Floats]:
        """The anchors (n, 4) of distinct people at least `min_height` tall, best first, and their scores (n,)."""

    def align(self, images: Iterable[tuple[Pyramid, Floats]]) -> Floats:
        """Each image's anchors, moved onto the people that they are near, in one array."""
