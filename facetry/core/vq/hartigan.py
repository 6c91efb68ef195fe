"""Hartigan's method for k-means (Clustering Algorithms, 1975), with split and merge moves.

Rows move by Hartigan's rule: moving x from a cluster of a rows to one of b rows changes the loss by
b/(b+1) ‖x − c_b‖² − a/(a−1) ‖x − c_a‖². It stops only where Lloyd's rule would, and often goes on to a lower loss.
Moves are proposed for all rows at once, by a matrix product, and then made one by one.
"""

from typing import Self, cast

import numba
import numpy as np

from facetry.core.byte_rows import ByteBlock
from facetry.core.descent import StoppingRule
from facetry.core.lengths import energies
from facetry.core.neighbours import Index
from facetry.core.parallel import parallel_map, shares
from facetry.core.samples import Samples, total
from facetry.core.sparse_rows import transposed_product
from facetry.core.types import Floats, Indices, Mask, Report, silent
from facetry.core.vq.codebook import distance_blocks
from facetry.kernels import const, kernel

MAX_ROUNDS = 300  # As in scikit-learn.
_SPLIT_OPTIMISM = 2  # Once the rows around them have moved too, a split gains more and a merger costs less.
_SPLIT_STEPS = 3  # Each step of 2-means turns a split towards its cluster's longest axis.
_ROUNDING = 1e-9  # Rows have about unit variance, so a smaller gain is rounding.


class HartiganClusters:
    """Rows with labels, and their clusters' sizes and means."""

    def __init__(self, samples: Samples, labels: Indices, k: int) -> None:
        self.samples, self.labels = samples, labels
        self.centers, self.counts = means(samples, labels, k)
        self.losses: list[float] = []

    def improve(
        self, tolerance: float, report: Report = silent, unit: float | None = None, rounds: int = MAX_ROUNDS
    ) -> bool:
        """Move rows until a round gains less than this share of the loss. False if the rounds ran out first."""
        for step in range(rounds):
            targets, loss = self._propose()
            movers = np.flatnonzero(targets != self.labels)
            gain = 0.0
            chosen = self.samples.select(movers)
            for part in chosen.blocks():
                rows = movers[part]
                gain += _move(chosen.take(part, np.float64), rows, targets, self.labels, self.centers, self.counts)
            self.losses.append(max(loss - gain, 0.0))
            report(1 - 0.9**step, "clustering", unit and self.losses[-1] * unit**2)
            if gain <= tolerance * loss:
                return True
        return False

    def settle(self, stop: StoppingRule, report: Report, unit: float) -> bool:
        """`improve` under a caller's rule. The `losses` are those of these rounds alone."""
        self.losses = []
        for step in range(stop.max_iterations):
            is_fixed = self.improve(0, rounds=1)
            report(1 - 0.9**step, "clustering", self.losses[-1] * unit**2)
            if is_fixed or stop.is_met(self.losses):
                return True
        return False

    def split_and_merge(self) -> Self | None:
        """Merge some pairs of clusters and split as many others, if that may gain. No move of one row could do so.

        It mends a start that gave one group of rows two centres, and two groups one.
        """
        k = len(self.centers)
        keys = np.arange(len(self.centers), dtype=np.uint64)
        nearest, distances = Index(self.centers, keys).nearest(self.centers, 1, keys)
        partners, gaps = nearest[:, 0], distances[:, 0]
        costs = _ward_weight(self.counts, self.counts[partners]) * gaps**2
        sides, gains = self._splits()
        labels = self.labels.copy()
        used = np.zeros(k, bool)
        splits = list(gains.argsort())
        for freed in costs.argsort():
            while splits and used[splits[-1]]:
                splits.pop()
            if not splits or _SPLIT_OPTIMISM * gains[splits[-1]] <= costs[freed] + _ROUNDING:
                break
            trio = [freed, partners[freed], splits[-1]]
            if len(set(trio)) == 3 and not used[trio].any():
                labels[self.labels == freed] = partners[freed]
                labels[(self.labels == splits[-1]) & sides] = freed
                used[trio] = True
        return type(self)(self.samples, labels, k) if used.any() else None

    def _splits(self) -> tuple[Mask, Floats]:
        """Each row's side (n,) in a split of its cluster, and what each split would gain (k,)."""
        k = len(self.centers)
        offsets = self.samples.take(dtype=self.samples.dtype)
        offsets -= self.centers.astype(offsets.dtype)[self.labels]
        directions = np.zeros(self.centers.shape)
        directions[self.labels] = offsets
        for _ in range(_SPLIT_STEPS):
            sides = np.vecdot(offsets, directions.astype(offsets.dtype)[self.labels]) > 0
            halves, counts = means(Samples.of(offsets), self.labels + k * sides, 2 * k)
            directions = halves[k:] - halves[:k]
        return sides, _ward_weight(counts[:k], counts[k:]) * np.vecdot(directions, directions)

    def _propose(self) -> tuple[Indices, float]:
        """Each row's best cluster if no other row moved, and the present loss."""
        samples = self.samples.approximated()  # Each move is checked on the row itself.
        targets = np.empty_like(self.labels)
        centers = self.centers.astype(samples.dtype)
        squares = np.vecdot(centers, centers)
        weights = (self.counts / (self.counts + 1)).astype(centers.dtype)

        def propose(rows: slice) -> float:
            block = samples.operand(rows, centers.dtype)
            products = transposed_product(block, centers)
            lengths = energies(block).astype(centers.dtype)
            return _choose(products, lengths, squares, weights, self.counts, self.labels[rows], targets[rows])

        return targets, max(sum(parallel_map(propose, distance_blocks(samples, len(centers)))), 0.0)


