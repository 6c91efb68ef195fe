import numpy as np
import pytest

from facetry.core.archetypes.problem import PointCloud, assign
from facetry.core.archetypes.sweeps import SweepAssigner
from facetry.core.samples import Samples


def cloud_of(points, rng):
    return PointCloud(Samples.of(points.astype(np.float32)), rng.random(len(points)), rng.random(len(points)) / 100)


@pytest.mark.parametrize(("n", "d", "k"), [(5, 3, 2), (1001, 30, 7), (9000, 70, 35)])
def test_sweeps_describe_their_coefficients_and_approach_the_exact_step(n, d, k):
    rng = np.random.default_rng(0)
    points, archetypes, off_subspace = rng.normal(size=(n, d)), rng.normal(size=(k, d)), rng.random(k)
    cloud, coefficients = cloud_of(points, rng), np.zeros((n, k), np.float32)
    exact = assign(cloud, archetypes, off_subspace, coefficients.copy())
    sweeps = SweepAssigner(cloud)
    for tolerance in (1e-2, 1e-4):
        found = sweeps(archetypes, off_subspace, coefficients)
        residuals, weighted = points - coefficients @ archetypes, coefficients.T * cloud.weights
        assert coefficients.min() >= 0
        np.testing.assert_allclose(coefficients.sum(axis=1), 1, atol=1e-5)
        np.testing.assert_allclose(found.errors, np.vecdot(residuals, residuals), rtol=1e-4)
        np.testing.assert_allclose(found.hessian, weighted @ coefficients, atol=1e-3)
        np.testing.assert_allclose(found.neg_gradient, weighted @ residuals, atol=1e-3)
        assert found.loss == pytest.approx(exact.loss, rel=tolerance)


@pytest.mark.parametrize(
    ("d", "noise", "decay"),
    [(2, 1, 1), (20, 1e-4, 1), (20, 0.02, 0.35)],
    ids=["a flat simplex", "a nearly exact fit", "a close fit by a thin simplex"],
)
def test_the_step_is_exact_where_sweeps_would_not_do(d, noise, decay):
    rng = np.random.default_rng(0)
    archetypes = rng.normal(size=(6, d)) * decay ** np.arange(6)[:, None]
    points = rng.dirichlet(np.ones(6), 500) @ archetypes + noise * rng.normal(size=(500, d))
    cloud, start = cloud_of(points, rng), np.zeros((500, 6), np.float32)
    found, exact = (
        SweepAssigner(cloud)(archetypes, np.zeros(6), start.copy()),
        assign(cloud, archetypes, np.zeros(6), start),
    )
    np.testing.assert_allclose(found.errors, exact.errors, rtol=1e-2, atol=1e-12)
