"""PCA of cells that count unequally: missing ones not at all, and counts by their Poisson noise.

Counts are divided by √(rᵢcⱼ), for the means r of the rows and c of the columns, which makes their noise about equal.
They are not centred, so the first component is the mean spectrum (Keenan and Kotula, "Accounting for Poisson noise in
the multivariate analysis of ToF-SIMS spectrum images", 2004).

Gaps are filled from components that are shrunk by their share of noise, which keeps a row with few values from
overfitting (Josse and Husson, "Handling missing values in exploratory multivariate data analysis methods", 2012).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from facetry.core.gaps import Fill, encode_gaps, fit_with_gaps
from facetry.core.lengths import energies
from facetry.core.pca import PcaDetails, pca
from facetry.core.samples import Samples
from facetry.core.solution import Solution, SolverOptions
from facetry.core.span import project
from facetry.core.sparse_rows import SparseBlock
from facetry.core.statistics import Moments, mean_imputed, statistics
from facetry.core.types import Floats, Report, silent

_LEAST_NOISE = 1e-9  # Keeps a row's equations regular, however few values it has.


@dataclass(frozen=True, kw_only=True)
class PcaOptions(SolverOptions):
    poisson: bool = False
    centered: bool = True
    """Take the column means off first. Counts never have them taken off."""

    @property
    def signed(self) -> bool:
        return True

    def for_trials(self, samples: Samples) -> tuple[Samples, Self]:
        if not self.poisson:
            return super().for_trials(samples)
        complete = mean_imputed(samples) if statistics(samples).moments.incomplete else samples
        weighted, _, _ = _poisson_weighted(complete, statistics(complete).moments.mean)
        return weighted, replace(self, paper=False, poisson=False, centered=False)


@dataclass(frozen=True)
class WeightedPcaDetails(PcaDetails):
    noise_shares: Floats
    """(k,): the share of each component's variance that noise alone would give it."""
    column_scales: Floats | None
    """(d,): what the columns were divided by. The components are orthonormal once they are divided too."""


@dataclass(frozen=True)
class PcaEncoder:
    """Projects rows on `components` (k, d) about `mean` (d,). The other fields are as in `WeightedPcaDetails`."""

    components: Floats
    mean: Floats
    noise_shares: Floats
    column_scales: Floats | None = None

    @classmethod
    def of(cls, solution: Solution[WeightedPcaDetails]) -> Self:
        details = solution.details
        return cls(solution.components, details.mean, details.noise_shares, details.column_scales)

    def __call__(self, samples: Samples) -> tuple[Floats, Floats]:
        """The coefficients (n, k), and the residuals (n,) in X's units over the cells that are present."""
        rows = samples.standardized(self.mean) if self.column_scales is None else _scaled(samples, None, self._weights)
        coefficients, squares = project(rows, self._basis)
        residuals = np.sqrt(squares)
        encode_gaps(rows, self._basis, self._project_filled, coefficients, residuals)
        return coefficients, residuals if self.column_scales is None else self.residuals(samples, coefficients)

    def residuals(self, samples: Samples, coefficients: Floats) -> Floats:
        def measure(rows: slice, block: Floats) -> Floats:
            return np.sqrt(energies(np.nan_to_num(block - coefficients[rows] @ self.components - self.mean)))

        return np.concatenate(samples.map(measure, np.float64))

    def fill(self, samples: Samples) -> Fill:
        left = np.column_stack([self(samples)[0] * self._kept, np.ones(len(samples))])
        return Fill(left, np.vstack([self.components, self.mean]), -np.inf if self.column_scales is None else 0)

    def _project_filled(self, grams: Floats, products: Floats) -> Floats:
        """The w that is the projection of its row, once the gaps are filled from the shrunk w: w = p + (I − G) S w."""
        identity = np.eye(len(self.components))
        return np.linalg.solve(identity - (identity - grams) * self._kept, products[..., None])[..., 0]

    @cached_property
    def _kept(self) -> Floats:
        least = max(_LEAST_NOISE, 10 * float(np.finfo(self.components.dtype).eps))
        return 1 - np.clip(self.noise_shares, least, 1)

    @cached_property
    def _weights(self) -> Floats:
        assert self.column_scales is not None
        return _reciprocal(self.column_scales)

    @cached_property
    def _basis(self) -> Floats:
        if self.column_scales is None:
            return self.components
        return (self.components * self._weights).astype(self.components.dtype)