def means(samples: Samples, labels: Indices, k: int) -> tuple[Floats, Indices]:
    """Each cluster's float64 mean, which is zero if it is empty, and its size."""

    def subtotal(share: slice) -> Floats:
        sums = np.zeros((k, samples.shape[1]))
        for rows in blocks[share]:
            block = (samples.operand if samples.holds_bytes else samples.view)(rows, samples.dtype)
            if isinstance(block, ByteBlock):
                sums += block.sums_by(labels[rows], k)
            else:
                _accumulate(cast(Floats, block), labels[rows], sums)
        return sums

    blocks = samples.product_blocks() if samples.holds_bytes else samples.blocks()
    counts = np.bincount(labels, minlength=k)
    return total(subtotal, shares(len(blocks))) / np.maximum(counts, 1)[:, None], counts


def _ward_weight(first: Indices, second: Indices) -> Floats:
    """Joining clusters of these sizes costs this much times the squared distance of their means."""
    return np.asarray(first * second / np.maximum(first + second, 1))


_REALS = numba.float32, numba.float64
_INDICES = numba.int64[::1]
_SUMS = numba.float64[:, ::1]


@kernel(*((const(real[:, ::1]), const(_INDICES), _SUMS) for real in _REALS))
def _accumulate(block: Floats, labels: Indices, sums: Floats) -> None:
    """Add each row of `block` (m, d) to the row of `sums` (k, d) that its label (m,) names."""
    for row in range(len(block)):
        values, total = block[row], sums[labels[row]]
        for column in range(len(values)):
            total[column] += values[column]


@kernel(
    *((const(real[:, ::1]), *[const(real[::1])] * 3, const(_INDICES), const(_INDICES), _INDICES) for real in _REALS)
)
def _choose(
    products: Floats,
    energies: Floats,
    squares: Floats,
    weights: Floats,
    counts: Indices,
    labels: Indices,
    targets: Indices,
) -> float:
    """Set `targets` (m,) by Hartigan's rule, for rows with `labels` (m,). Gives the rows' loss.

    `products` (k, m) are c·x, `energies` (m,) ‖x‖², `squares` (k,) ‖c‖², and `weights` (k,) b/(b+1) for `counts` b.
    """
    costs = np.empty_like(energies)
    loss = 0.0
    for row in range(len(labels)):
        own = labels[row]
        distance = energies[row] + squares[own] - 2 * products[own, row]
        loss += distance
        costs[row] = distance * counts[own] / (counts[own] - 1) if counts[own] > 1 else -np.inf
        targets[row] = own
    for cluster in range(len(products)):
        along, square, weight = products[cluster], squares[cluster], weights[cluster]
        for row in range(len(labels)):
            cost = weight * (energies[row] + square - along[row] - along[row])
            better = (cost < costs[row]) & (labels[row] != cluster)
            costs[row] = cost if better else costs[row]
            targets[row] = cluster if better else targets[row]
    return loss


@kernel((const(_SUMS), const(_INDICES), const(_INDICES), _INDICES, _SUMS, _INDICES))
def _move(block: Floats, rows: Indices, targets: Indices, labels: Indices, centers: Floats, counts: Indices) -> float:
    """Make each proposed move that still gains, given those made before it. Gives the total gain.

    `block` (m, d) holds the `rows` (m,). `targets` and `labels` are (n,), `centers` (k, d) and `counts` (k,).
    """
    total = 0.0
    for index in range(len(rows)):
        row, values = rows[index], block[index]
        a, b = counts[labels[row]], counts[targets[row]]
        source, target = centers[labels[row]], centers[targets[row]]
        leaving = joining = 0.0
        for column in range(len(values)):
            leaving += (values[column] - source[column]) ** 2
            joining += (values[column] - target[column]) ** 2
        gain = leaving * a / (a - 1) - joining * b / (b + 1) if a > 1 else 0.0
        # The margin keeps rounding from trading equal rows back and forth.
        if gain > 1e-12 * leaving + 1e-24:
            for column in range(len(values)):
                source[column] -= (values[column] - source[column]) / (a - 1)
                target[column] += (values[column] - target[column]) / (b + 1)
            counts[labels[row]], counts[targets[row]] = a - 1, b + 1
            labels[row] = targets[row]
            total += gain
    return total
