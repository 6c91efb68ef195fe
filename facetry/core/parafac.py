"""PARAFAC, also called the CP decomposition, by alternating least squares (ALS).

Each mode is compressed to its leading singular vectors, as in a Tucker decomposition. ALS runs on that core, with
extrapolation, and sweeps over all of X end the fit. A sweep updates every mode once.

With coefficients W (n, k), the modes beside the samples need X only as WᵀX (k, d), which is called `wtx` here.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from scipy.linalg import lapack

from facetry.core.descent import Iterate, MomentumSchedule, StoppingRule, extrapolated_steps
from facetry.core.gaps import Fill, encode_gaps, fit_with_gaps
from facetry.core.hals import hals
from facetry.core.nnls import nnls
from facetry.core.samples import Samples
from facetry.core.sketch import sketch, subset
from facetry.core.solution import Solution, SolverOptions
from facetry.core.span import Span
from facetry.core.statistics import Moments, statistics
from facetry.core.types import Floats, Report, silent, within

_CORE_ROWS = 4096  # The core is learnt from this many rows, which are enough for the few values of the factors.
_OVERSAMPLING = 24  # It keeps this many more sample directions than the rank, and at least as many of each other mode.
_ROUNDS = 3  # Rounds over the other modes for each update of the coefficients, which costs more than all of them.
_HALS_SWEEPS = 6  # These reuse one set of products, and more would gain less than new products do.
_SCHEDULE = MomentumSchedule(initial=0.5, growth=1.1, decay=0.6)  # Quick to recover, as restarts are frequent.
_ON_CORE = StoppingRule(window=8, tolerance=2e-3, max_iterations=500)  # A long window spans those restarts.
_ROUGH = replace(_ON_CORE, tolerance=3e-2)  # Enough to compare ranks.
_FULL_GAIN = 2e-3  # A sweep over all of X must gain this share of the loss to be followed by another.
_PAPER_GAIN = 1e-5  # Plain ALS gains little by a sweep even far from a minimum.
_MAX_SWEEPS = 500  # Bounds the passes over X.
_ROUNDING = 1e-14  # A share of ‖X‖² that rounding hides.
_RIDGE = 1e-11  # Keeps a Gram matrix invertible when two components coincide.
# Left alone, components may degenerate: they grow huge and cancel each other. Their squared lengths are penalised by
# this much times the relative squared error, which costs photos no accuracy and leaves an exact fit exact.
_PENALTY = 0.002


@dataclass(frozen=True, kw_only=True)
class ParafacOptions(SolverOptions):
    shape: Sequence[int]
    """The lengths of the modes to which a row unflattens."""
    nonnegative: bool = False
    random_start: bool = False
    """Start from random factors, as a non-negative fit always does, and not from the principal components."""

    @property
    def signed(self) -> bool:
        return not self.nonnegative

    def restarted(self, seed: int) -> Self:
        return replace(self, seed=seed, random_start=True)


class ParafacEncoder:
    """The coefficients (n, k) and residuals (n,) of rows, by least squares on their cells that are not NaN."""

    def __init__(self, components: Floats, nonnegative: bool) -> None:
        self._components = components
        self._span = Span(components, nonnegative)
        self._solve = nnls if nonnegative else _least_squares

    def __call__(self, samples: Samples) -> tuple[Floats, Floats]:
        coefficients, residuals = self._span(samples)
        encode_gaps(samples, self._components, self._solve, coefficients, residuals)
        return coefficients, residuals


def parafac(
    samples: Samples, rank: int, options: ParafacOptions, report: Report = silent, moments: Moments | None = None
) -> Solution[list[Floats]]:
    """Minimise ‖X − W khatri_rao(factors)‖² over W (n, k) and one factor (k, length) for each mode of a row.

    That is X[i, y, x, …] ≈ Σⱼ W[i, j] · factors[0][j, y] · factors[1][j, x] ···. The solution's `details` are the
    factors, whose rows have unit length. `paper` is plain ALS on the whole tensor, from a random start.

    Sources: Harshman (1970), and Ang, Cohen, Gillis and Hien (2020) for the extrapolation.
    """
    moments = moments or statistics(samples).moments
    if moments.incomplete:
        return _with_gaps(samples, rank, options, report, moments)
    magnitude = moments.magnitude
    unit = magnitude or 1.0
    scaled = samples.standardized(scale=1 / unit)
    energy = math.prod(samples.shape) * (magnitude > 0)
    rng = np.random.default_rng(options.seed)
    factors = [_normalized(rng.random((rank, length))) for length in options.shape]
    losses: list[float] = []
    converged = True
    stop = options.stopping
    if options.start:
        factors = options.start.details
    elif not options.paper:
        core = _CoreAls(subset(scaled, _CORE_ROWS, rng), factors, options, rng)
        losses, converged = core.run(_ROUGH if options.rough else _ON_CORE, within(report, 0, 0.8))
        losses = [loss * energy / (core.energy or 1) for loss in losses]
        factors = core.factors

    def report_sweep(fraction: float, stage: str, loss: float | None = None) -> None:
        report(0.8 + 0.2 * fraction, stage, loss and loss * unit**2)

    if stop:
        full = _FullAls(scaled, factors, energy, options)
        losses, converged = full.run(stop, report_sweep)
        factors = full.factors
    elif not options.rough:
        factors, polished, settled = _polish(scaled, factors, energy, options, report_sweep)
        losses += polished
        converged &= settled
    # A factor and the coefficients can trade signs, so let each factor's sum be positive.
    factors = [factor * np.where(factor.sum(axis=1, keepdims=True) < 0, -1, 1) for factor in factors]
    coefficients, residuals = Span(khatri_rao(factors), options.nonnegative)(samples)
    order = np.argsort(-np.einsum("ij,ij->j", coefficients, coefficients, dtype=np.float64), kind="stable")
    factors = [factor[order] for factor in factors]
    losses = [loss * unit**2 for loss in losses]
    return Solution(khatri_rao(factors), coefficients.take(order, 1), residuals, losses, converged, factors)


def _with_gaps(
    samples: Samples, rank: int, options: ParafacOptions, report: Report, moments: Moments
) -> Solution[list[Floats]]:
    def fill_from(solution: Solution[list[Floats]]) -> Fill:
        return Fill(ParafacEncoder(solution.components, options.nonnegative)(samples)[0], solution.components)

    found, _ = fit_with_gaps(parafac, fill_from, samples, rank, options, report, moments)
    coefficients, residuals = ParafacEncoder(found.components, options.nonnegative)(samples)
    return replace(found, coefficients=coefficients, residuals=residuals)


def _polish(
    samples: Samples, factors: list[Floats], energy: float, options: ParafacOptions, report: Report
) -> tuple[list[Floats], list[float], bool]:
    """Sweep over all of X while that gains enough. Also gives each sweep's loss, and whether they converged."""
    losses: list[float] = []
    for sweep in range(_MAX_SWEEPS):
        factors, before, after = _full_sweep(samples, factors, options.nonnegative)
        losses.append(max(energy - after, 0))
        report(1 - 0.9**sweep, "polishing", losses[-1])
        if after - before <= (_PAPER_GAIN if options.paper else _FULL_GAIN) * losses[-1] + _ROUNDING * energy:
            return factors, losses, True
    return factors, losses, False


