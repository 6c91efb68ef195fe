"""Least squares over the simplex: the nearest point of a convex hull, as weights on its vertices.

For vertices Z (k, d) and a point x, minimise ‖x − aZ‖² over a ≥ 0 with Σa = 1. Only the Gram matrix ZZᵀ and the
products xZᵀ enter. The method is a primal active set, as in Wolfe's "Finding the nearest point in a polytope" (1976).
"""

import numpy as np
from numba import float32, float64

from facetry.core.simplex_sweeps import SimplexSweeps
from facetry.core.types import Floats
from facetry.kernels import const, kernel, subroutine

_ROUNDING = 1e-13  # Relative to the Gram entries that they come from, smaller slopes and pivots are float64 rounding.
_STEPS_PER_VERTEX = 8  # A vertex enters about once. The cap only ends a cycle that rounding might start.
_MIN_SWEPT_ROWS = 200  # Sweeps guess most rows' support, which repays their set-up from about this many.
_MAX_ENTERING = 8  # Candidates that may join a moving point at once. More cost a larger Gram matrix and save no steps.


def simplex_weights(gram: Floats, products: Floats, start: Floats | None = None) -> Floats:
    """The float64 weights (n, k) for `gram` (k, k) and `products` (n, k). The gram may be singular.

    A row of `start` is either weights near the answer, which saves most of the work, or all zeros.
    """
    weights = np.zeros(products.shape) if start is None else np.array(start, np.float64, order="C")
    gram, products = np.ascontiguousarray(gram, np.float64), np.ascontiguousarray(products, np.float64)
    if len(weights) >= _MIN_SWEPT_ROWS + len(gram) and (sweeps := SimplexSweeps.of(gram)):
        sweeps.improve(products, weights)
    _solve_rows(gram, products, weights)
    return weights


@subroutine
def _solve(gram: Floats, products: Floats, weights: Floats) -> None:
    """Improve each row of `weights` (n, k) until it is optimal, for `gram` (k, k) and `products` (n, k).

    The first vertex of the support is the origin, and takes the weight that the others leave. Their weights are then
    an unconstrained fit along the edges from it, whose normal equations are kept as L D Lᵀ, a row for each edge.
    """
    k = len(gram)
    support = np.empty(k + 1, np.uint64)
    lower = np.empty((k, k))
    inverse_pivots, forward, scaled = np.empty(k), np.empty(k), np.empty(k)
    current, goal, slopes = np.empty(k + 1), np.empty(k), np.empty(k)

    for row in range(len(products)):
        size = heaviest = 0
        for vertex in range(k):
            support[size], current[size] = vertex, weights[row, vertex]
            size += weights[row, vertex] > 0
        if size == 0:
            nearest = 0
            for vertex in range(k):
                slopes[vertex] = gram[vertex, vertex] - 2 * products[row, vertex]
                nearest = vertex if slopes[vertex] < slopes[nearest] else nearest
            support[0], current[0], size = nearest, 1.0, 1
        for i in range(size):
            heaviest = i if current[i] > current[heaviest] else heaviest
        support[0], support[heaviest] = support[heaviest], support[0]
        current[0], current[heaviest] = current[heaviest], current[0]

        factored = 1
        for _ in range(_STEPS_PER_VERTEX * k):
            origin = support[0]
            for i in range(factored, size):
                vertex = support[i]
                shift = gram[origin, origin] - gram[vertex, origin]
                pivot = gram[vertex, vertex] - gram[vertex, origin] + shift
                right = products[row, vertex] - products[row, origin] + shift
                for j in range(1, i):
                    scaled[j] = gram[vertex, support[j]] - gram[origin, support[j]] + shift
                for j in range(1, i):
                    entry = scaled[j]
                    ratio = lower[j, i] = entry * inverse_pivots[j]
                    pivot -= ratio * entry
                    right -= ratio * forward[j]
                    for later in range(j + 1, i):
                        scaled[later] -= entry * lower[j, later]
                inverse_pivots[i], forward[i] = 1 / pivot, right
                if pivot <= _ROUNDING * (gram[vertex, vertex] + gram[origin, origin]):
                    break
                factored += 1

            independent = factored == size
            if independent:
                goal[0] = 1.0
            else:
                # The loss is linear in an exchange of the dependent edge against those before it. `goal` holds it.
                for i in range(size):
                    goal[i] = 0.0
                goal[factored] = 1.0 if forward[factored] > 0 else -1.0
                goal[0] = -goal[factored]
            lowest = 0.0
            for i in range(factored - 1, 0, -1):
                value = forward[i] * inverse_pivots[i] if independent else 0.0
                for j in range(i + 1, factored if independent else factored + 1):
                    value -= lower[i, j] * goal[j]
                goal[i] = value
                goal[0] -= value
                lowest = min(lowest, value)

            if min(lowest, goal[0]) < 0 or not independent:
                # Go as far as the simplex allows, and drop the vertex that blocks the step.
                step, leaving = np.inf, 0
                for i in range(size):
                    goal[i] -= current[i] * independent
                    if goal[i] < 0 and current[i] <= -step * goal[i]:
                        step, leaving = -current[i] / goal[i], i
                size -= 1
                for i in range(size):
                    kept = i + (i >= leaving)
                    support[i], current[i] = support[kept], max(current[kept] + step * goal[kept], 0.0)
                if step == 0 and leaving == size and independent:
                    break
                factored = min(factored, max(leaving, 1))
                continue

            for vertex in range(k):
                slopes[vertex] = -products[row, vertex]
            for i in range(size):
                member, weight = support[i], goal[i]
                current[i] = weight
                for vertex in range(k):
                    slopes[vertex] += weight * gram[member, vertex]
            level = steepest = slopes[origin]
            for i in range(size):
                slopes[support[i]] = np.inf
            entering = 0
            for vertex in range(k):
                if slopes[vertex] < steepest:
                    steepest, entering = slopes[vertex], vertex
            magnitude = gram[origin, origin] + gram[entering, entering] + abs(products[row, entering])
            if level - steepest <= _ROUNDING * magnitude:
                break
            support[size], current[size] = entering, 0.0
            size += 1

        for vertex in range(k):
            weights[row, vertex] = 0.0
        for i in range(size):
            weights[row, support[i]] = current[i]


