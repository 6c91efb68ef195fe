"""A `Detector` and its example as format 1 stored them: flat arrays, whose names end in their label's number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from facetry.core.detection.boxes import as_boxes
from facetry.core.detection.detector import Detections
from facetry.core.detection.gradients.class_detector import MAX_DELTA
from facetry.core.detection.gradients.verifier import verifier_of
from facetry.core.types import Array
from facetry.export import SavedModel
from facetry.kinds.detection.example import ExamplePhoto


def example_from_format_1(saved: SavedModel) -> dict[str, Any]:
    """Its photo was up to 640 pixels long, and becomes a thumbnail."""
    photo = saved.arrays["_example"]
    height, width, _ = photo.shape
    records = saved.header.state["example"]
    boxes, scores, labels = ([each[field] for each in records] for field in ("box", "score", "label"))
    found = Detections(as_boxes(boxes), np.array(scores), np.array(labels, object))
    return vars(ExamplePhoto.of(photo, (width, height), found))


def detector_from_format_1(arrays: Mapping[str, Array], labels: Sequence[str], prefix: str = "") -> dict[str, Any]:
    """The saved state of today's form. `prefix` led the names inside a larger model."""
    threshold, exclusive, colour, pixels = arrays[f"_{prefix}detector"].tolist()
    channels = {"colour": colour, "pixels": pixels}

    def class_detector(number: int) -> dict[str, Any]:
        def hidden(name: str) -> Array:
            return arrays[f"_{prefix}{name}_{number}"]

        window, fine_window = (
            {"channels": channels, "rows": rows, "columns": columns, "margin": margin}
            for rows, columns, margin in hidden("windows").tolist()
        )
        min_size, min_relative_size, from_squares = hidden("sizes").tolist()
        iou, containment = hidden("crowding").tolist()
        bias, slope, offset = hidden("scoring").tolist()
        second_stage = None
        if f"_{prefix}aligner_{number}" in arrays:
            second_stage = {
                "regressors": [{"weights": hidden("aligner").T.copy()}],
                "verifier": verifier_from_format_1(*map(hidden, ("support", "duals", "width"))),
                "max_delta": MAX_DELTA,
            }
        return {
            "geometry": {
                "window": window,
                "fine_window": fine_window,
                "stretches": hidden("stretches").tolist(),
                "min_size": min_size,
                "min_relative_size": min_relative_size,
                "from_squares": from_squares,
            },
            "template": {
                "factors": [arrays[f"{prefix}{mode}_{number}"] for mode in ("channels", "rows", "columns")],
                "bias": bias,
            },
            "nms_thresholds": {"iou": iou, "containment": containment},
            "second_stage": second_stage,
            "calibration": {"slope": slope, "offset": offset},
        }

    gradients = {"by_label": {label: class_detector(number) for number, label in enumerate(labels)}}
    return {"labels": labels, "gradients": gradients, "neural": None, "threshold": threshold, "exclusive": exclusive}


def verifier_from_format_1(support: Array, duals: Array, width: Array) -> dict[str, Any]:
    return vars(verifier_of(support, duals, width.item()))
