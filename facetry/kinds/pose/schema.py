"""The pose kind's spec and state, and its own queries."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt
from typing_extensions import TypedDict

from facetry.core.pose.bases import MAX_RANK, POSE_RANK
from facetry.core.pose.classifier import ActionClassifier
from facetry.core.pose.familiarity import Exemplars
from facetry.core.pose.gradient_encoder import GradientEncoder
from facetry.core.pose.motion_energy import ENERGY_LENGTH
from facetry.core.pose.neural.encoder import PatchBasis
from facetry.core.pose.training.selection import FeatureKind
from facetry.core.stored import Stored
from facetry.core.types import Array, Floats
from facetry.kinds.detection import Detection, DetectOptions, ExamplePhoto
from facetry.kinds.items import ItemIndex
from facetry.kinds.pose.exemplars import PrimitiveCrops
from facetry.kinds.queries import Classification, Query, Reconstruction, Tagged
from facetry.kinds.spec import DatasetId, Spec


class PoseFeatures(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: FeatureKind | None = Field(
        None,
        description="`gradients` are quick, and see upright people. `neural` also sees those who sit or lie. "
        "Default: chosen by cross-validation.",
    )


class PoseSpec(Spec):
    """Find people and tell their pose and action. Learns from labelled clips or stills, with or without boxes."""

    kind: Literal["pose"] = "pose"
    rank: Annotated[int, Field(ge=2, le=MAX_RANK)] | Literal["auto"] = Field(
        "auto", description=f"Pose bases, and so the length of a descriptor. Default: {POSE_RANK}."
    )
    features: PoseFeatures = Field(PoseFeatures(), description="What people are found and described by.")
    clean_poses: DatasetId | None = Field(
        None, description="People on a plain background, for the pose basis. Default: cut out of the training items."
    )
    cross_validate: Literal["group"] | None = Field(
        None, description="Also train without each group in turn, and report the accuracy on its clips and stills."
    )


@dataclass(frozen=True)
class PoseState:
    labels: Annotated[list[str], Field(min_length=1)]
    encoder: GradientEncoder | PatchBasis
    classifier: ActionClassifier
    histograms: Annotated[Floats, Stored(np.float32, "action_count", "primitive_count")]
    descriptors: Annotated[Floats, Stored(np.float32, "frame_count", "descriptor_length")]
    """Of the training `frames`."""
    frames: ItemIndex
    fingerprints: Annotated[Array, Stored(np.uint64, None, may_be_empty=True)]
    """Of the training files. Format 1 has none."""
    primitive_crops: PrimitiveCrops | None
    example: ExamplePhoto | None
    confusions: dict[str, dict[str, dict[str, NonNegativeInt]]]
    """A cross-validation's counts `[true][given]`, for clips and for stills."""
    weights: str | None = None
    """The network that a `PatchBasis` needs."""
    motion_energy: Exemplars | None = None
    """What the actions move, in a model of gradients that was fitted on clips."""

    @property
    def descriptor_length(self) -> int:
        return self.encoder.descriptor_length

    @property
    def action_count(self) -> int:
        return len(self.labels)

    @property
    def primitive_count(self) -> int:
        return len(self.classifier.poses.centres)

    @property
    def frame_count(self) -> int:
        return len(self.frames.indices)

    def check(self) -> None:
        if self.classifier.poses.shape != (self.descriptor_length, self.action_count + 4):
            raise ValueError("its pose network does not fit its pose basis and its labels")
        if self.motion_energy and self.motion_energy.shape != (ENERGY_LENGTH, self.action_count):
            raise ValueError("its exemplars of motion do not fit its labels")


class PersonPose(Detection):
    descriptor: list[float]
    primitive: int
    scores: dict[str, float]
    unfamiliar: bool


class Poses(Tagged):
    people: list[PersonPose]
    truncated: bool


class FramePose(TypedDict):
    """Both are null in a frame that shows nobody."""

    box: list[float] | None
    primitive: int | None


class ActionRun(TypedDict):
    """`start` and `end` are in seconds. If the action is `unfamiliar`, `label` is only the nearest one."""

    start: float
    end: float
    label: str
    score: float
    unfamiliar: bool
    first_frame: int


class TrackedPerson(ActionRun):
    """Someone's whole stay in view. `boxes` has one for each frame from `first_frame`, null while they are hidden."""

    track: int
    main: bool
    timeline: list[ActionRun]
    boxes: list[list[float] | None]


class Action(Classification):
    """All but `people` are about the main person."""

    unfamiliar: bool
    frames: list[FramePose]
    people: list[TrackedPerson]


class CropClassification(Classification):
    ratio: float


class Separation(Reconstruction):
    """Gradient histograms (directions, rows, columns) of the window `box`. `values` is `person` plus `background`."""

    box: list[float]
    person: list[float]
    background: list[float]


POSE = Query(
    "pose", "The people in each image or frame, best first, with pose and action.", Poses, DetectOptions, "people"
)
ACTION = Query("action", "Who is in each clip, where in each frame, and what they do when.", Action, array="scores")
