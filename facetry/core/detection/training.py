"""A detector's training: on gradients, and then on the network's tokens if gradients fall short for some label."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np

from facetry.core.detection.boxes import box_area, box_iou
from facetry.core.detection.choice import DetectorConfig, FeatureKind, choose, falling_short
from facetry.core.detection.detector import CROSS_LABEL_NMS_IOU, Detector
from facetry.core.detection.evaluation import OutOfFoldDetections
from facetry.core.detection.gradients.class_trainer import ClassFit
from facetry.core.detection.gradients.detector import GradientDetector
from facetry.core.detection.gradients.sampling import MAX_OBJECTS
from facetry.core.detection.gradients.trainer import train_on_gradients
from facetry.core.detection.neural.detector import NeuralFeatures
from facetry.core.detection.neural.tokens import MIN_SPAN, PatchScale
from facetry.core.detection.neural.trainer import NeuralTask, train_neural
from facetry.core.detection.scene import Scene, SceneBoxes, interleave, large_enough
from facetry.core.network import Network
from facetry.core.types import Report, silent, within

# Up to this share of the objects may have two labels by mistake.
LABEL_NOISE = 0.05
# With scores that hardly tell right from wrong, the best threshold would let everything through.
MIN_THRESHOLD = 0.2
# The network cannot afford a view of more scenes than this.
MAX_NEURAL_SCENES = 500
# The gradients' share of the progress, where the network may follow.
_GRADIENT_SHARE = 0.3


class LabelFit(NamedTuple):
    """A label's out-of-fold detections with each kind of features that was tried."""

    out_of_fold: Mapping[FeatureKind, OutOfFoldDetections]
    cross_validated: bool


@dataclass(frozen=True)
class DetectorFit:
    detector: Detector
    label_fits: Mapping[str, LabelFit]
    class_fits: Mapping[str, ClassFit]
    """On gradients, whether or not they were then chosen."""
    scenes_used: int

    def out_of_fold(self, label: str) -> OutOfFoldDetections:
        return self.label_fits[label].out_of_fold[self.detector.features(label)]


def train_detector(
    scenes: Sequence[Scene],
    labels: Sequence[str],
    config: DetectorConfig | None = None,
    report: Report = silent,
    network: Callable[[Report], Network] | None = None,
) -> DetectorFit:
    """Every label needs a box that `scene.large_enough` keeps. Boxes of other labels are background.

    `network` is called only if it is needed. Without it, all labels use gradients.
    """
    config = config or DetectorConfig()
    rng = np.random.default_rng(config.seed)
    share = _GRADIENT_SHARE if network else 1
    exclusive = _labels_are_exclusive(scenes, labels)
    fits: dict[str, ClassFit] = {}
    used = 0
    if config.features in (None, "gradients") or not network:
        fits, used = train_on_gradients(scenes, labels, config, rng, within(report, 0, share))
    tried = {label: LabelFit({"gradients": fit.out_of_fold}, fit.cross_validated) for label, fit in fits.items()}
    chosen: dict[str, FeatureKind] = dict.fromkeys(fits, "gradients")

    neural = None
    weak = _weak_labels(fits) if fits else labels
    if network and weak and config.features != "gradients":
        loaded = network(within(report, share, share))
        task = _neural_task(fits, scenes, labels, weak, config.features, exclusive, rng)
        neural_fit = train_neural(task, loaded, rng, within(report, share, 1))
        for label in task.labels:
            found = dict(tried[label].out_of_fold) if label in tried else {}
            found |= {kind: each[label] for kind, each in neural_fit.out_of_fold.items()}
            tried[label] = LabelFit(found, label in neural_fit.cross_validated)
        chosen |= _best_features({label: tried[label] for label in task.labels})
        neural = neural_fit.detector({label: kind for label, kind in chosen.items() if kind != "gradients"})
        used = max(used, len(task.scenes))

    by_label = {label: fit.detector for label, fit in fits.items() if chosen[label] == "gradients"}
    # Half the best F1, which for calibrated scores is where F1 peaks (Lipton, Elkan and Naryanaswamy, 2014).
    curve = OutOfFoldDetections.concatenate([tried[label].out_of_fold[chosen[label]] for label in labels]).curve
    threshold = max(curve.best_f1 / 2, MIN_THRESHOLD)
    detector = Detector(list(labels), GradientDetector(by_label) if by_label else None, neural, threshold, exclusive)
    return DetectorFit(detector, tried, fits, used)


def _weak_labels(fits: Mapping[str, ClassFit]) -> list[str]:
    found = {label: fit.out_of_fold for label, fit in fits.items() if _is_from_photos(fit)}
    precisions = {label: each.curve.average_precision for label, each in found.items()}
    return falling_short(
        precisions, {label: each.objects * fits[label].cross_validated for label, each in found.items()}
    )


def _is_from_photos(fit: ClassFit) -> bool:
    """The network learns where in a photo an object is, which patches do not show."""
    return not fit.detector.geometry.from_patches


def _neural_task(
    fits: Mapping[str, ClassFit],
    scenes: Sequence[Scene],
    labels: Sequence[str],
    weak: Sequence[str],
    features: FeatureKind | None,
    exclusive: bool,
    rng: np.random.Generator,
) -> NeuralTask:
    """The `weak` labels set the scale. The others take part if their objects are large enough at it."""
    objects = {label: large_enough(SceneBoxes.annotated(scenes, label.__eq__)) for label in labels}
    scale = PatchScale.of(scenes, [objects[label] for label in weak])

    def takes_part(label: str) -> bool:
        if label in weak:
            return True
        patch_sizes = [scale.patch_size(scenes[index].size) for index in objects[label].scenes]
        spans = np.sqrt(box_area(objects[label].boxes)) / patch_sizes
        return _is_from_photos(fits[label]) and bool(np.median(spans) >= MIN_SPAN)

    chosen = list(filter(takes_part, labels))
    order = interleave(np.arange(len(scenes)), [objects[label].scenes for label in chosen], rng)[:MAX_NEURAL_SCENES]
    kinds = [kind for kind in get_args(NeuralFeatures) if features in (None, kind)]
    return NeuralTask([scenes[index] for index in order], chosen, scale, kinds, exclusive)


def _best_features(tried: Mapping[str, LabelFit]) -> dict[str, FeatureKind]:
    precisions = {}
    objects = {}
    for label, (found, cross_validated) in tried.items():
        precisions[label] = {kind: each.curve.average_precision for kind, each in found.items()}
        objects[label] = [*found.values()][-1].objects * cross_validated
    return choose(precisions, objects)


def _labels_are_exclusive(scenes: Sequence[Scene], labels: Sequence[str]) -> bool:
    """Whether hardly any object has two labels."""
    wanted = set(labels)
    has_two = [np.zeros(1, bool)]
    for scene in scenes:
        if len(wanted.intersection(scene.labels)) > 1:
            own = np.flatnonzero([label in wanted for label in scene.labels])[:MAX_OBJECTS]
            boxes, names = scene.boxes[own], np.array(scene.labels)[own]
            has_two.append(((box_iou(boxes, boxes) > CROSS_LABEL_NMS_IOU) & (names[:, None] != names)).any(axis=1))
    return bool(np.concatenate(has_two).mean() < LABEL_NOISE)
