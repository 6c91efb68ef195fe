"""The state of a pose model of format 1, whose arrays were flat."""

from typing import Any

import numpy as np

from facetry.core.pose.data.training_data import PERSON
from facetry.export import SavedModel
from facetry.kinds.detection import detector_from_format_1, example_from_format_1, verifier_from_format_1


def pose_state(saved: SavedModel) -> dict[str, Any]:
    state, arrays = saved.header.state, saved.arrays
    paper = saved.header.spec["method"] == "paper"

    def network(centres: str, prefix: str) -> dict[str, Any]:
        return {"centres": centres, "width": arrays[f"{prefix}_width"].item(), "weights": f"{prefix}_weights"}

    bases = {"pose": "pose_basis", "background": "background_basis", "paper": paper}
    slope, offset, threshold = arrays["_scoring"].tolist()
    locator: dict[str, Any] = {"calibration": [{"slope": slope, "offset": offset}, threshold]}
    verifier = motion = None
    if paper:
        locator |= {"bases": bases, "median_height": arrays["_stature"].item()}
    else:
        locator |= {
            "detector": detector_from_format_1(arrays, [PERSON], "_person_"),
            "refiner": {"axes": "_inspector_axes", "network": network("_inspector", "_inspector")},
            "small_height": arrays["_small"].tolist(),
        }
        verifier = verifier_from_format_1(arrays["_crop_support"], arrays["_crop_duals"], arrays["_crop_width"])
    if "_movement_axes" in arrays:
        motion = {"axes": "_movement_axes", "network": network("_movements", "_movement")}
    slope, offset = arrays["_crop_scoring"].tolist()
    owners, indices, frames = arrays["_origins"].T.astype(np.int32, order="C")
    actions, primitives = arrays["_pictured"].T
    return {
        "labels": state["labels"],
        "encoder": {
            "bases": bases,
            "locator": locator,
            "crops": {"verifier": verifier, "calibration": {"slope": slope, "offset": offset}},
        },
        "classifier": {"poses": network("primitives", "_pose"), "motion": motion},
        "histograms": "histograms",
        "descriptors": "_descriptors",
        "frames": {
            "indices": indices,
            "owners": owners,
            "frames": frames,
            "label_codes": np.full_like(owners, -1),
            "fingerprints": arrays["_fingerprints"][owners],
            "names": "_names",
            "labels": [],
        },
        "fingerprints": np.empty(0, np.uint64),
        "primitive_crops": {"actions": actions, "primitives": primitives, "crops": "_crops"},
        "example": example_from_format_1(saved),
        "confusions": state["confusions"],
    }
