import numpy as np
import pytest
import scipy.optimize

from facetry.core.hals import hals
from facetry.core.nnls import nnls


def reference(components, rows):
    return np.array([scipy.optimize.nnls(components.T, row)[0] for row in rows])


@pytest.mark.parametrize("count", [1, 300])
@pytest.mark.parametrize("offset", [-0.5, 0.0, 30.0])
def test_agrees_with_scipy(count, offset):
    rng = np.random.default_rng(0)
    components = (rng.random((23, 60)) + offset) * np.logspace(-6, 6, 23)[:, None]
    rows = rng.random((count, 60)) + offset
    lengths = np.linalg.norm(components, axis=1)
    found = nnls(components @ components.T, rows @ components.T)
    np.testing.assert_allclose(found * lengths, reference(components / lengths[:, None], rows), atol=1e-4)


def test_agrees_with_scipy_where_few_bounds_bind():
    rng = np.random.default_rng(0)
    components = rng.random((23, 60))
    rows = rng.random((600, 23)) @ components + rng.normal(size=(600, 60))
    found, expected = nnls(components @ components.T, rows @ components.T), reference(components, rows)
    np.testing.assert_allclose(found, expected, atol=1e-7)
    np.testing.assert_array_equal(found == 0, expected == 0)


@pytest.mark.parametrize("columns", [2, 9, 40])
def test_singular_gram_gives_the_best_fit_whatever_the_batch(columns):
    rng = np.random.default_rng(1)
    components = rng.random((30, columns))
    components[3], components[5] = components[4], 0
    rows = np.vstack([rng.random((60, columns)), components])
    gram, products = components @ components.T, rows @ components.T
    found = nnls(gram, products)
    assert found.min() >= 0
    np.testing.assert_allclose(found @ components, reference(components, rows) @ components, atol=1e-6)
    np.testing.assert_allclose(np.vstack([nnls(gram, each[None]) for each in products]), found, atol=5e-3)


def test_each_row_may_have_its_own_gram():
    rng = np.random.default_rng(2)
    components, rows = rng.random((300, 5, 12)), rng.random((300, 12))
    found = nnls(components @ components.mT, np.matvec(components, rows))
    expected = [reference(each, [row])[0] for each, row in zip(components, rows, strict=True)]
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hals_is_coordinate_descent_and_spares_unused_rows(dtype):
    rng = np.random.default_rng(3)
    components = rng.random((7, 20))
    components[2] = 0
    gram, products = components @ components.T, components @ rng.random((20, 300))
    expected = rng.random((7, 300))
    factor = expected.astype(dtype)
    for j in [0, 1, 3, 4, 5, 6] * 3:
        expected[j] = np.maximum(0, expected[j] + (products[j] - gram[j] @ expected) / gram[j, j])
    hals(gram, products, factor, 3)
    np.testing.assert_allclose(factor, expected, atol=1e-5)
