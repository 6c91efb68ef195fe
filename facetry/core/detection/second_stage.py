"""The second stage: regressions move each proposal onto its object, and a verifier scores it.

All read a window of the proposal's channels. Boxes move as in R-CNN (Girshick and others, 2014).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from facetry.core.detection.boxes import Size, apply_deltas, clip_boxes
from facetry.core.detection.ridge import Regressor
from facetry.core.types import Floats

# No box is cut to a shorter side than this.
MIN_SIDE = 0.2


@dataclass(frozen=True)
class SecondStage:
    regressors: Sequence[Regressor]
    """Each from a window to box deltas."""
    verifier: Regressor
    max_delta: float
    """A regression is not to be trusted far beyond the deltas that it was trained on."""

    def check_fits(self, window_values: int) -> None:
        shapes = [each.shape for each in (*self.regressors, self.verifier)]
        if shapes != [(window_values, 4)] * len(self.regressors) + [(window_values, 1)] or not 0 < self.max_delta <= 1:
            raise ValueError("a second stage does not fit its window")

    def cascade(
        self, windows_of: Callable[[Floats], Floats], boxes: Floats, within: Size | None = None
    ) -> Iterator[tuple[Floats, Floats]]:
        """The boxes and their windows: as they are, and after each regression."""
        yield boxes, (windows := windows_of(boxes))
        for regressor in self.regressors:
            boxes = moved(boxes, regressor(windows), self.max_delta, within)
            yield boxes, (windows := windows_of(boxes))

    def verify(self, windows: Floats) -> Floats:
        return self.verifier(windows)[:, 0]


def moved(boxes: Floats, deltas: Floats, max_delta: float, within: Size | None = None) -> Floats:
    """The boxes after regression, cut to an image of the size `within` if that is given."""
    boxes = apply_deltas(boxes, deltas.clip(-max_delta, max_delta))
    if within:
        boxes = clip_boxes(boxes, within)
        boxes[:, 2:] = boxes[:, 2:].clip(MIN_SIDE)
    return boxes
