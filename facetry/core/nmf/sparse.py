"""Hoyer's (2004) sparseness, σ(f) = (√m − ‖f‖₁/‖f‖₂) / (√m − 1), as a constraint on each row of a factor (k, m).

The rows of one sparseness form a cone, so coordinate descent stays exact: the best row is the projection of the
unconstrained one.
"""

from dataclasses import dataclass, replace

import numba
import numpy as np

from facetry.core.types import Floats, Indices
from facetry.kernels import const, kernel, subroutine

_TIE_BREAK = 1e-8  # A threshold cannot part equal values. A ramp this high, under float32's resolution, orders them.
_MIN_LENGTH = 1e-9  # A row that the loss would rather drop stays this long: it keeps its sparseness, and may come back.


def sparseness(rows: Floats) -> Floats:
    """σ of each non-negative row: 0 if its entries are equal, 1 if at most one is not zero."""
    root = np.sqrt(rows.shape[1])
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    ratios = np.divide(rows.sum(axis=1, dtype=np.float64), lengths, out=np.ones(len(rows)), where=lengths > 0)
    return np.clip((root - ratios) / (root - 1), 0, 1) if root > 1 else np.ones(len(rows))


@dataclass(frozen=True)
class SparsenessConstraint:
    """Every row has σ = `level` or, with `at_least`, σ ≥ `level`."""

    level: float
    at_least: bool = False
    columns: Indices | None = None
    """The only columns that count. The others are zero."""

    def sweep(self, gram: Floats, products: Floats, factor: Floats, sweeps: int) -> None:
        """`hals` under this constraint."""
        if self.columns is not None:
            used = factor.take(self.columns, axis=1)
            replace(self, columns=None).sweep(gram, products.take(self.columns, axis=1), used, sweeps)
            factor[:] = 0
            factor[:, self.columns] = used
            return
        root = np.sqrt(factor.shape[1])
        gram, products = np.ascontiguousarray(gram, np.float64), np.ascontiguousarray(products, factor.dtype)
        _sweep(gram, products, factor, sweeps, root - self.level * (root - 1), self.at_least)

    def project(self, factor: Floats) -> None:
        """Move each row to the nearest one that meets the constraint."""
        self.sweep(np.eye(len(factor)), factor, factor, 1)


@kernel(
    *(
        (const(numba.float64[:, ::1]), const(real[:, ::1]), real[:, ::1], numba.int64, numba.float64, numba.boolean)
        for real in (numba.float32, numba.float64)
    )
)
def _sweep(gram: Floats, products: Floats, factor: Floats, sweeps: int, ratio: float, at_least: bool) -> None:
    """fⱼ ← project((pⱼ − Σᵢ≠ⱼ Gⱼᵢ fᵢ) / Gⱼⱼ), for `gram` (k, k), and `products` and `factor` (k, m)."""
    rank, width = factor.shape
    row = np.zeros(width)
    thresholds = np.zeros(rank)
    for _ in range(sweeps):
        for j in range(rank):
            used = gram[j, j] > 1e-30
            for c in range(width):
                row[c] = products[j, c] / gram[j, j] if used else factor[j, c]
            for other in range(rank):
                if used and other != j and gram[j, other] != 0:
                    coupling = gram[j, other] / gram[j, j]
                    for c in range(width):
                        row[c] -= coupling * factor[other, c]
            thresholds[j] = _project(row, ratio, at_least, thresholds[j])
            for c in range(width):
                factor[j, c] = row[c]


@subroutine
def _project(values: Floats, ratio: float, at_least: bool, threshold: float) -> float:
    """Replace v (m,) by the nearest multiple of (v − τ)₊ whose ‖·‖₁/‖·‖₂ is `ratio`. Takes a guess of τ, and returns τ.

    The ratio falls as τ rises, and while the same entries survive, τ has a closed form. That is the next guess where
    it lies inside the bracket; otherwise the bracket is halved.
    """
    width = len(values)
    size = np.sqrt(np.dot(values, values) / width)
    ramp = _TIE_BREAK * (size if size > 0 else _MIN_LENGTH) / width
    peak = -np.inf
    for c in range(width):
        values[c] -= ramp * c
        peak = max(peak, values[c])
    # From here on values and τ are measured from the peak, which keeps the differences between near ties.
    for c in range(width):
        values[c] -= peak
    squared = min(max(ratio * ratio, 1 + 1e-12), width * (1 - 1e-12))
    low, high = -np.inf, 0.0
    tau = threshold - peak if threshold < peak else -ramp * width / _TIE_BREAK
    if at_least and peak > 0:
        low = tau = -peak
    total = energy = 0.0
    for _ in range(200):
        count, total, energy = 0, 0.0, 0.0
        for c in range(width):
            excess = max(values[c] - tau, 0.0)
            count += excess > 0
            total += excess
            energy += excess * excess
        if abs(total * total - squared * energy) <= 1e-10 * total * total:
            break
        if total * total > squared * energy:
            low = tau
        elif tau == low:
            break
        else:
            high = tau
        if count > squared:
            deviations = max(energy - total * total / count, 0.0)
            tau += total / count - np.sqrt(squared * deviations / (count * (count - squared)))
        if not low < tau < high:
            tau = (low + high) / 2 if low > -np.inf else 2 * high
    length = max((energy + (tau + peak) * total) / np.sqrt(energy), _MIN_LENGTH)
    for c in range(width):
        values[c] = max(values[c] - tau, 0.0) * length / np.sqrt(energy)
    return tau + peak
