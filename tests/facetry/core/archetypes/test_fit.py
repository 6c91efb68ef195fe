import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls
from scipy.spatial import ConvexHull

from facetry.core.archetypes import ArchetypeEncoder, ArchetypeOptions, archetypes, default, memory
from facetry.core.samples import Part, Samples
from facetry.core.types import silent

both_methods = pytest.mark.parametrize("method", ["auto", "paper"])


def fit(matrix, rank, method="auto", robust=False, seed=0, report=silent):
    """A fit that has been checked against everything that any fit promises."""
    found = archetypes(
        Samples.of(matrix), rank, ArchetypeOptions(paper=method == "paper", robust=robust, seed=seed), report
    )
    size = float(np.abs(matrix).max())
    for weights in (found.coefficients, found.details.mixtures):
        assert weights.min() >= 0
        np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-6)
    assert found.components.shape == (rank, matrix.shape[1])
    np.testing.assert_allclose(
        found.components, found.details.mixtures @ matrix[found.details.support], atol=1e-6 * size
    )
    gaps = matrix - found.coefficients.astype(float) @ found.components
    np.testing.assert_allclose(found.residuals, np.linalg.norm(gaps, axis=1), rtol=1e-3, atol=1e-5 * size)
    return found


@pytest.mark.parametrize("rank", [1, 3])
def test_a_weight_counts_as_so_many_copies(rank):
    points = np.random.default_rng(0).normal(size=(300, 3)) * [3, 2, 1]
    copies = np.where(points[:, 2] > 0.5, 20, 1)

    def loss(rows, weights=None):
        found = archetypes(Samples.of(rows), rank, ArchetypeOptions(weights=weights))
        return copies @ ArchetypeEncoder(found.components)(Samples.of(points))[1] ** 2

    assert loss(points, copies) == pytest.approx(loss(points.repeat(copies, axis=0)), rel=0.02)
    assert loss(points, copies) < 0.95 * loss(points)


def planted(n, d, k, noise=0.0, seed=0):
    """Mixtures of k corners, which are among them."""
    rng = np.random.default_rng(seed)
    corners = rng.normal(size=(k, d))
    weights = rng.permutation(np.vstack([np.eye(k), rng.dirichlet(np.full(k, 0.5), n - k)]))
    return weights @ corners + noise * rng.normal(size=(n, d)), corners


def worst_miss(found, corners):
    return np.linalg.norm(found.components[:, None] - corners, axis=2).min(axis=0).max() / np.sqrt(corners.shape[1])


def paper_rss(matrix, mixtures, steps):
    """The alternation as Cutler and Breiman give it, with a penalty for the sums."""

    def project(vertices, point):
        return nnls(np.vstack([vertices.T, np.full(len(vertices), 1e4)]), np.append(point, 1e4))[0]

    corners = mixtures @ matrix
    for _ in range(steps):
        weights = np.array([project(corners, row) for row in matrix])
        for j, column in enumerate(weights.T):
            target = corners[j] + column @ (matrix - weights @ corners) / (column @ column)
            corners[j] = project(matrix, target) @ matrix
    return np.square(matrix - weights @ corners).sum()


@both_methods
@pytest.mark.parametrize(("n", "d", "k"), [(300, 2, 3), (20_000, 10, 6), (60, 3000, 5), (4000, 200, 8), (50, 1, 2)])
def test_recovers_planted_corners(method, n, d, k):
    matrix, corners = planted(n, d, k)
    found = fit(matrix.astype(np.float32), k, method)
    assert worst_miss(found, corners) < 1e-3
    assert found.converged


def test_a_hundred_archetypes():
    matrix, corners = planted(130, 120, 100)
    assert worst_miss(fit(matrix, 100), corners) < 1e-3


@pytest.mark.parametrize("d", [4, 150])
def test_is_as_good_as_the_papers_loop_from_several_starts(d):
    matrix = np.random.default_rng(1).normal(size=(120, d)) / np.arange(1, d + 1)
    reference = min(paper_rss(matrix, np.eye(4, 120, shift), 30) for shift in (0, 10, 20))
    assert fit(matrix, 4).squared_error < 1.002 * reference


def test_a_slowly_decaying_spectrum_loses_nothing_to_the_embedding(monkeypatch):
    matrix = np.random.default_rng(0).normal(size=(2000, 300)) * np.arange(1, 301) ** -0.25
    embedded = fit(matrix, 8).squared_error
    monkeypatch.setattr(default, "axes_for", lambda rank, d: d)
    assert embedded < 1.003 * fit(matrix, 8).squared_error


@pytest.mark.parametrize("d", [5, 200])
def test_rows_beyond_the_embedding_can_still_become_archetypes(monkeypatch, d):
    monkeypatch.setattr(default, "EMBEDDED_VALUES", (0, 500 * default.axes_for(4, d)))
    matrix, corners = planted(10_000, d, 4)
    assert worst_miss(fit(matrix, 4), corners) < 1e-3


@both_methods
def test_the_loss_falls_and_is_reported_in_the_datas_units(method):
    matrix, reports = 255 * planted(200, 20, 5, noise=0.3)[0], []
    found = fit(matrix, 5, method, report=lambda fraction, stage, loss=None: reports.append((fraction, loss)))
    fractions, losses = zip(*reports, strict=True)
    assert np.diff(found.losses).max() <= 1e-6 * found.losses[0]
    assert list(fractions) == sorted(fractions)
    if method == "auto":
        assert found.losses[-1] == pytest.approx(found.squared_error, rel=1e-3)
    assert losses[-2] == pytest.approx(found.losses[-1], rel=0.01)


