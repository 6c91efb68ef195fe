"""Weighted archetypal analysis, min Σᵢ wᵢ ‖xᵢ − aᵢZ‖² with Z = BX, and its two steps.

`assign` is the step for the coefficients A (n, k), and `Hull.moved` the step for the mixtures B.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numba import float32, float64

from facetry.core.lengths import cancelled, energies
from facetry.core.parallel import parallel_map, shares, slices
from facetry.core.samples import BLOCK_VALUES, MIN_BLOCK_ROWS, Samples
from facetry.core.simplex import move_in_hull, simplex_weights
from facetry.core.sparse_rows import Block
from facetry.core.types import Floats, Indices, Mask
from facetry.kernels import const, kernel

_THREADED_VALUES = 2**16  # With fewer values than this, waking another thread takes as long as the work.
_COPIED_VALUES = 2**22  # Of the pool's points, at a time.
_ROUNDING = 1e-10  # An error below this share of a row's squared length is float32 rounding, and counts as zero.


@dataclass(frozen=True)
class PointCloud:
    """Weighted rows. If they were projected, `discarded` (n,) is the squared length that each lost.

    What was discarded is taken to be orthogonal between rows. A mixture b of rows then has the squared distance
    b² @ discarded from the subspace, which acts as a ridge on b and keeps an archetype from being one noisy row.
    """

    rows: Samples
    weights: Floats
    discarded: Floats

    @classmethod
    def of(cls, rows: Samples, weights: float | Floats = 1.0) -> Self:
        return cls(rows, np.full(len(rows), weights), np.zeros(len(rows)))

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Hull:
    """Archetypes as `mixtures` (k, m) of a pool of candidates.

    The pool holds the rising `indices` (m,) of some rows, their `points` (m, d) and what was `discarded` of each.
    """

    mixtures: Floats
    indices: Indices
    points: Floats
    discarded: Floats

    @classmethod
    def of(cls, cloud: PointCloud, indices: Indices, mixtures: Floats) -> Self:
        points = np.empty((len(indices), cloud.rows.shape[1]), np.float32)
        for part in slices(len(points), 1 + _COPIED_VALUES // points.shape[1]):  # Sparse rows pass through a copy.
            points[part] = cloud.rows.take(indices[part])
        return cls(np.ascontiguousarray(mixtures), indices, points, cloud.discarded[indices])

    @cached_property
    def used(self) -> Mask:
        return np.asarray(self.mixtures.max(axis=0) > 0)

    @property
    def support(self) -> Indices:
        return self.indices[self.used]

    @cached_property
    def archetypes(self) -> Floats:
        """In parts, as the product makes a float64 copy of its points."""
        used = np.flatnonzero(self.used)
        first, *others = (used[part] for part in slices(len(used), 1 + _COPIED_VALUES // self.points.shape[1]))
        terms = (self.mixtures[:, part] @ self.points[part] for part in others)
        return sum(terms, self.mixtures[:, first] @ self.points[first])

    @cached_property
    def off_subspace(self) -> Floats:
        """Each archetype's squared distance from the subspace."""
        return np.square(self.mixtures[:, self.used]) @ self.discarded[self.used]

    def reindexed(self, cloud: PointCloud, rows: Indices) -> Self:
        """The same mixtures in another cloud, in which this hull's cloud is the rising `rows`."""
        return self.of(cloud, rows[self.support], self.mixtures[:, self.used])

    def with_candidates(self, cloud: PointCloud, candidates: Indices) -> Self:
        """The same archetypes, with these rows of `cloud` beside their support as the pool."""
        indices = np.union1d(self.support, candidates)
        mixtures = np.zeros((len(self.mixtures), len(indices)))
        mixtures[:, np.searchsorted(indices, self.support)] = self.mixtures[:, self.used]
        return self.of(cloud, indices, mixtures)

    def moved(self, hessian: Floats, neg_gradient: Floats) -> Self:
        """The step for the mixtures: each archetype in turn goes to its best place, by the terms of an `Assignment`."""
        return replace(self, mixtures=move_in_hull(self.points, self.discarded, self.mixtures, hessian, neg_gradient))


@dataclass(frozen=True)
class HullFit:
    """A solver's hull over the rows that it was given, and how it got there.

    `working_set` counts the fitted rows that lay outside the hull at the end, and `hull_points` the sampled extremes.
    """

    hull: Hull
    losses: list[float]
    converged: bool
    hull_points: int = 0
    working_set: int = 0


@dataclass(frozen=True)
class Assignment:
    """What the best coefficients A for archetypes Z leave over, with R = X − AZ and W the rows' weights.

    `errors` (n,) are R's squared row lengths. In Z, half the `loss` has the `hessian` AᵀWA (k, k) and the
    `neg_gradient` AᵀWR (k, d). The loss also counts what lies outside the subspace.
    """

    errors: Floats
    hessian: Floats
    neg_gradient: Floats
    loss: float

    @classmethod
    def of(cls, cloud: PointCloud, off_subspace: Floats, errors: Floats, hessian: Floats, neg_gradient: Floats) -> Self:
        loss = cloud.weights @ (errors + cloud.discarded) + hessian.diagonal() @ off_subspace
        return cls(errors, hessian, neg_gradient, float(loss))

    def loss_at(self, hull: Hull, archetypes: Floats, off_subspace: Floats) -> float:
        """The loss of another `hull` with the same A, which was found for these `archetypes` and `off_subspace`.

        It is quadratic in the archetypes, and so needs no pass over the rows. The hull's own best A loses no more.
        """
        change = hull.archetypes - archetypes
        loss = self.loss + np.vdot(change, self.hessian @ change - 2 * self.neg_gradient)
        return max(float(loss + self.hessian.diagonal() @ (hull.off_subspace - off_subspace)), 0.0)


