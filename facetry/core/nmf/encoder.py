"""The best coefficients for given components, row by row, under each loss."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from facetry.core.gaps import Fill, encode_gaps, filled
from facetry.core.lengths import energies
from facetry.core.nmf.penalties import Penalty
from facetry.core.nmf.transport import TransportMetric
from facetry.core.nnls import Nnls, nnls
from facetry.core.parallel import parallel_map
from facetry.core.samples import Samples
from facetry.core.span import Span
from facetry.core.types import Floats
from facetry.kernels import const, kernel, subroutine

_NO_PENALTY = Penalty()
_FILLS = 8  # Each leaves about the row's missing share of the difference from its best coefficients.
_DIVERGENCE_TOLERANCE = 1e-3  # A row's descent ends when a sweep gains less than this share of its loss.
_MAX_SWEEPS = 200  # Only ends a descent that rounding keeps from settling.
_LANES = 64  # Rows are padded to whole groups of vector registers, as a loop's remainder runs one value at a time.
_SMOOTHING = 1e-6  # This share of a row's mean is added to wH, so that a value in no component has a finite loss.


@dataclass(frozen=True)
class NmfCodes:
    """For each row: its `coefficients` (k,), the length of its residual where it has values, and its loss."""

    coefficients: Floats
    residuals: Floats
    losses: Floats


@dataclass(frozen=True)
class NmfEncoder:
    """For each row x (d,), the w (k,) ≥ 0 with the least loss between x and wH, for `components` H (k, d).

    The loss is the squared error, plain or in a `metric`, or the Kullback–Leibler `divergence`, with the `penalty` on
    w. It leaves out values that are NaN.
    """

    components: Floats
    metric: TransportMetric | None = None
    divergence: bool = False
    penalty: Penalty = _NO_PENALTY

    def __call__(self, samples: Samples) -> NmfCodes:
        if self.metric:
            codes = self._in_metric(samples)
        else:
            coefficients, residuals = self._span(samples)
            if self.divergence:
                codes = self._least_divergence(samples, coefficients)
            else:
                codes = NmfCodes(coefficients, residuals, residuals * residuals / 2)
        return self._with_gaps(samples, codes) if np.isnan(codes.residuals.sum()) else codes

    def evaluate(self, samples: Samples, coefficients: Floats) -> NmfCodes:
        """The residuals and losses of these coefficients, over the cells that are present."""

        def measure(rows: slice, block: Floats) -> Floats:
            fitted = coefficients[rows] @ self.components
            np.copyto(block, fitted, where=np.isnan(block))
            if self.divergence:
                means = _means(block)
                return np.asarray(means.T * _divergence_errors(block / means, fitted / means))
            residual = block - fitted
            weighted = self.metric(residual) if self.metric else residual
            return np.stack([np.sqrt(energies(residual)), np.einsum("ij,ij->i", residual, weighted, dtype=float) / 2])

        return NmfCodes(coefficients, *np.hstack(samples.map(measure, samples.dtype)))

    def _in_metric(self, samples: Samples) -> NmfCodes:
        """A row with gaps gets a residual of NaN."""
        weighted = self._weighted_components
        products = np.concatenate(samples.map(lambda _, block: block @ weighted.T, float))
        coefficients = np.concatenate(
            parallel_map(lambda rows: self._nnls(products[rows] - self.penalty.l1), samples.blocks())
        )
        codes = self.evaluate(samples, coefficients.astype(samples.dtype))
        codes.residuals[np.isnan(products[:, 0])] = np.nan
        return codes

    def _with_gaps(self, samples: Samples, codes: NmfCodes) -> NmfCodes:
        """Least squares on the observed cells is exact for the plain loss, and gives the others their first fill."""
        penalty = self._squares_penalty
        ridge = penalty.l2 * np.eye(len(self.components))
        rows = encode_gaps(
            samples,
            self.components,
            lambda grams, products: nnls(grams + ridge, products - penalty.l1),
            codes.coefficients,
            codes.residuals,
        )
        codes.losses[rows] = codes.residuals[rows] ** 2 / 2
        if self.divergence or self.metric:
            incomplete, coefficients = samples.select(rows), codes.coefficients[rows]
            for _ in range(_FILLS):
                coefficients = self(filled(incomplete, Fill(coefficients, self.components))).coefficients
            found = self.evaluate(incomplete, coefficients)
            codes.coefficients[rows], codes.residuals[rows] = coefficients, found.residuals
            codes.losses[rows] = found.losses
        return codes

    def _least_divergence(self, samples: Samples, coefficients: Floats) -> NmfCodes:
        """Descend from these coefficients, in place. A row with gaps gets a residual of NaN."""
        l1, l2 = self.penalty.l1, self.penalty.l2
        components = np.ascontiguousarray(self.components, np.float32)

        def refine(rows: slice, block: Floats) -> Floats:
            means = _means(block)
            block /= means
            values, scaled = (each.astype(np.float32, copy=False) for each in (block, coefficients[rows] / means))
            fitted = scaled @ components
            _descend_divergence(components, values, scaled, fitted, l1, l2 * means[:, 0].astype(np.float64))
            coefficients[rows] = scaled * means
            return np.asarray(means.T * _divergence_errors(values, np.matmul(scaled, components, out=fitted)))

        return NmfCodes(coefficients, *np.hstack(samples.map(refine, samples.dtype)))

    @cached_property
    def _squares_penalty(self) -> Penalty:
        """The divergence's penalty has other units, and least squares only give it a start."""
        return _NO_PENALTY if self.divergence else self.penalty

    @cached_property
    def _span(self) -> Span:
        return Span(self.components, nonnegative=True, l1=self._squares_penalty.l1, l2=self._squares_penalty.l2)

    @cached_property
    def _weighted_components(self) -> Floats:
        """HM"""
        assert self.metric
        return self.metric(self.components.astype(np.float64))

    @cached_property
    def _nnls(self) -> Nnls:
        return Nnls(self._weighted_components @ self.components.T + self.penalty.l2 * np.eye(len(self.components)))


