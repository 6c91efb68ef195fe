import numpy as np
import pytest

from facetry.core.archetypes import ArchetypeEncoder, ArchetypeOptions, archetypes
from facetry.core.archetypes.problem import PointCloud, assign
from facetry.core.byte_rows import ByteBlock
from facetry.core.nmf import NmfEncoder
from facetry.core.samples import Part, Samples
from facetry.core.statistics import statistics
from facetry.core.vq import Codebook


def relative(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(("n", "d", "r"), [(1, 1, 1), (33, 255, 3), (257, 1025, 33), (600, 2051, 70)])
def test_products_agree_with_float64(n, d, r, exact):
    rng = np.random.default_rng(n)
    stored, rows = rng.integers(0, 256, (n + 5, d), np.uint8), rng.permutation(n + 5)[:n]
    center = rng.uniform(-20, 280, d)
    block, dense = ByteBlock(stored, rows, center, 0.3, exact), (stored[rows] - center) * 0.3
    right = rng.normal(size=(d, r)) * 10.0 ** rng.integers(-12, 12, r)
    left = rng.normal(size=(r, n))
    assert np.all(
        np.linalg.norm(block @ right - dense @ right, axis=0)
        <= (1e-6 if exact else 1e-4) * np.linalg.norm(dense @ right, axis=0)
    )
    assert relative(left @ block, left @ dense) < 1e-4
    assert relative(block.energies(), np.vecdot(dense, dense)) < 1e-6
    assert relative(block[np.arange(n)], dense) < 1e-6
    labels, points = rng.integers(0, r, n), 30 * rng.normal(size=(r, d))
    assert relative(block.distances(points, labels), np.sum((dense - points[labels]) ** 2, axis=1)) < 1e-6
    assert relative(block.sums_by(labels, r), np.eye(r)[labels].T @ dense) < 1e-12


@pytest.mark.parametrize(("level", "center"), [(255, 0), (0, 255)])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_sums_do_not_overflow(level, center, sign):
    block = ByteBlock(np.full((1000, 1000), level, np.uint8), np.arange(1000), np.full(1000, center, float), 1, False)
    ones = np.full((1000, 2), sign, np.float32) * [1, 0]
    assert np.allclose(block @ ones, [1000 * sign * (level - center), 0], rtol=1e-6)
    assert np.allclose((ones.T @ block).T, [1000 * sign * (level - center), 0], rtol=1e-6)


@pytest.fixture(scope="module")
def twins():
    """The same rows as bytes, in two parts, and as floats. The first few are the corners that the others mix."""
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 256, (5, 300))
    mixed = rng.dirichlet(np.full(5, 0.3), 395) @ corners + rng.normal(size=(395, 300)) * rng.choice([0, 20], (395, 1))
    stored = np.vstack([corners, mixed]).round().clip(0, 255).astype(np.uint8)
    as_bytes = Samples([Part(stored[:150], 1 / 255), Part(stored[150:], 1 / 255)])
    return as_bytes, Samples.of(as_bytes.take())


def test_statistics_do_not_depend_on_how_rows_are_stored(twins):
    found, expected = map(statistics, twins)
    assert np.array_equal(found.fingerprints, expected.fingerprints)
    assert not found.flaws.any()
    assert np.allclose(found.moments.mean, expected.moments.mean, rtol=1e-6)
    assert (found.energy, found.variance) == pytest.approx((expected.energy, expected.variance), rel=1e-6)
    assert statistics(Samples([Part(np.full((200, 200), 77, np.uint8), 1 / 255)])).variance == 0


def test_encoders_do_not_either(twins):
    corners = twins[1].take(slice(5))
    encoders = ArchetypeEncoder(corners), Codebook(corners).nearest
    for encode in (*encoders, lambda rows: list(vars(NmfEncoder(corners)(rows)).values())[:2]):
        (coefficients, residuals), expected = map(encode, twins)
        assert np.allclose(coefficients, expected[0], atol=1e-5)
        assert np.allclose(residuals, expected[1], rtol=1e-3, atol=1e-4)


def test_nor_do_archetypes(twins):
    corners = twins[1].take(slice(5)).astype(float)
    found, expected = (
        assign(PointCloud.of(rows), corners, np.zeros(5), np.zeros((400, 5), np.float32)) for rows in twins
    )
    assert np.allclose(found.errors, expected.errors, rtol=1e-3, atol=1e-7)
    assert relative(found.hessian, expected.hessian) < 1e-5
    assert relative(found.neg_gradient, expected.neg_gradient) < 1e-2
    errors = [archetypes(rows, 5, ArchetypeOptions()).squared_error for rows in twins]
    assert errors[0] == pytest.approx(errors[1], rel=1e-3)