def test_the_paper_keeps_the_hull_and_few_rows_outside():
    matrix = np.random.default_rng(0).normal(size=(5000, 2))
    found, vertices = fit(matrix, 5, "paper"), ConvexHull(matrix).vertices
    assert found.details.hull_points == len(vertices)
    assert set(found.details.support) <= set(vertices)
    assert 0 < found.details.working_set < found.details.hull_points
    assert fit(matrix, 5).details.working_set < 0.05 * len(matrix)


@both_methods
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (255, 0), (1e25, 0), (1e-25, 0), (1, 1e7)])
@pytest.mark.parametrize(("n", "d"), [(500, 6), (300, 200), (40, 500)])
def test_archetypes_follow_the_datas_unit_and_offset(method, scale, offset, n, d):
    matrix = planted(n, d, 4, noise=0.05)[0]
    plain, moved = fit(matrix, 4, method), fit(matrix * scale + offset, 4, method)
    np.testing.assert_allclose((moved.components - offset) / scale, plain.components, atol=1e-3)
    np.testing.assert_allclose(moved.coefficients, plain.coefficients, atol=1e-3)


@both_methods
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("matrix", "rank"),
    [
        (np.array([[1.0, 2, 0], [3, 6, 0]]), 2),
        (np.array([[1.0, 2, 3]]), 1),
        (np.zeros((20, 3)), 3),
        (np.full((5000, 300), 7, np.float32), 4),
        (np.full((6, 500), 7.0), 6),
        (np.tile(np.eye(3), (2000, 1)), 5),
        (np.eye(12), 12),
        (np.outer(np.arange(30.0), np.ones(200)), 4),
    ],
)
def test_degenerate_data_is_fitted_exactly(method, robust, matrix, rank):
    assert fit(matrix, rank, method, robust).squared_error < 1e-9 * max(np.square(matrix).sum(), 1e-300)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 30), st.sampled_from([1, 2, 5, 150]), st.integers(0, 1000), st.booleans(), st.booleans())
def test_any_small_matrix_gets_a_valid_fit(n, d, seed, paper, robust):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(0, 3, (n, d)) * (rng.random((n, 1)) < 0.7) * 1.0
    fit(matrix, int(rng.integers(1, n + 1)), "paper" if paper else "auto", robust)


def test_one_archetype_is_the_mean():
    matrix = planted(100, 7, 3)[0]
    np.testing.assert_allclose(fit(matrix, 1).components[0], matrix.mean(axis=0))


@both_methods
@pytest.mark.parametrize(("n", "d"), [(1000, 4), (600, 300), (100, 1000)])
@pytest.mark.parametrize("distance", [10, 1e25])
def test_robust_keeps_outlying_rows_out(method, n, d, distance):
    matrix, corners = planted(n, d, 4, noise=0.01)
    outliers = distance * np.random.default_rng(1).normal(size=(2, d))[[0, 0, 1]]
    matrix = np.vstack([outliers, matrix])
    found = fit(matrix, 4, method, robust=True)
    assert fit(matrix, 4, method).details.support.min() < 3
    assert found.details.inliers.min() == 3
    assert worst_miss(found, corners) < 0.1


@pytest.mark.parametrize(("shape", "d"), [("normal", 30), ("uniform", 2), ("uniform", 1)])
@pytest.mark.parametrize("zero_rows", [0, 1800])
def test_robust_keeps_nearly_every_row_of_clean_data(shape, d, zero_rows):
    matrix = getattr(np.random.default_rng(0), shape)(size=(2000, d))
    matrix[:zero_rows] = 0
    assert len(fit(matrix, 4, robust=True).details.inliers) >= 2000 - zero_rows // 25


@pytest.mark.parametrize("d", [20, 200])
@pytest.mark.parametrize("sentinel", [1e4, 1e8])
def test_one_outlying_row_does_not_spoil_the_other_archetypes(d, sentinel):
    matrix, corners = planted(5000, d, 4)
    matrix[17] = sentinel
    found = fit(matrix.astype(np.float32), 5)
    assert worst_miss(found, corners) < 0.01
    assert np.median(np.linalg.norm(found.coefficients @ found.components - matrix, axis=1)) < 0.01


@pytest.mark.parametrize(("d", "rank"), [(2, 7), (400, 6)])
def test_a_seed_gives_one_model_whose_encoder_gives_its_coefficients(d, rank):
    matrix = planted(5000, d, 5, noise=0.2)[0].astype(np.float32)
    first, second = fit(matrix, rank, seed=3), fit(matrix, rank, seed=3)
    np.testing.assert_array_equal(first.components, second.components)
    coefficients, residuals = ArchetypeEncoder(first.components)(Samples.of(matrix[:50]))
    np.testing.assert_allclose(coefficients, first.coefficients[:50], atol=1e-4)
    np.testing.assert_allclose(residuals, first.residuals[:50], atol=1e-4)


def test_bytes_in_parts_are_never_held_as_floats():
    pixels = np.tile((128 + 25 * planted(1000, 1024, 4, noise=0.1)[0]).astype(np.uint8), (10, 1))
    tracemalloc.start()
    archetypes(Samples([Part(pixels, 1 / 255)] * 3), 4, ArchetypeOptions())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 3 * pixels.size
    assert peak < memory(30_000, 1024, 4, paper=False)


@pytest.mark.parametrize("seed", range(3))
def test_many_copies_of_one_row_keep_their_archetype(seed):
    """Such as blank frames. They have no error while an archetype sits on them, and so are in no working set."""
    rng = np.random.default_rng(1)
    matrix = (rng.random((4000, 12)) ** 3 @ rng.random((12, 200)) ** 3 + 0.4 * rng.random((4000, 200))).astype("f")
    matrix[:3500] = matrix[0]
    found = fit(matrix, 8, seed=seed)
    assert np.sum(found.residuals[:3500] ** 2) < 0.02 * found.squared_error
