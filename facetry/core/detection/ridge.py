"""Ridge regression, linear or with a kernel. Every fold can be held out in turn from one pass over the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from facetry.core.detection.regression import flatten, rbf_kernel, solve_psd, squared_distances, squared_norms
from facetry.core.parallel import parallel_map, slices
from facetry.core.stored import Stored
from facetry.core.types import Array, Floats, Mask

# The kernel is approximated from so many windows (Williams and Seeger, 2001). More gain nothing.
LANDMARKS = 500
# Its width, relative to the mean squared distance between windows, and λ.
KERNEL_WIDTH = 1.3
KERNEL_RIDGE = 0.4
# Keeps the landmarks' kernel matrix invertible.
_DIAGONAL_LOADING = 1e-3
# The rows of so many views make one product, which is large enough to be quick and small enough to stay in memory.
_VIEWS_AT_ONCE = 12


@dataclass(frozen=True)
class Regressor:
    """f(x) = Wᵀφ(x) + b, where φ(x) is x itself or, with landmarks zᵢ, holds each exp(−‖x − zᵢ‖² / width)."""

    weights: Annotated[Floats, Stored(np.float32, None, None)]
    """W, and b in the last row."""
    landmarks: Annotated[Floats, Stored(np.float32, None, None)] | None = None
    width: float = 0.0

    @classmethod
    def linear(cls, windows: Floats, targets: Floats, ridge: float) -> Self:
        """W = Xᵀ(XXᵀ + λI)⁻¹Y for centred X (n, d) and Y (n, k), as n < d. λ is `ridge` times the mean of ‖x‖²."""
        mean = flatten(windows).mean(axis=0)
        centred = flatten(windows) - mean
        gram = centred @ centred.T
        gram[np.diag_indices_from(gram)] += ridge * gram.diagonal().mean()
        weights = centred.T @ solve_psd(gram, targets - targets.mean(axis=0))
        return cls(np.vstack([weights, targets.mean(axis=0) - mean @ weights], dtype=np.float32))

    @classmethod
    def kernel_by_fold(
        cls,
        windows: Sequence[Floats],
        targets: Sequence[Floats],
        used: Sequence[Mask],
        folds: Sequence[int],
        rng: np.random.Generator,
    ) -> tuple[Self, list[Floats]]:
        """The fit to the `used` rows of each view, and out-of-fold predictions for all of its rows.

        It is linear ridge regression on k(x, Z) L⁻ᵀ, where LLᵀ is the kernel matrix of the landmarks Z.
        """
        rows = np.array([(view, row) for view, each in enumerate(used) for row in np.flatnonzero(each)])
        landmarks = np.array([windows[view][row] for view, row in rng.permutation(rows)[:LANDMARKS]])
        distances = squared_distances(landmarks, landmarks)
        width = KERNEL_WIDTH * float(distances.mean())
        lower = np.linalg.cholesky(
            rbf_kernel(distances, width).astype(np.float64) + _DIAGONAL_LOADING * np.eye(len(landmarks))
        )
        whitening = np.linalg.inv(lower).T.astype(np.float32)
        features = parallel_map(lambda each: rbf_kernel(squared_distances(each, landmarks), width) @ whitening, windows)
        *by_fold, weights = ridge_by_fold(
            lambda at: RegressionRows(features[at][used[at]], targets[at][used[at]]), folds, KERNEL_RIDGE
        )
        fitted = cls(np.vstack([whitening @ weights[:-1], weights[-1]]), landmarks, width)
        return fitted, [predict(each, by_fold[fold]) for each, fold in zip(features, folds, strict=True)]

    def check(self) -> None:
        if self.landmarks is not None and len(self.weights) != len(self.landmarks) + 1:
            raise ValueError("a regression's weights do not fit its landmarks")

    @property
    def shape(self) -> tuple[int, int]:
        """Its numbers of inputs and outputs."""
        return len(self.weights) - 1 if self.landmarks is None else self.landmarks.shape[1], self.weights.shape[1]

    def __call__(self, windows: Floats) -> Floats:
        features = flatten(windows)
        if self.landmarks is not None:
            features = rbf_kernel(squared_distances(features, self.landmarks, self._landmark_norms), self.width)
        return predict(features, self.weights)

    @cached_property
    def _landmark_norms(self) -> Floats | None:
        return None if self.landmarks is None else squared_norms(self.landmarks)


class RegressionRows(NamedTuple):
    inputs: Array
    targets: Floats
    weights: Floats | None = None


def ridge_by_fold(
    rows_of: Callable[[int], RegressionRows], folds: Sequence[int], ridge: float, blocks: int = 1
) -> list[Floats]:
    """For each fold, the W (d + 1, k) of the other folds' rows, and last that of all. The bias is its last row.

    `rows_of(i)` gives inputs X (n, d) and targets Y (n, k) of the fold `folds[i]`. W = (XᵀX + λV)⁻¹XᵀY, where a fold is
    held out by subtracting its share of both products. V is diagonal, and holds the inputs' mean sum of squares about
    their mean in each of so many equal `blocks` of columns.
    """

    def products(fold: int) -> Floats:
        """Xᵀ[X Y] of a fold."""
        members = np.flatnonzero(np.equal(folds, fold)).tolist()
        total = np.zeros(())
        for batch in slices(len(members), _VIEWS_AT_ONCE):
            parts = [rows_of(member) for member in members[batch]]
            inputs = np.concatenate([_with_ones(part.inputs) for part in parts])
            targets = np.concatenate([part.targets for part in parts], dtype=np.float32)
            if parts[0].weights is not None:
                roots = np.sqrt(np.concatenate([part.weights for part in parts]), dtype=np.float32)[:, None]
                inputs *= roots
                targets *= roots
            total = total + np.hstack([inputs.T @ inputs, inputs.T @ targets])
        return total

    shares = parallel_map(products, range(max(folds) + 1))
    total = np.asarray(sum(shares))
    width = len(total)
    squares = total.diagonal()[:-1] - total[:-1, width - 1] ** 2 / max(total[-1, width - 1], 1e-12)
    penalty = np.diag([*ridge * squares.clip(0).reshape(blocks, -1).mean(axis=1).repeat((width - 1) // blocks), 0])

    def solve(held_out: Floats) -> Floats:
        kept = total - held_out
        return solve_psd(kept[:, :width] + penalty, kept[:, width:])

    return parallel_map(solve, [*shares, np.zeros(())])


def predict(inputs: Array, weights: Floats) -> Floats:
    return np.asarray(inputs.astype(np.float32, copy=False) @ weights[:-1] + weights[-1])


def _with_ones(inputs: Array) -> Floats:
    extended = np.ones((len(inputs), inputs.shape[1] + 1), np.float32)
    extended[:, :-1] = inputs
    return extended
