"""From examples to a recogniser, on whichever features cross-validate better.

Each kind of features is scored by the share of people that it finds, times its classifier's out-of-fold accuracy.
Gradients go first, since they are many times quicker to query, unless many people lie down or the stills are no crops.
The second kind is tried only if the first does not do well, and must clearly beat it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from facetry.core.detection.boxes import as_boxes, box_iou
from facetry.core.detection.pyramid import Pyramid
from facetry.core.network import Network
from facetry.core.parallel import parallel_map
from facetry.core.pose.footage import Example
from facetry.core.pose.gradient_encoder import GradientEncoder
from facetry.core.pose.motion import Trajectory
from facetry.core.pose.neural.encoder import THRESHOLD, NeuralEncoder
from facetry.core.pose.neural.segmentation import MIN_PATCHES, Segmentation
from facetry.core.pose.recogniser import Recogniser
from facetry.core.pose.training.builder import TrainingDataBuilder
from facetry.core.pose.training.descriptions import DescribedTrack, PoseConfig
from facetry.core.pose.training.gradients import fit_gradient_encoder
from facetry.core.pose.training.networks import fit_classifier, group_numbers
from facetry.core.pose.training.patches import NeuralTrainer
from facetry.core.types import Floats, Indices, Report, silent, within
from facetry.errors import InputError

FeatureKind = Literal["gradients", "neural"]

_FOLDS = 3
_FOLD_CENTRES = 300  # A fold's networks are smaller than the final ones,
_FOLD_COPIES = 2  # and learn from fewer copies.
_CHECKED_FRAMES = 40  # In which people are searched for.
_CHECKED_SIDE = 1000  # They are held at about this size at most.
_FOUND_IOU = 0.4  # Boxes of the two kinds of features differ in how much of the limbs they hold.
_MAX_LYING = 0.15  # Gradients go first up to this share of people who are wider than tall,
_MAX_LOOSE = 0.5  # and up to this share of stills that were taken for crops and are none.
_CROP_ASPECT = 0.8  # A crop of an upright person is at most this wide for its height,
_CROP_FILL = 0.65  # and the network's box spans this share of that height.
# The first kind is kept without a rival from this score on. On people who do not suit them, gradients seldom reach 0.4.
_GOOD_ENOUGH = {"gradients": 0.85, "neural": 0.5}
_MIN_MARGIN = 0.03  # The second kind must win by two standard errors, and by this.


@dataclass(frozen=True)
class PoseFit:
    kind: FeatureKind
    recogniser: Recogniser
    tracks: Sequence[DescribedTrack]
    used: Sequence[int]
    """The examples that were read."""
    found: float | None
    """The share of people that it finds in training frames, where their boxes or the network say where they are."""
    accuracy: float | None
    """Out of fold, over examples. None if there is one label, or too few examples."""

    @property
    def score(self) -> float:
        return math.prod(each for each in (self.found, self.accuracy) if each is not None)

    @property
    def margin(self) -> float:
        """By how much a rival must beat the score."""
        error = math.sqrt(self.score * (1 - self.score) / len({each.example for each in self.tracks}))
        return max(2 * error, _MIN_MARGIN)


class _Reference(NamedTuple):
    """A training frame and the boxes of its people, against which an encoder is checked."""

    pyramid: Pyramid
    boxes: Floats
    is_loose: bool
    """Whether it was taken for a crop, and shows more than that."""
    is_seen: bool
    """Whether there were boxes, given or from the network."""

    @classmethod
    def of(cls, pyramid: Pyramid, boxes: Floats, is_crop: bool) -> Self:
        """A crop is its own box, unless its shape or the network says otherwise."""
        width, height = pyramid.size
        is_tight = is_crop and width <= _CROP_ASPECT * height and bool((boxes[:, 3] >= _CROP_FILL * height).all())
        own = as_boxes([0, 0, width, height]) if is_tight else boxes
        return cls(pyramid, own, is_crop and not is_tight, len(boxes) > 0)

    @property
    def is_lying(self) -> bool:
        return bool(np.median(self.boxes[:, 2] / self.boxes[:, 3]) > 1)


class PoseTrainer:
    """Fits to any subset of the examples. `load_network` is called at most once, and gives None if there is none."""

    def __init__(
        self,
        examples: Sequence[Example],
        kind: FeatureKind | None,
        load_network: Callable[[], Network | None],
    ) -> None:
        self.examples = examples
        self.builder: TrainingDataBuilder | None = None
        self.network_saw_nobody = False
        """Whether, in the last `fit`, the network saw nobody in most of the frames without boxes that it checked."""
        self._kind = kind
        self._load_network = load_network
        self._neural: NeuralTrainer | None = None

    def fit(self, indices: Sequence[int], config: PoseConfig, report: Report = silent) -> list[PoseFit]:
        """The fits that were tried, the chosen one first."""
        references = self._references(indices, config.seed)
        order: list[FeatureKind] = ["gradients", "neural"]
        lying, loose = sum(each.is_lying for each in references), sum(each.is_loose for each in references)
        if lying > _MAX_LYING * len(references) or loose > _MAX_LOOSE * len(references):
            order.reverse()
        fits: list[PoseFit] = []
        for kind, shares in zip([self._kind] if self._kind else order, [(0, 0.7), (0.7, 1)], strict=False):
            if fit := self._fit(kind, indices, references, config, within(report, *shares)):
                fits.append(fit)
                if fit.score >= _GOOD_ENOUGH[kind] or fit.score + fit.margin >= 1:
                    break
        if not fits:
            raise InputError("dataset: the network finds next to nobody in the training items. Add boxes.")
        return fits[::-1] if fits[-1].score > fits[0].score + fits[0].margin else fits

    def _fit(
        self,
        kind: FeatureKind,
        indices: Sequence[int],
        references: Sequence[_Reference],
        config: PoseConfig,
        report: Report,
    ) -> PoseFit | None:
        if kind == "gradients":
            reading = within(report, 0, 0.3)
            self.builder = self.builder or TrainingDataBuilder(self.examples, config.seed, reading, config.paper)
            encoder, tracks = fit_gradient_encoder(self.builder.build(indices), config, within(report, 0.3, 0.85))
            report(0.85, "learning pose primitives")
            return self._scored(kind, encoder, tracks, np.intersect1d(self.builder.used, indices), references, config)
        if not self._network:
            return None
        self._neural = self._neural or NeuralTrainer(self.examples, self._network, config.seed)
        fitted = self._neural.fit(indices, config, within(report, 0, 0.9))
        return fitted and self._scored(kind, *fitted, np.intersect1d(self._neural.used, indices), references, config)

    @cached_property
    def _network(self) -> Network | None:
        return None if self._kind == "gradients" else self._load_network()

    def _references(self, indices: Sequence[int], seed: int) -> list[_Reference]:
        """Some random frames, with their people's boxes. Without boxes, those of the network's best person."""
        rng = np.random.default_rng(seed)
        shown = [index for index in indices if not self.examples[index].is_background]
        chosen, counts = np.unique(np.resize(rng.permutation(shown), _CHECKED_FRAMES), return_counts=True)
        tasks = [
            (self.examples[index], np.unique(rng.choice(self.examples[index].boxed_frames, count)))
            for index, count in zip(chosen, counts, strict=True)
        ]
        network = self._network if any(not example.given_tracks for example, _ in tasks) else None

        def boxes_in(example: Example, frame: int, pyramid: Pyramid) -> Floats:
            if example.given_tracks or not network:
                return example.boxes_in(frame)
            boxes, scores = Segmentation.of(network, pyramid, MIN_PATCHES).people()
            return boxes[scores >= THRESHOLD][:1]

        def read(example: Example, frames: Indices) -> list[_Reference]:
            pyramids = example.footage.pyramids(_CHECKED_SIDE / max(example.footage.size), frames)
            return [
                _Reference.of(pyramid, boxes_in(example, frame, pyramid), example.is_crop)
                for frame, pyramid in pyramids
            ]

        checked = parallel_map(lambda task: read(*task), [task for task in tasks if network or task[0].given_tracks])
        seen = [any(each.is_seen for each in frames) for frames in checked]
        self.network_saw_nobody = bool(network) and 2 * sum(seen) < len(seen)
        return [each for frames in checked for each in frames if len(each.boxes)]

    def _scored(
        self,
        kind: FeatureKind,
        encoder: GradientEncoder | NeuralEncoder,
        tracks: Sequence[DescribedTrack],
        used: Indices,
        references: Sequence[_Reference],
        config: PoseConfig,
    ) -> PoseFit:
        recogniser = Recogniser(encoder, fit_classifier(tracks, config))

        def are_found(reference: _Reference) -> list[bool]:
            boxes = recogniser.people(reference.pyramid, augment=False).boxes
            return list(box_iou(reference.boxes, boxes).max(axis=1, initial=0) >= _FOUND_IOU)

        found = [each for frame in parallel_map(are_found, references) for each in frame]
        # An item in which nobody was found has no reference, and must count all the same.
        coverage = len({each.example for each in tracks}) / sum(not self.examples[at].is_background for at in used)
        share = min(float(np.mean(found)), coverage) if found else None
        return PoseFit(kind, recogniser, tracks, used.tolist(), share, _accuracy(tracks, config))


def _accuracy(tracks: Sequence[DescribedTrack], config: PoseConfig) -> float | None:
    """Of the classifier alone, with folds by group. Labels that a fold's training lacks are not scored."""
    if len(config.labels) < 2:
        return None
    keys = group_numbers(tracks).tolist()
    by_label = sorted(range(len(tracks)), key=lambda at: tracks[at].track.label)
    folds = {key: number % _FOLDS for number, key in enumerate(dict.fromkeys(keys[at] for at in by_label))}
    fewer = [replace(each, stills=each.stills[: 1 + _FOLD_COPIES], clips=each.clips[:_FOLD_COPIES]) for each in tracks]
    logits: dict[tuple[int, str], list[Floats]] = defaultdict(list)
    for fold in range(_FOLDS):
        training = [each for each, key in zip(fewer, keys, strict=True) if folds[key] != fold]
        known = {each.track.label for each in training}
        held_out = [each for each, key in zip(tracks, keys, strict=True) if folds[key] == fold]
        if len(known) < 2 or not held_out:
            continue
        classifier = fit_classifier(training, config, _FOLD_CENTRES)
        for each in held_out:
            if each.track.label in known:
                trajectory = Trajectory(
                    np.zeros(1) if each.times is None else each.times, each.descriptors, each.anchors
                )
                logits[each.example, each.track.label].append(classifier.track(trajectory).logits)
    right = [config.labels[np.vstack(rows).mean(axis=0).argmax()] == label for (_, label), rows in logits.items()]
    return float(np.mean(right)) if right else None
