"""Which class computes the loss that was asked for."""

import numpy as np
from numpy.typing import DTypeLike

from facetry.core.lengths import energies
from facetry.core.nmf.descent import FactorPair, NmfLoss
from facetry.core.nmf.entrywise import KullbackLeiblerLoss, MaskedLoss
from facetry.core.nmf.quadratic import QuadraticLoss
from facetry.core.nmf.sparse_divergence import SparseDivergenceLoss
from facetry.core.nmf.transport import TransportMetric
from facetry.core.nmf.updates import UpdateRules
from facetry.core.samples import Samples
from facetry.core.types import Floats


def loss_on_rows(
    samples: Samples, factors: FactorPair, rules: UpdateRules, *, divergence: bool, incomplete: bool
) -> NmfLoss:
    """Only the plain squared error takes `incomplete` rows."""
    if divergence:
        return (SparseDivergenceLoss if samples.is_sparse else KullbackLeiblerLoss)(samples, factors, rules)
    if incomplete:
        return MaskedLoss(samples, factors, rules)
    energy = float(row_energies(samples, rules[1].metric, factors[1].dtype).sum())
    return QuadraticLoss(samples, energy, factors, rules)


def row_energies(samples: Samples, metric: TransportMetric | None, dtype: DTypeLike) -> Floats:
    """xMxᵀ for each row x."""
    if metric:
        rows = samples.map(lambda _, x: np.vecdot(x, metric(x)), dtype)
    else:
        rows = samples.map_products(lambda _, x: energies(x), dtype)
    return np.concatenate(rows, dtype=np.float64)
