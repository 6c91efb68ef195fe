"""Training images with their boxes, and the caches that spare decoding them in every pass."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Self

import numpy as np

from facetry.core.detection.boxes import Size, as_boxes, clip_boxes
from facetry.core.detection.pyramid import Pyramid
from facetry.core.types import Array, Floats, Indices, Mask

# A box with a shorter side than this, in pixels, shows too little to learn from.
MIN_BOX_SIDE = 4
# Holds a few hundred ordinary photos.
PYRAMID_CACHE_BYTES = 2**29
# Holds the channels of the few dozen photos that most detectors are trained on.
FEATURE_CACHE_BYTES = 2**28


@dataclass(frozen=True)
class Scene:
    """An image with all of its objects. A patch is a scene whose one box is the whole image."""

    size: Size
    load: Callable[[Size], Array]
    """Gives the pixels (height, width, channels). They may come smaller than `size`, down to the size asked for."""
    boxes: Floats
    labels: Sequence[str]
    group: Hashable = None
    """Scenes of one group are alike, and share a fold. None is a group of its own."""
    difficult: Sequence[int] = ()
    """The indices of the boxes that scoring ignores."""

    @classmethod
    def of(cls, pixels: Array, boxes: object = (), labels: Sequence[str] = (), group: Hashable = None) -> Self:
        """A scene that is already in memory."""
        return cls((pixels.shape[1], pixels.shape[0]), lambda _: pixels, as_boxes(boxes), labels, group)

    def ground_truth(self, label: str) -> tuple[Floats, Mask]:
        """This label's boxes, clipped to the image, and whether each is difficult."""
        own = np.flatnonzero([name == label for name in self.labels])
        return clip_boxes(self.boxes[own], self.size), np.array([at in self.difficult for at in own], bool)


@dataclass(frozen=True)
class SceneBoxes:
    """Boxes (n, 4) in many scenes, each with its scene's index (n)."""

    scenes: Indices
    boxes: Floats

    @classmethod
    def annotated(cls, scenes: Sequence[Scene], wanted: Callable[[str], bool]) -> Self:
        """The boxes whose labels are wanted, clipped to their images."""
        indices = np.repeat(np.arange(len(scenes)), [len(scene.labels) for scene in scenes])
        boxes = clip_boxes(np.concatenate([scene.boxes for scene in scenes]), sizes_of(scenes)[indices])
        return cls(indices, boxes)[np.array([wanted(label) for scene in scenes for label in scene.labels], bool)]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.scenes)

    def __getitem__(self, rows: Indices | Mask | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def rows_of(self, scene: int) -> slice:
        """`scenes` must be sorted."""
        return slice(*self.scenes.searchsorted((scene, scene + 1)))

    def of(self, scene: int) -> Floats:
        return self.boxes[self.rows_of(scene)]


def large_enough(annotated: SceneBoxes) -> SceneBoxes:
    return annotated[annotated.boxes[:, 2:].min(axis=1) >= MIN_BOX_SIDE]


def sizes_of(scenes: Sequence[Scene]) -> Indices:
    """Widths and heights (n, 2)."""
    return np.array([scene.size for scene in scenes])


def groups_of(scenes: Sequence[Scene]) -> Indices:
    """Each scene's group as a number from 0."""
    numbers: dict[Hashable, int] = {}
    keys = ((index,) if scene.group is None else (None, scene.group) for index, scene in enumerate(scenes))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def deal_folds(groups: Indices, by_label: Sequence[Indices | Mask], count: int) -> Indices:
    """Each scene's fold. `by_label` picks each label's scenes, and the groups of the rarest are dealt out first."""
    holders = sorted((np.unique(groups[each]) for each in by_label), key=len)
    order = dict.fromkeys(np.concatenate([*holders, np.unique(groups)]).tolist())
    return np.asarray(np.argsort(list(order))[groups] % count)


def interleave(among: Indices, by_label: Sequence[Indices], rng: np.random.Generator) -> list[int]:
    """These scenes at random, for each label and then for none in turn, so that a rare label is never crowded out."""
    with_label = [np.intersect1d(among, each) for each in by_label]
    without = np.setdiff1d(among, np.concatenate(with_label))
    turns = zip_longest(*(rng.permutation(each).tolist() for each in (*with_label, without)))
    return [index for index in dict.fromkeys(chain.from_iterable(turns)) if index is not None]


def downscaled_size(size: Size, zoom: float) -> Size:
    """The size times `zoom`, rounded up and never enlarged."""
    width, height = (int(np.ceil(side * min(zoom, 1))) for side in size)
    return width, height


class PyramidCache:
    """Each scene's pyramid, decoded at no less than `zoom(size)` of its size, and kept while there is room."""

    def __init__(self, scenes: Sequence[Scene], zoom: Callable[[Size], float]) -> None:
        self._scenes = scenes
        self._zoom = zoom
        self._kept: dict[int, Pyramid] = {}
        self._free_bytes = PYRAMID_CACHE_BYTES
        self._lock = threading.Lock()
        self.decoded: set[int] = set()

    def __getitem__(self, index: int) -> Pyramid:
        if index in self._kept:
            return self._kept[index]
        scene = self._scenes[index]
        pyramid = Pyramid(scene.load(downscaled_size(scene.size, self._zoom(scene.size))), scene.size)
        with self._lock:
            self.decoded.add(index)
            if pyramid.nbytes <= self._free_bytes:
                self._kept[index] = pyramid
                self._free_bytes -= pyramid.nbytes
        return pyramid


class FeatureCache:
    """Keeps arrays while there is room, in one block: the system maps a large one far faster than many small ones."""

    def __init__(self) -> None:
        self._free: Floats = np.empty(FEATURE_CACHE_BYTES // 4, np.float32)
        self._kept: dict[Hashable, Floats] = {}
        self._lock = threading.Lock()

    def get(self, scene: int, key: Hashable, compute: Callable[[], Floats]) -> Floats:
        if (kept := self._kept.get((scene, key))) is not None:
            return kept
        features = compute()
        with self._lock:
            if features.size > len(self._free):
                return features
            kept = self._free[: features.size].reshape(features.shape)
            self._free = self._free[features.size :]
        kept[:] = features
        self._kept[scene, key] = kept
        return features
