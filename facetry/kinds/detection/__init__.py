"""What the kinds that find things share: reading frames, the `detect` query, its scoring, and an example photo."""

from facetry.datasets import boxes_by_frame
from facetry.kinds.detection.example import ExamplePhoto, draw_detections
from facetry.kinds.detection.format_1 import detector_from_format_1, example_from_format_1, verifier_from_format_1
from facetry.kinds.detection.frames import answer_frames, read_frames
from facetry.kinds.detection.held_out import count_trained_on, file_hashes, held_out_splits
from facetry.kinds.detection.query import (
    DETECT,
    Detection,
    DetectOptions,
    detect,
    detection_columns,
    is_truncated,
)
from facetry.kinds.detection.scoring import DetectionScore, score_detections

__all__ = [
    "DETECT",
    "DetectOptions",
    "Detection",
    "DetectionScore",
    "ExamplePhoto",
    "answer_frames",
    "boxes_by_frame",
    "count_trained_on",
    "detect",
    "detection_columns",
    "detector_from_format_1",
    "draw_detections",
    "example_from_format_1",
    "file_hashes",
    "held_out_splits",
    "is_truncated",
    "read_frames",
    "score_detections",
    "verifier_from_format_1",
]
