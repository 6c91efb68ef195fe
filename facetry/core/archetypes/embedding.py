"""Coordinates in which the fit is cheap. Only distances matter to archetypes, so any rotation and shift will do."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from facetry.core.archetypes.problem import PointCloud
from facetry.core.samples import Samples
from facetry.core.sketch import row_gram, sketch
from facetry.core.statistics import Moments

_ORIGIN_ROWS = 9  # The origin is the median of these rows: any point in the data will do, if no outlier can move it.
_MAX_ROW_LENGTH = 1e7  # Rows are scaled to no more than this, so that their fourth powers fit in float32.
_FEW_ROWS = 1024  # Up to this many rows, their Gram matrix costs less than the passes over wide rows that it saves.
_BASIS_ROWS = (1500, 6000)  # The principal axes are learnt from a tenth of the rows, within these bounds.
_EXTRA_AXES = 32  # Archetypes span rank − 1 axes, and their places depend on about as many again, and on these.
_MAX_AXES = 256  # The last descent, in the full space, makes up for what this bound cuts off.
_MIN_DROPPED_AXES = 64  # Dropping fewer axes saves less than the sketch and that descent cost.
_CANCELLATION = 1e-5  # A difference of float32 energies below this share of them is rounding.
_OUTLIER_LOSS = 0.1  # A row is an outlier if the embedding loses this share of what it would lose of n typical rows.


def normalized(samples: Samples, moments: Moments) -> Samples:
    """X about a point among its rows, at a scale near 1, so that float32 holds it whatever its offset and unit."""
    probe = samples.take(np.linspace(0, len(samples) - 1, _ORIGIN_ROWS).astype(np.int64), np.float64)
    longest = moments.magnitude * np.sqrt(np.prod(samples.shape))
    unit = max(np.abs(probe).max(), longest / _MAX_ROW_LENGTH) or 1.0
    return samples.standardized(np.sort(probe, axis=0)[_ORIGIN_ROWS // 2], 1 / float(unit))


def compacted(rows: Samples) -> Samples:
    """A few wide rows in no more dimensions than there are rows, with all their distances kept. Others as they are."""
    n, d = rows.shape
    if n > min(_FEW_ROWS, d // 2):
        return rows
    gram = row_gram(rows, rows.dtype)
    # A pivoted Cholesky factor of the cosines stops at the true rank, and treats long and short rows alike.
    lengths = np.sqrt(gram.diagonal())
    divisors = np.where(lengths > 0, lengths, 1)
    factor, order, rank, _ = dpstrf(gram / np.outer(divisors, divisors), tol=8 * np.finfo(rows.dtype).eps)
    coordinates = np.triu(factor[: max(rank, 1)]).T[np.argsort(order)] * lengths[:, None]
    return Samples.of(coordinates.astype(np.float32))


def axes_for(rank: int, d: int) -> int:
    """The width of the embedding. Rows that are not much wider keep their own."""
    axes = min(2 * rank + _EXTRA_AXES, _MAX_AXES)
    return d if d <= axes + _MIN_DROPPED_AXES else axes


def embedded(cloud: PointCloud, axes: int, rng: np.random.Generator) -> PointCloud:
    """The rows in memory, along this many principal axes."""
    rows = cloud.rows
    if axes == rows.shape[1]:
        return PointCloud(Samples.of(rows.take()), cloud.weights, cloud.discarded)
    basis_rows = int(np.clip(len(rows) // 10, *_BASIS_ROWS))
    leading = sketch(rows, axes, basis_rows=basis_rows, seed=int(rng.integers(2**32)))
    scores, discarded = leading.scores, leading.discarded
    # What is lost of an outlier that the axes were not learnt from would dominate the loss, so it gets an axis too.
    typical = np.median(discarded.clip(_CANCELLATION * leading.energies))
    outliers = np.flatnonzero(discarded > _OUTLIER_LOSS * len(rows) * typical)
    if 0 < len(outliers) <= axes:
        basis = np.linalg.qr(np.vstack([leading.basis, rows.take(outliers)]).T.astype(float)).Q.astype(np.float32)
        scores = np.concatenate(rows.map(lambda _, block: block @ basis))
        discarded = leading.energies - np.vecdot(scores, scores)
    discarded[discarded < _CANCELLATION * leading.energies] = 0
    return PointCloud(Samples.of(scores), cloud.weights, discarded)
