"""Non-negative least squares on precomputed products: min ½ fᵀGf − pᵀf over f ≥ 0, for many vectors p at once.

For ‖x − fᵀH‖², the Gram matrix is G = HHᵀ and the products are p = Hx.
"""

from functools import cached_property

import numba
import numpy as np

from facetry.core.hals import hals
from facetry.core.parallel import parallel_map, slices
from facetry.core.types import Floats, Indices, Mask
from facetry.kernels import const, kernel, subroutine

_BATCH = 512  # Rows that one thread solves at a time.
_RIDGE = 1e-11  # Added to a unit diagonal, so that a singular G has one solution, at a bias far below float32's.
_SLOPE_TOLERANCE = 1e-14  # A slope counts above this share of the largest product: over rounding, and under the ridge.
_WARM_SWEEPS = 8  # Sweeps that guess the support, at the least.
_SWEEPS_PER_SOLVE = 3  # A sweep costs k², and an exact solve the cube of the support. Sweeps pay up to this multiple.
_MIN_BATCH = 16  # Fewer rows than this repay neither those sweeps nor an inverse.
_DUAL_POSITIVE_SHARE = 0.6  # The dual is quicker once this share of the unconstrained solution is positive.
_MAX_INVERSE = 1e6  # The dual is accurate up to this size of G⁻¹.
_BLOCK_ROUNDS = 12  # Block pivoting is quick but may cycle. Later rounds exchange one variable, which cannot.


def nnls(gram: Floats, products: Floats) -> Floats:
    """The exact float64 solutions (n, k) for `products` (n, k), and one `gram` (k, k) or one for each row (n, k, k)."""
    solve = Nnls(gram)
    if gram.ndim == 3:
        return solve(products)
    return np.concatenate(parallel_map(lambda rows: solve(products[rows]), slices(len(products) or 1, _BATCH)))


class Nnls:
    """`nnls` on one thread, with what depends on the Gram matrix alone done once."""

    def __init__(self, gram: Floats) -> None:
        grams = np.asarray(gram, np.float64).reshape(-1, *gram.shape[-2:])
        lengths = np.sqrt(np.diagonal(grams, axis1=1, axis2=2))
        self._scales = scales = np.divide(1, lengths, out=np.zeros(lengths.shape), where=lengths > 0)
        ridge = _RIDGE * np.eye(grams.shape[1])
        self._grams = np.ascontiguousarray(grams * scales[:, :, None] * scales[:, None, :] + ridge)

    def __call__(self, products: Floats) -> Floats:
        targets = np.multiply(products, self._scales, order="C")
        if len(self._grams) > 1 or len(targets) < _MIN_BATCH:
            solutions: Floats = np.zeros(targets.shape)
            _active_set(self._grams, targets, solutions)
        elif self._inverse is not None and np.mean((free := targets @ self._inverse) > 0) >= _DUAL_POSITIVE_SHARE:
            # A solve costs the cube of the number of positive variables. The bounds' multipliers solve a problem of
            # the same form, and are positive where f is zero.
            multipliers = _solve(self._inverse, -free)
            solutions = np.where(multipliers > 0, 0, np.maximum(free + multipliers @ self._inverse, 0))
        else:
            solutions = _solve(self._grams[0], targets)
        return solutions * self._scales

    @cached_property
    def _inverse(self) -> Floats | None:
        inverse = np.linalg.inv(self._grams[0])
        return np.ascontiguousarray((inverse + inverse.T) / 2) if np.abs(inverse).max() <= _MAX_INVERSE else None


