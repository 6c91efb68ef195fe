"""Positions in the plane that keep neighbours together, by UMAP (McInnes, Healy and Melville, 2018).

The similarity of two positions is 1 / (1 + d⁴), as for a large `min_dist`, which leaves room for thumbnails.
"""

import numba
import numpy as np

from facetry.core.curation.search import Neighbours
from facetry.core.types import Floats, Indices
from facetry.kernels import const, kernel

# Large collections get fewer epochs, down to the least, so that no more than this many edges are visited.
_EPOCHS, _LEAST_EPOCHS = 200, 30
_EDGE_VISITS = 50_000_000
_NEIGHBOURS = 15
_NEGATIVES = 5
# Each epoch shrinks the map by this much, so that clusters with no edges between them close ranks.
_GRAVITY = 0.02
_LONGEST_STEP = 4.0
_START_SPREAD = 10
_BISECTIONS = 10


def umap(points: Floats, graph: Neighbours) -> Floats:
    """Positions (n, 2) within the unit square, from the `standardized` points' two principal axes."""
    sample = points[:: 1 + len(points) // 10_000]
    axes = np.linalg.eigh(sample.T @ sample).eigenvectors[:, ::-1][:, :2]
    start = np.pad(points @ axes, ((0, 0), (0, 2 - axes.shape[1])))
    jitter = np.random.default_rng(0).normal(0, 0.01, start.shape)  # Equal points could not push each other apart.
    positions = np.ascontiguousarray(start * _START_SPREAD / (np.abs(start).max() or 1) + jitter, np.float32)
    rows = np.ascontiguousarray(graph.rows[:, :_NEIGHBOURS])
    if rows.size:
        epochs = int(np.clip(_EDGE_VISITS // rows.size, _LEAST_EPOCHS, _EPOCHS))
        _descend(positions, rows, _memberships(graph.distances[:, :_NEIGHBOURS]), epochs)
    positions -= (positions.min(axis=0) + positions.max(axis=0)) / 2
    return np.asarray(0.5 + positions / (2 * np.abs(positions).max() or 1))


def _memberships(distances: Floats) -> Floats:
    """exp(−(d − nearest d) / σ), with the σ for each point at which they add up to log₂ k."""
    excess = distances - distances[:, :1]
    excess /= excess[:, -1:].clip(1e-30)
    exponents = np.zeros((len(excess), 1), np.float32)
    for step in range(_BISECTIONS):
        total = np.exp(-excess * np.exp(exponents)).sum(axis=1, keepdims=True)
        exponents += np.sign(total - np.float32(np.log2(excess.shape[1]))) * 4 / 2**step
    return np.asarray(np.exp(-excess * np.exp(exponents)))


@kernel((numba.float32[:, ::1], const(numba.int64[:, ::1]), const(numba.float32[:, ::1]), numba.int64))
def _descend(positions: Floats, neighbours: Indices, memberships: Floats, epochs: int) -> None:
    """Each edge (n, k) pulls its ends together as often as its membership says, and random points push one away."""
    np.random.seed(0)  # numba's own generator, of this thread
    for epoch in range(epochs):
        rate = 1 - epoch / epochs
        positions *= np.float32(1 - rate * _GRAVITY)
        for head in range(len(positions)):
            for edge in range(neighbours.shape[1]):
                if int((epoch + 1) * memberships[head, edge]) == int(epoch * memberships[head, edge]):
                    continue
                for turn in range(1 + _NEGATIVES):
                    other = np.random.randint(len(positions)) if turn else neighbours[head, edge]
                    square = (positions[head, 0] - positions[other, 0]) ** 2
                    square += (positions[head, 1] - positions[other, 1]) ** 2
                    force = 4 * (1 / (square + 0.001) if turn else -square) / (1 + square**2)
                    for axis in range(2):
                        gradient = force * (positions[head, axis] - positions[other, axis])
                        step = rate * min(max(gradient, -_LONGEST_STEP), _LONGEST_STEP)
                        positions[head, axis] += step
                        if not turn:
                            positions[other, axis] -= step
