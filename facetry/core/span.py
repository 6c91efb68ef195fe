"""Least squares on fixed components H (k, d): min ‖x − wH‖² for each row x, over any w or over w ≥ 0.

Similar components would magnify the rounding of the products xHᵀ a thousandfold. So the long products are taken with
an orthonormal basis Q of their span, where float32 is enough. With H = LQ, what remains is small:
‖x − wH‖² = ‖x − xQᵀQ‖² + ‖xQᵀ − wL‖².
"""

import numpy as np

from facetry.core.lengths import cancelled, energies
from facetry.core.nnls import Nnls
from facetry.core.parallel import batches, parallel_map
from facetry.core.samples import Samples
from facetry.core.sketch import orthonormal
from facetry.core.sparse_rows import Block
from facetry.core.types import Floats

_CANCELLATION = 2e-3  # Most pixels are fitted to within a hundredth of ‖x‖², and four digits of that will do.
_FLOAT32_CONDITION = 1e3  # Up to this condition number of H, float32 moves a coefficient by under 1e-4 of the largest.
_COINCIDENT = 3e-6  # Components that coincide to this share of their length share their weight.
_MIN_BATCH = 128  # Enough rows to repay a thread and the solver's set-up.
_MAX_BATCH = 2048  # Few enough to stay in cache.


class Span:
    """Encodes rows by least squares on `components` (k, d). A `nonnegative` w may be penalised by l1 Σw + ½ l2 ‖w‖²."""

    def __init__(self, components: Floats, nonnegative: bool, l1: float = 0.0, l2: float = 0.0) -> None:
        components = components.astype(np.float64, copy=False)
        self.basis = orthonormal(components)
        self._loadings = components @ self.basis.T
        largest, least = np.linalg.svdvals(self._loadings)[[0, -1]]
        self._fast_basis = self.basis.astype(np.float32) if largest < _FLOAT32_CONDITION * least else self.basis
        self._l1 = l1
        self._nnls = Nnls(self._loadings @ self._loadings.T + l2 * np.eye(len(components))) if nonnegative else None
        self._to_targets = self._loadings.T if nonnegative else np.linalg.pinv(self._loadings, _COINCIDENT)

    def __call__(self, samples: Samples) -> tuple[Floats, Floats]:
        """The rows' coefficients (n, k), in their own precision, and their residuals (n,)."""
        basis = self._fast_basis if samples.dtype == np.float32 else self.basis
        if len(samples) == 1:  # Most queries are one row, which needs neither threads nor buffers.
            weights, residuals = self._solve(*project_block(samples.take(dtype=basis.dtype), basis))
            return weights.astype(samples.dtype), residuals
        scores, squares = project(samples, basis)
        coefficients, residuals = np.empty((len(samples), len(self._loadings)), samples.dtype), np.empty(len(samples))

        def solve(rows: slice) -> None:
            coefficients[rows], residuals[rows] = self._solve(scores[rows], squares[rows])

        parallel_map(solve, batches(len(samples), _MIN_BATCH, _MAX_BATCH))
        return coefficients, residuals

    def coefficients_of(self, scores: Floats) -> Floats:
        """The float64 coefficients of rows with these scores xQᵀ."""
        return self._nnls(scores @ self._to_targets - self._l1) if self._nnls else scores @ self._to_targets

    def _solve(self, scores: Floats, squares: Floats) -> tuple[Floats, Floats]:
        weights = self.coefficients_of(scores)
        return weights, np.sqrt(squares + energies(scores - weights @ self._loadings))


def project(samples: Samples, basis: Floats) -> tuple[Floats, Floats]:
    """The scores (n, r) of rows on an orthonormal basis, in its precision, and their squared residuals (n,)."""
    scores, squares = np.empty((len(samples), len(basis)), basis.dtype), np.empty(len(samples))

    def visit(rows: slice, block: Block) -> None:
        scores[rows], squares[rows] = project_block(block, basis)

    samples.map_products(visit, basis.dtype)
    return scores, squares


def project_block(block: Block, basis: Floats) -> tuple[Floats, Floats]:
    """`project` for one block (m, d)."""
    scores = block @ basis.T
    totals = energies(block)
    squares = totals - energies(scores)
    for rows in cancelled(squares, totals, basis.shape[1], _CANCELLATION):
        squares[rows] = energies(block[rows] - scores[rows] @ basis)
    return scores, squares
