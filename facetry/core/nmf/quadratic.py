"""The loss ½ tr (X − WH) M (X − WH)ᵀ, where M (d, d) is the identity or a `TransportMetric`.

Write X = AᵀB, with A (r, n) and B (r, d): a sketch's scores and basis, or X itself and the identity. A factor F (Wᵀ or
H) then reaches the other only through two small matrices: its Gram matrix FFᵀ (k, k), and its projection (k, r) on its
own side of X, WᵀAᵀ or HBᵀ. The products that `updates` needs are WᵀX = (WᵀAᵀ)B and HXᵀ = (HBᵀ)A, and the loss is

    ½‖X‖² − ⟨WᵀAᵀ, HBᵀ⟩ + ½⟨WᵀW, HHᵀ⟩.

So one class serves for both factors. With a metric, H's two matrices are HMHᵀ and HMBᵀ.
"""

import numpy as np

from facetry.core.nmf.descent import FactorPair
from facetry.core.nmf.shards import FactorShard, FactorSummary, RuleShard, TiledShard
from facetry.core.nmf.updates import UpdateRule, UpdateRules
from facetry.core.parallel import batches, parallel_map
from facetry.core.samples import Samples
from facetry.core.sketch import Sketch
from facetry.core.types import Floats

_SHARD_WORK = 2**21  # The multiply-adds in a thread's share of a factor that repay waking it.
_SHARD_COLUMNS = 2**14  # The most columns in that share, which bounds its copies.


class _ShardedFactor:
    """One factor (k, m), in shards of columns that threads update on their own unless the rule couples them.

    Its `side` of X is a matrix (r, m), the transpose of some `Samples`, or None for the identity.
    """

    summary: FactorSummary

    def __init__(self, factor: Floats, side: Floats | Samples | None, rule: UpdateRule) -> None:
        def shard(part: slice) -> FactorShard:
            if not isinstance(side, np.ndarray):
                return RuleShard(factor[:, part], side and side.select(np.r_[part]), rule)
            if rule.is_plain:
                return TiledShard(factor[:, part], side[:, part], rule.sweeps)
            return RuleShard(factor[:, part], side[:, part].copy(), rule)

        rank, width = factor.shape
        parts = [slice(0, width)]
        if side is not None and not rule.sparseness and not rule.metric:
            parts = batches(width, _SHARD_WORK // (rank * rank * rule.sweeps), _SHARD_COLUMNS)
        self._shards = parallel_map(shard, parts)

    @property
    def value(self) -> Floats:
        return np.concatenate([shard.value for shard in self._shards], axis=1)

    @property
    def extrapolated(self) -> Floats:
        return np.concatenate([shard.extrapolated for shard in self._shards], axis=1)

    def update(self, other: FactorSummary | None, momentum: float = 0.0) -> None:
        """Take a step against the `other` factor, if it is given, and renew the `summary`."""
        terms = zip(*parallel_map(lambda shard: shard.update(other, momentum), self._shards), strict=True)
        self.summary = FactorSummary(*(sum(rest, first) for first, *rest in terms))

    def restart(self) -> None:
        for shard in self._shards:
            shard.restart()


class QuadraticLoss:
    """The `NmfLoss` on X or on its sketch. `energy` is tr XMXᵀ."""

    def __init__(self, data: Samples | Sketch, energy: float, factors: FactorPair, rules: UpdateRules) -> None:
        wt, h = factors
        w_rule, h_rule = rules
        if isinstance(data, Sketch):
            n, d = wt.shape[1], h.shape[1]
            self._wt = _ShardedFactor(wt, data.scores.T, w_rule.balanced(d / n))
            self._h = _ShardedFactor(h, data.basis, h_rule.balanced(n / d))
        else:
            self._wt = _ShardedFactor(wt, data.approximated(), w_rule)
            self._h = _ShardedFactor(h, None, h_rule)
        self._h.update(None)
        self.scale = energy / 2
        self.dtype = h.dtype

    @property
    def factors(self) -> FactorPair:
        return self._wt.value, self._h.value

    @property
    def measured(self) -> FactorPair:
        return self._wt.extrapolated, self._h.extrapolated

    def step(self, momentum: float) -> float:
        self._wt.update(self._h.summary, momentum)
        self._h.update(self._wt.summary, momentum)
        wt, h = self._wt.summary, self._h.summary
        return self.scale - _inner(wt.projection, h.projection) + _inner(wt.gram, h.gram) / 2

    def restart(self) -> None:
        self._wt.restart()
        self._h.restart()
        self._h.update(None)


def _inner(first: Floats, second: Floats) -> float:
    return float(np.einsum("ij,ij->", first, second, dtype=np.float64))
