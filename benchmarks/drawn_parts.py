"""Drawn clips whose parts are known. In a mask, parts are numbered from 1 and 0 is the still background."""

import numpy as np
from scipy import ndimage, signal

KINDS = {
    "flicker": {},
    "one pattern": {"patterns": 1},
    "three patterns": {"patterns": 3},
    "turn and slide": {"moving": True},
    "turn and slide, shaken": {"moving": True, "shake": 0.3, "light": 0.03, "noise": 0.03},
}


def texture(shape, grain, rng):
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), grain)
    return smooth / smooth.std()


def territories(parts, side, rng):
    """A mask of wavy discs that crowd each other. Their centres follow a sunflower's spiral, and their sizes vary."""
    turns = np.arange(parts) * np.pi * (3 - 5**0.5) + rng.uniform(0, 2 * np.pi)
    centres = 0.33 * np.sqrt((np.arange(parts) + 0.5) / parts) * np.exp(1j * turns)
    line = np.linspace(-0.5, 0.5, side)
    waves = texture((side, side), side / 12, rng) + 1j * texture((side, side), side / 12, rng)
    places = line + 1j * line[:, None] + 0.025 * waves
    distances = np.abs(places[..., None] - centres) * np.sqrt(parts) / rng.uniform(0.3, 0.5, parts)
    return np.where(distances.min(axis=2) < 1, distances.argmin(axis=2) + 1, 0)


def clip(mask, rng, frames=300, *, patterns=0, moving=False, noise=0.02, shake=0.0, light=0.0, memory=0.0):
    """Frames (n, h, w) from about 0 to 1, in which each part of the mask does one thing by itself.

    It flickers, or mixes so many `patterns`, or is `moving`: it turns and slides behind its own outline. A frame keeps
    the share `memory` of the last one's state. `shake` (in pixels), `light` and `noise` disturb the whole frame.
    """

    def course():
        return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(frames, 1)), axis=0)

    still = 0.5 + 0.07 * texture(mask.shape, 1.5, rng)
    images = np.tile(still, (frames, 1, 1))
    for inside in mask == np.arange(1, mask.max() + 1)[:, None, None]:
        if moving:
            places = np.dot([1, 1j], np.nonzero(inside))
            arms = places - places.mean()
            places = places + course() * np.exp(2j * np.pi * rng.random()) + course() * 1j * arms / np.abs(arms).mean()
            images[:, inside] = ndimage.map_coordinates(still, [places.real, places.imag], order=1, mode="reflect")
        else:
            for pattern in [texture(mask.shape, 1.5, rng)[inside] / np.sqrt(patterns) for _ in range(patterns)] or [1]:
                images[:, inside] += 0.08 * course() * pattern
    if shake:
        images = np.array([ndimage.shift(each, rng.normal(0, shake, 2), order=1, mode="reflect") for each in images])
    images *= 1 + light * rng.normal(size=(frames, 1, 1))
    return (images + noise * rng.normal(size=images.shape)).astype(np.float32)


def stack(parts, side, seed, **options):
    """8-bit frames that follow one another as a video's do, and their mask."""
    rng = np.random.default_rng(seed)
    mask = territories(parts, side, rng)
    return np.rint(255 * clip(mask, rng, memory=0.7, **options).clip(0, 1)).astype(np.uint8), mask
