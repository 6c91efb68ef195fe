"""Which label a box has, from how well it matches each of a codebook of training patches.

A mean over the box would lose small marks, such as the rank in a card's corner. Each codeword's best match keeps them,
wherever they lie and at any angle. Tokens are whitened first, so that what all objects share does not decide a match.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from scipy.special import log_softmax, softmax

from facetry.core.detection.neural.tokens import CHANNELS, PatchImage, patches_under
from facetry.core.detection.neural.views import View, drawn_objects
from facetry.core.detection.regression import balanced_weights, solve_psd, unit_rows
from facetry.core.detection.ridge import predict
from facetry.core.parallel import parallel_map, slices
from facetry.core.stored import Stored
from facetry.core.types import Floats, Indices, Mask

# Drawn evenly from the labels, however many there are.
CODEWORDS = 3000
# The fit solves a square matrix of its objects, so it takes at most this many, evenly from the labels.
MAX_OBJECTS = 2000
# Whitening is learned from so many patches. It keeps so many axes, and adds this share of the mean variance to each.
WHITENING_PATCHES = 8000
AXES = 320
SHRINKAGE = 0.3
# λ, for descriptors of unit mean squared norm.
RIDGE = 0.2
# The softmax's sharpness is the best of these on held-out objects.
SHARPNESSES = np.geomspace(1, 16, 13)
# Flipped and turned objects are left out, as for left and right arrows, if that raises held-out accuracy by this much.
SIGNIFICANT_ACCURACY = 0.1
_BOXES_AT_ONCE = 128


@dataclass(frozen=True)
class BoxClassifier:
    whitening: Annotated[Floats, Stored(np.float32, CHANNELS + 1, "axes")]
    codebook: Annotated[Floats, Stored(np.float32, None, "axes")]
    weights: Annotated[Floats, Stored(np.float32, None, None)]
    """From a descriptor to each label's logit."""

    @classmethod
    def fit(cls, views: Sequence[View], label_count: int, rng: np.random.Generator) -> list[Self]:
        """One for each fold, fitted without its objects and codewords, and last one fitted on all."""
        owners, (boxes, labels, _, upright) = drawn_objects(views, MAX_OBJECTS, rng)
        folds = np.array([view.fold for view in views])[owners]

        sources = rng.choice(len(labels), WHITENING_PATCHES, p=_summing_to_one(balanced_weights(labels)))
        across, down = (boxes[sources, :2] + rng.random((len(sources), 2)) * boxes[sources, 2:]).astype(int).T
        places = zip(owners[sources], down, across, strict=True)
        tokens = np.array([views[at].image.tokens[y, x] for at, y, x in places], np.float32)
        whitening = _whitening(tokens)
        unfitted = cls(whitening, unit_rows(predict(tokens[:CODEWORDS], whitening)), np.empty(0, np.float32))
        described = parallel_map(lambda at: unfitted.describe(views[at].image, boxes[owners == at]), np.unique(owners))
        codeword_folds = folds[sources[:CODEWORDS]]
        fold_count = max(view.fold for view in views) + 1
        problem = _LabelRegression(np.concatenate(described), labels, label_count, folds, codeword_folds, fold_count)

        def attempt(used: Mask) -> tuple[list[Floats], Floats]:
            """The weights for each fold and for all, and the upright objects' out-of-fold outputs."""
            weights = problem.solve(used)
            outputs = np.zeros((len(labels), label_count))
            for fold, each in enumerate(weights[:-1]):
                outputs[folds == fold] = predict(problem.descriptors[folds == fold], each)
            return weights, outputs[upright]

        truth = labels[upright]
        weights, outputs = attempt(np.ones(len(labels), bool))
        other_weights, other_outputs = attempt(upright)
        accuracy, other_accuracy = (np.mean(each.argmax(axis=1) == truth) for each in (outputs, other_outputs))
        if other_accuracy > accuracy + SIGNIFICANT_ACCURACY:
            weights, outputs = other_weights, other_outputs
        sharpness = max(
            SHARPNESSES, key=lambda each: log_softmax(each * outputs, axis=1)[np.arange(len(truth)), truth].sum()
        )
        return [replace(unfitted, weights=np.float32(sharpness) * each) for each in weights]

    def check(self) -> None:
        if len(self.weights) != len(self.codebook) + 1:
            raise ValueError("its classifier does not fit its codebook")

    def __call__(self, image: PatchImage, boxes: Floats) -> Floats:
        """Each label's probability (n, labels), given that the box is an object."""
        return np.asarray(softmax(predict(self.describe(image, boxes), self.weights).astype(np.float64), axis=1))

    def describe(self, image: PatchImage, boxes: Floats) -> Floats:
        """(n, codewords): each codeword's highest cosine with a patch of the box, less the mean of those."""
        descriptors = np.empty((len(boxes), len(self.codebook)), np.float32)
        patches = patches_under(boxes, image.grid)
        for batch in slices(len(boxes), _BOXES_AT_ONCE):
            needed = np.unique(np.concatenate(patches[batch]))
            cosines = unit_rows(predict(image.rows[needed], self.whitening)) @ self.codebook.T
            descriptors[batch] = [cosines[needed.searchsorted(own)].max(axis=0) for own in patches[batch]]
        return np.asarray(descriptors - descriptors.mean(axis=1, keepdims=True))


class _LabelRegression:
    """Ridge regression from descriptors to one-hot labels, weighted to even out the labels, in the dual form."""

    def __init__(
        self,
        descriptors: Floats,
        labels: Indices,
        label_count: int,
        folds: Indices,
        codeword_folds: Indices,
        fold_count: int,
    ) -> None:
        self.descriptors = descriptors
        self._labels = labels
        self._targets = np.eye(label_count, dtype=np.float32)[labels] - 1 / label_count
        self._folds = folds
        self._codeword_folds = codeword_folds
        self._mean = descriptors.mean(axis=0)
        self._centred = descriptors - self._mean
        by_fold = (self._centred[:, codeword_folds == fold] for fold in range(fold_count))
        self._grams = [*(each @ each.T for each in by_fold), np.zeros((), np.float32)]

    def solve(self, used: Mask) -> list[Floats]:
        """W (codewords + 1, labels) from the `used` objects: without each fold, and last with all."""
        whole = np.asarray(sum(self._grams))

        def without(fold: int) -> Floats:
            rows = np.flatnonzero(used & (self._folds != fold))
            gram = (whole - self._grams[fold])[np.ix_(rows, rows)]
            penalties = RIDGE * whole.diagonal().mean() / (len(rows) * balanced_weights(self._labels[rows]))
            weights = self._centred[rows].T @ solve_psd(gram + np.diag(penalties), self._targets[rows])
            weights[self._codeword_folds == fold] = 0
            return np.vstack([weights, -self._mean @ weights])

        return parallel_map(without, range(len(self._grams)))


def _summing_to_one(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(dtype=np.float64))


def _whitening(tokens: Floats) -> Floats:
    """The affine map (CHANNELS + 1, AXES) onto the tokens' leading principal axes, at nearly even variances."""
    mean = tokens.mean(axis=0)
    centred = tokens - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(tokens))
    scaled = axes[:, -AXES:] / np.sqrt(variances[-AXES:].clip(0) + SHRINKAGE * variances.mean() + 1e-12)
    return np.vstack([scaled, -mean @ scaled], dtype=np.float32)
