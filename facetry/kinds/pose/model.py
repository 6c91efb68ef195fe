"""A pose model's queries and figures."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from PIL import Image

from facetry import weights
from facetry.core.detection.boxes import Size
from facetry.core.detection.detector import Detections
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.scene import downscaled_size
from facetry.core.neighbours import Index
from facetry.core.network import Network
from facetry.core.pose.bases import POSE_RANK, Bases
from facetry.core.pose.data.training_data import PERSON
from facetry.core.pose.gradient_encoder import GradientEncoder
from facetry.core.pose.neural.encoder import NeuralEncoder
from facetry.core.pose.recogniser import PoseEstimates, Recogniser
from facetry.core.pose.window import ANCHOR_ASPECT, MIN_PERSON_HEIGHT, PERSON_HEIGHT, hog
from facetry.core.types import Array
from facetry.datasets import BACKGROUND, Collection, Item
from facetry.errors import InputError
from facetry.export import SavedModel
from facetry.figures import pose as drawing
from facetry.figures.images import to_image
from facetry.kinds.answers import Answers, LabelScores, Nested, iter_records
from facetry.kinds.detection import (
    DETECT,
    DetectionScore,
    DetectOptions,
    answer_frames,
    count_trained_on,
    detect,
    detection_columns,
    draw_detections,
    is_truncated,
    score_detections,
)
from facetry.kinds.detection.scoring import LabelOf
from facetry.kinds.kind import Drawing, Handler, Kind
from facetry.kinds.pose import format_1
from facetry.kinds.pose.actions import action_answers
from facetry.kinds.pose.examples import DEFAULT_FPS, PersonAnnotations, footage_of
from facetry.kinds.pose.exemplars import item_key
from facetry.kinds.pose.fitting import fit_pose
from facetry.kinds.pose.schema import ACTION, POSE, CropClassification, PoseFeatures, PoseSpec, PoseState, Separation
from facetry.kinds.queries import CLASSIFY, RECONSTRUCT, SIMILAR, Options, SimilarOptions
from facetry.kinds.scores import Confusion
from facetry.kinds.spec import Work

_MIN_SIZE = 16  # Below this, as the root of an anchor's area, a search would enlarge an image past all detail.
_MAX_MEMORY = 1_200_000_000


class PoseKind(Kind[PoseSpec, PoseState]):
    spec_type = PoseSpec
    state_type = PoseState

    @classmethod
    def resolve(cls, spec: PoseSpec, data: Collection) -> PoseSpec:
        data.require("images", by="A pose model")
        if spec.features.kind == "neural" and (spec.method == "paper" or spec.clean_poses):
            raise InputError('features.kind: `clean_poses` and `method: "paper"` are for gradients. Leave one out.')
        annotations = PersonAnnotations(data.split(spec.split))
        annotations.labels()
        if spec.cross_validate and len(groups := annotations.groups()) < 2:
            raise InputError(
                f"cross_validate: needs two groups or more, and the training items have {len(groups)}. "
                "Add a CSV with the columns name and group, where a group is usually one person."
            )
        return spec.model_copy(update={"rank": POSE_RANK if spec.rank == "auto" else spec.rank})

    @classmethod
    def memory(cls, spec: PoseSpec, data: Collection) -> int:
        """Training keeps to budgets, so only a small dataset needs less."""
        return min(_MAX_MEMORY, _MAX_MEMORY // 4 + 80_000 * data.row_count)

    @classmethod
    def fit(cls, work: Work[PoseSpec]) -> Self:
        state, summary = fit_pose(work)
        chosen = {"rank": state.descriptor_length, "features": PoseFeatures(kind=summary["features"]["kind"])}
        return cls(work.spec.model_copy(update=chosen), state, summary)

    @classmethod
    def from_format_1(cls, saved: SavedModel) -> Any:
        return format_1.pose_state(saved)

    def without_pictures(self) -> Self:
        state = replace(self.state, frames=self.state.frames.without_names(), primitive_crops=None, example=None)
        summary = dict(self.summary)
        if scores := summary.get("cross_validation"):
            summary["cross_validation"] = {name: scores[name] for name in state.confusions}
        return type(self)(self.spec, state, summary)

    def validate_data(self, data: Collection) -> None:
        data.require("images", by="A pose model")

    @cached_property
    def recogniser(self) -> Recogniser:
        encoder = self.state.encoder
        if isinstance(encoder, GradientEncoder):
            return Recogniser(encoder, self.state.classifier)
        return Recogniser(NeuralEncoder(self._network(), encoder), self.state.classifier)

    @property
    def bases(self) -> Bases | None:
        """The two NMF bases, which only gradients have."""
        return self.state.encoder.bases if isinstance(self.state.encoder, GradientEncoder) else None

    @property
    def arrays(self) -> dict[str, Array]:
        encoder = self.state.encoder
        if isinstance(encoder, GradientEncoder):
            bases = {"pose_basis": encoder.bases.pose, "background_basis": encoder.bases.background}
        else:
            bases = {"pose_basis": encoder.components}
        return bases | {"primitives": self.state.classifier.poses.centres, "histograms": self.state.histograms}

    def pose(self, data: Collection, options: DetectOptions) -> Iterator[Answers]:
        min_height = _min_height(options.min_size)

        def answer(item: Item, frame: int, pyramid: Pyramid) -> Answers:
            people = self.recogniser.people(pyramid, options.threshold, options.limit + 1, min_height)
            truncated = is_truncated(data, len(people.boxes), options.limit)
            people = PoseEstimates._make(column[: options.limit] for column in people)
            columns: Answers = {
                **detection_columns(people.detections(self.state.labels)),
                "descriptor": people.descriptors,
                "primitive": people.primitives,
                "scores": LabelScores(self.state.labels, people.probabilities),
                "unfamiliar": people.unfamiliar,
            }
            return {**item.tags(frame), "people": Nested([len(people.boxes)], columns), "truncated": [truncated]}

        return answer_frames(data, partial(_decode_size, min_height), answer)

    def score_pose(self, data: Collection, batches: Iterable[Answers]) -> Confusion:
        """The best person's action against the item's."""
        given = (
            (one["index"], one["people"][0]["label"] if one["people"] else BACKGROUND) for one in iter_records(batches)
        )
        return self._confusion(data, PersonAnnotations(data).actions(), given)

    def picture_pose(self, data: Collection, options: DetectOptions) -> Image.Image:
        people = next(iter_records(self.pose(data, options)))["people"]
        captioned = ({**each, "score": each["scores"][each["label"]]} for each in people)
        return draw_detections(_photo(data), captioned, self.state.labels)

    def action(self, data: Collection, options: Options) -> Iterator[Answers]:
        for item in data:
            found = self.recogniser.action(footage_of(data, item), self.state.motion_energy)
            yield {**item.tags(), **action_answers(found, self.state.labels, item.fps or DEFAULT_FPS)}

    def score_action(self, data: Collection, batches: Iterable[Answers]) -> Confusion:
        return self._confusion(data, PersonAnnotations(data).actions(), _given_labels(batches))

    def detect(self, data: Collection, options: DetectOptions) -> Iterator[Answers]:
        min_height = _min_height(options.min_size)

        def find(pyramid: Pyramid, threshold: float, limit: int) -> Detections:
            people = self.recogniser.people(pyramid, threshold, limit, min_height, augment=False)
            return Detections(people.boxes, people.scores, np.full(len(people.boxes), PERSON, object))

        return detect(data, options, self.state.encoder.threshold, partial(_decode_size, min_height), find)

    def score_detect(self, data: Collection, batches: Iterable[Answers]) -> DetectionScore:
        return score_detections(data, batches, [PERSON], self.detection_label(data), self.state.fingerprints)

    def detection_label(self, data: Collection) -> LabelOf:
        return PersonAnnotations(data).detection_label

    def picture_detect(self, data: Collection, options: DetectOptions) -> Image.Image:
        return draw_detections(_photo(data), next(iter_records(self.detect(data, options)))["detections"], [PERSON])

    def classify(self, data: Collection, options: Options) -> Iterator[Answers]:
        def answer(item: Item, frame: int, pyramid: Pyramid) -> Answers:
            probability, ratio = self.recogniser.encoder.classify_crop(pyramid)
            label = PERSON if probability >= 0.5 else BACKGROUND
            scores = LabelScores([PERSON, BACKGROUND], np.array([[probability, 1 - probability]]))
            return {**item.tags(frame), "label": [label], "scores": scores, "ratio": np.array([ratio])}

        return answer_frames(data, lambda size: downscaled_size(size, 2 * PERSON_HEIGHT / size[1]), answer)

    def score_classify(self, data: Collection, batches: Iterable[Answers]) -> Confusion:
        actions = PersonAnnotations(data).actions()
        truth = {index: BACKGROUND if action == BACKGROUND else PERSON for index, action in actions.items()}
        return self._confusion(data, truth, _given_labels(batches))

    def reconstruct(self, data: Collection, options: Options) -> Iterator[Answers]:
        def answer(item: Item, frame: int, pyramid: Pyramid) -> Answers:
            box, window, person, background = self.recogniser.encoder.separate_main(pyramid)
            return {
                **item.tags(frame),
                "box": box.round(2),
                "residual": np.linalg.norm(hog(window) - person - background, axis=1),
                "values": person + background,
                "person": person,
                "background": background,
                "_window": window,
            }

        return answer_frames(data, lambda size: size, answer)

    def picture_reconstruct(self, data: Collection, options: Options) -> Image.Image:
        answers = next(self.reconstruct(data, options))
        window, person, background = (np.asarray(answers[name])[0] for name in ("_window", "person", "background"))
        return drawing.separation(window, hog(window[None])[0], person, background)

    def similar(self, data: Collection, options: SimilarOptions) -> Iterator[Answers]:
        keys: dict[int, Array] = {}

        def answer(item: Item, frame: int, pyramid: Pyramid) -> Answers:
            if item.index not in keys:
                keys[item.index] = np.array([item_key(data, item, clips_by_file=len(self.state.fingerprints) > 0)])
            descriptor = self.recogniser.encoder.describe_main(pyramid)
            rows, distances = self._index.nearest(descriptor, options.limit, keys[item.index])
            matches = {**self.state.frames.labelled_tags(rows[rows >= 0]), "distance": distances[rows >= 0]}
            return {**item.tags(frame), "matches": Nested((rows >= 0).sum(axis=1), matches)}

        return answer_frames(data, lambda size: size, answer)

    handlers = (
        Handler(POSE, pose, score_pose, picture_pose),
        Handler(ACTION, action, score_action),
        Handler(DETECT, detect, score_detect, picture_detect),
        Handler(CLASSIFY, classify, score_classify, result=CropClassification),
        Handler(RECONSTRUCT, reconstruct, picture=picture_reconstruct, result=Separation),
        Handler(SIMILAR, similar),
    )

    def draw_detections(self) -> Image.Image:
        """The people that the model finds in a training frame, with their actions."""
        assert self.state.example
        return self.state.example.draw(self.state.labels)

    def draw_pose_basis(self) -> Image.Image:
        """The parts of which poses are made, as the edges that each holds."""
        assert self.bases
        return drawing.basis(self.bases.pose, "The pose basis")

    def draw_background_basis(self) -> Image.Image:
        """The parts of which backgrounds are made."""
        assert self.bases
        return drawing.basis(self.bases.background, "The background basis")

    def draw_primitives(self) -> Image.Image:
        """Each action's commonest pose primitives, each beside a training crop that shows it."""
        drawn = self.state.primitive_crops
        assert drawn
        poses = self.bases.decode(self.state.classifier.poses.centres[drawn.primitives]) if self.bases else None
        actions = [self.state.labels[at] for at in drawn.actions]
        return drawing.primitives(actions, drawn.primitives.tolist(), poses, drawn.crops)

    def draw_histograms(self) -> Image.Image:
        """Each action as a distribution over the pose primitives."""
        return drawing.histograms(self.state.histograms, self.state.labels)

    def draw_confusion(self) -> Image.Image:
        """What the clips and stills of each action were taken for, with their group left out."""
        return drawing.confusions(self.state.confusions)

    drawings = (
        Drawing(draw_detections, lambda model: model.state.example),
        Drawing(draw_pose_basis, lambda model: model.bases),
        Drawing(draw_background_basis, lambda model: model.bases),
        Drawing(draw_primitives, lambda model: model.state.primitive_crops),
        Drawing(draw_histograms),
        Drawing(draw_confusion, lambda model: model.state.confusions),
    )

    @cached_property
    def _index(self) -> Index:
        return Index(self.state.descriptors, self.state.frames.fingerprints)

    def _network(self) -> Network:
        weights.require(self.state.weights)
        return weights.network()

    def _confusion(self, data: Collection, truth: Mapping[int, str], given: Iterable[tuple[int, str]]) -> Confusion:
        """Both the `truth` and the `given` labels go by the item's index."""
        scored = [(index, label) for index, label in given if index in truth]
        trained_on = count_trained_on(data, [index for index, _ in scored], self.state.fingerprints)
        return Confusion.of(((truth[index], label) for index, label in scored), trained_on)


def _given_labels(batches: Iterable[Answers]) -> Iterator[tuple[int, str]]:
    return ((record["index"], record["label"]) for record in iter_records(batches))


def _photo(data: Collection) -> Image.Image:
    return to_image(next(data.frames(data[0])))


def _min_height(min_size: float | None) -> float | None:
    """The least person height to look for, if the user names a size."""
    if min_size and min_size < _MIN_SIZE:
        raise InputError(f"min_size: a pose model cannot see people so small. Give {_MIN_SIZE} or more.")
    return min_size / math.sqrt(ANCHOR_ASPECT) if min_size else None


def _decode_size(min_height: float | None, size: Size) -> Size:
    """The size at which the smallest person to look for still fills a window."""
    return downscaled_size(size, PERSON_HEIGHT / (min_height or MIN_PERSON_HEIGHT))
