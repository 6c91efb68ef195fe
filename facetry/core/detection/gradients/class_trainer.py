"""One label's training: both stages, and the choices that cross-validation makes for it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from facetry.core.detection.boxes import Size
from facetry.core.detection.calibration import Calibration
from facetry.core.detection.choice import DetectorConfig
from facetry.core.detection.evaluation import OutOfFoldDetections
from facetry.core.detection.gradients.class_detector import CASCADE_THRESHOLD, MAX_DELTA, ClassDetector
from facetry.core.detection.gradients.sampling import (
    HARD_NEGATIVES,
    InitialWindows,
    Proposals,
    WindowBatch,
    WindowSampler,
)
from facetry.core.detection.gradients.scan import Search
from facetry.core.detection.gradients.verifier import fit_verifier
from facetry.core.detection.regression import flatten, squared_distances
from facetry.core.detection.ridge import Regressor
from facetry.core.detection.scene import MIN_BOX_SIDE, deal_folds, groups_of
from facetry.core.detection.second_stage import SecondStage
from facetry.core.detection.template import Template, fit_jointly, fit_term_by_term
from facetry.core.parallel import parallel_map
from facetry.core.types import Floats, Indices
from facetry.errors import InputError

# More terms scan slower and find no more.
RANK = 8
# The windows of patches are larger, and repay more terms.
PATCH_RANK = 12
# As published.
PAPER_RANK = 6
# λ of the box regression.
BOX_RIDGE = 0.3
# Each fold refits the template and the verifier, so few keep training quick.
FOLDS = 3
# The verifier holds a square matrix of its windows, so it takes no more scenes once it has this many proposals.
MAX_PROPOSALS = 2000
# Peaks below this are past their target of −1 already.
MINING_FLOOR = -1.1
# If the template finds every held-out object, only proposals within this of the weakest reach the second stage,
CASCADE_SLACK = 0.4
# and all above this. Most others are faint responses to clutter, which would take most of the time of many labels.
MAX_CASCADE = -0.1
# Flipped objects are examples too if they lie at most this much further from other folds' objects than unflipped ones.
MIRROR_TOLERANCE = 1.15
# A smaller difference in cross-validated AP is chance. Then photos keep the second stage, and patches do without.
SIGNIFICANT_AP = 0.02


class ClassFit(NamedTuple):
    detector: ClassDetector
    out_of_fold: OutOfFoldDetections
    cross_validated: bool
    """False if all objects are in one group, so that `out_of_fold` had to come from scenes that were trained on."""
    mirrored: bool


class ClassTrainer:
    """Creating one fits the first template and the box regressor. Call `refit` after each mining, and then `finish`."""

    def __init__(
        self, sampler: WindowSampler, windows: InitialWindows, groups: Indices, config: DetectorConfig
    ) -> None:
        """`groups` numbers each scene's group, from 0."""
        if not (windows.template.targets < 0).any():
            raise InputError(
                f"The boxes of {sampler.label!r} leave no background to tell them from. "
                "Add photos with room around the objects, or a folder `background`."
            )
        self.sampler = sampler
        self._config = config
        self._template_windows = windows.template
        self._verifier_windows = windows.verifier
        self._folds = _group_folds(groups, windows.template)
        self._mirrored = self._is_flip_invariant(windows.copies) if config.mirror is None else config.mirror
        if self._mirrored:
            for batch in (windows.template, windows.verifier, windows.regressor):
                batch.tensors[1::2] = sampler.geometry.window.channels.mirrored(batch.tensors[1::2])
            windows.regressor.targets[1::2, 0] *= -1
        self._template: Template
        self.regressor: Regressor | None = None

        def fit(stage: int) -> None:
            if stage == 1:
                self._template = self._fit_template(windows.template, None)
            elif len(windows.regressor):
                self.regressor = Regressor.linear(windows.regressor.tensors, windows.regressor.targets, BOX_RIDGE)

        parallel_map(fit, (1, 2))

    def search(self, size: Size) -> Search:
        geometry = self.sampler.geometry
        return Search(geometry.window, self._template, geometry.levels(size), MINING_FLOOR)

    def refit(self, mined: Sequence[WindowBatch]) -> None:
        """Add the hardest of these negatives to the template's training set."""
        negatives = WindowBatch.concatenate(mined)
        hardest = np.argsort(-self._template(negatives.tensors))[: round(self.sampler.share * HARD_NEGATIVES)]
        self._template_windows = WindowBatch.concatenate([self._template_windows, negatives[hardest]])
        self._template = self._fit_template(self._template_windows, self._template)

    def finish(self, indices: Indices, proposals: Sequence[Proposals]) -> ClassFit:
        """Fit the verifier to the proposals of these scenes, keep the second stage if it helps, and calibrate."""
        count = int(np.searchsorted(np.cumsum([len(each.scanned) for each in proposals]), MAX_PROPOSALS)) + 1
        indices = indices[:count]
        scanned, regressed = map(WindowBatch.concatenate, zip(*proposals[:count], strict=True))
        detector = ClassDetector(self.sampler.geometry, self._template, self.sampler.nms_thresholds)
        responses = self._out_of_fold_responses(scanned)
        detections = self._evaluate(detector, indices, scanned, responses)
        if self._folds is not None and detections.correct.sum() == detections.objects > 0:
            cascade = float(detections.scores[detections.correct].min()) - CASCADE_SLACK
            detector = replace(detector, cascade=min(max(cascade, CASCADE_THRESHOLD), MAX_CASCADE))

        required_gain = SIGNIFICANT_AP if detector.geometry.from_patches else -SIGNIFICANT_AP
        required_ap = -1 if self._config.stages else detections.curve.average_precision + required_gain
        if self.regressor and required_ap < 1:
            windows = WindowBatch.concatenate([regressed, self._verifier_windows])
            folds = None if self._folds is None else self._folds[windows.scenes]
            verifier, verified = fit_verifier(windows.tensors, windows.targets, folds)
            margins = detector.combine_stages(responses, verified[: len(regressed)])
            with_second_stage = self._evaluate(detector, indices, regressed, margins)
            if with_second_stage.curve.average_precision > required_ap:
                detector = replace(detector, second_stage=SecondStage([self.regressor], verifier, MAX_DELTA))
                detections = with_second_stage

        detector = replace(detector, calibration=Calibration.fit(detections.scores, detections.correct))
        detections = detections._replace(scores=detector.calibration(detections.scores))
        return ClassFit(detector, detections, self._folds is not None, self._mirrored)

    def _fit_template(self, windows: WindowBatch, start: Template | None) -> Template:
        config = self._config
        positive = windows.targets > 0
        if config.paper:
            return fit_term_by_term(windows.tensors, positive, config.rank or PAPER_RANK, config.estimator, config.seed)
        rank = config.rank or (PATCH_RANK if self.sampler.geometry.from_patches else RANK)
        return fit_jointly(windows.tensors, positive, rank, config.estimator, start, config.seed)

    def _out_of_fold_responses(self, windows: WindowBatch) -> Floats:
        responses = self._template(windows.tensors)
        if (folds := self._folds) is not None:
            training = self._template_windows

            def predict(fold: int) -> None:
                template = self._fit_template(training[folds[training.scenes] != fold], self._template)
                held_out = folds[windows.scenes] == fold
                responses[held_out] = template(windows.tensors[held_out])

            parallel_map(predict, range(FOLDS))
        return responses

    def _evaluate(
        self, detector: ClassDetector, indices: Indices, proposals: WindowBatch, margins: Floats
    ) -> OutOfFoldDetections:
        """What these scenes' proposals give with these margins. The scores are still margins."""
        parts = []
        for index in indices.tolist():
            scene = self.sampler.scenes[index]
            own = np.flatnonzero(proposals.scenes == index)
            boxes, final_margins = detector.postprocess(scene.size, proposals.boxes[own], margins[own], len(own))
            truth, difficult = scene.ground_truth(self.sampler.label)
            difficult = difficult | (truth[:, 2:].min(axis=1) < MIN_BOX_SIDE)
            parts.append(OutOfFoldDetections.of(boxes, final_margins, truth, difficult))
        return OutOfFoldDetections.concatenate(parts)

    def _is_flip_invariant(self, copies: int) -> bool:
        """Whether objects lie about as near to their nearest neighbour in another fold when they are flipped."""
        objects = self._template_windows[np.flatnonzero(self._template_windows.targets > 0)[::copies]]
        # Near duplicates count as neighbours here. Without them all distances are long, and flips pass by chance.
        scene_folds = _group_folds(groups_of(self.sampler.scenes), self._template_windows)
        folds = np.arange(len(objects)) if scene_folds is None else scene_folds[objects.scenes]

        def mean_distance(tensors: Floats) -> float:
            distances = squared_distances(flatten(tensors), flatten(objects.tensors))
            return float(np.where(folds[:, None] == folds, np.inf, distances).min(axis=1).mean())

        flipped = self.sampler.geometry.window.channels.mirrored(objects.tensors)
        return len(objects) > 1 and mean_distance(flipped) <= MIRROR_TOLERANCE * mean_distance(objects.tensors)


def _group_folds(groups: Indices, windows: WindowBatch) -> Indices | None:
    """Each scene's fold, or None if one fold would hold a whole class."""
    folds = deal_folds(groups, [windows.scenes[windows.targets > 0]], FOLDS)
    is_split = all(np.ptp(folds[windows.scenes[windows.targets == target]]) for target in (1, -1))
    return folds if is_split else None
