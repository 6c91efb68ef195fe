"""A fit under the caller's controls: a rough default fit is its start, and it descends on all rows, in float64."""

from dataclasses import replace

import numpy as np

from facetry.core.descent import CONTROLLED
from facetry.core.nmf.descent import PLAIN, SCHEDULE, NmfDescent, descend
from facetry.core.nmf.encoder import NmfEncoder
from facetry.core.nmf.initialization import without_zeros
from facetry.core.nmf.losses import loss_on_rows
from facetry.core.nmf.options import NmfOptions
from facetry.core.nmf.penalties import PenalizedLoss, Penalties
from facetry.core.nmf.stages import factorize
from facetry.core.nmf.updates import PenaltyWeights
from facetry.core.restarts import match
from facetry.core.samples import Samples
from facetry.core.types import Floats, Report, within

_RESUMED_FLOOR = 1e-4  # Lifts an earlier fit's zeros for multiplicative updates, and barely moves it.


def factorize_controlled(
    samples: Samples, rank: int, options: NmfOptions, incomplete: bool, report: Report, unit: float
) -> NmfDescent:
    """For `samples` that are X / `unit`. Known components come first, and H has the scale at which it is penalised."""
    known = np.empty((0, samples.shape[1])) if options.known is None else options.known.astype(np.float64)
    lengths = np.linalg.norm(known, axis=1)
    wt: Floats
    h: Floats
    if options.start:
        h = options.start.components.astype(np.float64)
        sizes = np.linalg.norm(h, axis=1, keepdims=True)
        wt = options.start.coefficients.T * sizes / unit
        h /= np.where(sizes > 0, sizes, 1)
    else:
        h = _first_components(samples, rank, options, incomplete, known, within(report, 0, 0.1))
        wt = NmfEncoder(h)(samples).coefficients.T.astype(np.float64)
    if options.divergence or options.paper:
        wt, h = (without_zeros(factor, _RESUMED_FLOOR if options.start else 1) for factor in (wt, h))
    h[: len(known)] = known / lengths[:, None]

    weights = PenaltyWeights.none(rank), PenaltyWeights.none(rank, fixed=len(known))
    rules = replace(options.rules[0], weights=weights[0]), replace(options.rules[1], weights=weights[1])
    problem = loss_on_rows(samples, (wt, h), rules, divergence=options.divergence, incomplete=incomplete)
    loss_unit = unit if options.divergence else unit * unit
    penalties = Penalties(options.coefficient_penalty, options.component_penalty, lengths, unit, loss_unit)
    if options.is_penalized:
        problem = PenalizedLoss(problem, penalties, weights)
    schedule = PLAIN if options.paper else SCHEDULE
    descent = descend(problem, options.stopping or CONTROLLED, within(report, 0.1, 1), schedule)
    wt, h = descent.factors
    w_scales, h_scales = penalties.scales(descent.factors)
    return replace(descent, factors=(wt * w_scales[:, None] / unit, h * h_scales[:, None]))


def _first_components(
    samples: Samples, rank: int, options: NmfOptions, incomplete: bool, known: Floats, report: Report
) -> Floats:
    """Those of a rough fit, at unit length. Each known component takes the place of the one most like it."""
    h = known
    if rank > len(known):
        rough = replace(options, rough=True, divergence=False)
        # Its loss is not the one that was asked for, so it is not shown.
        first = factorize(samples, rank, rough, incomplete, lambda at, stage, loss=None: report(at, "finding a start"))
        found = first.factors[1].astype(np.float64)
        h = np.vstack([known, np.delete(found, match(known, found)[0], axis=0)])
    sizes = np.linalg.norm(h, axis=1, keepdims=True)
    return np.asarray(np.divide(h, sizes, out=np.full(h.shape, h.shape[1] ** -0.5), where=sizes > 0))
