"""The `detector` kind: what it fits, answers and draws."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from PIL import Image

from facetry.core.cost import Cost
from facetry.core.detection.gradients.trainer import LABELS_AT_ONCE
from facetry.core.detection.neural.tokens import CHANNELS
from facetry.core.detection.neural.views import patch_budget
from facetry.core.detection.scene import FEATURE_CACHE_BYTES, PYRAMID_CACHE_BYTES
from facetry.core.types import Array
from facetry.datasets import Collection
from facetry.errors import InputError
from facetry.export import SavedModel
from facetry.figures import detection as drawing
from facetry.figures.images import to_image
from facetry.kinds import detection
from facetry.kinds.answers import iter_records
from facetry.kinds.detection import DETECT, DetectOptions
from facetry.kinds.detection.scoring import LabelOf
from facetry.kinds.detector import fitting, queries
from facetry.kinds.detector.data import DetectorData
from facetry.kinds.detector.schema import DetectorFeatures, DetectorSpec, DetectorState
from facetry.kinds.kind import Drawing, Handler, Kind
from facetry.kinds.queries import CLASSIFY
from facetry.kinds.spec import Work

# For each pixel: three planes, and a third more for the smaller octaves.
_PYRAMID_BYTES = 4
# For each pixel: the channels of all levels, where objects are small.
_FEATURE_BYTES = 40
# A label's windows and kernel matrix.
_LABEL_BYTES = 60 * 2**20
# For each patch: its token in half precision, its pixels and their pyramid, and its maps and windows.
_PATCH_BYTES = 2 * CHANNELS + 3000
# The network and the products of its tokens.
_NETWORK_BYTES = 400 * 2**20
# Of one core, for each patch of an image.
_PATCH_SECONDS = 2.5e-4


class DetectorKind(Kind[DetectorSpec, DetectorState]):
    spec_type = DetectorSpec
    state_type = DetectorState

    @classmethod
    def resolve(cls, spec: DetectorSpec, data: Collection) -> DetectorSpec:
        data.require("images", by="A detector")
        examples = DetectorData(data.split(spec.split))
        labels = examples.labels(spec.labels)
        if examples.is_patches and spec.config().features in ("neural", "both"):
            raise InputError("features.kind: neural features are learned from photos with boxes, and these have none.")
        return spec.model_copy(update={"labels": labels})

    @classmethod
    def memory(cls, spec: DetectorSpec, data: Collection) -> int:
        training = data.split(spec.split)
        pixels = training.pixel_count
        caches = min(_PYRAMID_BYTES * pixels, PYRAMID_CACHE_BYTES) + min(_FEATURE_BYTES * pixels, FEATURE_CACHE_BYTES)
        gradients = caches + _LABEL_BYTES * min(len(spec.labels or ()), LABELS_AT_ONCE)
        if spec.config().features == "gradients" or DetectorData(training).is_patches:
            return gradients
        return max(gradients, _NETWORK_BYTES + int(_PATCH_BYTES * patch_budget(training.row_count, is_tiled=True)))

    @classmethod
    def fit(cls, work: Work[DetectorSpec]) -> Self:
        state, summary = fitting.fit(work)
        spec = work.spec
        for field in ("rank", "stages"):
            if len(chosen := {each[field] for each in summary["labels"].values() if field in each}) == 1:
                spec = spec.model_copy(update={field: chosen.pop()})
        if len(kinds := set(map(state.detector.features, state.labels))) == 1:
            spec = spec.model_copy(update={"features": DetectorFeatures(kind=kinds.pop())})
        return cls(spec, state, summary)

    @classmethod
    def from_format_1(cls, saved: SavedModel) -> dict[str, Any]:
        state = saved.header.state
        curves = {label: f"_curve_{number}" for number, label in enumerate(state["labels"])}
        return {
            "detector": detection.detector_from_format_1(saved.arrays, state["labels"]),
            "curves": {label: name for label, name in curves.items() if name in saved.arrays},
            "curves_from": state["curves_from"],
            "example": detection.example_from_format_1(saved),
            "responses": "_responses",
        }

    def without_pictures(self) -> Self:
        return type(self)(self.spec, replace(self.state, example=None, responses=None), self.summary)

    @cached_property
    def arrays(self) -> dict[str, Array]:
        arrays = {}
        for number, template in enumerate(map(self.state.detector.template, self.state.labels)):
            arrays[f"template_{number}"] = template.dense()
            for mode, factor in zip(("channels", "rows", "columns"), template.factors, strict=True):
                arrays[f"{mode}_{number}"] = factor
        return arrays

    def cost(self, query: str) -> Cost:
        cost = super().cost(query)
        neural = self.state.detector.neural
        return cost._replace(per_row=cost.per_row + _PATCH_SECONDS * neural.scale.patches) if neural else cost

    def validate_data(self, data: Collection) -> None:
        data.require("images", by="A detector")

    def detection_label(self, data: Collection) -> LabelOf:
        return lambda box: self.state.scored_label(box.label)

    def picture_detect(self, data: Collection, options: DetectOptions) -> Image.Image:
        record = next(iter_records(queries.detect(self.state, data, options)))
        return detection.draw_detections(to_image(next(data.frames(data[0]))), record["detections"], self.state.labels)

    def draw_detections(self) -> Image.Image:
        """What the model finds in a training image."""
        assert self.state.example
        return self.state.example.draw(self.state.labels)

    def draw_features(self) -> Image.Image:
        """Each label's cross-validated AP with gradients, neural features and both, and which it got."""
        return drawing.feature_choices(
            self._compared_features, {label: self.state.detector.features(label) for label in self.state.labels}
        )

    @property
    def _compared_features(self) -> dict[str, dict[str, float]]:
        labels = self.summary.get("labels", {})
        tried = {label: labels.get(label, {}).get("average_precision_by_features", {}) for label in self.state.labels}
        return {label: each for label, each in tried.items() if len(each) > 1 and None not in each.values()}

    def draw_template(self) -> Image.Image:
        """What each template of gradients looks for: red for, blue against."""
        detectors = self.state.detector.class_detectors
        return drawing.templates({label: each.template.dense() for label, each in detectors.items()})

    def draw_terms(self) -> Image.Image:
        """The separable terms whose sum is each template, strongest first."""
        detectors = self.state.detector.class_detectors
        return drawing.terms({label: each.template.factors for label, each in detectors.items()})

    def draw_precision_recall(self) -> Image.Image:
        """Precision against recall on held-out images, with the default threshold marked."""
        state = self.state
        return drawing.precision_recall(state.curves, state.labels, state.detector.threshold, state.curves_from)

    def draw_response(self) -> Image.Image:
        """Each template's best response around each point of a training image."""
        state = self.state
        assert state.example
        assert state.responses is not None
        return drawing.responses(state.example.enlarged(), dict(zip(state.labels, state.responses, strict=True)))

    handlers = (
        Handler(
            DETECT,
            answer=lambda model, data, options: queries.detect(model.state, data, options),
            score=lambda model, data, batches: queries.score_detect(model.state, data, batches),
            picture=picture_detect,
        ),
        Handler(
            CLASSIFY,
            answer=lambda model, data, _: queries.classify(model.state, data),
            score=lambda model, data, batches: queries.score_classify(model.state, data, batches),
        ),
    )
    drawings = (
        Drawing(draw_detections, when=lambda model: model.state.example),
        Drawing(draw_features, when=lambda model: model._compared_features),
        Drawing(draw_template, when=lambda model: model.state.detector.class_detectors),
        Drawing(draw_terms, when=lambda model: model.state.detector.class_detectors),
        Drawing(draw_precision_recall),
        Drawing(draw_response, when=lambda model: model.state.example),
    )
