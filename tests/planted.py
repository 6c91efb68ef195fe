"""Small sets whose parts are known."""

import numpy as np

from benchmarks.drawn_parts import clip

JOINTS = ["pelvis", "chest", "head"] + [
    f"{side}_{joint}" for side in "lr" for joint in ("hip", "knee", "foot", "shoulder", "elbow", "hand")
]


def tiles(down=2, across=2, side=32, margin=5, frames=150, seed=0, **options):
    """Frames (n, side, side) of a grid of parts, and their mask."""
    places = np.arange(side - 2 * margin)
    truth = np.pad(1 + places[:, None] * down // len(places) * across + places * across // len(places), margin)
    return clip(truth, np.random.default_rng(seed), frames, **options), truth


def walker(swings, heading=0.0, size=1.0):
    """Poses (n, 15, 3) of a travelling figure. `swings` (n, 4) turn the left leg and arm, then the right ones."""
    count, ones = len(swings), np.ones((len(swings), 1))
    joints = [ones * (0, height, 0) for height in (1, 1.45, 1.7)]
    for swing, origin in zip(swings.T, [(0.1, 0.95, 0), (0.2, 1.42, 0), (-0.1, 0.95, 0), (-0.2, 1.42, 0)], strict=True):
        along = np.column_stack([np.zeros(count), -np.cos(swing), np.sin(swing)])
        joints += [origin + length * along for length in (0, 0.4, 0.8)]
    x, y, z = size * np.stack(joints, axis=1).T
    cos, sin = np.cos(heading), np.sin(heading)
    return np.stack([cos * x + sin * z, y, cos * z - sin * x + 0.02 * np.arange(count)]).T


def stride(count=120):
    return 0.4 * np.sin(np.arange(count)[:, None] / 5) * [1, -0.6, -1, 0.6]


def grouped_columns(sizes=(3, 5, 4), rows=400, seed=0):
    """A matrix, in mixed units and signs, and each column's group."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    matrix = rng.normal(size=(rows, len(sizes)))[:, truth] + 0.4 * rng.normal(size=(rows, len(truth)))
    return matrix * rng.choice([-1000, -1, 0.001, 1], len(truth)), truth + 1
