"""Principal component analysis.

A narrow or short X has its exact components from its Gram matrix. For any other, a basis is guessed from a subsample of
the rows, and improved over all of them by shifted subspace iteration.
"""

from dataclasses import dataclass

import numpy as np

from facetry.core.lengths import energies
from facetry.core.parallel import parallel_map
from facetry.core.samples import Samples
from facetry.core.sketch import eigen, exact_subspace, orthonormal, subset, subspace
from facetry.core.solution import Solution, SolverOptions
from facetry.core.span import project, project_block
from facetry.core.sparse_rows import Block
from facetry.core.statistics import Moments, statistics
from facetry.core.types import Floats, Report, silent

_OVERSAMPLING = 12  # Directions beyond the rank, which let the last components settle as quickly as the first.
_LANES = 8  # Products are quickest when their width fills whole vector registers.
_GRAM_SIDE = 448  # A Gram matrix is quicker than power steps up to this side,
_GRAM_SIDE_PER_DIRECTION = 10  # or up to this much for each direction of the basis.
_GUESS_ROWS_PER_DIRECTION = 48  # The first guess reads this many rows for each direction,
_GUESS_SHARE = 0.05  # or this share of them all, which may save a pass over X.
_LAST_GAIN = 2e-3  # A step that is expected to gain less than this share of the loss is the last.
_NO_GAIN = 4e-4  # Below this share, it is not worth its pass over X.
_MAX_STEPS = 30  # Only a nearly flat spectrum needs so many, and there any basis is nearly as good.


@dataclass(frozen=True)
class PcaDetails:
    """The column means (d,), each component's share (k,) of X's variance, and the power steps that were taken."""

    mean: Floats
    variance_ratios: Floats
    steps: int


def pca(
    samples: Samples, rank: int, options: SolverOptions, report: Report = silent, moments: Moments | None = None
) -> Solution[PcaDetails]:
    """Minimise ‖X − mean − WH‖² over W (n, k) and orthonormal H (k, d), for k = `rank` ≤ min(n, d).

    `paper` decomposes the float64 Gram matrix, whatever its size. No `losses` are kept.

    Source of the iteration: Halko, Martinsson and Tropp, "Finding structure with randomness" (2011).
    """
    moments = moments or statistics(samples).moments
    n, d = samples.shape
    unit = moments.deviation or 1.0
    scaled = samples.standardized(moments.mean, 1 / unit)
    steps, converged = 1, True
    if not options.paper and min(n, d) > gram_side(rank):
        basis, scores, squares, steps, converged = _subspace_iteration(scaled, rank, options, report)
        variances, components, scores = _principal_axes(basis, scores, squares, rank)
    else:
        variances, basis = exact_subspace(scaled, rank, np.float64 if options.paper else samples.dtype)
        components = (basis * _signs(basis)).astype(samples.dtype, order="C")
        scores, squares = project(scaled, components)
        if n < d:
            variances, components, scores = _principal_axes(components, scores, squares, rank)
    scores *= unit
    details = PcaDetails(moments.mean, variances / (n * d), steps)
    return Solution(components, scores, np.sqrt(squares) * unit, [], converged, details)


def _principal_axes(basis: Floats, scores: Floats, squares: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
    """The variances (k,), axes (k, d) and scores (n, k) within a `basis` (r, d). `squares` (n,) gain what is left."""
    variances, axes = eigen(Samples.of(scores).sum(lambda _, block: block.T @ block, np.float64))
    axes = axes.astype(scores.dtype)
    components = axes[:rank] @ basis
    signs = _signs(components)
    rotation = (axes[:rank] * signs).T
    rotated = np.empty((len(scores), rank), scores.dtype)

    def rotate(rows: slice) -> None:
        squares[rows] += energies(scores[rows] @ axes[rank:].T)
        rotated[rows] = scores[rows] @ rotation

    parallel_map(rotate, Samples.of(scores).blocks())
    return variances[:rank], components * signs, rotated


def _signs(components: Floats) -> Floats:
    """Either sign is as good, so these (k, 1) make each component's largest entry positive."""
    return np.asarray(np.sign(np.take_along_axis(components, np.abs(components).argmax(axis=1)[:, None], axis=1)))


def gram_side(rank: int) -> int:
    """The largest Gram matrix that is quicker than power steps."""
    return max(_GRAM_SIDE, _GRAM_SIDE_PER_DIRECTION * (rank + _OVERSAMPLING + _LANES // 2))


def _subspace_iteration(
    samples: Samples, rank: int, options: SolverOptions, report: Report
) -> tuple[Floats, Floats, Floats, int, bool]:
    """V ← orthonormal(VC − θV/2), for C = XᵀX with X of unit variance, and θ the least variance within V.

    Gives the oversampled basis V (r, d), the rows' scores (n, r) and squared residuals (n,), the steps taken, and
    whether they converged.
    """
    n, d = samples.shape
    dtype = samples.dtype
    rng = np.random.default_rng(options.seed)
    stop = options.stopping
    no_gain, last_gain = (stop.tolerance / stop.window,) * 2 if stop else (_NO_GAIN, _LAST_GAIN)
    width = -(-(rank + _OVERSAMPLING) // _LANES) * _LANES
    subsample = subset(samples, max(_GUESS_ROWS_PER_DIRECTION * width, int(_GUESS_SHARE * n)), rng)
    basis = subspace(subsample, width, 1, rng, dtype)
    scores, squares = np.empty((n, width), dtype), np.empty(n)
    floor = 100 * np.finfo(dtype).eps * n * d

    def covariance_product(rows: slice, block: Block) -> Floats:
        scores[rows], squares[rows] = project_block(block, basis)
        return scores[rows].T @ block

    for step in range(1, 1 + (stop.max_iterations if stop else _MAX_STEPS)):
        report(1 - 0.6**step, "refining")
        image = samples.sum_products(covariance_product, dtype)
        variances, axes = eigen(image @ basis.T)
        kept, leading = variances[:rank], axes[:rank] @ image
        # For a unit vector v of variance θ = vᵀCv, one step gains at least ‖Cv‖²/θ − θ.
        expected_gain = np.sum((energies(leading) - kept**2) / np.maximum(kept, floor))
        loss = n * d - kept.sum()
        if expected_gain <= no_gain * loss:
            return basis, scores, squares, step, True
        basis = orthonormal(image - variances[-1] / 2 * basis).astype(dtype)
        if converged := bool(expected_gain <= last_gain * loss + floor):
            break
    return basis, *project(samples, basis), step, converged
