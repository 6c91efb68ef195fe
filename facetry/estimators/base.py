"""What the transformers share."""

# ruff: noqa: N803  (scikit-learn calls the data X)

import warnings
from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from facetry.core.parallel import single_threaded_blas
from facetry.core.restarts import best_of
from facetry.core.samples import Samples
from facetry.core.solution import Solution, Solver, SolverOptions
from facetry.core.statistics import HUGE, LARGEST_VALUE, NEGATIVE, Moments, statistics
from facetry.core.trials import DependsOn, trial_rows, try_ranks
from facetry.core.types import Array, Floats, silent

Rank = int | Literal["auto"]
Method = Literal["auto", "paper"]
RandomState = int | np.random.RandomState | None


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Fits X (n_samples, n_features) ≈ `transform(X) @ components_` with one of the core's solvers."""

    _solver: ClassVar[Solver[Any]]
    _depends_on: ClassVar[DependsOn]

    def __init__(
        self,
        n_components: Rank = "auto",
        *,
        tol: float | None = None,
        max_iter: int | None = None,
        n_init: int = 1,
        method: Method = "auto",
        random_state: RandomState = None,
    ):
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.method = method
        self.random_state = random_state

    @abstractmethod
    def _encode(self, samples: Samples, components: Floats) -> tuple[Array, Floats]:
        """The rows' coefficients and residuals."""

    @abstractmethod
    def _options(self, common: dict[str, Any], shape: tuple[int, int]) -> SolverOptions:
        """With the `common` fields, for an X of this shape."""

    def _check_signs(self, samples: Samples, reset: bool) -> None:
        """Called if X has values below zero."""

    def _keep(self, solution: Solution[Any]) -> None:
        """Set the fitted attributes that only this estimator has."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the components of X. `y` is ignored."""
        self.fit_transform(X)
        return self

    @single_threaded_blas
    def fit_transform(self, X: ArrayLike, y: object = None) -> Floats:
        """Learn the components of X, and return its coefficients (n_samples, n_components)."""
        check_choice("method", self.method, get_args(Method))
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        check_number("n_init", self.n_init, Integral, 1)
        if self.tol is not None:
            check_number("tol", self.tol, Real, 0)
        if self.max_iter is not None:
            check_number("max_iter", self.max_iter, Integral, 1)
        samples, moments = self._checked(X, reset=True)
        stopping = {"tolerance": self.tol, "max_iterations": self.max_iter}
        options = self._options({"seed": int(seed), "paper": self.method == "paper", **stopping}, samples.shape)
        rank = self._rank(samples, options)
        solution, agreement = best_of(self.n_init, type(self)._solver, samples, rank, options, silent, moments)
        if not solution.converged:
            warnings.warn(f"{type(self).__name__} reached its limit of iterations.", ConvergenceWarning, stacklevel=2)
        self.components_ = solution.components
        self.n_components_ = self._n_features_out = len(solution.components)
        self.reconstruction_err_ = solution.squared_error**0.5
        self.n_iter_ = max(len(solution.losses), 1)
        self.stability_ = agreement and agreement.stability
        self._keep(solution)
        return solution.coefficients.astype(samples.dtype, copy=False)

    def transform(self, X: ArrayLike) -> Floats:
        """The best coefficients (n_samples, n_components) for X."""
        return self._encoded(X)[0]

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The rows (n_samples, n_features) that these coefficients stand for."""
        check_is_fitted(self)
        return np.asarray(check_array(X) @ self.components_)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Minus the mean squared distance of a row from its reconstruction, so that higher is better."""
        return -float(np.mean(self._encoded(X)[1] ** 2))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @single_threaded_blas
    def _encoded(self, X: ArrayLike) -> tuple[Floats, Floats]:
        check_is_fitted(self)
        samples, _ = self._checked(X, reset=False)
        coefficients, residuals = self._encode(samples, self.components_.astype(samples.dtype))
        return coefficients.astype(samples.dtype, copy=False), residuals

    def _checked(self, X: ArrayLike, reset: bool) -> tuple[Samples, Moments]:
        finite = not get_tags(self).input_tags.allow_nan  # Where NaN is allowed, `statistics` finds the infinities.
        dtypes = [np.float64, np.float32]
        matrix = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=dtypes, ensure_all_finite=finite)
        if issparse(matrix) and not matrix.has_canonical_format:
            matrix = matrix.tocoo().tocsr()
        samples = Samples.of(matrix)
        found = statistics(samples)
        flaws = np.bitwise_or.reduce(found.flaws)
        if flaws & HUGE:
            raise ValueError(f"X has infinity, or values beyond ±{LARGEST_VALUE:g}. Give such values in larger units.")
        if flaws & NEGATIVE:
            self._check_signs(samples, reset)
        return samples, found.moments

    def _rank(self, samples: Samples, options: SolverOptions) -> int:
        n, d = samples.shape

        def max_rank(rows: int) -> int:
            return rows if self._depends_on in ("distances", "clusters") else min(rows, d)

        if self.n_components == "auto":
            rows = trial_rows(samples, options.seed)
            return try_ranks(rows, type(self)._solver, options, max_rank, self._depends_on)[0]
        if not isinstance(self.n_components, Integral) or not 1 <= int(self.n_components) <= max_rank(n):
            raise ValueError(
                f"n_components={self.n_components!r} must be 'auto' or a whole number from 1 to {max_rank(n)}, "
                f"for n_samples={n} and n_features={d}."
            )
        return int(self.n_components)


def check_number(name: str, value: Any, kind: type, least: float, most: float = LARGEST_VALUE) -> None:
    if not (isinstance(value, kind) and least <= float(value) <= most):  # type: ignore[arg-type]
        raise ValueError(f"{name}={value!r} must be a {'whole ' * (kind is Integral)}number from {least} to {most:g}.")


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name}={value!r} must be one of {', '.join(map(repr, choices))}.")
