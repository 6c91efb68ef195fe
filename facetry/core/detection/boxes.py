"""Arithmetic on boxes (n, 4), each `[x, y, width, height]`."""

import numba
import numpy as np

from facetry.core.types import Array, Floats, Indices
from facetry.kernels import const, kernel

Size = tuple[int, int]
"""Width and height."""
Found = dict[str, tuple[Floats, Floats]]
"""Boxes and their scores, by label."""


def as_boxes(values: object) -> Floats:
    return np.asarray(values, np.float64).reshape(-1, 4)


def box_centres(boxes: Floats) -> Floats:
    return boxes[:, :2] + boxes[:, 2:] / 2


def centred_boxes(centres: Floats, sides: Floats) -> Floats:
    """The boxes with these centres (n, 2) and these widths and heights (n, 2)."""
    return np.concatenate([centres - sides / 2, sides], axis=1)


def box_area(boxes: Floats) -> Floats:
    return boxes[:, 2] * boxes[:, 3]


def clip_boxes(boxes: Floats, size: Size | Array) -> Floats:
    """The part of each box that lies in an image. One that lies outside has no area left."""
    start = np.minimum(np.maximum(boxes[:, :2], 0), size)
    end = np.minimum(boxes[:, :2] + boxes[:, 2:], size)
    return np.concatenate([start, np.maximum(end - start, 0)], axis=1)


def encode_deltas(boxes: Floats, targets: Floats) -> Floats:
    """The deltas (n, 4) that take each box to its target: (Δx / w, Δy / h, log(w′ / w), log(h′ / h)).

    Δ is the shift of the centre. This is R-CNN's parametrisation (Girshick and others, 2014).
    """
    shifts = (box_centres(targets) - box_centres(boxes)) / boxes[:, 2:]
    return np.concatenate([shifts, np.log(targets[:, 2:] / boxes[:, 2:])], axis=1)


def apply_deltas(boxes: Floats, deltas: Floats) -> Floats:
    """The inverse of `encode_deltas`."""
    return centred_boxes(box_centres(boxes) + deltas[:, :2] * boxes[:, 2:], boxes[:, 2:] * np.exp(deltas[:, 2:]))


def box_intersection(first: Floats, second: Floats) -> Floats:
    """The area (n, m) that each pair of boxes has in common."""
    start = np.maximum(first[:, None, :2], second[:, :2])
    end = np.minimum(first[:, None, :2] + first[:, None, 2:], second[:, :2] + second[:, 2:])
    sides = np.maximum(end - start, 0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def box_iou(first: Floats, second: Floats) -> Floats:
    """The intersection over union, or IoU, (n, m) of each pair of boxes."""
    intersection = box_intersection(first, second)
    union = box_area(first)[:, None] + box_area(second) - intersection
    return np.asarray(intersection / np.maximum(union, 1e-12))


def box_containment(first: Floats, second: Floats) -> Floats:
    """The intersection over the smaller box (n, m) of each pair of boxes."""
    return np.asarray(box_intersection(first, second) / np.minimum.outer(box_area(first), box_area(second)))


def nms(boxes: Floats, scores: Floats, iou: float, limit: int, containment: float = 1.0) -> Indices:
    """Greedy non-maximum suppression (NMS): the indices of the best `limit` boxes that are kept, best first.

    A kept box suppresses a worse one if their intersection is over `iou` of their union, or over `containment` of the
    smaller box.
    """
    order = np.argsort(-scores, kind="stable")
    kept = np.empty(min(limit, len(order)), np.int64)
    count = _nms(np.asarray(boxes[order], np.float64), iou, containment, kept)
    return order[kept[:count]]


@kernel((const(numba.float64[:, ::1]), numba.float64, numba.float64, numba.int64[::1]))
def _nms(boxes: Floats, iou: float, containment: float, kept: Indices) -> int:
    """Fill `kept` (limit) with indices of `boxes` (n, 4), which are sorted best first, and return how many."""
    count = 0
    for at in range(len(boxes)):
        if count == len(kept):
            break
        x, y, width, height = boxes[at, 0], boxes[at, 1], boxes[at, 2], boxes[at, 3]
        area = width * height
        for position in range(count):
            better = kept[position]
            across = min(x + width, boxes[better, 0] + boxes[better, 2]) - max(x, boxes[better, 0])
            down = min(y + height, boxes[better, 1] + boxes[better, 3]) - max(y, boxes[better, 1])
            common = max(across, 0.0) * max(down, 0.0)
            other = boxes[better, 2] * boxes[better, 3]
            if common > iou * (area + other - common) or common > containment * min(area, other) * (1 + 1e-9):
                break
        else:
            kept[count] = at
            count += 1
    return count