def weighted_pca(
    samples: Samples, rank: int, options: PcaOptions, report: Report = silent, moments: Moments | None = None
) -> Solution[WeightedPcaDetails]:
    """`pca` of X (n, d) with NaN for its missing values and, with `poisson`, the least Σ (xᵢⱼ − x̂ᵢⱼ)² / rᵢcⱼ."""
    moments = moments or statistics(samples).moments
    if moments.incomplete:
        found, _ = _with_gaps(samples, rank, options, report, moments)
        coefficients, residuals = PcaEncoder.of(found)(samples)
        details = replace(found.details, steps=len(found.losses))
        return replace(found, coefficients=coefficients, residuals=residuals, details=details)
    if options.poisson:
        return _of_counts(samples, rank, options, report, moments)
    if not options.centered:
        moments = replace(moments, mean=np.zeros(samples.shape[1]), deviation=moments.magnitude)
    plain = pca(samples, rank, options, report, moments)
    ratios = plain.details.variance_ratios
    others = min(len(samples) - options.centered, samples.shape[1]) - rank
    noise = max(1 - ratios.sum(), 0) / others if others > 0 else 0
    shares = np.divide(noise, ratios, out=np.ones(rank), where=ratios > noise)
    solution: Solution[Any] = plain
    return replace(solution, details=WeightedPcaDetails(moments.mean, ratios, plain.details.steps, shares, None))


def principal_fill(samples: Samples, rank: int, seed: int, report: Report, moments: Moments) -> Fill:
    """Values for X's gaps from up to `rank` principal components. One direction is kept back, to measure the noise."""
    rank = max(1, min(rank, len(samples) - 2, samples.shape[1] - 1))
    return _with_gaps(samples, rank, PcaOptions(seed=seed), report, moments)[1]


def _with_gaps(
    samples: Samples, rank: int, options: PcaOptions, report: Report, moments: Moments
) -> tuple[Solution[WeightedPcaDetails], Fill]:
    def fill_from(solution: Solution[WeightedPcaDetails]) -> Fill:
        return PcaEncoder.of(solution).fill(samples)

    return fit_with_gaps(weighted_pca, fill_from, samples, rank, options, report, moments)


def _of_counts(
    samples: Samples, rank: int, options: PcaOptions, report: Report, moments: Moments
) -> Solution[WeightedPcaDetails]:
    weighted, row_scales, column_scales = _poisson_weighted(samples, moments.mean)
    found = weighted_pca(weighted, rank, replace(options, poisson=False, centered=False), report)
    dtype = samples.dtype
    found = replace(
        found,
        components=(found.components * column_scales).astype(dtype),
        coefficients=(found.coefficients * row_scales[:, None]).astype(dtype),
        details=replace(found.details, column_scales=column_scales),
        objective=found.squared_error,
    )
    return replace(found, residuals=PcaEncoder.of(found).residuals(samples, found.coefficients))


def _poisson_weighted(samples: Samples, column_means: Floats) -> tuple[Samples, Floats, Floats]:
    """A weighted copy of X, and what its rows (n,) and columns (d,) were divided by. The latter average about 1."""
    average = np.full(samples.shape[1], 1 / samples.shape[1])
    row_scales = np.sqrt(np.concatenate(samples.map_products(lambda _, x: x @ average, np.float64)).clip(0))
    columns = column_means.clip(0)
    column_scales = np.sqrt(columns / (columns.mean() or 1))
    return _scaled(samples, _reciprocal(row_scales), _reciprocal(column_scales)), row_scales, column_scales


def _scaled(samples: Samples, rows: Floats | None, columns: Floats) -> Samples:
    """A copy with each row and each column multiplied by its own factor. Sparse rows stay sparse."""
    rows = np.ones(len(samples)) if rows is None else rows
    if samples.is_sparse and isinstance(block := samples.operand(slice(None), samples.dtype), SparseBlock):
        matrix = block.matrix
        factors = np.repeat(rows * block.scale, np.diff(matrix.indptr)) * columns[matrix.indices]
        values = (matrix.data * factors).astype(samples.dtype)
        return Samples.of(scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape))
    values = samples.take(dtype=samples.dtype)
    values *= rows[:, None]
    values *= columns
    return Samples.of(values)


def _reciprocal(scales: Floats) -> Floats:
    """A row or column without counts gets no weight."""
    return np.divide(1, scales, out=np.zeros(len(scales)), where=scales > 0)