def khatri_rao(factors: Sequence[Floats]) -> Floats:
    """The outer product of each component's rows of the `factors` (k, length), flattened: (k, product of lengths)."""
    return reduce(lambda left, right: (left[:, :, None] * right[:, None, :]).reshape(len(left), -1), factors)


class _Als(ABC):
    """The `Alternation` of the factors beside the samples, for a tensor of this `energy`."""

    _stage: str
    _is_exact: bool
    """Whether the loss is that of X, and so worth reporting."""

    def __init__(self, factors: list[Floats], energy: float, options: ParafacOptions) -> None:
        self.energy = energy
        self._nonnegative = options.nonnegative
        self._schedule = replace(_SCHEDULE, initial=0.0) if options.paper else _SCHEDULE
        self._iterates = [Iterate(factor) for factor in factors]
        self._losses: list[float] = []

    @abstractmethod
    def _sweep(self, previous_loss: float) -> tuple[list[Floats], float]:
        """New factors and their loss."""

    @property
    def factors(self) -> list[Floats]:
        return [iterate.value for iterate in self._iterates]

    def run(self, stop: StoppingRule, report: Report) -> tuple[list[float], bool]:
        """The loss after each sweep, and whether it converged."""
        for _ in extrapolated_steps(self, self._schedule, stop.max_iterations):
            report(1 - 0.97 ** len(self._losses), self._stage, self._losses[-1] if self._is_exact else None)
            if stop.is_met(self._losses, rounding=_ROUNDING * self.energy):
                return self._losses, True
        return self._losses, False

    def step(self, momentum: float) -> float:
        """A sweep, which is discarded if extrapolation made it lose."""
        previous = self._losses[-1] if self._losses else 0.0
        factors, loss = self._sweep(previous)
        discarded = self._iterates[0].is_extrapolated and loss > previous
        self._losses.append(previous if discarded else loss)
        if not discarded:
            for iterate, factor in zip(self._iterates, factors, strict=True):
                iterate.advance(factor, momentum, floor=0 if self._nonnegative else None)
        return loss

    def restart(self) -> None:
        for iterate in self._iterates:
            iterate.restart()


