import numpy as np

from facetry.core.detection.regression import flatten
from facetry.core.pose.encoder import Sightings
from facetry.core.pose.familiarity import Exemplars, within_margin
from facetry.core.pose.footage import Footage
from facetry.core.pose.motion_energy import energy_images, energy_novelty

FRAMES = np.arange(50)
ANCHORS = np.tile([87.0, 25, 26, 70], (len(FRAMES), 1))
ONE_ARM, BOTH_ARMS = [(42, 1)], [(55, -1), (55, 1)]


def footage(limbs_at, seed=0, pan=0):
    """A figure on a textured ground. `limbs_at(frame)` has the height and the side of each limb that swings."""
    ground = np.random.default_rng(seed).integers(150, 250, (120, 400, 1), np.uint8)

    def draw(frame):
        image = ground[:, pan * frame :][:, :200].copy()
        image[25:95, 93:107] = 30 + 20 * seed
        for y, side in limbs_at(frame):
            start, stop = sorted([100, 100 + side * round(16 + 10 * np.sin(frame / 2 + seed))])
            image[y + seed : y + seed + 6, start:stop] = 30
        return image

    return Footage((200, 120), len(FRAMES), 25, lambda _: map(draw, FRAMES))


def novelty(clip, runs=0 * FRAMES):
    taught = [energy_images(footage(lambda _: ONE_ARM, seed), FRAMES, ANCHORS, 0 * FRAMES)[1] for seed in (1, 2, 3)]
    people = np.repeat(np.arange(3), [*map(len, taught)])
    exemplars = Exemplars.fit(flatten(np.concatenate(taught)), 0 * people, people, people, 1, 0, within_margin)
    return energy_novelty(exemplars, clip, Sightings(len(FRAMES), FRAMES, ANCHORS, None, None), runs)[:, 0]


def test_a_run_that_moves_other_limbs_is_unfamiliar_and_the_one_before_it_is_not():
    found = novelty(footage(lambda frame: ONE_ARM if frame < 25 else BOTH_ARMS), FRAMES // 25)
    assert 0 < np.median(found[:25]) < 1 < np.median(found[25:])


def test_it_has_no_opinion_while_the_camera_moves_or_nothing_does():
    assert not novelty(footage(lambda _: BOTH_ARMS, pan=1)).any()
    assert not novelty(footage(lambda _: [])).any()
