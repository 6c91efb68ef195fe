import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import Ridge

from facetry.core.detection.calibration import Calibration
from facetry.core.detection.gradients.verifier import BIAS, KERNEL_RIDGE, fit_verifier
from facetry.core.detection.regression import balanced_weights, rbf_kernel, squared_distances
from facetry.core.detection.template import RIDGE, fit_jointly, fit_term_by_term


def planted(shape, count=600):
    """Noise, to which the positives add one rank-one pattern."""
    rng = np.random.default_rng(0)
    pattern = np.ones(())
    for length in shape:
        pattern = np.multiply.outer(pattern, rng.standard_normal(length))
    pattern /= np.linalg.norm(pattern)
    positive = np.arange(count) % 3 == 0
    tensors = rng.standard_normal((count, *shape)) + 5 * np.multiply.outer(positive, pattern)
    return tensors.astype(np.float32), positive, pattern


@pytest.mark.parametrize("fit", [fit_jointly, fit_term_by_term])
@pytest.mark.parametrize("estimator", ["ols", "rls", "kls"])
@pytest.mark.parametrize("shape", [(12,), (7, 9), (3, 6, 5), (2, 3, 4, 3)])
def test_a_planted_pattern_is_found_in_tensors_of_any_order(fit, estimator, shape):
    tensors, positive, pattern = planted(shape)
    template = fit(tensors[:300], positive[:300], 1, estimator)
    assert np.vdot(template.dense(), pattern) / np.linalg.norm(template.dense()) > 0.85
    assert np.mean((template(tensors[300:]) > 0) == positive[300:]) > 0.95


def test_at_full_rank_the_template_is_ridge_regression():
    tensors, positive, _ = planted((4, 5))
    ridge = Ridge(RIDGE).fit(tensors.reshape(-1, 20), np.where(positive, 1, -1), balanced_weights(positive))
    template = fit_jointly(tensors, positive, 4)
    np.testing.assert_allclose(template.dense().ravel(), ridge.coef_, atol=3e-3)
    assert template.bias == pytest.approx(ridge.intercept_, abs=3e-3)


def test_published_terms_lower_the_error_and_are_orthogonal_where_there_is_room():
    tensors, positive, _ = planted((3, 8, 7))
    template = fit_term_by_term(tensors, positive, 6, "ols")
    errors = []
    for rank in range(1, 7):
        outputs = type(template)([factor[:rank] for factor in template.factors], 0)(tensors)
        residual = outputs - np.where(positive, 1, -1)
        errors.append(np.cov(residual, aweights=balanced_weights(positive)))
    assert (np.diff(errors) < 0).all()
    for factor in template.factors[1:]:
        unit = factor / np.linalg.norm(factor, axis=1, keepdims=True)
        np.testing.assert_allclose(unit @ unit.T, np.eye(6), atol=1e-3)


@pytest.mark.parametrize("fit", [fit_jointly, fit_term_by_term])
@pytest.mark.parametrize("estimator", ["ols", "rls", "kls"])
def test_blank_tensors_give_a_blank_template(fit, estimator):
    template = fit(np.zeros((6, 3, 4, 4), np.float32), np.arange(6) < 2, 3, estimator)
    np.testing.assert_allclose(template(np.ones((1, 3, 4, 4), np.float32)), 0, atol=1e-5)


def rings():
    points = np.random.default_rng(0).standard_normal((400, 2)).astype(np.float32)
    return points, np.where(np.hypot(*points.T) < 1, 1, -1).astype(np.float32)


def test_the_verifier_is_kernel_ridge_regression_on_what_it_keeps():
    points, targets = rings()
    verifier, margins = fit_verifier(points, targets, None)
    kept = squared_distances(verifier.landmarks, points).argmin(axis=1)
    gram = rbf_kernel(squared_distances(points[kept], points[kept]), verifier.width) + KERNEL_RIDGE * np.eye(len(kept))
    np.testing.assert_allclose(gram @ verifier.weights[:-1, 0], targets[kept] - BIAS, atol=1e-2)
    np.testing.assert_allclose(verifier(points)[:, 0], margins, atol=1e-3)
    assert len(kept) < len(points) / 2
    assert np.mean(np.sign(margins) == targets) > 0.97


def test_held_out_margins_cannot_recall_their_own_targets():
    rng = np.random.default_rng(0)
    points, targets = rng.standard_normal((200, 100), np.float32), rng.choice(np.float32([1, -1]), 200)
    verifier, margins = fit_verifier(points, targets, np.arange(200) % 3)
    assert np.mean(np.sign(verifier(points)[:, 0]) == targets) > 0.95
    assert np.mean(np.sign(margins) == targets) < 0.62


def test_calibration_recovers_the_true_probabilities():
    rng = np.random.default_rng(0)
    margins = rng.uniform(-1, 1, 20_000)
    fitted = Calibration.fit(margins, rng.random(20_000) < expit(4 * margins - 1))
    assert fitted.margin_at(fitted(margins)[0]) == pytest.approx(margins[0])
    assert (fitted.slope, fitted.offset) == pytest.approx((4, -1), abs=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_without_a_ridge_fewer_tensors_than_unknowns_are_fitted_exactly(seed):
    tensors, positive = np.random.default_rng(seed).random((6, 8, 10, 25), np.float32), np.arange(6) < 3
    outputs = fit_jointly(tensors, positive, 12, "ols")(tensors)
    np.testing.assert_allclose(outputs, np.where(positive, 1, -1), atol=0.05)
