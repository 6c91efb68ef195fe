"""The training of all labels on the network's tokens, and their out-of-fold detections with each kind of window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facetry.core.detection.calibration import Calibration
from facetry.core.detection.evaluation import OutOfFoldDetections
from facetry.core.detection.near_duplicates import join_near_duplicates, tiny_image
from facetry.core.detection.neural.classifier import BoxClassifier
from facetry.core.detection.neural.detector import CalibratedRefiner, Candidates, NeuralDetector, NeuralFeatures
from facetry.core.detection.neural.familiarity import Familiarity
from facetry.core.detection.neural.maps import MapRegressor
from facetry.core.detection.neural.refiner import Refined, Refiner
from facetry.core.detection.neural.tokens import PatchScale
from facetry.core.detection.neural.views import View, ViewSampler
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.scene import Scene, deal_folds, groups_of
from facetry.core.network import Network
from facetry.core.parallel import parallel_map
from facetry.core.types import Floats, Indices, Report, within

# A fold costs one more solve, and no pass over the patches.
FOLDS = 4
# The network's share of the progress.
_FEATURES_SHARE = 0.65


class NeuralTask(NamedTuple):
    scenes: Sequence[Scene]
    """Those of rare labels first, as the last may not be validated on."""
    labels: Sequence[str]
    scale: PatchScale
    features: Sequence[NeuralFeatures]
    """The kinds of window to try. A later one is kept only if it finds more, over all labels."""
    exclusive: bool


@dataclass(frozen=True)
class NeuralFit:
    task: NeuralTask
    maps: MapRegressor
    familiarity: Familiarity
    classifier: BoxClassifier | None
    refiners: Mapping[NeuralFeatures, CalibratedRefiner]
    out_of_fold: Mapping[NeuralFeatures, Mapping[str, OutOfFoldDetections]]
    cross_validated: set[str]
    """The labels that have objects in several folds."""

    def detector(self, features: Mapping[str, NeuralFeatures]) -> NeuralDetector | None:
        """Of the labels that have chosen these features, if there are any."""
        if not features:
            return None
        refiners = {kind: each for kind, each in self.refiners.items() if kind in features.values()}
        scale, labels = self.task.scale, self.task.labels
        return NeuralDetector(
            scale, self.maps, refiners, self.familiarity, self.classifier, labels, features, self.task.exclusive
        )


def train_neural(task: NeuralTask, network: Network, rng: np.random.Generator, report: Report) -> NeuralFit:
    scenes, labels = task.scenes, task.labels
    folds = _stratified_folds(scenes, labels)
    views = ViewSampler(scenes, labels, task.scale, folds).views(
        network, FOLDS, rng, within(report, 0, _FEATURES_SHARE)
    )
    report(_FEATURES_SHARE, "fitting neural templates")
    regressors = MapRegressor.fit(views, len(labels), rng)
    classifiers: Sequence[BoxClassifier | None] = [None] * len(regressors)
    if len(labels) > 1:
        classifiers = BoxClassifier.fit(views, len(labels), rng)
    maps = parallel_map(lambda view: regressors[view.fold](view.image), views)
    proposals = [each.proposals() for each in maps]
    familiarities = Familiarity.fit(views, maps, rng)

    def candidates(refined: Sequence[Refined], among: Sequence[int], classified: bool) -> list[Candidates]:
        def of(at: int) -> Candidates:
            fold = views[at].fold
            classifier = classifiers[fold] if classified else None
            return Candidates.of(views[at].image, maps[at], refined[at], familiarities[fold], classifier)

        return parallel_map(of, among)

    report((1 + _FEATURES_SHARE) / 2, "verifying and calibrating")
    plain = [at for at, view in enumerate(views) if view.stands_for]
    # A few plain views are too easy to calibrate on. Copies are harder, but as crops they would lack background.
    calibrating = plain if task.scale.is_tiled else range(len(views))
    stages: dict[NeuralFeatures, CalibratedRefiner] = {}
    out_of_fold = {}
    best_ap = -1.0
    for features in task.features:
        refiner, refined = Refiner.fit(views, maps, proposals, features == "both", rng)
        found = candidates(refined, calibrating, classified=False)
        as_any_label = _validate([views[at] for at in calibrating], found, [each.margins for each in found], None)
        # One label's few objects would often choose gradient channels by chance.
        if as_any_label.curve.average_precision <= best_ap:
            continue
        best_ap = as_any_label.curve.average_precision
        stages[features] = CalibratedRefiner(refiner, Calibration.fit(as_any_label.scores, as_any_label.correct))
        found = candidates(refined, plain, classified=True)
        scores = [stages[features].scores(each, task.exclusive) for each in found]
        out_of_fold[features] = {
            label: _validate([views[at] for at in plain], found, [each[:, number] for each in scores], number)
            for number, label in enumerate(labels)
        }
    folds_by_label = {
        label: {fold for scene, fold in zip(scenes, folds, strict=True) if label in scene.labels} for label in labels
    }
    cross_validated = {label for label in labels if len(folds_by_label[label]) > 1}
    return NeuralFit(task, regressors[-1], familiarities[-1], classifiers[-1], stages, out_of_fold, cross_validated)


def _validate(
    views: Sequence[View], found: Sequence[Candidates], scores: Sequence[Floats], label: int | None
) -> OutOfFoldDetections:
    """The candidates, with these scores, against the objects of one label or of all."""
    parts = []
    for view, candidates, own in zip(views, found, scores, strict=True):
        truth = view.objects if label is None else view.objects.select(view.objects.labels == label)
        order = np.argsort(-own)[: len(own) if label is None else np.count_nonzero(own)]
        detections = OutOfFoldDetections.of(candidates.boxes[order], own[order], truth.boxes, truth.difficult)
        parts += [detections] * max(view.stands_for, 1)
    return OutOfFoldDetections.concatenate(parts)


def _stratified_folds(scenes: Sequence[Scene], labels: Sequence[str]) -> Indices:
    """Each scene's fold, or −1 for all if one group holds every object."""
    tiny_images = parallel_map(lambda scene: tiny_image(Pyramid(scene.load((32, 32)))), scenes)
    groups = join_near_duplicates(groups_of(scenes), dict(enumerate(tiny_images)))
    by_label = np.array([[label in scene.labels for scene in scenes] for label in labels])
    is_split = np.ptp(groups[by_label.any(axis=0)])
    return deal_folds(groups, list(by_label), FOLDS) if is_split else np.full(len(scenes), -1)
