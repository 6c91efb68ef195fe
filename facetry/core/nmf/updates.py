"""The step of one factor under a squared error, while the other is fixed.

Both factors face the same problem: min ½ tr FᵀGF − tr PᵀF over F (k, m) ≥ 0, with a Gram matrix G (k, k) and products
P (k, m). For F = H these are WᵀW and WᵀX, and for F = Wᵀ they are HHᵀ and HXᵀ. X enters through P alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from facetry.core.hals import hals
from facetry.core.nmf.sparse import SparsenessConstraint
from facetry.core.nmf.transport import TransportMetric
from facetry.core.types import Floats

_SWEEPS = 10  # Sweeps are cheap beside the products that they reuse, and up to here each saves iterations.
_MIN_SWEEPS = 5  # On a sketch they are most of the cost, so the longer factor may get as few as this,
_MAX_SWEEPS = 20  # and the shorter one as many as this.
_SPARSE_SWEEPS = 2  # A constrained sweep costs about as much as all the plain ones.
TINY = 1e-12  # Multiplicative updates cannot leave zero, and would crawl through denormal numbers on their way there.


def multiplicative(gram: Floats, products: Floats, factor: Floats, sweeps: int) -> None:
    """F ← F ∘ P / GF (Lee and Seung, 2000), in the place of `hals`. It makes one step, whatever `sweeps` says."""
    factor *= products / np.maximum(gram @ factor, TINY**2)
    np.maximum(factor, TINY, out=factor)


@dataclass
class PenaltyWeights:
    """Row j of F adds `l1[j]` Σf + ½ `l2[j]` ‖f‖² to the loss, and its first `fixed` rows stay as they are."""

    l1: Floats
    l2: Floats
    fixed: int

    @classmethod
    def none(cls, rank: int, fixed: int = 0) -> Self:
        return cls(np.zeros(rank), np.zeros(rank), fixed)


@dataclass(frozen=True)
class UpdateRule:
    sweep: Callable[[Floats, Floats, Floats, int], None] = hals
    sparseness: SparsenessConstraint | None = None
    metric: TransportMetric | None = None
    sweeps: int = _SWEEPS
    weights: PenaltyWeights | None = None

    @property
    def free(self) -> slice:
        """The rows of F that a step may change."""
        return slice(self.weights and self.weights.fixed, None)

    @property
    def is_plain(self) -> bool:
        """Whether a step is `hals` alone."""
        return self.sweep is hals and not (self.sparseness or self.metric or self.weights)

    def balanced(self, ratio: float) -> Self:
        """The rule for a factor of a sketch, where the other factor is `ratio` times as long."""
        return replace(self, sweeps=min(max(round(_SWEEPS * ratio**0.5), _MIN_SWEEPS), _MAX_SWEEPS))

    def __call__(self, gram: Floats, products: Floats, start: Floats) -> Floats:
        """A better F than `start`."""
        factor = start.copy()
        if self.metric:
            # As M ≤ I, the plain loss with the same gradient, (GF − P)M, bounds this one from above.
            fitted = gram @ factor
            products = fitted + self.metric(products - fitted)
        free = factor[self.free]
        if weights := self.weights:
            products = (products - weights.l1[:, None] - gram[:, : weights.fixed] @ factor[: weights.fixed])[self.free]
            gram = (gram + np.diag(weights.l2))[self.free, self.free]
        if not len(free):
            return factor
        if not self.sparseness or not free.any():
            self.sweep(gram, products, free, self.sweeps)
        if self.sparseness:
            self.sparseness.sweep(gram, products, free, _SPARSE_SWEEPS)
        return factor

    def for_divergence(self, sums: Floats, products: Floats, start: Floats) -> Floats:
        """F ∘ P / (s + l1 + l2 F), for the other factor's `sums` s (k,) and its `products` P with X / WH."""
        divisors = np.maximum(sums, TINY)[:, None]
        if weights := self.weights:
            divisors = divisors + weights.l1[:, None] + weights.l2[:, None] * start
        factor = (start * products / divisors).astype(start.dtype, copy=False)
        if weights:
            factor[: weights.fixed] = start[: weights.fixed]
        return np.maximum(factor, TINY, out=factor)


UpdateRules = tuple[UpdateRule, UpdateRule]
"""For Wᵀ and for H."""
