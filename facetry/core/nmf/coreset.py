"""A weighted sample of a sketch's rows and columns that has nearly the same NMF.

Most steps of a descent only turn the components within their span, which a few dozen rows and columns for each
component settle. They are drawn by leverage, so that a component that few of them have is not missed.

Source: Drineas, Mahoney and Muthukrishnan, "Relative-error CUR matrix decompositions" (2008).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from facetry.core.nmf.descent import FactorPair
from facetry.core.sketch import Sketch
from facetry.core.types import Floats, Indices

_PER_COMPONENT = 32  # Rows, and columns. With fewer, the steps on the whole sketch have much to put right.
_LEAST_SIZE = 768  # Steps on fewer are no quicker.
_MAX_SHARE = 0.5  # A sample that keeps more than this share saves too little.
_LEAST_WORK = 2**17  # Where (n + d) k² is less than this, a step is quick without any sample.
_UNIFORM_SHARE = 0.5  # This share of the probabilities is spread evenly, which bounds the weights.
_DAMPING = 0.8  # Of the directions beyond the rank, lest the sample's noise lift one above a component's.
_RIDGE = 1e-10  # A sketch may have more directions than X has.


def _size(rank: int) -> int:
    return max(_PER_COMPONENT * rank, _LEAST_SIZE)


@dataclass(frozen=True)
class _Side:
    """The `kept` (m,) of some `columns` (r, ≥ m), with `scales` (m,) that make their products unbiased."""

    columns: Floats
    kept: Indices
    scales: Floats

    @classmethod
    def drawn(cls, columns: Floats, leverages: Floats, size: int, rng: np.random.Generator) -> Self:
        count = len(leverages)
        shares = _UNIFORM_SHARE / count + (1 - _UNIFORM_SHARE) * leverages / leverages.sum()
        probabilities = np.minimum(size * shares, 1) if size < _MAX_SHARE * count else np.ones(count)
        kept = np.flatnonzero(rng.random(count) < probabilities)
        return cls(columns, kept, (probabilities[kept] ** -0.5).astype(columns.dtype))

    def sample(self, matrix: Floats) -> Floats:
        return np.asarray(matrix[:, self.kept] * self.scales)

    def extend(self, factor: Floats) -> Floats:
        """A factor for all the columns: the sample's own, and its linear regression on the others."""
        sample = self.sample(self.columns).astype(np.float64)
        gram = sample @ sample.T
        slopes = np.linalg.solve(gram + _RIDGE * gram.trace() * np.eye(len(gram)), sample @ factor.T).T
        whole = np.maximum(slopes.astype(factor.dtype) @ self.columns, 0)
        whole[:, self.kept] = factor / self.scales
        return np.asarray(whole)


class Coreset:
    """`sketch` is the sample, of which only the product `scores @ basis` counts: its basis is not orthonormal.

    `energy` is its squared norm, with what the whole sketch discards. X's own rank must be at least `rank`.
    """

    def __init__(self, whole: Sketch, rank: int, rng: np.random.Generator) -> None:
        size = _size(rank)
        scores, basis = whole.scores.T, whole.basis
        left = whole.scores[:, :rank] / whole.values[:rank].astype(scores.dtype)
        self._rows = _Side.drawn(scores, np.einsum("ij,ij->i", left, left), size, rng)
        self._columns = _Side.drawn(basis, np.einsum("ij,ij->j", basis[:rank], basis[:rank]), size, rng)
        a, b = self._rows.sample(scores), self._columns.sample(basis)  # The sample is AᵀB.
        self.energy = float(np.sum((a @ a.T) * (b @ b.T), dtype=np.float64) + whole.discarded_energy)
        a[rank:] *= _DAMPING
        self.sketch = Sketch(a.T, b, whole.values, whole.energies[self._rows.kept] * self._rows.scales**2)

    @staticmethod
    def pays(shape: tuple[int, int], rank: int) -> bool:
        length = sum(shape)
        return length * rank**2 >= _LEAST_WORK and sum(min(side, _size(rank)) for side in shape) < _MAX_SHARE * length

    def sample(self, factors: FactorPair) -> FactorPair:
        return self._rows.sample(factors[0]), self._columns.sample(factors[1])

    def extend(self, factors: FactorPair) -> FactorPair:
        return self._rows.extend(factors[0]), self._columns.extend(factors[1])
