"""What a fitted factorization answers, and how those answers are scored."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from PIL import Image

from facetry.core.types import Floats, Indices
from facetry.datasets import Collection, Rows
from facetry.kinds.answers import Answers, LabelScores, Nested
from facetry.kinds.factorization.figures import reconstruction_picture
from facetry.kinds.factorization.maps import queries as maps
from facetry.kinds.factorization.maps.encoding import PooledImage, as_rows, image_maps
from facetry.kinds.items import fingerprints_of
from facetry.kinds.kind import Handler
from facetry.kinds.queries import CLASSIFY, ENCODE, RECONSTRUCT, SIMILAR, Classification, Options, SimilarOptions
from facetry.kinds.rows import row_batches
from facetry.kinds.scores import Confusion, Warn, true_labels

if TYPE_CHECKING:
    from facetry.kinds.factorization.model import AnyFactorization


class RowClassification(Classification):
    unfamiliar: bool


class EncodedRows(NamedTuple):
    rows: Rows
    coefficients: Floats
    residuals: Floats


def encoded(model: "AnyFactorization", data: Collection) -> Iterator[EncodedRows]:
    state, check = model.state, model.query_check
    layout = model.layout_for(data)
    if layout.extractor.gives_maps:
        yield from (EncodedRows(*as_rows(data, [PooledImage.of(found)])) for found in image_maps(model, data))
        return
    width = max(model.rank, state.items.label_count)
    for rows in row_batches(data, layout, state.units, check, width, model.conditioned):
        yield EncodedRows(rows, *model.encode(rows.samples))


def encode(model: "AnyFactorization", data: Collection, options: Options) -> Iterator[Answers]:
    for rows, coefficients, residuals in encoded(model, data):
        unfamiliar = model.novelty(coefficients, residuals)
        yield {**rows.tags(), "coefficients": coefficients, "residual": residuals, "unfamiliar": unfamiliar}


def reconstruct(model: "AnyFactorization", data: Collection, options: Options) -> Iterator[Answers]:
    for rows, coefficients, residuals in encoded(model, data):
        values = model.decode(coefficients).astype(rows.samples.dtype, copy=False)
        yield {**rows.tags(), "residual": residuals, "values": values}


def similar(model: "AnyFactorization", data: Collection, options: SimilarOptions) -> Iterator[Answers]:
    index, limit = model.state.items, min(options.limit, model.state.rows)
    for rows, coefficients, _ in encoded(model, data):
        own = index.find(_fingerprints(model, rows), rows)
        if model.curator.vectors:
            neighbours, distances = model.curator.nearest(_vectors(model, rows), limit, own)
        else:
            neighbours, distances = model.neighbours.nearest(model.points(coefficients), limit, own)
        found = neighbours >= 0
        matches = {**index.labelled_tags(neighbours[found]), "distance": distances[found]}
        nearest = np.where(found[:, 0], index.labels_of(neighbours[:, 0]), None)  # type: ignore[call-overload]
        yield {**rows.tags(), "matches": Nested(found.sum(axis=1), matches), "_nearest_label": nearest}


def classify(model: "AnyFactorization", data: Collection, options: Options) -> Iterator[Answers]:
    labels = model.state.items.labels
    for rows, coefficients, residuals in encoded(model, data):
        if vectors := model.curator.vectors:
            shares = model.curator.classifier.scores(vectors.place(_vectors(model, rows)))
        else:
            shares = model.label_scores(coefficients)
        yield {
            **rows.tags(),
            "label": [labels[best] for best in shares.argmax(axis=1).tolist()],
            "scores": LabelScores(labels, shares),
            "unfamiliar": model.novelty(coefficients, residuals),
            "_fingerprint": _fingerprints(model, rows),
        }


def _fingerprints(model: "AnyFactorization", rows: Rows) -> Indices:
    return fingerprints_of(rows, model.layout, model.state.precision)


def _vectors(model: "AnyFactorization", rows: Rows) -> Floats:
    return model.layout.extractor.vectors(rows.samples.take(dtype=rows.samples.dtype))


@dataclass(frozen=True)
class ResidualScore:
    training_mean: float
    count: int = 0
    total: float = 0
    above_bound: int = 0

    def __add__(self, other: Self) -> Self:
        above = self.above_bound + other.above_bound
        return replace(self, count=self.count + other.count, total=self.total + other.total, above_bound=above)

    def summary(self, warn: Warn) -> dict[str, Any]:
        return {
            "mean_residual": self.total / self.count,
            "training_mean_residual": self.training_mean,
            "above_training_p99": self.above_bound,
        }


def score_residuals(model: "AnyFactorization", data: Collection, batches: Iterable[Answers]) -> ResidualScore:
    residuals = np.concatenate([np.asarray(answers["residual"], float) for answers in batches])
    above = int((residuals > model.novelty.residual).sum())
    return ResidualScore(float(model.residuals.mean()), len(residuals), float(residuals.sum()), above)


def score_similar(model: "AnyFactorization", data: Collection, batches: Iterable[Answers]) -> Confusion:
    """How often the nearest match has the item's own label."""
    pairs = (zip(true_labels(data, each), np.asarray(each["_nearest_label"]), strict=True) for each in batches)
    return Confusion.of((true, given) for batch in pairs for true, given in batch if given)


def score_classify(model: "AnyFactorization", data: Collection, batches: Iterable[Answers]) -> Confusion:
    index, score = model.state.items, Confusion({})
    labelled = np.sort(index.fingerprints[index.label_codes >= 0])
    for answers in batches:
        truth = true_labels(data, answers)
        scored = np.asarray(answers["_fingerprint"])[truth.astype(bool)]
        seen = int((labelled.take(labelled.searchsorted(scored), mode="clip") == scored).sum())
        score += Confusion.of(zip(truth, np.asarray(answers["label"], object), strict=True), seen)
    return score


def picture_reconstruct(model: "AnyFactorization", data: Collection, options: Options) -> Image.Image:
    rows, coefficients, _ = next(encoded(model, data))
    return reconstruction_picture(model.layout, model.state.span, rows, model.decode(coefficients))


HANDLERS = (
    Handler(maps.MAP, maps.map_images, score_residuals, maps.picture_map, when=lambda model: model.state.maps),
    Handler(ENCODE, encode, score_residuals),
    Handler(RECONSTRUCT, reconstruct, score_residuals, picture_reconstruct, when=lambda model: not model.state.maps),
    Handler(
        RECONSTRUCT,
        maps.reconstruct_images,
        score_residuals,
        maps.picture_reconstruction,
        maps.ImageReconstruction,
        when=lambda model: model.layout.extractor.unit == "pixels",
    ),
    Handler(SIMILAR, similar, score_similar, when=lambda model: model.ranks_items),
    Handler(CLASSIFY, classify, score_classify, result=RowClassification, when=lambda model: model.state.items.labels),
)
