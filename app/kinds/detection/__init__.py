"""What the kinds that find things share: the `detect` query and its scoring."""

from app.kinds.detection.query import DETECT, Detection, DetectOptions, answer_frames, as_result, listed
from app.kinds.detection.scoring import Tally, held_out, is_annotated, score_detections

__all__ = [
    "DETECT",
    "DetectOptions",
    "Detection",
    "Tally",
    "answer_frames",
    "as_result",
    "held_out",
    "is_annotated",
    "listed",
    "score_detections",
]
