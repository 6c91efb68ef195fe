"""A label's windows, and the scales and aspect ratios at which it is scanned, chosen from its boxes alone.

The size of a box or window is the square root of its area, in pixels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from facetry.core.detection.boxes import Size, box_area, box_centres, centred_boxes
from facetry.core.detection.gradients.scan import STRETCHES_PER_OCTAVE, Level, levels
from facetry.core.detection.scene import MIN_BOX_SIDE, Scene, SceneBoxes, large_enough, sizes_of
from facetry.core.detection.window import Channels, Window
from facetry.core.types import Floats, Indices, Mask

# A smaller window has too few cells to show a shape.
MIN_WINDOW_SIZE = 28
# Large objects get a larger window, as they are quick to scan for, up to this size.
MAX_WINDOW_SIZE = 40
# Between those bounds, the small objects of training are this many times the window.
OBJECT_TO_WINDOW = 2.5
# Patches show no context and no misplaced box, and make up for it by keeping their pixels up to this size.
MAX_PATCH_SIZE = 64
# Boxes that usually fill this share of their image are patches.
PATCH_COVERAGE = 0.9
# The second stage sees few windows, so it can afford this much more resolution.
FINE_ZOOM = 1.5
# The context around a box, in a window's pixels: one cell of gradients.
CONTEXT_PIXELS = 4
# Longer boxes are squashed to this aspect ratio, or a small error of scale would put their ends cells out of place.
MAX_WINDOW_ASPECT = 3.0
# The small objects of training are at this percentile, which a few stray boxes do not move.
SMALL_PERCENTILE = 5
# New objects may be this many times smaller than those.
MIN_SIZE_SLACK = 1.35
# Where objects are large, smaller ones cost next to no time, and are looked for down to this many times smaller.
MAX_SIZE_SLACK = 4.0
# A box at the border that has less than this share of its usual side is a truncated object.
TRUNCATED_SHARE = 0.75
# Boxes within this factor of a scanned aspect ratio are found at it.
ASPECT_TOLERANCE = 1.45
# No training gives a wider stretch. An imported one would only make a scan endless.
MAX_STRETCH = 32


@dataclass(frozen=True)
class ScanGeometry:
    window: Window
    fine_window: Window
    """The second stage's."""
    stretches: Sequence[int]
    """The aspect ratios to scan, as `Level.stretch`."""
    min_size: float
    """Of the smallest box to look for."""
    min_relative_size: float
    """The same, as a share of the image's size."""
    from_squares: bool
    """Whether all training photos were squares of one size, as they are when an export has stretched them."""

    @classmethod
    def of(cls, scenes: Sequence[Scene], label: str, channels: Channels, window_size: Size | None = None) -> Self:
        """`window_size` is the width and height, in pixels, to which the scan scales a box."""
        annotated = large_enough(SceneBoxes.annotated(scenes, lambda name: name == label))
        boxes = annotated.boxes
        image_sizes = sizes_of(scenes)[annotated.scenes]
        patches = are_patches(scenes, label)
        interior = ~np.logical_or(*_at_border(boxes, image_sizes)).any(axis=1)
        if interior.sum() >= len(boxes) / 3:  # A truncated box does not show its object's shape.
            boxes, image_sizes = boxes[interior], image_sizes[interior]

        log_aspects = np.log2(boxes[:, 2] / boxes[:, 3])
        sizes = np.sqrt(box_area(boxes))
        small = float(np.percentile(sizes, SMALL_PERCENTILE))
        relatively_small = float(np.percentile(sizes / np.sqrt(image_sizes.prod(axis=1)), SMALL_PERCENTILE))
        if window_size:
            aspect = window_size[0] / window_size[1]
            size = math.sqrt(math.prod(window_size))
        else:
            aspect = _window_aspect(float(np.median(log_aspects)))
            size = min(small, MAX_PATCH_SIZE) if patches else min(small / OBJECT_TO_WINDOW, MAX_WINDOW_SIZE)
            size = max(size, MIN_WINDOW_SIZE)
        window = _window(channels, aspect, size, patches)
        slack = min(max(small / (size * OBJECT_TO_WINDOW), MIN_SIZE_SLACK), MAX_SIZE_SLACK)
        return cls(
            window=window,
            fine_window=_window(channels, aspect, max(min(size * FINE_ZOOM, MAX_PATCH_SIZE), size), patches),
            stretches=_stretches(log_aspects - math.log2(window.inner[0] / window.inner[1])),
            min_size=max(small / slack, MIN_BOX_SIDE),
            min_relative_size=1.0 if patches else relatively_small / slack,
            from_squares=not patches and not np.ptp(sizes_of(scenes)),
        )

    def check(self) -> None:
        if not self.stretches or max(map(abs, self.stretches)) > MAX_STRETCH or self.min_size < MIN_BOX_SIDE:
            raise ValueError("the sizes or aspect ratios to scan are out of range")

    @property
    def from_patches(self) -> bool:
        return not self.window.margin

    def levels(self, size: Size, min_size: float | None = None) -> tuple[Level, ...]:
        """The levels at which to scan an image of this size."""
        found = levels(self.window, size, tuple(self.stretches), min_size or self.min_size_in(size))
        image_stretch = round(math.log2(size[0] / size[1]) * STRETCHES_PER_OCTAVE)
        if self.from_squares and image_stretch:
            # Nothing tells whether the squares were stretched, so both readings are scanned.
            unstretched = tuple(stretch + image_stretch for stretch in self.stretches)
            min_size = min_size or max(self._proportional_min_size(size), self.min_size_in(size))
            found += levels(self.window, size, unstretched, min_size)
        return tuple(dict.fromkeys(found))

    def min_size_in(self, size: Size) -> float:
        """A smaller photo of the same scene holds smaller objects, down to half the window."""
        return min(self.min_size, max(self._proportional_min_size(size), self.window.size / 2))

    def zoom(self, size: Size, min_size: float | None = None) -> float:
        """The factor by which an image may be downscaled without loss to either stage."""
        skew = 2 ** (max(map(abs, self.stretches)) / STRETCHES_PER_OCTAVE / 2)
        return skew * self.fine_window.size / (min_size or self.min_size_in(size))

    def nearest_anchors(self, boxes: Floats) -> Floats:
        """The boxes of the same centres and areas, at the nearest aspect ratio that is scanned."""
        anchors = self._anchor_shapes
        nearest = np.abs(np.log(boxes[:, 2:3] / boxes[:, 3:] * anchors[:, 1] / anchors[:, 0])).argmin(axis=1)
        scales = np.sqrt(box_area(boxes) / anchors[0].prod())
        return centred_boxes(box_centres(boxes), anchors[nearest] * scales[:, None])

    def positives(self, annotated: SceneBoxes, image_sizes: Indices) -> SceneBoxes:
        """The boxes to learn from. A truncated one grows to its usual shape, or is left out if under half shows."""
        usable = large_enough(annotated)
        boxes = usable.boxes
        anchors = self._anchor_shapes
        at_start, at_end = _at_border(boxes, image_sizes[usable.scenes])
        # The least width that its height allows, and the least height that its width does.
        expected = boxes[:, [3, 2]] * (anchors / anchors[:, ::-1]).min(axis=0)
        truncated = (at_start != at_end) & (boxes[:, 2:] < TRUNCATED_SHARE * expected)
        sides = np.where(truncated, expected, boxes[:, 2:])
        grown = np.concatenate([boxes[:, :2] - at_start * (sides - boxes[:, 2:]), sides], axis=1)
        return SceneBoxes(usable.scenes, grown)[box_area(boxes) >= box_area(grown) / 2]

    def _proportional_min_size(self, size: Size) -> float:
        return self.min_relative_size * math.sqrt(math.prod(size))

    @cached_property
    def _anchor_shapes(self) -> Floats:
        """A width and a height for each aspect ratio that is scanned, all of one area."""
        return np.array([np.multiply(Level(0, stretch).cell, self.window.inner) for stretch in self.stretches])