def _solve(gram: Floats, targets: Floats) -> Floats:
    """The solutions (n, k) for `targets` (n, k): HALS guesses the support, and the active set method corrects it."""
    # Only the guess's support matters, so any scale that suits float32 will do.
    guess = np.zeros(targets.T.shape, np.float32)
    products = np.asarray(targets.T / (np.fmax.reduce(np.abs(targets), None) or 1), np.float32, order="C")
    hals(gram, products, guess, _WARM_SWEEPS)
    support = np.count_nonzero(guess) / len(targets)
    if (further := int(_SWEEPS_PER_SOLVE * support**3 / len(gram) ** 2) - _WARM_SWEEPS) > 0:
        hals(gram, products, guess, further)
    solutions = np.ascontiguousarray(guess.T, np.float64)
    _active_set(gram[None], targets, solutions)
    return solutions


@kernel((const(numba.float64[:, :, ::1]), const(numba.float64[:, ::1]), numba.float64[:, ::1]))
def _active_set(grams: Floats, targets: Floats, solutions: Floats) -> None:
    """Lawson and Hanson's active set method (1974), after some rounds of block pivoting.

    `grams` are (1, k, k) or (n, k, k), and `targets` (n, k). `solutions` (n, k) give the first support, and the result.
    """
    rank = targets.shape[1]
    free, support = np.zeros(rank, np.bool_), np.zeros(rank, np.int64)
    work, trial, slopes = np.zeros((rank + 1, rank + 1)), np.zeros(rank), np.zeros(rank)
    for row in range(len(targets)):
        gram, target, solution = grams[row % len(grams)], targets[row], solutions[row]
        tolerance = 0.0
        for j in range(rank):
            free[j] = solution[j] > 0
            tolerance = max(tolerance, _SLOPE_TOLERANCE * abs(target[j]))
        for exchange in range(_BLOCK_ROUNDS + 10 * rank):
            block_pivot = exchange < _BLOCK_ROUNDS
            _solve_free(gram, target, free, support, work, trial)
            step, blocker = 1.0, -1
            for j in range(rank):
                if trial[j] < 0 and solution[j] <= step * (solution[j] - trial[j]):
                    step, blocker = solution[j] / (solution[j] - trial[j]), j
            for j in range(rank):
                solution[j] = max(0.0, trial[j] if block_pivot else solution[j] + step * (trial[j] - solution[j]))
            if blocker >= 0 and not block_pivot:
                free[blocker], solution[blocker] = False, 0.0
                continue
            steepest, entering = tolerance, -1
            for j in range(rank):
                slopes[j] = target[j]
            for i in range(rank):
                if free[i]:
                    value = trial[i]
                    for j in range(rank):
                        slopes[j] -= gram[i, j] * value
            for j in range(rank):
                if not free[j] and slopes[j] > steepest:
                    steepest, entering = slopes[j], j
                if block_pivot:
                    free[j] = trial[j] > 0 if free[j] else slopes[j] > tolerance
            if entering >= 0:
                free[entering] = True
            elif blocker < 0:
                break


@subroutine
def _solve_free(gram: Floats, target: Floats, free: Mask, support: Indices, lower: Floats, trial: Floats) -> None:
    """Set `trial` (k,) to the minimum over the `free` (k,) variables, by Cholesky, for `gram` (k, k) and `target` (k,).

    `support` (k,) and `lower` (k + 1, k + 1) are work space. The factor's diagonal is kept inverted.
    """
    size = 0
    for j in range(len(free)):
        trial[j] = 0.0
        support[size] = j
        size += free[j]
    # The target is taken as a last row, which makes the forward substitution part of the factorization.
    for j in range(size):
        pivot = gram[support[j], support[j]]
        for c in range(j):
            pivot -= lower[j, c] * lower[j, c]
        inverse = lower[j, j] = 1 / np.sqrt(max(pivot, _RIDGE))
        for i in range(j + 1, size + 1):
            value = gram[support[j], support[i]] if i < size else target[support[j]]
            for c in range(j):
                value -= lower[i, c] * lower[j, c]
            lower[i, j] = value * inverse
    for j in range(size - 1, -1, -1):
        value = trial[support[j]] = lower[size, j] * lower[j, j]
        for c in range(j):
            lower[size, c] -= value * lower[j, c]
