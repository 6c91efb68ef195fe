from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facetry.core.simplex import move_in_hull, simplex_weights


def distance_by_trying_every_face(vertices, point):
    best = np.inf
    for size in range(1, len(vertices) + 1):
        for face in combinations(vertices, size):
            edges = np.reshape(face[1:], (size - 1, len(point))) - face[0]
            weights = np.linalg.lstsq(edges.T, point - face[0])[0]
            if weights.min(initial=0) >= 0 and weights.sum() <= 1:
                best = min(best, np.linalg.norm(face[0] + weights @ edges - point))
    return best


def assert_on_simplex(weights):
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-12)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 6), st.integers(1, 7), st.integers(0, 1000), st.booleans(), st.sampled_from([1e-9, 1, 1e9]))
def test_finds_the_nearest_point_of_the_hull(k, d, seed, on_a_grid, scale):
    rng = np.random.default_rng(seed)
    vertices, points = rng.normal(size=(k, d)), rng.normal(size=(4, d))
    if on_a_grid:  # Ties, repeated vertices and vertices on one line.
        vertices, points = vertices.round(), points.round()
    expected = [distance_by_trying_every_face(vertices, point) for point in points]
    for start in (None, rng.dirichlet(np.ones(k), 4)):
        weights = simplex_weights(scale * vertices @ vertices.T, scale * points @ vertices.T, start)
        assert_on_simplex(weights)
        np.testing.assert_allclose(np.linalg.norm(weights @ vertices - points, axis=1), expected, atol=1e-6)


@pytest.mark.parametrize("d", [3, 40, 300])
def test_many_vertices_meet_the_optimality_conditions_from_float32_products(d):
    rng = np.random.default_rng(0)
    vertices, points = rng.normal(size=(100, d)), 0.5 * rng.normal(size=(200, d))
    gram, products = vertices @ vertices.T, (points @ vertices.T).astype(np.float32)
    weights = simplex_weights(gram, products)
    slopes = weights @ gram - products
    assert_on_simplex(weights)
    assert (np.vecdot(weights, slopes) - slopes.min(axis=1)).max() < 1e-9


def test_a_point_moves_to_the_projection_of_its_target():
    rng = np.random.default_rng(0)
    candidates, target = rng.normal(size=(60, 5)).astype(np.float32), np.full((1, 5), 2.0)
    ridge, mixtures = rng.random(60), np.eye(1, 60)
    for _ in range(10):
        mixtures = move_in_hull(candidates, ridge, mixtures, np.array([[3.0]]), 3 * (target - mixtures @ candidates))
    expected = simplex_weights(candidates @ candidates.T + np.diag(ridge), target @ candidates.T)
    np.testing.assert_allclose(mixtures, expected, atol=1e-5)


def test_a_point_allows_for_the_moves_before_it_and_an_unused_one_stays():
    candidates = np.array([[0], [10]], np.float32)
    hessian, neg_gradient = np.array([[2.0, 1, 0], [1, 2, 0], [0, 0, 0]]), np.array([[8.0], [8], [0]])
    mixtures = move_in_hull(candidates, np.zeros(2), np.array([[1.0, 0]] * 3), hessian, neg_gradient)
    np.testing.assert_allclose(mixtures @ candidates, [[4], [2], [0]])


@pytest.mark.parametrize("scale", [1e-20, 1, 1e24])
def test_a_batch_that_sweeps_begin_gives_what_its_rows_give_alone(scale):
    rng = np.random.default_rng(0)
    vertices, points = rng.normal(size=(9, 20)), rng.normal(size=(400, 20))
    points[:3] *= [[1e6], [1e30], [np.nan]]
    gram, products = scale * vertices @ vertices.T, scale * points @ vertices.T
    alone = np.concatenate([simplex_weights(gram, row[None]) for row in products])
    present = np.arange(400) != 2
    np.testing.assert_allclose(simplex_weights(gram, products)[present], alone[present], atol=1e-9)
