import numpy as np
import pytest

from facetry.core.nmf import NmfOptions, nmf
from facetry.core.nmf.coreset import Coreset
from facetry.core.samples import Samples
from facetry.core.sketch import sketch


def planted(rng, rare_rows, rare_columns, strength):
    """Four common components, and one that has only these rows and columns."""
    w, h = rng.random((6000, 5)) ** 3, rng.random((5, 900)) ** 3
    w[:, 0], h[0] = strength * (rng.permutation(6000) < rare_rows), rng.permutation(900) < rare_columns
    return w, h


def test_a_sample_has_the_energy_of_the_whole_and_gives_its_factors_back():
    rng = np.random.default_rng(0)
    w, h = planted(rng, 3, 3, 30)
    coreset = Coreset(sketch(Samples.of(w @ h), 12, dtype=np.float64), 5, rng)
    assert len(coreset.sketch.scores) < 1000
    assert coreset.energy == pytest.approx(np.sum((w @ h) ** 2), rel=0.2)
    for found, expected in zip(coreset.extend(coreset.sample((w.T, h))), (w.T, h), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(("rows", "columns", "strength"), [(1, 200, 4), (4, 200, 1), (3000, 2, 1), (5, 5, 10)])
@pytest.mark.parametrize("seed", range(3))
def test_a_component_that_few_rows_or_columns_have_is_found(rows, columns, strength, seed):
    rng = np.random.default_rng(seed)
    w, h = planted(rng, rows, columns, strength)
    noise = 0.05 * rng.random((6000, 900))
    found = nmf(Samples.of((w @ h + noise).astype(np.float32)), 5, NmfOptions(seed=seed))
    assert (found.components @ h[0]).max() > 0.9 * np.linalg.norm(h[0])


@pytest.mark.parametrize("seed", range(3))
def test_a_component_that_is_fainter_than_the_noise_is_found(seed):
    rng = np.random.default_rng(seed)
    h = np.kron(np.eye(3), np.ones(100))
    rows = (rng.random((40_000, 3)) * [9, 9, 1.5]) @ h + rng.normal(size=(40_000, 300))
    found = nmf(Samples.of(rows.clip(0).astype(np.float32)), 3, NmfOptions(seed=seed))
    assert (found.components @ h[2]).max() > 0.9 * np.linalg.norm(h[2])