class _FullAls(_Als):
    """On all of X, without a penalty."""

    _stage = "polishing"
    _is_exact = True

    def __init__(self, samples: Samples, factors: list[Floats], energy: float, options: ParafacOptions) -> None:
        super().__init__(factors, energy, options)
        self._samples = samples

    def _sweep(self, previous_loss: float) -> tuple[list[Floats], float]:
        start = [iterate.extrapolated for iterate in self._iterates]
        factors, _, explained = _full_sweep(self._samples, start, self._nonnegative)
        return factors, max(self.energy - explained, 0.0)


class _CoreAls(_Als):
    """On a `_core` (r, m), which `_scores` (n, r) expand along the samples and `_bases` elsewhere."""

    _stage = "fitting the core"
    _is_exact = False

    def __init__(
        self, samples: Samples, random: list[Floats], options: ParafacOptions, rng: np.random.Generator
    ) -> None:
        rank = len(random[0])
        found = sketch(samples, rank + _OVERSAMPLING, seed=options.seed, dtype=samples.dtype)
        self._scores = found.scores / np.maximum(found.values, 1e-6 * found.values[0] or 1)
        self._bases: list[Floats] = []
        tensor = (found.values[:, None] * found.basis).reshape(-1, *options.shape)
        for length in options.shape:
            # Each mode in turn comes last and is compressed, which leaves them in their first order.
            rotated = np.moveaxis(tensor, 1, -1)
            fibers = rotated.reshape(-1, length)
            self._bases.append(sketch(Samples.of(fibers), max(rank, _OVERSAMPLING)).basis.astype(np.float64))
            tensor = (fibers @ self._bases[-1].T).reshape(*rotated.shape[:-1], -1)
        self._core = tensor.reshape(len(tensor), -1)
        self._discarded = max(float(found.energies.sum() - np.vdot(self._core, self._core)), 0.0)
        self._weights = np.zeros((rank, len(samples)))
        is_random = options.nonnegative or options.random_start
        super().__init__(random if is_random else self._svd_start(random, rng), float(found.energies.sum()), options)

    def _svd_start(self, factors: list[Floats], rng: np.random.Generator) -> list[Floats]:
        """The nearest outer product to each principal component. Noise replaces those that X lacks."""
        wtx = 1e-6 * rng.standard_normal((len(factors[0]), self._core.shape[1]))
        wtx[: len(self._core)] += self._core[: len(wtx)]
        compressed = self._compressed(factors)
        for mode in list(range(len(compressed))) * 4:
            compressed[mode] = _normalized(_mttkrp(wtx, compressed, mode))
        return [each @ basis for each, basis in zip(compressed, self._bases, strict=True)]

    def _sweep(self, previous_loss: float) -> tuple[list[Floats], float]:
        """Only a non-negative fit needs Wᵀ uncompressed, as `_weights` (k, n)."""
        penalty_weight = _PENALTY * previous_loss / (self.energy or 1)
        factors = [iterate.extrapolated for iterate in self._iterates]
        compressed = self._compressed(factors)
        grams = [each @ each.T for each in factors]
        products = khatri_rao(compressed) @ self._core.T
        core_weights: Floats
        if self._nonnegative:
            hals(reduce(np.multiply, grams), products @ self._scores.T, self._weights, _HALS_SWEEPS)
            core_weights = self._weights @ self._scores
            wtw = self._weights @ self._weights.T
        else:
            penalty = 1 + penalty_weight * np.eye(len(products))
            core_weights = _solve(reduce(np.multiply, grams, penalty), products)
            wtw = core_weights @ core_weights.T * penalty
        wtx = core_weights @ self._core
        for mode, basis in list(enumerate(self._bases)) * _ROUNDS:
            gram = reduce(np.multiply, grams[:mode] + grams[mode + 1 :], wtw)
            products = _mttkrp(wtx, compressed, mode) @ basis
            if self._nonnegative:
                factors[mode] = factors[mode].copy()
                hals(gram, products, factors[mode], _HALS_SWEEPS)
            else:
                factors[mode] = _solve(gram, products)
            compressed[mode], grams[mode] = factors[mode] @ basis.T, factors[mode] @ factors[mode].T
        loss = np.vdot(self._core, self._core) - _explained(gram, products, factors[-1])
        return [_normalized(each) for each in factors], max(float(loss), 0.0) + self._discarded

    def _compressed(self, factors: Sequence[Floats]) -> list[Floats]:
        return [factor @ basis.T for factor, basis in zip(factors, self._bases, strict=True)]