def assign(cloud: PointCloud, archetypes: Floats, off_subspace: Floats, coefficients: Floats) -> Assignment:
    """Make `coefficients` (n, k) the best for `archetypes` (k, d) with these `off_subspace` (k,), in place."""
    n, d = cloud.rows.shape
    k = len(archetypes)
    z = archetypes.astype(np.float32)
    inner = z @ z.T.astype(np.float64)
    gram = inner + np.diag(off_subspace)
    errors = np.empty(n)
    block_rows = max(MIN_BLOCK_ROWS, BLOCK_VALUES // (d + k))

    def assign_share(share: slice) -> tuple[Floats, Floats]:
        hessian, neg_gradient = np.zeros((k, k)), np.zeros((k, d))
        for start in range(share.start, share.stop, block_rows):
            rows = slice(start, min(start + block_rows, share.stop))
            block = cloud.rows.view(rows)
            coefficients[rows] = weights = simplex_weights(gram, block @ z.T, coefficients[rows])
            _accumulate(block, cloud.weights[rows], weights, z, errors[rows], hessian, neg_gradient)
        return hessian, neg_gradient

    def assign_by_products(rows: slice, block: Block) -> tuple[Floats, Floats]:
        """Without forming R, but for the rows whose errors a difference would lose."""
        products, totals, weights = block @ z.T, energies(block), cloud.weights[rows]
        coefficients[rows] = found = simplex_weights(gram, products, coefficients[rows])
        errors[rows] = totals + np.vecdot(found, found @ inner - 2 * products)
        close_rows = cancelled(errors[rows], totals, d)
        weighted = found.T * weights
        for close in close_rows:
            weighted[:, close] = 0
        hessian = weighted @ found
        neg_gradient = weighted @ block - hessian @ z
        for close in close_rows:
            exact = np.empty(len(close))
            _accumulate(block[close], weights[close], found[close], z, exact, hessian, neg_gradient)
            errors[rows][close] = exact
        return hessian, neg_gradient

    if cloud.rows.multiplies_floats():
        parts = parallel_map(assign_share, shares(n) if n * (k + d) > _THREADED_VALUES else [slice(0, n)])
    else:
        parts = cloud.rows.map_products(assign_by_products)
    # A short row still has the rounding of the archetypes that it mixes. The median ignores an outlier among them.
    errors[errors < _ROUNDING * np.sort(gram.diagonal())[(k - 1) // 2]] = 0
    hessian, neg_gradient = (np.sum(terms, axis=0) for terms in zip(*parts, strict=True))
    return Assignment.of(cloud, off_subspace, errors, hessian, neg_gradient)


_ROWS = const(float32[:, ::1])
_MATRIX = float64[:, ::1]


@kernel((_ROWS, const(float64[::1]), const(_MATRIX), _ROWS, float64[::1], _MATRIX, _MATRIX))
def _accumulate(
    block: Floats,
    weights: Floats,
    coefficients: Floats,
    archetypes: Floats,
    errors: Floats,
    hessian: Floats,
    neg_gradient: Floats,
) -> None:
    """Add a `block` (m, d), with its `weights` (m,) and `coefficients` (m, k), to the arrays of an `Assignment`.

    `archetypes` are (k, d). A row uses few of them, so this beats two dense products.
    """
    k, d = archetypes.shape
    used = np.empty(k + 1, np.uint64)
    residual = np.empty(d, np.float32)
    block_gradient = np.zeros((k, d), np.float32)
    for row in range(len(block)):
        size = 0
        for j in range(k):
            used[size] = j
            size += coefficients[row, j] > 0
        energy = error = np.float32(0)
        for axis in range(d):
            residual[axis] = block[row, axis]
            energy += residual[axis] * residual[axis]
        for i in range(size):
            j = used[i]
            share = np.float32(coefficients[row, j])
            for axis in range(d):
                residual[axis] -= share * archetypes[j, axis]
        for axis in range(d):
            error += residual[axis] * residual[axis]
        above_rounding = error > _ROUNDING * energy
        errors[row] = error * above_rounding
        for i in range(size):
            j = used[i]
            weighted = weights[row] * coefficients[row, j]
            for other in range(size):
                hessian[j, used[other]] += weighted * coefficients[row, used[other]]
            share = np.float32(weighted * above_rounding)
            for axis in range(d):
                block_gradient[j, axis] += share * residual[axis]
    for j in range(k):
        for axis in range(d):
            neg_gradient[j, axis] += block_gradient[j, axis]
