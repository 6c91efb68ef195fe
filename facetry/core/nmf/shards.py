"""Some columns F (k, m) of a factor, which one thread updates, with the columns C (r, m) of that factor's side of X."""

from typing import NamedTuple, Protocol

import numba
import numpy as np

from facetry.core.descent import Iterate
from facetry.core.hals import sweep_tile, sweep_weights
from facetry.core.nmf.updates import UpdateRule
from facetry.core.samples import Samples
from facetry.core.simd import add_product, aligned_zeros
from facetry.core.sparse_rows import transposed_product
from facetry.core.tiles import TileMoments, add_moments, tiled, untiled
from facetry.core.types import Floats
from facetry.kernels import const, kernel


class FactorSummary(NamedTuple):
    """All that the other factor needs of this one: its `gram` FFᵀ (k, k) and `projection` FCᵀ (k, r)."""

    gram: Floats
    projection: Floats


class FactorShard(Protocol):
    @property
    def value(self) -> Floats: ...

    @property
    def extrapolated(self) -> Floats: ...

    def update(self, other: FactorSummary | None, momentum: float) -> FactorSummary:
        """Take a step against the `other` factor, if it is given, and sum up the extrapolated columns."""

    def restart(self) -> None: ...


class RuleShard(Iterate):
    """Steps by any rule. C is a matrix, the transpose of some `Samples`, or None for the identity."""

    def __init__(self, factor: Floats, columns: Floats | Samples | None, rule: UpdateRule) -> None:
        super().__init__(np.ascontiguousarray(factor))
        self._columns = columns
        self._rule = rule

    def update(self, other: FactorSummary | None, momentum: float) -> FactorSummary:
        rule = self._rule
        if other:
            self.advance(rule(other.gram, self._products(other.projection), self.extrapolated), momentum, floor=0)
            if rule.sparseness and momentum:
                rule.sparseness.project(self.extrapolated[rule.free])
        weighted = rule.metric(self.extrapolated) if rule.metric else self.extrapolated
        return FactorSummary(weighted @ self.extrapolated.T, self._project(weighted))

    def _products(self, projection: Floats) -> Floats:
        """`projection @ C`: (k, m)."""
        if not isinstance(self._columns, Samples):
            return projection if self._columns is None else projection @ self._columns
        blocks = self._columns.map_products(lambda _, block: transposed_product(block, projection), projection.dtype)
        return np.concatenate(blocks, axis=1)

    def _project(self, factor: Floats) -> Floats:
        """`factor @ Cᵀ`: (k, r)."""
        if not isinstance(self._columns, Samples):
            return factor if self._columns is None else factor @ self._columns.T
        sums = self._columns.sum_products(lambda rows, block: factor[:, rows] @ block, factor.dtype)
        return sums.astype(factor.dtype)


class TiledShard:
    """`RuleShard` for plain HALS and a matrix C. Each tile of columns takes its whole step while it is in cache."""

    def __init__(self, factor: Floats, columns: Floats, sweeps: int) -> None:
        self._rank, self._width = factor.shape
        self._directions = len(columns)
        self._value, self._extrapolated, self._columns = tiled(factor), tiled(factor), tiled(columns)
        self._sweeps = sweeps

    @property
    def value(self) -> Floats:
        return untiled(self._value, self._rank, self._width)

    @property
    def extrapolated(self) -> Floats:
        return untiled(self._extrapolated, self._rank, self._width)

    def update(self, other: FactorSummary | None, momentum: float) -> FactorSummary:
        k, r, dtype = self._rank, self._directions, self._value.dtype
        # With no step to take, the kernel reads only the shapes of these.
        gram, projection = other or (np.eye(k), np.zeros((k, r)))
        moments = TileMoments(k, r, dtype)
        _step_tiles(
            np.ascontiguousarray(gram, np.float64),
            np.ascontiguousarray(projection, np.float64),
            self._columns,
            self._value,
            self._extrapolated,
            self._sweeps if other else 0,
            momentum,
            aligned_zeros(self._value.shape[1:], dtype),
            moments.panels,
            moments.sums,
        )
        return FactorSummary(moments.gram, moments.projection)

    def restart(self) -> None:
        self._extrapolated[:] = self._value


@kernel(
    *(
        (
            *[const(numba.float64[:, ::1])] * 2,
            *(*[real[:, :, ::1]] * 3, numba.int64, real),
            *(real[:, ::1], real[:, :, ::1], real[:, ::1]),
        )
        for real in (numba.float32, numba.float64)
    )
)
def _step_tiles(
    gram: Floats,
    projection: Floats,
    columns: Floats,
    values: Floats,
    extrapolated: Floats,
    sweeps: int,
    momentum: float,
    targets: Floats,
    panels: Floats,
    sums: Floats,
) -> None:
    """Step the `tiled` F against the other factor's `gram` (k, k) and `projection` (k, r).

    `targets` is a tile to work in. `panels` and `sums` are those of `TileMoments`.
    """
    rank, directions = projection.shape
    inverses, coupling, recent = sweep_weights(gram, targets)
    scaled = np.zeros((len(targets), directions), targets.dtype)
    for j in range(rank):
        for i in range(directions):
            scaled[j, i] = projection[j, i] * inverses[j]
    for number in range(len(columns)):
        tile = extrapolated[number]
        if sweeps:
            targets[:] = 0
            add_product(scaled, 0, columns[number, :directions], targets, 0)
            sweep_tile(coupling, recent, targets, tile, sweeps)
            new, old = tile.ravel(), values[number].ravel()
            for i in range(len(new)):
                ahead = new[i] + momentum * (new[i] - old[i])
                old[i], new[i] = new[i], max(ahead, np.float32(0))
        add_moments(tile, columns[number], tile, panels, sums)
