"""Training on gradients, in a few passes over the scenes that all labels share.

The first pass extracts objects and random background. The next ones mine hard negatives: the background that each
template mistakes for its object. The last gathers the proposals on which the verifier is fitted and the scores are
calibrated. Every pass has a budget of scenes and of windows, so time and memory stay bounded.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from facetry.core.detection.choice import DetectorConfig
from facetry.core.detection.gradients.class_trainer import ClassFit, ClassTrainer
from facetry.core.detection.gradients.geometry import ScanGeometry
from facetry.core.detection.gradients.sampling import Proposals, WindowBatch, WindowSampler
from facetry.core.detection.gradients.scan import THREADED_PIXELS, scan
from facetry.core.detection.near_duplicates import join_near_duplicates, tiny_image
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.scene import FeatureCache, PyramidCache, Scene, groups_of, interleave, sizes_of
from facetry.core.detection.window import Channels
from facetry.core.parallel import parallel_map, slices
from facetry.core.types import Floats, Indices, Report, within

Sampled = TypeVar("Sampled")


class PassBudget(NamedTuple):
    """A pass takes scenes up to so many pixels, within bounds on their number."""

    pixels: float
    min_scenes: int
    max_scenes: int


# The first pass costs little more than decoding.
SAMPLING_BUDGET = PassBudget(pixels=2e9, min_scenes=300, max_scenes=1500)
# The others scan every level of each scene.
SCAN_BUDGET = PassBudget(pixels=1e8, min_scenes=40, max_scenes=250)
# The last pass gives the verifier what these leave.
MINING_ROUNDS = 2
# The windows of this many labels are in memory at once.
LABELS_AT_ONCE = 8
# Up to so many labels each get every budget whole. More get a share of the windows and of the scenes to mine, so that
# the total grows with the root of their number. They lose little, as each has the others' objects for negatives.
FULL_SHARE_LABELS = 6
# Fewer scenes than this show too few kinds of background to mine.
MIN_MINED_SCENES = 20
# So many scenes tell whether the photos are in colour.
COLOUR_SAMPLE = 12


def train_on_gradients(
    scenes: Sequence[Scene], labels: Sequence[str], config: DetectorConfig, rng: np.random.Generator, report: Report
) -> tuple[dict[str, ClassFit], int]:
    """Each label's fit, and how many scenes were looked at."""
    sample = [scenes[index] for index in rng.permutation(len(scenes))[:COLOUR_SAMPLE]]
    channels = Channels(colour=any(Pyramid(scene.load((32, 32))).has_colour for scene in sample), pixels=config.paper)
    geometries = {label: ScanGeometry.of(scenes, label, channels, config.window) for label in labels}
    pyramids = PyramidCache(scenes, lambda size: max(geometry.zoom(size) for geometry in geometries.values()))
    fits: dict[str, ClassFit] = {}
    features = FeatureCache()
    share = math.sqrt(min(FULL_SHARE_LABELS / len(labels), 1))
    for batch in slices(len(labels), LABELS_AT_ONCE):
        samplers = [WindowSampler(scenes, label, geometries[label], share) for label in labels[batch]]
        trainer = _BatchTrainer(scenes, pyramids, features, samplers, config, rng)
        batch_report = within(report, batch.start / len(labels), batch.stop / len(labels))
        fits.update(zip(labels[batch], trainer.fit(batch_report), strict=True))
    return fits, len(pyramids.decoded)