@kernel((const(float64[:, ::1]), const(float64[:, ::1]), float64[:, ::1]))
def _solve_rows(gram: Floats, products: Floats, weights: Floats) -> None:
    """`_solve`, for callers in Python."""
    _solve(gram, products, weights)


def move_in_hull(candidates: Floats, ridge: Floats, mixtures: Floats, hessian: Floats, neg_gradient: Floats) -> Floats:
    """Move k coupled points, one at a time, within the hull of `candidates` (m, d), and return their new mixtures.

    Point j is `mixtures[j] @ candidates`. The moves Δ (k, d) lower

        ⟨Δ, hessian @ Δ⟩ − 2⟨Δ, neg_gradient⟩ + Σⱼ hessian[j, j] · (mixtures[j]² @ ridge).

    Each point chooses among its present vertices and the few candidates that lie furthest along its `neg_gradient`.
    """
    moved = mixtures.copy()
    _move_in_hull(candidates, ridge, neg_gradient.astype(np.float32) @ candidates.T, hessian, neg_gradient, moved)
    return moved


_SINGLE = const(float32[:, ::1])
_DOUBLE = const(float64[:, ::1])


@kernel((_SINGLE, const(float64[::1]), _SINGLE, _DOUBLE, _DOUBLE, float64[:, ::1]))
def _move_in_hull(
    candidates: Floats, ridge: Floats, extents: Floats, hessian: Floats, neg_gradient: Floats, mixtures: Floats
) -> None:
    """`move_in_hull` in place, for `candidates` (m, d), `ridge` (m,), `hessian` (k, k) and `neg_gradient` (k, d).

    `mixtures` are (k, m), and `extents` (k, m) say how far each candidate lies along each negative gradient.
    """
    k, m = mixtures.shape
    d = candidates.shape[1]
    vertices = np.empty(m + _MAX_ENTERING, np.int64)
    best = np.empty(_MAX_ENTERING, np.float32)
    point, target, moves = np.empty(d), np.empty(d), np.zeros((k, d))

    for j in range(k):
        if hessian[j, j] <= 0:
            continue
        # The entering vertices come first, kept sorted by insertion, and the present ones follow them.
        size = _MAX_ENTERING
        entering = 0
        best[:] = -np.inf
        for candidate in range(m):
            if mixtures[j, candidate] > 0:
                vertices[size] = candidate
                size += 1
            elif extents[j, candidate] > best[0]:
                place = 0
                while place + 1 < _MAX_ENTERING and extents[j, candidate] > best[place + 1]:
                    best[place], vertices[place] = best[place + 1], vertices[place + 1]
                    place += 1
                best[place], vertices[place] = extents[j, candidate], candidate
                entering += 1
        chosen = vertices[max(_MAX_ENTERING - entering, 0) : size]
        size = len(chosen)

        weights, products, gram = np.empty((1, size)), np.empty((1, size)), np.empty((size, size))
        for axis in range(d):
            point[axis], target[axis] = 0.0, neg_gradient[j, axis]
        for a in range(size):
            weight = weights[0, a] = mixtures[j, chosen[a]]
            _add(point, weight, candidates[chosen[a]])
        for other in range(j):
            _add(target, -hessian[j, other], moves[other])

        # Measured from the point itself, the vertices lose no precision to an offset that they share.
        edges = np.empty((size, d))
        for a in range(size):
            vertex, edge = candidates[chosen[a]], edges[a]
            for axis in range(d):
                edge[axis] = vertex[axis] - point[axis]
            products[0, a] = _dot(edge, target) / hessian[j, j]
            for b in range(a + 1):
                gram[a, b] = gram[b, a] = _dot(edge, edges[b])
            gram[a, a] += ridge[chosen[a]]
        _solve(gram, products, weights)
        for a in range(size):
            mixtures[j, chosen[a]] = weights[0, a]
            _add(moves[j], weights[0, a], edges[a])


@subroutine
def _add(total: Floats, factor: float, vector: Floats) -> None:
    """total (d,) += factor · vector (d,)."""
    if factor != 0:
        for axis in range(len(total)):
            total[axis] += factor * vector[axis]


@subroutine
def _dot(left: Floats, right: Floats) -> float:
    """left (d,) · right (d,), in float64."""
    total = 0.0
    for axis in range(len(left)):
        total += left[axis] * right[axis]
    return total