def are_patches(scenes: Sequence[Scene], label: str) -> bool:
    """Whether the label's boxes usually fill their images."""
    annotated = large_enough(SceneBoxes.annotated(scenes, lambda name: name == label))
    return bool(np.median(box_area(annotated.boxes) / sizes_of(scenes)[annotated.scenes].prod(axis=1)) > PATCH_COVERAGE)


def _at_border(boxes: Floats, image_sizes: Indices) -> tuple[Mask, Mask]:
    """Whether each box reaches the image's start, and its end, across and down. Tools count from 0 or from 1."""
    return boxes[:, :2] <= 1, boxes[:, :2] + boxes[:, 2:] >= image_sizes - 1


def _window_aspect(log_aspect: float) -> float:
    """The boxes' aspect ratio, squashed by whole stretches to at most `MAX_WINDOW_ASPECT`."""
    excess = max(abs(log_aspect) - math.log2(MAX_WINDOW_ASPECT), 0)
    return 2 ** (
        log_aspect - math.copysign(math.ceil(excess * STRETCHES_PER_OCTAVE) / STRETCHES_PER_OCTAVE, log_aspect)
    )


def _window(channels: Channels, aspect: float, size: float, patches: bool) -> Window:
    """Patches show nothing around their objects, so their windows have no margin."""
    margin = 0 if patches else CONTEXT_PIXELS // channels.cell
    columns = max(round(size * math.sqrt(aspect) / channels.cell), 2)
    rows = max(round(columns / aspect), 2)
    return Window(channels, rows + 2 * margin, columns + 2 * margin, margin)


def _stretches(log_aspects: Floats) -> list[int]:
    """The fewest stretches that cover the middle 80% of these aspect ratios, given in octaves from the window's."""
    wanted = log_aspects * STRETCHES_PER_OCTAVE
    low, median, high = np.percentile(wanted, [10, 50, 90])
    tolerance = math.log2(ASPECT_TOLERANCE) * STRETCHES_PER_OCTAVE
    first = min(math.floor(low + tolerance), round(median))
    last = max(math.ceil(high - tolerance), round(median))
    return [stretch for stretch in range(first, last + 1) if np.abs(wanted - stretch).min() < 1] or [round(median)]
