"""What the caller has chosen, and which features each label gets from its cross-validated AP with each kind."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from facetry.core.detection.boxes import Size
from facetry.core.detection.template import Estimator

FeatureKind = Literal["gradients", "neural", "both"]

# The network is tried only if the AP with gradients is below this by so many standard errors. It is ten times slower.
GOOD_AP = 0.85
STANDARD_ERRORS = 1.3
# A label with fewer objects is judged by all labels' AP, as its folds have hardly anything to learn from.
MIN_OBJECTS = 6
# The AP that each kind must gain to be worth its time.
COSTS: Mapping[FeatureKind, float] = {"gradients": 0, "neural": 0.02, "both": 0.02}
# A label's own AP counts as much as all labels' mean if it has this many objects. That of a few objects is noise.
PRIOR_OBJECTS = 20


@dataclass(frozen=True)
class DetectorConfig:
    """What is None is chosen from the training data."""

    features: FeatureKind | None = None
    paper: bool = False
    """The published algorithm: term by term, on pixels."""
    estimator: Estimator = "rls"
    stages: Literal[1, 2] | None = None
    rank: int | None = None
    window: Size | None = None
    """The width and height, in pixels, to which the scan scales a box."""
    mirror: bool | None = None
    """Whether to augment the examples with horizontal flips."""
    seed: int = 0


def falling_short(precisions: Mapping[str, float], objects: Mapping[str, int]) -> list[str]:
    """The labels whose AP is surely not good, taken as a share of the `objects` that they were validated on."""
    total = sum(objects.values())
    mean = sum(precisions[label] * objects[label] for label in precisions) / max(total, 1)

    def falls_short(label: str) -> bool:
        ap, count = (precisions[label], objects[label]) if objects[label] >= MIN_OBJECTS else (mean, total)
        return count > 0 and ap + STANDARD_ERRORS * math.sqrt(max(ap * (1 - ap), 0) / count) < GOOD_AP

    return list(filter(falls_short, precisions))


def choose(precisions: Mapping[str, Mapping[FeatureKind, float]], objects: Mapping[str, int]) -> dict[str, FeatureKind]:
    """Each label's best kind, by APs that are shrunk towards the mean over labels. `objects` were validated on."""
    kinds = list(next(iter(precisions.values())))
    own = np.array([[each[kind] for kind in kinds] for each in precisions.values()])
    counts = np.array([[objects[label]] for label in precisions])
    mean = (counts * own).sum(axis=0) / max(counts.sum(), 1)
    merits = (counts * own + PRIOR_OBJECTS * mean) / (counts + PRIOR_OBJECTS) - [COSTS[kind] for kind in kinds]
    return {label: kinds[best] for label, best in zip(precisions, merits.argmax(axis=1), strict=True)}
