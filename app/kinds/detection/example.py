"""The photo that a model keeps for its figures."""

import numpy as np

from app.core.detection.detector import Detections
from app.core.types import Array
from app.figures.images import to_image
from app.inputs import Pixels, Size
from app.kinds.detection.query import Detection, listed

EXAMPLE_SIDE = 640


def as_example(pixels: Pixels, size: Size, found: Detections) -> tuple[Array, list[Detection]]:
    """The photo with a longer side of at most `EXAMPLE_SIDE`, and in its pixels what was `found` at `size`."""
    photo = to_image(pixels).convert("RGB")
    photo.thumbnail((EXAMPLE_SIDE, EXAMPLE_SIDE))
    return np.asarray(photo), listed(found._replace(boxes=found.boxes * photo.width / size[0]))
