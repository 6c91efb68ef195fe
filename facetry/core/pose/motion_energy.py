"""Whether a person moves the parts that the named action moves, by motion-energy images (Bobick and Davis, 2001).

The pose basis spans only the poses that were taught, so it hides much of what is new. Differences between frames need
no basis, and show little of a person's clothes or of the room.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from facetry.core.detection.regression import flatten, unit_rows
from facetry.core.pose.encoder import Sightings
from facetry.core.pose.familiarity import Exemplars
from facetry.core.pose.footage import Footage, interpolate
from facetry.core.pose.window import WINDOW_HEIGHT, WINDOW_WIDTH, window_boxes
from facetry.core.types import Floats, Indices

_ROWS, _COLUMNS = 16, 12  # An image's cells, about a forearm wide,
_CELL = 3  # of so many pixels a side.
ENERGY_LENGTH = _ROWS * _COLUMNS
_BLUR = 1.2  # In those pixels.
_STEP_SECONDS = 0.08  # Between the frames that are looked at,
_LAG_STEPS = 2  # each of which is compared with a later one.
_STRIDE_RADIUS = 0.5  # In seconds. An image covers about a stride,
_MEAN_RADIUS = 1.5  # and is averaged over a few, as an odd one may resemble any action.
_NOISE = 0.02  # Of white. A smaller difference is no movement.
_EXPONENT = 0.7  # Under 1, so that a limb of little contrast still counts.
# Where the surroundings change by this share of what the window does, the camera is moving, and the image says nothing.
_MAX_SURROUNDINGS = 0.5


def energy_novelty(exemplars: Exemplars, footage: Footage, sightings: Sightings, runs: Indices) -> Floats:
    """Of each sighting (n, actions), or 0 if unknown. `runs` (n,) numbers those of one person and one action."""
    frames = sightings.frames
    rows, images = energy_images(footage, frames, sightings.anchors, runs)
    known = exemplars.novelty(flatten(images))
    novelty = np.zeros((len(runs), exemplars.action_count))
    for run in np.unique(runs[rows]):
        own = runs[rows] == run
        novelty[runs == run] = interpolate(frames[runs == run], frames[rows[own]], known[own])
    return novelty


def energy_images(footage: Footage, frames: Indices, anchors: Floats, runs: Indices) -> tuple[Indices, Floats]:
    """Some of the sightings (m,), by ascending frame, and each one's image (m, rows, columns) at unit length.

    An image has each cell's greatest change within a stride. There is none where nothing moves, or everything, nor in a
    run of under half a stride.
    """
    rows, changes = _changes(footage, frames, anchors)
    stride, several = footage.frames_in(_STRIDE_RADIUS), footage.frames_in(_MEAN_RADIUS)
    images = np.zeros((len(rows), ENERGY_LENGTH), np.float32)
    for run in np.unique(runs[rows]):
        own = np.flatnonzero(runs[rows] == run)[:-_LAG_STEPS]  # The last are compared with the next run.
        times = frames[rows[own]]
        if len(own) and np.ptp(times) >= stride:
            each = unit_rows(np.array([_centred(changes[own[near]].max(axis=0)) for near in _within(times, stride)]))
            images[own] = [each[near].sum(axis=0) for near in _within(times, several)]
    shown = images.any(axis=1)
    return rows[shown], unit_rows(images[shown]).reshape(-1, _ROWS, _COLUMNS)


def _within(times: Indices, radius: int) -> Iterator[slice]:
    return map(slice, *times.searchsorted([times - radius, times + radius + 1]))


def _changes(footage: Footage, frames: Indices, anchors: Floats) -> tuple[Indices, Floats]:
    """The sightings that are looked at, and how much each cell changes in a region three windows wide."""
    step = footage.frames_in(_STEP_SECONDS)
    lag = _LAG_STEPS * step
    rows = np.flatnonzero(frames % step == 0)
    rows = rows[np.argsort(frames[rows], kind="stable")]
    changes = np.zeros((len(rows), _ROWS, 3 * _COLUMNS), np.float32)
    if not len(rows):
        return rows, changes
    starts = frames[rows]
    regions = window_boxes(anchors[rows], 3 * WINDOW_WIDTH, WINDOW_HEIGHT)
    shape = _ROWS * _CELL, 3 * _COLUMNS * _CELL
    earlier = {}
    for frame, pyramid in footage.pyramids(shape[0] / regions[:, 3].min(), np.union1d(starts, starts + lag)):
        earlier[frame] = pyramid.luma(regions[slice(*starts.searchsorted([frame, frame + 1]))], *shape)
        if len(before := earlier.pop(frame - lag, ())):
            own = slice(*starts.searchsorted([frame - lag, frame - lag + 1]))
            differences = (np.abs(pyramid.luma(regions[own], *shape) - before) - _NOISE).clip(0)
            changes[own] = ndimage.gaussian_filter(differences, _BLUR, axes=(1, 2))[:, 1::_CELL, 1::_CELL]
    return rows, changes


def _centred(changes: Floats) -> Floats:
    """The middle window as a row, moved onto the movement: anchors lie a little to either side of a person."""
    left, window, right = np.hsplit(changes, 3)
    if min(left.sum(), right.sum()) >= _MAX_SURROUNDINGS * window.sum():
        return np.zeros(ENERGY_LENGTH, np.float32)
    image = window**_EXPONENT
    centre = np.average(np.arange(_COLUMNS), weights=image.sum(axis=0) ** 2)
    return np.asarray(ndimage.shift(image, (0, (_COLUMNS - 1) / 2 - centre), order=1)).ravel()
