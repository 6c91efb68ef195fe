"""A truncated SVD of streamed rows: from their Gram matrix where that is small, and else by subspace iteration.

Source: Halko, Martinsson and Tropp, "Finding structure with randomness" (2011).
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy.typing import DTypeLike

from facetry.core.lengths import energies
from facetry.core.parallel import parallel_map, shares
from facetry.core.samples import Samples, total
from facetry.core.sparse_rows import Block
from facetry.core.types import Floats

_GRAM_RESOLUTION = 1e-9  # Below this ratio of its eigenvalues, a float64 Gram matrix gives no orthonormal rows.
_FLOAT32_RESOLUTION = 1e-4  # A float32 Gram matrix blurs the directions with less than this share of the top variance.
_EIGEN_COST = 12  # The eigenvectors of an m×m Gram matrix cost as much as summing it over this many times m rows.
_SMALL_GRAM = 96  # Up to this size they take about a millisecond.
_BUCKETS_PER_RANK = 16  # A CountSketch keeps this many columns for each direction that is sought,
_MIN_BUCKETS = 768  # and this many in all, which keeps the distances between rows to a few percent.
_MIN_COMPRESSION = 3  # A CountSketch that narrows the rows less than this saves less than it costs.
_COUNT_SKETCH_VALUES = 2**24  # It holds every row at once, so it is kept to about this size.
_STRIP_ROWS = 4096  # So does a strip of columns.


@dataclass(frozen=True)
class Sketch:
    """X ≈ scores (n, r) @ basis (r, d), with orthonormal basis rows in falling order of their singular `values` (r,).

    `energies` (n,) are the squared lengths of X's rows.
    """

    scores: Floats
    basis: Floats
    values: Floats
    energies: Floats

    @property
    def discarded(self) -> Floats:
        """The rows' squared distances (n,) from the basis's span. Those that are tiny may come out negative."""
        return np.asarray(self.energies - np.einsum("ij,ij->i", self.scores, self.scores))

    @property
    def discarded_energy(self) -> float:
        """Their sum."""
        return float(self.energies.sum() - self.values @ self.values)


def sketch(
    samples: Samples,
    rank: int,
    *,
    power_steps: int = 1,
    basis_rows: int | None = None,
    seed: int = 0,
    dtype: DTypeLike = np.float32,
) -> Sketch:
    """The best fit of X within `subspace`, of rank r = min(rank, n, d). Its last few directions are the least exact.

    With `basis_rows`, the subspace is learnt from that many random rows, and X as a whole is read only once.
    Scale X to about 1 first if its fourth powers might leave the range of `dtype`.
    """
    rng = np.random.default_rng(seed)
    samples = samples.approximated()
    subsample = samples if basis_rows is None else subset(samples, max(basis_rows, rank), rng)
    return _sketch_in(subspace(subsample, rank, power_steps, rng, dtype), samples)


def _sketch_in(basis: Floats, samples: Samples) -> Sketch:
    """The best fit of X within the span of orthonormal rows, in their precision."""
    scores, totals = np.empty((len(samples), len(basis)), basis.dtype), np.empty(len(samples))

    def project(rows: slice, block: Block) -> Floats:
        scores[rows] = block @ basis.T
        totals[rows] = energies(block)
        precise = scores[rows].astype(np.float64)
        return precise.T @ precise

    variances, axes = eigen(samples.sum_products(project, basis.dtype))
    axes = axes.astype(basis.dtype)
    parallel_map(lambda rows: np.matmul(scores[rows], axes.T, out=scores[rows]), samples.blocks(4096))
    return Sketch(scores, axes @ basis, np.sqrt(variances), totals)


def subset(samples: Samples, rows: int, rng: np.random.Generator) -> Samples:
    """At most this many random rows, in their stored order."""
    return samples if len(samples) <= rows else samples.select(np.sort(rng.choice(len(samples), rows, replace=False)))


def count_sketch(samples: Samples, rank: int, rng: np.random.Generator, dtype: DTypeLike = np.float32) -> Samples:
    """Wide rows as sums of their columns under random signs: the CountSketch of Clarkson and Woodruff (2013).

    That nearly keeps the distances between rows, and X's `rank` leading left singular vectors, at one addition a value.
    """
    if not samples.multiplies_floats(dtype):  # Its products cost less than the sums would.
        return samples
    compression = samples.shape[1] // max(_BUCKETS_PER_RANK * rank, _MIN_BUCKETS)
    if compression < _MIN_COMPRESSION or math.prod(samples.shape) > compression * _COUNT_SKETCH_VALUES:
        return samples
    signs = rng.choice(np.array([-1, 1], dtype), (compression, samples.shape[1] // compression))
    narrow = np.empty((len(samples), signs.shape[1] + samples.shape[1] % compression), dtype)

    def compress(rows: slice, block: Floats) -> None:
        sums = np.einsum("nfc,fc->nc", block[:, : signs.size].reshape(-1, *signs.shape), signs)
        np.concatenate([sums, block[:, signs.size :]], axis=1, out=narrow[rows])

    samples.map(compress, dtype)
    return Samples.of(narrow)


def subspace(
    samples: Samples, rank: int, power_steps: int, rng: np.random.Generator, dtype: DTypeLike = np.float32
) -> Floats:
    """Orthonormal rows (min(rank, n, d), d) that nearly span X's leading right singular vectors."""
    n, d = samples.shape
    rank = min(rank, n, d)
    side = min(n, d)
    # A Gram matrix is exact, so it is taken wherever it and its eigenvectors cost no more than the random passes.
    if side <= max(rank, _SMALL_GRAM) or side * (1 + _EIGEN_COST * side / max(n, d)) <= 2 * (1 + power_steps) * rank:
        return exact_subspace(samples, rank, np.float64)[1].astype(dtype)
    samples = samples.approximated()
    narrow = count_sketch(samples, rank, rng, dtype) if power_steps and n < d else samples
    if narrow is samples:
        left = rng.random((n, rank), np.float32) - np.float32(0.5)
    else:
        # The CountSketch takes the first power step, at a fraction of its cost.
        left = _sketch_in(subspace(narrow, rank, 1, rng, dtype), narrow).scores
        power_steps -= 1
    basis = orthonormal(_left_product(left.astype(dtype, copy=False), samples)).astype(dtype)
    for _ in range(power_steps):
        basis = _power_step(samples, basis)
    return basis


