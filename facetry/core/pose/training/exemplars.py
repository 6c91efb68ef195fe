"""Exemplars of what each action moves, for a model that works on gradients."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from facetry.core.detection.regression import flatten
from facetry.core.parallel import parallel_map
from facetry.core.pose.familiarity import Exemplars, within_margin
from facetry.core.pose.footage import Example
from facetry.core.pose.motion_energy import energy_images
from facetry.core.pose.training.descriptions import DescribedTrack, PoseConfig
from facetry.core.pose.training.networks import group_numbers
from facetry.core.types import Floats

_CLIPS_PER_ACTION = 12  # Each is decoded once more.


def fit_motion_energy(
    examples: Sequence[Example], tracks: Sequence[DescribedTrack], config: PoseConfig
) -> Exemplars | None:
    """None if some action has no image, as it would then always be unfamiliar."""
    by_action: dict[str, dict[int, list[DescribedTrack]]] = defaultdict(lambda: defaultdict(list))
    for at in np.random.default_rng(config.seed).permutation(len(tracks)):
        if tracks[at].trajectory:
            by_action[tracks[at].track.label][tracks[at].example].append(tracks[at])
    units = [unit for clips in by_action.values() for unit in list(clips.values())[:_CLIPS_PER_ACTION]]

    def describe(unit: Sequence[DescribedTrack]) -> Floats:
        frames = np.concatenate([each.track.frames for each in unit])
        anchors = np.concatenate([each.anchors for each in unit])
        runs = np.repeat(np.arange(len(unit)), [*map(len, unit)])
        _, images = energy_images(examples[unit[0].example].footage, frames, anchors, runs)
        return flatten(np.concatenate([images, images[..., ::-1]]))

    points = parallel_map(describe, units)
    firsts = [unit[0] for unit in units]
    codes = [config.labels.index(each.track.label) for each in firsts]
    by_unit = np.array([codes, group_numbers(firsts), range(len(units))])
    actions, groups, numbers = by_unit.repeat([*map(len, points)], axis=1)
    if len(np.unique(actions)) < len(by_action):
        return None
    count = len(config.labels)
    return Exemplars.fit(np.concatenate(points), actions, groups, numbers, count, config.seed, within_margin)
