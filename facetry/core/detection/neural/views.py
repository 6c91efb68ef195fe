"""Training images for the network: the scenes as they are, and augmented copies.

A copy is rescaled, flipped or turned by quarters, and may have other objects pasted on it (Dwibedi and others, 2017).
That shows objects at other angles and sizes, away from the centre, touching each other, and on other backgrounds.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facetry.core.detection.boxes import as_boxes, box_area, box_centres, box_intersection, clip_boxes
from facetry.core.detection.neural.tokens import MAX_TILE_PATCHES, PatchImage, PatchScale, grid_of, tiles
from facetry.core.detection.regression import balanced_weights
from facetry.core.detection.scene import MIN_BOX_SIDE, PyramidCache, Scene
from facetry.core.network import PATCH, Grid, Network
from facetry.core.parallel import parallel_map
from facetry.core.types import Array, Floats, Indices, Mask, Report

# The patches of all views of 20 scenes. The budget grows with the root of the scenes' number,
PATCH_BUDGET = 56_000
BUDGET_SCENES = 20
# is this many times larger where objects are small, as most patches are then background,
TILED_FACTOR = 2.5
# and ends here, at 2.3 kB a patch.
MAX_BUDGET = 300_000
# More copies of a scene teach nothing new.
MAX_COPIES = 16
# Plain views, on which detections are validated, take at most this share of the budget.
PLAIN_SHARE = 0.6
# A larger scene is cut into plain views of at most this side, so that some of every scene can be afforded.
PLAIN_SIDE = 64
# Where those are too many, the ones with objects get this share of the places.
OBJECT_SHARE = 0.75
# A copy of a scene that would need tiles is a crop of this side,
CROP_SIDE = 24
# which this often is around an object.
ON_OBJECT = 0.8
# A copy's scale, and how far its aspect ratio is stretched either way.
ZOOMS = (0.6, 1.2)
STRETCH = 1.1
# The chances that a copy is flipped left to right, that it is turned, and that objects are pasted on it.
FLIPPED = 0.5
TURNED = 0.4
PASTED = 0.35
# Up to so many are pasted, in so many tries,
PASTES = 3
PASTE_TRIES = 30
# at this scale to the copy's,
PASTE_ZOOMS = (0.5, 1.0)
# and covering at most this share of another object.
MAX_OCCLUSION = 0.25
# A crop keeps the box of an object of which this share shows.
MIN_VISIBLE = 0.2


class Objects(NamedTuple):
    boxes: Floats
    labels: Indices
    difficult: Mask
    upright: Mask
    """Neither flipped nor turned."""

    @classmethod
    def concatenate(cls, parts: Iterable["Objects"]) -> "Objects":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def select(self, rows: Mask | Indices) -> "Objects":
        return Objects._make(column[rows] for column in self)


@dataclass(frozen=True)
class View:
    image: PatchImage
    objects: Objects
    fold: int
    stands_for: int = 0
    """How many plain views like it the scenes hold. It is 0 for a copy."""


class ViewSampler:
    def __init__(self, scenes: Sequence[Scene], labels: Sequence[str], scale: PatchScale, folds: Indices) -> None:
        """`folds` has each scene's, or is negative for all if they cannot be split. Views are then dealt out."""
        self._scenes = scenes
        self._scale = scale
        self._folds = folds
        self._pyramids = PyramidCache(scenes, lambda size: ZOOMS[1] * PATCH / scale.patch_size(size))
        self._objects = [_objects_of(scene, labels) for scene in scenes]
        # Every object's scene, its place in that scene, and a weight that evens out the labels.
        self._owners = np.repeat(np.arange(len(scenes)), [len(each.boxes) for each in self._objects])
        self._places = np.concatenate([np.arange(len(each.boxes)) for each in self._objects])
        self._weights = balanced_weights(np.concatenate([each.labels for each in self._objects])).astype(np.float64)

    def views(self, network: Network, fold_count: int, rng: np.random.Generator, report: Report) -> list[View]:
        budget = patch_budget(len(self._scenes), self._scale.is_tiled)
        plain = self._plain_tiles(PLAIN_SHARE * budget, rng)
        left = budget - sum(patches for *_, patches in plain)
        copy_patches = CROP_SIDE**2 if self._scale.is_tiled else self._scale.patches * math.prod(ZOOMS)
        copies = min(
            round(left / copy_patches), MAX_COPIES * len(self._scenes) * math.ceil(self._scale.patches / copy_patches)
        )
        seeds = rng.spawn(len(plain) + copies)
        started = []

        def make(number: int) -> View:
            started.append(number)
            report(len(started) / len(seeds), "computing neural features")
            if number < len(plain):
                index, region, stands_for, _ = plain[number]
                pixels, objects = self._cut(index, region, grid_of(region[2:].tolist(), self._patch_size(index)))
            else:
                index = (number - len(plain)) % len(self._scenes)
                stands_for = 0
                pixels, objects = self._copy(index, seeds[number])
            fold = int(self._folds[index]) if self._folds[index] >= 0 else number % fold_count
            return View(PatchImage.of(pixels, network), objects, fold, stands_for)

        return parallel_map(make, range(len(seeds)))

    def _patch_size(self, index: int) -> float:
        return self._scale.patch_size(self._scenes[index].size)

    def _plain_tiles(self, budget: float, rng: np.random.Generator) -> list[tuple[int, Floats, int, int]]:
        """For each plain view: its scene, its region, how many it stands for, and its patches."""
        with_objects: list[tuple[int, Floats, int]] = []
        without: list[tuple[int, Floats, int]] = []
        for index, scene in enumerate(self._scenes):
            grid = grid_of(scene.size, self._patch_size(index))
            for down, across in tiles(grid, PLAIN_SIDE):
                cells = np.array([across.start, down.start, across.stop - across.start, down.stop - down.start])
                region = cells * np.tile(np.divide(scene.size, grid[::-1]), 2)
                shows_object = box_intersection(region[None], self._objects[index].boxes).any()
                (with_objects if shows_object else without).append((index, region, int(cells[2:].prod())))
        places = max(int(budget / np.mean([patches for *_, patches in with_objects + without])), 1)
        object_places = min(len(with_objects), max(math.ceil(OBJECT_SHARE * places), places - len(without)))
        empty_places = min(len(without), places - object_places)
        if len(with_objects) > len(self._scenes):  # Otherwise the scenes' own order keeps rare labels in.
            with_objects = [with_objects[at] for at in rng.permutation(len(with_objects))]
        stands_for = max(round(len(without) / max(empty_places, 1) * object_places / len(with_objects)), 1)
        chosen = [(index, region, 1, patches) for index, region, patches in with_objects[:object_places]]
        empty = (without[at] for at in rng.permutation(len(without))[:empty_places])
        return chosen + [(index, region, stands_for, patches) for index, region, patches in empty]

    def _cut(self, index: int, region: Floats, grid: Grid) -> tuple[Array, Objects]:
        objects = self._objects[index]
        boxes = (objects.boxes - [*region[:2], 0, 0]) * np.tile(grid[::-1] / region[2:], 2)
        shown = clip_boxes(boxes, grid[::-1])
        pixels = self._pyramids[index].rgb(region, grid[0] * PATCH, grid[1] * PATCH)
        return pixels, objects._replace(boxes=shown).select(box_area(shown) >= MIN_VISIBLE * box_area(boxes))

    def _copy(self, index: int, rng: np.random.Generator) -> tuple[Array, Objects]:
        zoom = math.exp(rng.uniform(*np.log(ZOOMS)))
        patch_sides = self._patch_size(index) / zoom * STRETCH ** (rng.uniform(-1, 1) * np.array([1, -1]))
        size = np.array(self._scenes[index].size)
        sides = size
        if (size / patch_sides).prod() > MAX_TILE_PATCHES:
            sides = np.minimum(size, CROP_SIDE * patch_sides)
        corner = rng.random(2) * (size - sides)
        if len(boxes := self._objects[index].boxes) and rng.random() < ON_OBJECT:
            corner = (rng.choice(box_centres(boxes)) - rng.random(2) * sides).clip(0, size - sides)
        pixels, objects = self._cut(index, np.concatenate([corner, sides]), grid_of(sides / patch_sides, 1))
        pixels, objects = _reoriented(pixels, objects, rng)
        return (
            self._pasted(pixels, objects, self._folds[index], zoom, rng) if rng.random() < PASTED else (pixels, objects)
        )

    def _pasted(
        self, pixels: Array, objects: Objects, fold: int, zoom: float, rng: np.random.Generator
    ) -> tuple[Array, Objects]:
        """Only objects of the same fold are pasted, so that none is seen both in training and in validation."""
        weights = self._weights * (self._folds[self._owners] == fold)
        size = np.array(pixels.shape[1::-1])
        wanted = len(objects.boxes) + PASTES
        for chosen in rng.choice(len(weights), PASTE_TRIES, p=weights / weights.sum()) if weights.any() else ():
            index = int(self._owners[chosen])
            source = self._objects[index].select(self._places[chosen, None])
            scale = PATCH / self._patch_size(index) * zoom * rng.uniform(*PASTE_ZOOMS)
            width, height = np.ceil(source.boxes[0, 2:] * scale).astype(int).tolist()
            crop = self._pyramids[index].rgb(source.boxes[0], height, width)
            crop, source = _reoriented(crop, source, rng)
            sides = np.array(crop.shape[1::-1])
            if (sides > size).any():
                continue
            left, top = rng.integers(size - sides + 1)
            box = as_boxes([left, top, *sides]) / PATCH
            if (box_intersection(box, objects.boxes) <= MAX_OCCLUSION * box_area(objects.boxes)).all():
                pixels[top : top + sides[1], left : left + sides[0]] = crop
                objects = Objects.concatenate([objects, source._replace(boxes=box)])
            if len(objects.boxes) == wanted:
                break
        return pixels, objects


