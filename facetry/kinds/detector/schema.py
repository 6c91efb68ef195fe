"""A `detector` job's spec, and its model's state."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from facetry import weights
from facetry.core.detection.choice import DetectorConfig, FeatureKind
from facetry.core.detection.detector import Detector
from facetry.core.detection.template import Estimator
from facetry.core.network import Network
from facetry.core.stored import Stored
from facetry.core.types import Array, Floats
from facetry.datasets import BACKGROUND
from facetry.kinds.detection import ExamplePhoto
from facetry.kinds.spec import Spec


class DetectorFeatures(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: FeatureKind | None = Field(
        None,
        description="Gradients are the fastest, and suit rigid objects. `neural` is a pretrained network's features. "
        "By default, cross-validation decides for each label.",
    )


class DetectorSpec(Spec):
    """Find objects. Learns from photos with boxes, or from folders of patches beside a folder `background`."""

    kind: Literal["detector"]
    labels: list[str] | None = Field(None, min_length=1, description="The labels to learn. Default: all.")
    features: DetectorFeatures | None = Field(None, description="What objects are recognised by.")
    estimator: Estimator = Field("rls", description="Ordinary, regularised or kernel least squares.")
    stages: Literal[1, 2, "auto"] = Field(
        "auto",
        description="2 regresses and verifies each proposal. By default, cross-validation decides for each label.",
    )
    rank: Annotated[int, Field(ge=1, le=32)] | Literal["auto"] = Field(
        "auto", description="The separable terms of each template of gradients."
    )

    @model_validator(mode="after")
    def _network_has_two_stages(self) -> Self:
        if self.config().features in ("neural", "both") and (self.method == "paper" or self.stages == 1):
            raise ValueError('`method: "paper"` and `stages: 1` do not go with neural features')
        return self

    def config(self) -> DetectorConfig:
        asked = self.features.kind if self.features else None
        return DetectorConfig(
            features=asked or ("gradients" if self.method == "paper" or self.stages == 1 else None),
            paper=self.method == "paper",
            estimator=self.estimator,
            stages=None if self.stages == "auto" else self.stages,
            rank=None if self.rank == "auto" else self.rank,
            seed=self.seed,
        )


@dataclass(frozen=True)
class DetectorState:
    detector: Detector
    curves: dict[str, Annotated[Floats, Stored(np.float32, 3, None, may_be_empty=True)]]
    """Scores, precision and recall, by label."""
    curves_from: str
    """The images that the curves were measured on."""
    example: ExamplePhoto | None
    responses: Annotated[Floats, Stored(np.float32, "label_count", None, None)] | None
    """Each label's response map over the example."""
    other_labels: list[str] | None = None
    """Those that the spec left out, whose objects were learned as background. Format 1 did not record them."""
    fingerprints: Annotated[Array, Stored(np.uint64, None, may_be_empty=True)] = field(
        default_factory=lambda: np.empty(0, np.uint64)
    )
    """Of the training files."""
    weights: str | None = None
    """Which of the network's it needs, if any."""

    def network(self) -> Network | None:
        if not self.detector.neural:
            return None
        weights.require(self.weights)
        return weights.network()

    @property
    def labels(self) -> list[str]:
        return self.detector.labels

    @property
    def label_count(self) -> int:
        return len(self.labels)

    def check(self) -> None:
        if not self.curves.keys() <= set(self.labels) or (self.example is None) != (self.responses is None):
            raise ValueError("its figures do not fit its labels")

    def scored_label(self, name: str) -> str | None:
        """The label under which a dataset's label is scored, or None if it is background to the model.

        Case and spacing do not matter unless the model tells such labels apart. An unknown label stays as it is.
        """
        if name in self.labels:
            return name
        if name == BACKGROUND or name in (self.other_labels or ()):
            return None
        alike = [label for label in self.labels if _normalised(label) == _normalised(name)]
        if len(alike) == 1:
            return alike[0]
        return None if self.other_labels is None else name


def _normalised(label: str) -> str:
    return label.casefold().translate(str.maketrans("", "", " _-"))
