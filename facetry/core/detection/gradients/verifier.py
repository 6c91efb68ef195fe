"""Verification: the second stage's last step classifies a proposal's window with a kernel machine."""

from itertools import combinations_with_replacement

import numpy as np

from facetry.core.detection.regression import flatten, rbf_kernel, solve_psd, squared_distances, squared_norms
from facetry.core.detection.ridge import Regressor
from facetry.core.parallel import parallel_map, slices
from facetry.core.types import Floats, Indices, Mask

# Relative to the mean squared distance between the classes, so that it suits any window.
KERNEL_WIDTH = 0.7
# λ, for a kernel whose diagonal is 1. This much tolerates objects that nobody labelled.
KERNEL_RIDGE = 0.1
# The bias is not fitted: a window that is like none seen in training is background.
BIAS = -1.0
# Newton's method starts from about this many windows, as few end up as support vectors.
INITIAL_SUPPORT = 300
# The support settles in a few steps.
NEWTON_STEPS = 6
# It has settled when this share of it changes, or less.
SUPPORT_TOLERANCE = 0.02
# The kernel matrix is made in blocks of this many rows, which stay in cache.
_BLOCK = 400


def fit_verifier(tensors: Floats, targets: Floats, folds: Indices | None) -> tuple[Regressor, Floats]:
    """The verifier, and each tensor's out-of-fold margin. Targets (n) are ±1, or 0 for a tensor to only predict.

    It is f(x) = Σᵢ αᵢ exp(−‖x − sᵢ‖² / width) − 1, a support vector machine with the squared hinge loss. That minimises
    Σₗ max(0, 1 − yₗ f(xₗ))² + λ αᵀKα by Newton's method, where each step is kernel ridge regression on the windows that
    are short of their target (Chapelle, "Training a support vector machine in the primal", 2007).
    """
    rows = flatten(tensors)
    labelled = targets != 0
    width = KERNEL_WIDTH * _mean_squared_distance(rows[targets > 0], rows[targets < 0])
    gram = _rbf_gram(rows, width)
    initial = np.flatnonzero(labelled)[:: 1 + len(rows) // INITIAL_SUPPORT]
    support, duals = _fit_duals(gram, targets, labelled, initial)
    margins = duals @ gram[support]

    def predict(fold: Mask) -> None:
        fold_support, fold_duals = _fit_duals(gram, targets, labelled & ~fold, support[~fold[support]])
        margins[fold] = (fold_duals @ gram[fold_support])[fold]

    parallel_map(predict, [] if folds is None else folds == np.unique(folds)[:, None])
    return verifier_of(rows[support], duals, width), margins + BIAS


def verifier_of(support: Floats, duals: Floats, width: float) -> Regressor:
    """From the support vectors s (m, values in a window) and their coefficients α (m)."""
    return Regressor(np.append(duals, np.float32(BIAS))[:, None], support, width)


def _mean_squared_distance(first: Floats, second: Floats) -> float:
    """The mean of ‖a − b‖² over all pairs, which is mean ‖a‖² + mean ‖b‖² − 2 ā·b̄."""
    norms = squared_norms(first).mean() + squared_norms(second).mean()
    return max(float(norms - 2 * first.mean(axis=0) @ second.mean(axis=0)), 0)


def _rbf_gram(rows: Floats, width: float) -> Floats:
    gram = np.empty((len(rows), len(rows)), np.float32)

    def fill(block: tuple[slice, slice]) -> None:
        some, others = block
        gram[some, others] = rbf_kernel(squared_distances(rows[some], rows[others]), width)
        gram[others, some] = gram[some, others].T

    parallel_map(fill, combinations_with_replacement(slices(len(rows), _BLOCK), 2))
    return gram


def _fit_duals(gram: Floats, targets: Floats, allowed: Mask, violators: Indices) -> tuple[Indices, Floats]:
    """The support S among the `allowed` rows, and α = (K_SS + λI)⁻¹(y_S − bias). `violators` is a first guess at S."""
    for _ in range(NEWTON_STEPS):
        support = violators
        rows = gram[support]
        ridge = KERNEL_RIDGE * np.eye(len(support), dtype=np.float32)
        duals = solve_psd(rows[:, support] + ridge, targets[support] - BIAS)
        violators = np.flatnonzero(allowed & (targets * (duals @ rows + BIAS) < 1))
        if len(np.setxor1d(violators, support, assume_unique=True)) <= SUPPORT_TOLERANCE * len(support):
            break
    return support, duals
