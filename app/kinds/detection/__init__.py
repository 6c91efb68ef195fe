"""What the kinds that find things share: the `detect` query, its scoring, and an example photo."""

from app.kinds.detection.example import EXAMPLE_SIDE, as_example
from app.kinds.detection.query import DETECT, Detection, DetectOptions, answer_frames, as_result, listed
from app.kinds.detection.scoring import Tally, held_out, is_annotated, score_detections

__all__ = [
    "DETECT",
    "EXAMPLE_SIDE",
    "DetectOptions",
    "Detection",
    "Tally",
    "answer_frames",
    "as_example",
    "as_result",
    "held_out",
    "is_annotated",
    "listed",
    "score_detections",
]