class _BatchTrainer:
    """Runs the passes for a few labels."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        pyramids: PyramidCache,
        features: FeatureCache,
        samplers: Sequence[WindowSampler],
        config: DetectorConfig,
        rng: np.random.Generator,
    ) -> None:
        self._scenes = scenes
        self._pyramids = pyramids
        self._samplers = samplers
        self._config = config
        self._rng = rng
        self._areas = sizes_of(scenes).prod(axis=1)
        self._features = features

    def fit(self, report: Report) -> list[ClassFit]:
        passes = MINING_ROUNDS + 2
        everything = np.arange(len(self._scenes))
        share = self._samplers[0].share
        report(0, "sampling windows")
        sampled = self._choose(everything, SAMPLING_BUDGET)
        trainers = self._start(sampled)
        for done in range(1, 1 + MINING_ROUNDS):
            report(done / passes, "mining hard negatives")
            indices = self._choose(everything, SCAN_BUDGET)
            indices = indices[: max(round(share * len(indices)), MIN_MINED_SCENES)]
            mined = self._scan(indices, trainers, _hard_negatives)
            parallel_map(lambda pair: pair[0].refit(pair[1]), zip(trainers, mined, strict=True))
        report((passes - 1) / passes, "verifying and calibrating")
        # Only the first pass's scenes are known to have no near duplicate in another fold.
        indices = self._choose(sampled, SCAN_BUDGET)
        proposals = self._scan(indices, trainers, _proposals)
        return parallel_map(lambda pair: pair[0].finish(indices, pair[1]), zip(trainers, proposals, strict=True))

    def _start(self, indices: Indices) -> list[ClassTrainer]:
        """The first pass."""
        two_stages = self._config.stages != 1
        initial = [(sampler, sampler.sample(indices, two_stages, self._rng)) for sampler in self._samplers]

        # The patches of one object are alike by design, and would all fall into one group.
        is_patches = all(sampler.geometry.from_patches for sampler in self._samplers)
        tiny_images = {}

        def extract(index: int) -> None:
            pyramid = self._pyramids[index]
            for sampler, windows in initial:
                sampler.extract(windows, index, pyramid)
            if not is_patches:
                tiny_images[index] = tiny_image(pyramid)

        self._map(extract, indices)
        groups = groups_of(self._scenes)
        if tiny_images:
            groups = join_near_duplicates(groups, dict(sorted(tiny_images.items())))
        return parallel_map(lambda pair: ClassTrainer(*pair, groups, self._config), initial)

    def _scan(
        self,
        indices: Indices,
        trainers: Sequence[ClassTrainer],
        sample: Callable[[ClassTrainer, int, Pyramid, Floats, Floats, int], Sampled],
    ) -> Iterator[Sequence[Sampled]]:
        """Scan these scenes for every label. For each label, what `sample` made of its peaks in each scene."""

        def scan_scene(index: int) -> list[Sampled]:
            pyramid = self._pyramids[index]
            searches = [trainer.search(pyramid.size) for trainer in trainers]
            peaks = scan(pyramid, searches, partial(self._features.get, index))
            pairs = zip(trainers, peaks, strict=True)
            return [sample(trainer, index, pyramid, *own, len(indices)) for trainer, own in pairs]

        return zip(*self._map(scan_scene, indices), strict=True)

    def _map(self, function: Callable[[int], Sampled], indices: Indices) -> list[Sampled]:
        if self._areas[indices].mean() < THREADED_PIXELS:
            return [function(index) for index in indices.tolist()]
        return parallel_map(function, indices.tolist())

    def _choose(self, among: Indices, budget: PassBudget) -> Indices:
        order = interleave(among, [sampler.positives.scenes for sampler in self._samplers], self._rng)
        affordable = int(np.searchsorted(np.cumsum(self._areas[order]), budget.pixels))
        return np.array(order[: min(max(affordable, budget.min_scenes), budget.max_scenes)])


def _hard_negatives(
    trainer: ClassTrainer, index: int, pyramid: Pyramid, boxes: Floats, responses: Floats, scene_count: int
) -> WindowBatch:
    return trainer.sampler.hard_negatives(index, pyramid, boxes, responses, scene_count)


def _proposals(
    trainer: ClassTrainer, index: int, pyramid: Pyramid, boxes: Floats, responses: Floats, scene_count: int
) -> Proposals:
    return trainer.sampler.proposals(index, pyramid, boxes, responses, scene_count, trainer.regressor)
