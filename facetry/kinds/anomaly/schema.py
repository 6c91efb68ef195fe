"""What an `anomaly` job is asked, and what its model remembers."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from facetry.core.anomaly import NormalModel
from facetry.core.stored import Stored
from facetry.core.types import Array, Floats, Mask
from facetry.features import Features, Layout
from facetry.kinds.items import ItemIndex
from facetry.kinds.patches import patch_depth
from facetry.kinds.spec import Spec


class AnomalySpec(Spec):
    """Finds defects, having seen only a few good images: a score, a verdict, boxes and a heat map."""

    kind: Literal["anomaly"] = "anomaly"
    method: Literal["auto"] = Field("auto", description="There is one method.")
    normal: list[str] | None = Field(
        None,
        max_length=1000,
        description="The labels of good images, which unlabelled ones join. Images with another label help to set the "
        'threshold. Default: labels such as "good", "normal" and "ok", or the only label.',
    )
    false_alarm_rate: float | None = Field(
        None,
        gt=0,
        le=0.5,
        description="The share of good images that may be flagged. Default: 0.05, or what suits the labelled bad ones.",
    )
    background_weight: float = Field(
        0.8, ge=0, le=1, description="Where good images show an object, how much a change away from it counts."
    )
    rank: Annotated[int, Field(ge=2, le=8192, strict=True)] | Literal["auto"] = Field(
        "auto", description="The size of the codebook of normal patches."
    )
    features: Features | None = Field(
        None, description="How an image becomes patches. Default: about 529 of the network's. Small defects need more."
    )

    @field_validator("features", mode="before")
    @classmethod
    def _of_patches(cls, given: Any) -> Any:
        return {"rows": "patches", **given} if isinstance(given, dict) else given


@dataclass(frozen=True)
class InspectedExample:
    """A thumbnail of the inspected part of the training image at `row`, and its heat map."""

    row: Annotated[int, Field(ge=0)]
    pixels: Annotated[Array, Stored(np.uint8, None, None, 3)]
    heat: Annotated[Floats, Stored(np.float32, None, None)]


@dataclass(frozen=True)
class AnomalyState:
    layout: Layout
    normal: NormalModel
    threshold: Annotated[float, Field(gt=0)]
    items: ItemIndex
    """The images that the fit saw, whose `scores` are those of held-out images."""
    scores: Annotated[Floats, Stored(np.floating, "rows", low=0)]
    is_good: Annotated[Mask, Stored(np.bool_, "rows")]
    examples: list[InspectedExample]

    @property
    def rows(self) -> int:
        return len(self.scores)

    @property
    def depth(self) -> int:
        return patch_depth(self.layout)

    @property
    def usual(self) -> float:
        """A good image's median score."""
        return float(np.median(self.scores[self.is_good]))

    def check(self) -> None:
        if not (self.layout.extractor.gives_maps and self.is_good.any()):
            raise ValueError("it has no patches of good images")
        if any(example.row >= self.rows for example in self.examples):
            raise ValueError("its examples do not fit its images")
