"""The detector of all labels that use gradients: from an image to scored boxes."""

from collections.abc import Mapping
from dataclasses import dataclass

from facetry.core.detection.boxes import Found, Size, as_boxes
from facetry.core.detection.choice import FeatureKind
from facetry.core.detection.gradients.class_detector import ClassDetector
from facetry.core.detection.gradients.scan import response_map, scan
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.template import Template
from facetry.core.network import Network
from facetry.core.parallel import parallel_map
from facetry.core.types import Floats


@dataclass(frozen=True)
class GradientDetector:
    by_label: Mapping[str, ClassDetector]

    def check(self) -> None:
        if len({each.geometry.window.channels for each in self.by_label.values()}) != 1:
            raise ValueError("its labels do not share one kind of channels")

    @property
    def features(self) -> Mapping[str, FeatureKind]:
        return dict.fromkeys(self.by_label, "gradients")

    def detect(
        self, pyramid: Pyramid, _: Network | None, threshold: float, limit: int, min_size: float | None
    ) -> Found:
        detectors = list(self.by_label.values())
        peaks = scan(pyramid, [detector.search(pyramid.size, threshold, min_size) for detector in detectors])
        found = parallel_map(lambda at: detectors[at].detect(pyramid, *peaks[at], limit, min_size), range(len(peaks)))
        return dict(zip(self.by_label, found, strict=True))

    def classify(self, pyramid: Pyramid, _: Network | None) -> dict[str, float]:
        whole = as_boxes([0, 0, *pyramid.size])
        return {label: float(each.scores(pyramid, whole)[0]) for label, each in self.by_label.items()}

    def zoom(self, size: Size, min_size: float | None) -> float:
        """The factor by which an image may be downscaled without loss."""
        return max(each.geometry.zoom(size, min_size) for each in self.by_label.values())

    def template(self, label: str) -> Template:
        return self.by_label[label].template

    def response_maps(self, pyramid: Pyramid, _: Network | None, size: Size) -> dict[str, Floats]:
        searches = {label: each.search(pyramid.size, threshold=0) for label, each in self.by_label.items()}
        return {label: response_map(pyramid, search, *size[::-1]) for label, search in searches.items()}
