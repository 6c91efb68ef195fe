"""The descents that lead from an initial H to the factors, for each loss. X has been scaled to about 1.

Every default fit begins with the squared error on a sketch of a subsample of the rows, where a step costs next to
nothing. The loss that was asked for then needs only a few steps on the rows themselves.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from facetry.core.descent import StoppingRule
from facetry.core.nmf.coreset import Coreset
from facetry.core.nmf.descent import MULTIPLICATIVE, PLAIN, FactorPair, NmfDescent, NmfLoss, descend
from facetry.core.nmf.encoder import NmfEncoder
from facetry.core.nmf.initialization import initial_components, random_acol, without_zeros
from facetry.core.nmf.losses import loss_on_rows, row_energies
from facetry.core.nmf.options import NmfOptions
from facetry.core.nmf.quadratic import QuadraticLoss
from facetry.core.nmf.sketching import sketch_for_nmf
from facetry.core.samples import Samples
from facetry.core.sketch import Sketch, subset
from facetry.core.statistics import mean_imputed
from facetry.core.types import Floats, Report, silent, within

_ROWS_PER_COMPONENT = 1500  # Components learnt from m rows lose about k/m of the loss on the others.
_MIN_SUBSAMPLE = 50_000  # Up to this many rows, a subsample would save little.
_INFLUENTIAL_ENERGY = 1e-2  # A row whose energy is over this share of the subsample's loss could change the fit.
_IMPUTED_VALUES = 2**23  # Missing values are filled in for the sketch alone, in a copy of about this size.
_EXTRA_STARTS = 4  # One small table with gaps in twenty ends in a poor minimum, so it gets further starts,
_EXTRA_WORK = 2**19  # while their n·d·k add up to no more than this.

# A stage that only prepares the next stops early. Windows are short where a step reads the rows.
_ROUGH = StoppingRule(window=4, tolerance=0.1, scale_tolerance=3e-3)
_ON_SKETCH = StoppingRule(window=6, tolerance=2e-2, scale_tolerance=1.5e-4)
_ON_CORESET = StoppingRule(window=6, tolerance=5e-3, scale_tolerance=5e-5)
_AFTER_CORESET = StoppingRule(window=3, tolerance=1e-2, scale_tolerance=1e-4)
_ON_ROWS = StoppingRule(window=1, tolerance=1e-3, scale_tolerance=5e-5, max_iterations=300)
_ON_FEW_ROWS = StoppingRule(window=3, tolerance=2e-4, max_iterations=100)
_FEW_ROWS_WORK = 2**22  # Up to this n·d·k, further steps cost nothing that a user would notice.
_DIVERGENCE = StoppingRule(window=2, tolerance=7e-2, scale_tolerance=2e-3)
_PAPER = StoppingRule(window=10, tolerance=1e-3)
# Constraints, gaps and nearly exact fits all cross long plateaus.
_STRICT = StoppingRule(window=20, tolerance=2e-3, max_iterations=2000)
_STRICT_BUT_SHORT = replace(_STRICT, max_iterations=100)
_STRICT_WORK = 5 * 10**10  # Bounds steps · (n + d) · k² on a sketch, to some seconds,
_LEAST_STRICT_STEPS = 200  # but for this many.
_CONSTRAINED_ON_ROWS = StoppingRule(window=6, tolerance=1e-3, max_iterations=300)


def subsample_size(rank: int) -> int:
    return max(_MIN_SUBSAMPLE, _ROWS_PER_COMPONENT * rank)


def factorize(samples: Samples, rank: int, options: NmfOptions, incomplete: bool, report: Report) -> NmfDescent:
    """The last descent. Where the subsample was enough to settle H, its W has only the subsample's rows."""
    report(0, "sketching")
    rng = np.random.default_rng(options.seed)
    subsample = subset(samples, subsample_size(rank), rng)
    if incomplete:
        subsample = mean_imputed(subset(subsample, max(_IMPUTED_VALUES // samples.shape[1], 2 * rank), rng))
    sketched = sketch_for_nmf(subsample, rank, options, incomplete)
    stages = _NmfStages(samples, subsample, sketched, rank, options, incomplete, rng, report)
    if options.paper:
        return stages.paper()
    if options.divergence:
        return stages.divergence()
    return stages.masked() if incomplete else stages.quadratic()


@dataclass(frozen=True)
class _NmfStages:
    samples: Samples
    subsample: Samples
    sketch: Sketch
    rank: int
    options: NmfOptions
    incomplete: bool
    rng: np.random.Generator
    report: Report

    def quadratic(self) -> NmfDescent:
        """On the sketch, then on the subsample, and on all rows only if those outside it could change H."""
        options = self.options
        energy = float((self._energies(self.subsample) if options.metric else self.sketch.energies).sum())
        is_small = math.prod(self.samples.shape) * self.rank <= _FEW_ROWS_WORK
        stop = _CONSTRAINED_ON_ROWS if options.constrained else _ON_FEW_ROWS if is_small else _ON_ROWS
        descent = self._on_sketch(energy, _ROUGH if options.rough else _ON_SKETCH)
        if not options.rough:
            # A small problem's rule looks at gains which float32's rounding would decide.
            wt, h = (factor.astype(np.float64) if is_small else factor for factor in descent.factors)
            problem = QuadraticLoss(self.subsample, energy, (wt, h), options.rules)
            descent = descend(problem, stop, self._scaled_up(within(self.report, 0.4, 0.6))).after(descent.losses)
        if self.subsample is self.samples:
            return descent
        estimates = [loss * len(self.samples) / len(self.subsample) for loss in descent.losses]
        influential = _INFLUENTIAL_ENERGY * descent.losses[-1]
        if options.sparse_coefficients or self._energies(self.samples).max() / 2 > influential:
            problem_of_all = self._full_loss(self._for_all_rows(descent.factors))
            return descend(problem_of_all, stop, within(self.report, 0.6, 1)).after(estimates)
        return replace(descent, losses=estimates)

    def divergence(self) -> NmfDescent:
        """On all rows, from a least-squares fit of the sketch."""
        energy = float(self.sketch.energies.sum())
        first = self._on_sketch(energy, _ROUGH if self.options.rough else _ON_SKETCH)
        error = (2 * first.losses[-1] / energy) ** 0.5 if energy else 0.0
        wt, h = (without_zeros(factor, error) for factor in self._for_all_rows(first.factors))
        return descend(self._full_loss((wt, h)), _DIVERGENCE, within(self.report, 0.4, 1), schedule=MULTIPLICATIVE)

    def masked(self) -> NmfDescent:
        """On all rows, from a rough fit of the imputed sketch and, for a small table, from random starts too."""
        stop = _ON_SKETCH if self.options.rough else _STRICT
        first = self._on_sketch(float(self.sketch.energies.sum()), _ROUGH)
        descents = [descend(self._full_loss(self._for_all_rows(first.factors)), stop, within(self.report, 0.4, 1))]
        n, d = self.samples.shape
        for _ in range(min(_EXTRA_STARTS, _EXTRA_WORK // (n * d * self.rank))):
            # These factors multiply out to about the column means.
            factors = np.full((self.rank, n), 1 / self.rank), random_acol(self.subsample, self.rank, None, self.rng)
            descents.append(descend(self._full_loss(factors), stop, silent))
        return min(descents, key=lambda descent: descent.losses[-1])

    def paper(self) -> NmfDescent:
        """Multiplicative updates on all rows, from the initial H itself."""
        h = without_zeros(self._initial_h())
        factors = np.ones((self.rank, len(self.samples)), h.dtype), h
        return descend(self._full_loss(factors), self.options.stopping or _PAPER, self.report, schedule=PLAIN)

    def _initial_h(self) -> Floats:
        init, rows = self.options.resolved_init, self.options.acol_rows
        return initial_components(init, self.subsample, self.sketch, self.rank, rows, self.rng)

    def _on_sketch(self, energy: float, stop: StoppingRule) -> NmfDescent:
        """Descend until `stop`, or further if the fit is nearly exact or constrained, as a float64 sketch shows."""
        h = self._initial_h()
        factors = np.zeros((self.rank, len(self.subsample)), h.dtype), h
        rules = self.options.rules
        if self.sketch.basis.dtype == np.float64:
            if not self.incomplete:
                stop = _STRICT_BUT_SHORT if self.options.rough else self._strict_within_budget()
        elif not self.options.rough and Coreset.pays(self.subsample.shape, self.rank):
            coreset = Coreset(self.sketch, self.rank, self.rng)
            problem = QuadraticLoss(coreset.sketch, coreset.energy, coreset.sample(factors), rules)
            factors = coreset.extend(descend(problem, _ON_CORESET, self._finding_a_start(0.1, 0.2)).factors)
            stop = _AFTER_CORESET
        problem = QuadraticLoss(self.sketch, energy, factors, rules)
        if self.options.divergence or self.incomplete:
            return descend(problem, stop, self._finding_a_start(0.2, 0.4))
        return descend(problem, stop, self._scaled_up(within(self.report, 0.2, 0.4)))

    def _strict_within_budget(self) -> StoppingRule:
        steps = _STRICT_WORK // (sum(self.subsample.shape) * self.rank**2)
        return replace(_STRICT, max_iterations=int(np.clip(steps, _LEAST_STRICT_STEPS, _STRICT.max_iterations)))

    def _finding_a_start(self, start: float, end: float) -> Report:
        """For a descent on another loss than the one that was asked for, which is therefore not shown."""
        return lambda fraction, stage, loss=None: within(self.report, start, end)(fraction, "finding a start")

    def _scaled_up(self, report: Report) -> Report:
        """Shows the subsample's loss as an estimate for all rows."""
        ratio = len(self.samples) / len(self.subsample)
        return lambda fraction, stage, loss=None: report(fraction, stage, loss and loss * ratio)

    def _for_all_rows(self, factors: FactorPair) -> FactorPair:
        wt, h = factors
        if wt.shape[1] < len(self.samples):
            wt = NmfEncoder(h, self.options.metric)(self.samples).coefficients.T.astype(h.dtype)
        return wt, h

    def _full_loss(self, factors: FactorPair) -> NmfLoss:
        """The loss that was asked for, over all rows."""
        options = self.options
        return loss_on_rows(
            self.samples, factors, options.rules, divergence=options.divergence, incomplete=self.incomplete
        )

    def _energies(self, samples: Samples) -> Floats:
        return row_energies(samples, self.options.metric, self.sketch.basis.dtype)