def _full_sweep(samples: Samples, factors: list[Floats], nonnegative: bool) -> tuple[list[Floats], float, float]:
    """Update every mode exactly, in one pass. Also gives the energy explained by the old factors and by the new."""
    span = Span(khatri_rao(factors), nonnegative)
    factors = list(factors)

    def products_of(_: slice, block: Floats) -> Floats:
        weights = span.coefficients_of(block @ span.basis.T)
        return np.hstack([weights.T @ weights, weights.T @ block])

    wtw, wtx = np.hsplit(samples.sum(products_of, np.float64), [len(factors[0])])
    wtx = np.ascontiguousarray(wtx)
    explained = []
    for mode, old in enumerate(factors):
        gram = wtw * _gram(factors[:mode] + factors[mode + 1 :])
        products = _mttkrp(wtx, factors, mode)
        factors[mode] = nnls(gram, products.T).T if nonnegative else _solve(gram, products)
        explained += [_explained(gram, products, old), _explained(gram, products, factors[mode])]
    return [_normalized(each) for each in factors], explained[0], explained[-1]


def _mttkrp(wtx: Floats, factors: Sequence[Floats], mode: int) -> Floats:
    """The matricized tensor times the Khatri-Rao product of all factors but one: (k, that mode's length)."""
    rank = len(wtx)
    if mode:
        before = khatri_rao(factors[:mode])
        wtx = before[:, None, :] @ wtx.reshape(rank, before.shape[1], -1)
    if mode + 1 < len(factors):
        after = khatri_rao(factors[mode + 1 :])
        wtx = wtx.reshape(rank, -1, after.shape[1]) @ after[:, :, None]
    return wtx.reshape(rank, -1)


def _explained(gram: Floats, products: Floats, factor: Floats) -> float:
    """‖X‖² − ‖X − X̂‖², from one mode's normal equations."""
    return float(np.vdot(2 * products - gram @ factor, factor))


def _least_squares(grams: Floats, products: Floats) -> Floats:
    """(m, k), for rows that each have their own Gram matrix, which may be singular."""
    ridges = _RIDGE * np.trace(grams, axis1=1, axis2=2) + 1e-100
    return np.linalg.solve(grams + ridges[:, None, None] * np.eye(grams.shape[1]), products[..., None])[..., 0]


def _solve(gram: Floats, products: Floats) -> Floats:
    ridged = gram.copy()
    ridged.flat[:: len(gram) + 1] += _RIDGE * gram.diagonal() + 1e-100
    return np.asarray(lapack.dposv(ridged.T, products, overwrite_a=True)[1])


def _gram(factors: Sequence[Floats]) -> Floats:
    return np.asarray(math.prod(factor @ factor.T for factor in factors))


def _normalized(factor: Floats) -> Floats:
    lengths = np.sqrt(np.vecdot(factor, factor))[:, None]
    return np.asarray(factor / np.where(lengths > 0, lengths, 1))