def _means(block: Floats) -> Floats:
    """(m, 1), with 1 for a row of zeros."""
    means = block.mean(axis=1, keepdims=True)
    means[means == 0] = 1
    return np.asarray(means)


def _divergence_errors(values: Floats, fitted: Floats) -> Floats:
    """The residuals' lengths above the divergences (2, m), for rows with a mean of 1. It overwrites `fitted`."""
    squares, excess = np.empty((2, len(values)))
    _compare(values, fitted, squares, excess)
    return np.stack([np.sqrt(squares), np.maximum(np.vecdot(values, np.log(fitted, out=fitted)) - excess, 0)])


@kernel(*((const(real[:, ::1]), real[:, ::1], *[numba.float64[::1]] * 2) for real in (numba.float32, numba.float64)))
def _compare(values: Floats, fitted: Floats, squares: Floats, excess: Floats) -> None:
    """Set `squares` (m,) to Σ(x − y)², `excess` (m,) to Σ(x − y), and `fitted` y (m, d) to the smoothed x/y."""
    smoothing = np.float32(_SMOOTHING)
    for row in range(len(values)):
        x, y = values[row], fitted[row]
        square = total = np.float32(0)
        for c in range(len(x)):
            square += (x[c] - y[c]) * (x[c] - y[c])
            total += x[c] - y[c]
            y[c] = (x[c] + smoothing) / (y[c] + smoothing)
        squares[row], excess[row] = square, total


_MATRIX = numba.float32[:, ::1]


@kernel((const(_MATRIX), const(_MATRIX), _MATRIX, const(_MATRIX), numba.float64, const(numba.float64[::1])))
def _descend_divergence(
    components: Floats, values: Floats, coefficients: Floats, fitted: Floats, l1: float, ridges: Floats
) -> None:
    """Coordinate descent on each row's divergence, which improves `coefficients` (m, k) in place.

    `components` are (k, d). `values` and `fitted`, their reconstruction from the coefficients as given, are (m, d).
    A row's coefficients w add `l1` Σw + ½ l2 ‖w‖² to its loss, with its own l2 among `ridges` (m,).
    Zeros enter the loss only through the components' sums, so a row that is mostly zeros works on a packed copy.
    """
    rank, width = components.shape
    padded = -(-width // _LANES) * _LANES
    dense, packed = np.zeros((rank, padded), np.float32), np.zeros((rank, padded), np.float32)
    x, y = np.zeros(padded, np.float32), np.ones(padded, np.float32)
    sums = np.full(rank, l1)
    kept = np.zeros(padded, np.uint32)
    for j in range(rank):
        for c in range(width):
            dense[j, c] = components[j, c]
            sums[j] += components[j, c]
    for row in range(len(values)):
        loss = np.float32(0)
        count = 0
        for c in range(width):
            x[c], y[c] = values[row, c], fitted[row, c] + np.float32(_SMOOTHING)
            loss += (x[c] - y[c]) * (x[c] - y[c]) / (x[c] + y[c])
            count += x[c] > 0
        if np.isnan(loss):
            continue
        min_gain = _DIVERGENCE_TOLERANCE * loss + 1e-10 * width
        if 2 * count > width:
            _descend_row(dense, sums, ridges[row], x, y, padded, coefficients[row], min_gain)
            continue
        count = 0
        for c in range(width):
            kept[count], x[count], y[count] = c, values[row, c], y[c]
            count += values[row, c] > 0
        length = -(-count // _LANES) * _LANES
        for c in range(count, length):
            x[c] = 0
        for j in range(rank):
            for c in range(count):
                packed[j, c] = components[j, kept[c]]
        _descend_row(packed, sums, ridges[row], x, y, length, coefficients[row], min_gain)


@subroutine
def _descend_row(
    h: Floats, sums: Floats, l2: float, x: Floats, y: Floats, width: int, w: Floats, min_gain: float
) -> None:
    """Improve w (k,), from y = wH, over the first `width` entries of x, y and the rows of `h` (k, ≥ width).

    The gradient in wⱼ is sⱼ − qⱼ, with sⱼ = `sums[j]` + l2 wⱼ and qⱼ = Σ hⱼx/y. The step is Newton's for 1/qⱼ = 1/sⱼ,
    which is exact for a single term.
    """
    floor = np.float32(_SMOOTHING)
    zero = np.float32(0)
    # A step reaches y in the loop that takes the next coefficient's sums, so that y is read only once for both.
    step, last = zero, 0
    for _ in range(_MAX_SWEEPS):
        gain = 0.0
        for j in range(len(w)):
            q = curvature = zero
            moved, own = h[last], h[j]
            for c in range(width):
                fitted = y[c] = max(y[c] + step * moved[c], floor)
                ratio = own[c] / fitted
                q += ratio * x[c]
                curvature += ratio * ratio * x[c]
            s = sums[j] + l2 * w[j]
            step = np.float32(max(q * (q / s - 1) / (curvature + l2 * (q / s) ** 2), -w[j]) if curvature > 0 else -w[j])
            w[j] += step
            gain += abs(step * (q - s)) / 2
            last = j
        if gain <= min_gain:
            break
