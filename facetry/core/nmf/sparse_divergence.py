"""The Kullback–Leibler divergence of sparse rows, at the cost of their nonzeros.

R = X / WH is zero wherever X is, and the zeros enter the loss only through Σ WH = ⟨Wᵀ1, H1⟩. So WH is worked out at
the nonzeros alone. The updates are those of `entrywise.KullbackLeiblerLoss`.
"""

import numba
import numpy as np

from facetry.core.descent import Iterate
from facetry.core.nmf.descent import FactorPair
from facetry.core.nmf.updates import TINY, UpdateRule, UpdateRules
from facetry.core.samples import Samples
from facetry.core.sparse_rows import Block, SparseBlock
from facetry.core.types import Floats, Indices
from facetry.kernels import const, kernel

_EXTRAPOLATION_FLOOR = 0.5  # An entry that reached zero could never leave it.


class SparseDivergenceLoss:
    """The `NmfLoss`, for sparse `samples` without missing values."""

    def __init__(self, samples: Samples, factors: FactorPair, rules: UpdateRules) -> None:
        wt, h = factors
        self._samples = samples
        self._wt = {rows.start: Iterate(np.ascontiguousarray(wt[:, rows])) for rows in samples.product_blocks()}
        self._h = Iterate(h)
        self._measured_h = h
        self._rules = rules
        self.dtype = h.dtype
        self.scale = float(samples.sum_products(lambda _, block: (block @ np.ones(h.shape[1])).sum(), np.float64))

    @property
    def factors(self) -> FactorPair:
        return np.concatenate([iterate.value for iterate in self._wt.values()], axis=1), self._h.value

    @property
    def measured(self) -> FactorPair:
        return np.concatenate([iterate.extrapolated for iterate in self._wt.values()], axis=1), self._measured_h

    def step(self, momentum: float) -> float:
        w_rule, h_rule = self._rules
        self._measured_h = self._h.extrapolated
        ht = np.ascontiguousarray(self._h.extrapolated.T)
        h_sums = ht.sum(axis=0, dtype=np.float64)

        def advance(iterate: Iterate, rule: UpdateRule, products: Floats, other_sums: Floats) -> None:
            iterate.advance(
                rule.for_divergence(other_sums, products, iterate.extrapolated), momentum, _EXTRAPOLATION_FLOOR
            )

        def visit(rows: slice, block: Block) -> tuple[Floats, Floats, float]:
            assert isinstance(block, SparseBlock)
            iterate, r = self._wt[rows.start], block.matrix
            x = r.data * self.dtype.type(block.scale)
            places = r.indptr.astype(np.int64), r.indices.astype(np.int32, copy=False)
            r.data = _ratios(*places, x, np.ascontiguousarray(iterate.extrapolated.T), ht)
            advance(iterate, w_rule, (r @ ht).T, h_sums)
            wt = iterate.extrapolated
            r.data = _ratios(*places, x, np.ascontiguousarray(wt.T), ht)
            w_sums = wt.sum(axis=1, dtype=np.float64)
            loss = np.sum(x * (np.log(np.maximum(r.data, TINY)) - 1), dtype=np.float64) + w_sums @ h_sums
            return wt @ r, w_sums, float(loss)

        products, w_sums, losses = zip(*self._samples.map_products(visit, self.dtype), strict=True)
        advance(self._h, h_rule, sum(products[1:], products[0]), sum(w_sums[1:], w_sums[0]))
        return float(sum(losses))

    def restart(self) -> None:
        for iterate in (*self._wt.values(), self._h):
            iterate.restart()


@kernel(
    *(
        (const(numba.int64[::1]), const(numba.int32[::1]), const(real[::1]), const(real[:, ::1]), const(real[:, ::1]))
        for real in (numba.float32, numba.float64)
    )
)
def _ratios(starts: Indices, columns: Indices, x: Floats, w: Floats, ht: Floats) -> Floats:
    """x / WH at the entries of a CSR matrix (m, d), for `w` (m, k) and `ht` (d, k)."""
    ratios = np.empty_like(x)
    for row in range(len(w)):
        for entry in range(starts[row], starts[row + 1]):
            column = columns[entry]
            fitted = x.dtype.type(0)
            for component in range(w.shape[1]):
                fitted += w[row, component] * ht[column, component]
            ratios[entry] = x[entry] / fitted
    return ratios