def _power_step(samples: Samples, basis: Floats) -> Floats:
    """An orthonormal basis of the rows of `basis @ XᵀX`, in one pass."""
    image = samples.sum_products(lambda _, block: (block @ basis.T).T @ block, basis.dtype)
    return orthonormal(image).astype(basis.dtype)


def exact_subspace(samples: Samples, rank: int, dtype: DTypeLike) -> tuple[Floats, Floats]:
    """X's leading squared singular values and right singular vectors, from the Gram matrix of its shorter side.

    That is float64 if it must be. Of a wide X, the vectors come in any rotation within their span.
    """
    n, d = samples.shape
    gram = samples.sum(lambda _, block: block.T @ block, dtype) if d <= n else row_gram(samples, dtype)
    variances, axes = largest_eigenpairs(gram.astype(dtype), rank)
    if dtype != np.float64 and variances[0] < _FLOAT32_RESOLUTION * variances[-1]:
        return exact_subspace(samples, rank, np.float64)
    axes = np.ascontiguousarray(axes[:, ::-1])
    basis = axes.T if d <= n else orthonormal(_left_product(axes, samples))
    return np.maximum(variances[::-1], 0).astype(np.float64), basis


def largest_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """Of a symmetric matrix, in rising order. LAPACK's quick driver may come up short where eigenvalues repeat."""
    with suppress(np.linalg.LinAlgError):
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1))
        if len(values) == count:
            return values, vectors
    values, vectors = np.linalg.eigh(matrix)
    return values[-count:], vectors[:, -count:]


def row_gram(samples: Samples, dtype: DTypeLike) -> Floats:
    """XXᵀ (n, n)."""
    return total(lambda columns: (strip := samples.take(dtype=dtype, columns=columns)) @ strip.T, samples.strips())


def _left_product(left: Floats, samples: Samples) -> Floats:
    """Mᵀ X in float64, for `left` M (n, r), whose precision the products have."""
    n, d = samples.shape
    dtype = left.dtype
    if n > min(d, _STRIP_ROWS) or not samples.multiplies_floats(dtype):
        return samples.sum_products(lambda rows, block: left[rows].T @ block, dtype)
    result = np.empty((left.shape[1], d))
    parallel_map(
        lambda part: np.copyto(result[:, part], left.T @ samples.take(dtype=dtype, columns=part)), samples.strips()
    )
    return result


def orthonormal(rows: Floats) -> Floats:
    """As many orthonormal rows, whose span holds these float64 ones. Householder's QR is kept for dependent rows."""
    parts = shares(rows.shape[1])
    gram = total(lambda part: rows[:, part] @ rows[:, part].T, parts)
    lengths = np.sqrt(np.diag(gram))
    if lengths.all():
        variances, axes = eigen(gram / np.outer(lengths, lengths))
        if variances[-1] > _GRAM_RESOLUTION * variances[0]:
            whitening = axes / np.outer(np.sqrt(variances), lengths)
            result = np.empty(rows.shape)
            parallel_map(lambda part: np.matmul(whitening, rows[:, part], out=result[:, part]), parts)
            return result
    return np.ascontiguousarray(np.linalg.qr(rows.T).Q.T)


def eigen(gram: Floats) -> tuple[Floats, Floats]:
    """A Gram matrix's eigenvalues, largest first, and its eigenvectors as rows."""
    values, vectors = np.linalg.eigh(gram)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors.T[::-1])
