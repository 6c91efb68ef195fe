"""From an annotation's coordinates to pixels of the upright image."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from facetry.inputs.content import Box, Size
from facetry.inputs.entries import AnnotationEntry, clean_label
from facetry.inputs.pixels import TURNS, turned

ASPECT_TOLERANCE = 0.02  # Resizing rounds each side to whole pixels.
CLIP_TOLERANCE = 1.0  # Pixels. Tools that count from 1 overshoot by this much, which is worth no warning.
OVERSHOOT = 0.05  # A box drawn by hand may pass the edge by this share of a side, so that less proves nothing.

Canvas = Literal["upright", "stored"]
"""What boxes were drawn on: the image as a viewer shows it, or its pixels before their EXIF rotation."""


class ItemGeometry(NamedTuple):
    """An item as its boxes need it. `size` is upright."""

    size: Size
    orientation: int = 1
    frames: int = 1
    is_clip: bool = False


Note = Callable[[str], object]
"""Takes a warning about one item: a message with a gap for its name."""


def _same_shape(first: tuple[float, float], second: tuple[float, float]) -> bool:
    return abs(first[0] / first[1] / (second[0] / second[1]) - 1) <= ASPECT_TOLERANCE


def _overshoot(boxes: list[Box], size: Size) -> float:
    """How far the boxes pass the right or the bottom edge, as a share of that side."""
    return max(max((box.x + box.width) / size[0], (box.y + box.height) / size[1]) for box in boxes) - 1


def evident_canvas(entry: AnnotationEntry, item: ItemGeometry) -> Canvas | None:
    """What the stated size shows, or else boxes that fit only one way round. None if both are possible."""
    stored = turned(item.size, item.orientation)
    if stored == item.size or not entry.boxes:
        return None
    if entry.size:
        if _same_shape(entry.size, item.size):
            return "upright"
        return "stored" if _same_shape(entry.size, stored) else None
    past_upright, past_stored = _overshoot(entry.boxes, item.size), _overshoot(entry.boxes, stored)
    if max(past_upright, past_stored) <= OVERSHOOT or min(past_upright, past_stored) > OVERSHOOT:
        return None
    return "stored" if past_upright > past_stored else "upright"


def _upright_box(box: Box, orientation: int, size: Size) -> Box:
    transpose, flip_x, flip_y = TURNS[orientation]
    x, y, width, height = (box.y, box.x, box.height, box.width) if transpose else box[:4]
    return Box(size[0] - x - width if flip_x else x, size[1] - y - height if flip_y else y, width, height, *box[4:])


def _to_upright(
    boxes: list[Box], stated: tuple[float, float] | None, canvas: Canvas, item: ItemGeometry
) -> list[Box] | None:
    """Scale boxes from the `stated` size, and turn them. None if that size is of another image."""
    orientation = item.orientation if canvas == "stored" else 1
    size = turned(item.size, orientation)
    if stated and stated != size:
        # Most tools show a clip without its sample aspect ratio, which changes one side only.
        if not (_same_shape(stated, size) or (item.is_clip and (stated[0] == size[0] or stated[1] == size[1]))):
            return None
        x, y = size[0] / stated[0], size[1] / stated[1]
        boxes = [Box(box.x * x, box.y * y, box.width * x, box.height * y, *box[4:]) for box in boxes]
    return boxes if orientation == 1 else [_upright_box(box, orientation, item.size) for box in boxes]


def clip_box(box: Box, item: ItemGeometry, note: Note) -> Box | None:
    """The part of a box that lies on the item."""
    if box.frame is None and item.is_clip:
        note("Boxes on a clip need a frame, and were left out without one: {}.")
        return None
    if not 0 <= (box.frame or 0) < item.frames:
        note("Boxes past the last frame were left out (frames count from 0): {}.")
        return None
    left, top = max(box.x, 0), max(box.y, 0)
    width, height = min(box.x + box.width, item.size[0]) - left, min(box.y + box.height, item.size[1]) - top
    x, y, width, height = (round(float(value), 4) for value in (left, top, width, height))
    if min(width, height) <= 0:
        note("Boxes that are empty or outside their image were left out: {}.")
        return None
    if max(box.width - width, box.height - height) > CLIP_TOLERANCE:
        note("Boxes were clipped to their image: {}.")
    return Box(x, y, width, height, clean_label(box.label), box.frame if item.is_clip else None, box.difficult)


def place_boxes(entry: AnnotationEntry, item: ItemGeometry, usual: Canvas, note: Note) -> list[Box] | None:
    """An entry's boxes on its item; `usual` decides where the entry leaves the canvas open.

    None where no box can be used, since the item must not pass for background then.
    """
    if not entry.boxes:
        return []
    if entry.yolo_rows is None and all(0 < max(box[:4]) <= 1 and min(box[2:4]) < 1 for box in entry.boxes):
        note("Boxes smaller than a pixel were left out; give them in pixels, not in fractions: {}.")
        return None
    evident = None if entry.yolo_rows else evident_canvas(entry, item)
    boxes = _to_upright(entry.boxes, entry.size, evident or usual, item)
    if boxes is None:
        note("Boxes drawn on an image of another shape were left out; export them again: {}.")
        return None
    if entry.size and sorted(entry.size) != sorted(item.size):
        note("Boxes drawn on an image of another size were scaled to fit: {}.")
    if item.orientation != 1 and not (evident and entry.size):
        drawn_on = "the stored pixels, and were turned" if (evident or usual) == "stored" else "the upright photo"
        note(f"Boxes on photos with EXIF rotation were taken as drawn on {drawn_on}: {{}}.")
    return [clipped for box in boxes if (clipped := clip_box(box, item, note))] or None