def drawn_objects(views: Sequence[View], most: int, rng: np.random.Generator) -> tuple[Indices, Objects]:
    """At most about so many of the views' objects, evenly from the labels, and the view of each."""
    owners = np.repeat(np.arange(len(views)), [len(view.objects.boxes) for view in views])
    objects = Objects.concatenate(view.objects for view in views)
    kept = rng.random(len(owners)) < most * balanced_weights(objects.labels)
    return owners[kept], objects.select(kept)


def patch_budget(scenes: int, is_tiled: bool) -> float:
    """The patches that the views of so many scenes may have in all."""
    growth = math.sqrt(max(scenes / BUDGET_SCENES, 1))
    return min(PATCH_BUDGET * growth * (TILED_FACTOR if is_tiled else 1), MAX_BUDGET)


def _objects_of(scene: Scene, labels: Sequence[str]) -> Objects:
    boxes = clip_boxes(scene.boxes, scene.size)
    numbers = np.array([labels.index(label) if label in labels else -1 for label in scene.labels], int)
    objects = Objects(boxes, numbers, np.isin(np.arange(len(boxes)), scene.difficult), np.ones(len(boxes), bool))
    return objects.select((numbers >= 0) & (boxes[:, 2:].min(axis=1) >= MIN_BOX_SIDE))


def _reoriented(pixels: Array, objects: Objects, rng: np.random.Generator) -> tuple[Array, Objects]:
    flipped = rng.random() < FLIPPED
    turns = int(rng.integers(1, 4)) if rng.random() < TURNED else 0
    x, y, width, height = objects.boxes.T
    if flipped:
        x = pixels.shape[1] / PATCH - x - width
        pixels = pixels[:, ::-1]
    for _ in range(turns):
        x, y, width, height = y, pixels.shape[1] / PATCH - x - width, height, width
        pixels = np.rot90(pixels)
    upright = objects.upright & (not flipped and not turns)
    return pixels.copy(), objects._replace(boxes=np.column_stack([x, y, width, height]), upright=upright)
