"""A dataset as a detector's training data: photos with boxes, patches in folders, and background."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from facetry.core.detection.boxes import as_boxes
from facetry.core.detection.scene import MIN_BOX_SIDE, Scene
from facetry.core.parallel import parallel_map
from facetry.datasets import BACKGROUND, Collection, Item
from facetry.datasets.joined import listing
from facetry.errors import InputError
from facetry.inputs import Box, Pixels, Size
from facetry.kinds.detection import boxes_by_frame, read_frames

# A clip can only be read from its start, so its frames are read once and kept in memory, up to so many pixels.
MAX_CLIP_PIXELS = 2**27
# Neighbouring frames are alike, so more than this teach nothing new.
MAX_CLIP_FRAMES = 600


class AnnotatedFrame(NamedTuple):
    """A still or a clip's frame, whose objects are all known."""

    item: Item
    frame: int
    boxes: Sequence[Box]


class DetectorData:
    """Only `scenes` reads pixels. In a dataset without boxes, each labelled image is a patch of its label."""

    def __init__(self, data: Collection) -> None:
        self._data = data
        self._items = list(data)
        self.is_patches = not any(item.boxes for item in self._items)
        self._frames = [frame for item in self._items for frame in self._frames_of(item)]
        boxes = [box for frame in self._frames for box in frame.boxes]
        self.all_labels = {box.label for box in boxes} - {BACKGROUND}
        self.box_counts = Counter(box.label for box in boxes if not _is_tiny(box))

    def labels(self, asked: Sequence[str] | None) -> list[str]:
        """The labels to learn, or an error that says what is missing."""
        named = sorted(self.all_labels)
        learnable = [label for label in named if label in self.box_counts]
        if not named:
            raise InputError(
                "dataset: no training image has a box or a label. Add boxes (a CSV, COCO, VOC, CVAT or YOLO), "
                "or put patches of each object in a folder of its own, beside a folder `background`."
            )
        if unknown := [label for label in asked or () if label not in named]:
            raise InputError(f"labels: no training image holds {listing(unknown)}. There are {listing(named)}.")
        labels = list(dict.fromkeys(asked or learnable or named))
        if too_small := [label for label in labels if label not in learnable]:
            raise InputError(
                f"dataset: every box of {listing(too_small)} is under {MIN_BOX_SIDE} pixels on a side. "
                "Check that the boxes are in pixels of these images."
            )
        if self.is_patches and all(frame.boxes and frame.boxes[0].label in labels for frame in self._frames):
            raise InputError(
                f"dataset: has patches of {listing(labels)}, but nothing to tell them from. Add a folder "
                "`background` of images without them, or name only the objects in `labels`."
            )
        return labels

    def warn_of_unused(self) -> None:
        used = {frame.item.index for frame in self._frames}
        if unused := [item.name for item in self._items if item.index not in used]:
            self._data.warn(f"Images that nobody annotated were not used: {listing(unused)}.")
        if tiny := [frame.item.name for frame in self._frames for box in frame.boxes if _is_tiny(box)]:
            names = listing(list(dict.fromkeys(tiny)))
            self._data.warn(f"Boxes under {MIN_BOX_SIDE} pixels on a side were not learned from: {names}.")

    def scenes(self, labels: Sequence[str]) -> list[tuple[Item, Scene]]:
        """Each scene with its item. Stills are decoded when training looks at them."""
        stills = [frame for frame in self._frames if not frame.item.is_clip]
        scenes = [_scene(frame, partial(self._decode_still, frame.item)) for frame in stills]
        clips = defaultdict(list)
        for frame in self._subsample_clips(labels):
            clips[frame.item.index].append(frame)
        return [*scenes, *chain.from_iterable(parallel_map(self._decode_clip, clips.values()))]

    def _frames_of(self, item: Item) -> list[AnnotatedFrame]:
        if item.is_background:
            return [AnnotatedFrame(item, frame, []) for frame in range(item.frames)]
        if self.is_patches and item.label:
            return [AnnotatedFrame(item, frame, [Box(0, 0, *item.size, item.label)]) for frame in range(item.frames)]
        return [AnnotatedFrame(item, frame, boxes) for frame, boxes in sorted(boxes_by_frame(item).items())]

    def _subsample_clips(self, labels: Sequence[str]) -> list[AnnotatedFrame]:
        """Frames at even steps through each label's, and through those that hold none."""
        by_label = defaultdict(list)
        for frame in (frame for frame in self._frames if frame.item.is_clip):
            learned = {box.label for box in frame.boxes if not _is_tiny(box)} & set(labels)
            for label in sorted(learned) or [BACKGROUND]:
                by_label[label].append(frame)
        chosen: dict[tuple[int, int], AnnotatedFrame] = {}
        for frames in by_label.values():
            affordable = MAX_CLIP_PIXELS / np.mean([np.prod(frame.item.size) for frame in frames])
            step = int(np.ceil(len(frames) * len(by_label) / min(affordable, MAX_CLIP_FRAMES)))
            chosen |= {(frame.item.index, frame.frame): frame for frame in frames[::step]}
        return [chosen[key] for key in sorted(chosen)]

    def _decode_clip(self, frames: Sequence[AnnotatedFrame]) -> list[tuple[Item, Scene]]:
        wanted = {frame.frame: frame for frame in frames}
        decoded = enumerate(islice(read_frames(self._data, frames[0].item), max(wanted) + 1))
        return [_scene(wanted[at], partial(_already_decoded, pixels)) for at, pixels in decoded if at in wanted]

    def _decode_still(self, item: Item, at_least: Size) -> Pixels:
        return next(read_frames(self._data, item, at_least))


def _is_tiny(box: Box) -> bool:
    return min(box.width, box.height) < MIN_BOX_SIDE


def _scene(frame: AnnotatedFrame, load: partial[Pixels]) -> tuple[Item, Scene]:
    item, _, boxes = frame
    return item, Scene(
        size=item.size,
        load=load,
        boxes=as_boxes([box[:4] for box in boxes]),
        labels=[box.label for box in boxes],
        group=item.index if item.group is None else item.group,
        difficult=[at for at, box in enumerate(boxes) if box.difficult],
    )


def _already_decoded(pixels: Pixels, at_least: Size) -> Pixels:
    return pixels
