"""The sketch on which a fit begins: how wide it is, which rows it is learnt from, and in which precision."""

from dataclasses import replace
from functools import partial

import numpy as np

from facetry.core.nmf.options import NmfOptions
from facetry.core.samples import Samples
from facetry.core.sketch import Sketch, sketch

_OVERSAMPLING = 8  # The sketch's directions beyond twice the rank, which low ranks need most.
_BASIS_ROWS = 30  # For each of its directions, the rows that they are first learnt from,
_LEAST_BASIS_ROWS = 2048  # or this many.
_UNUSUAL_LOSS = 10  # Rows that lose this many times as much as a typical one may have directions of their own,
_UNUSUAL_SHARE = 5e-3  # which matters if they lose this share of all that is lost.
_SPARSE_OVERSAMPLING = 4  # Beyond the rank itself: steps on sparse rows cost little more than those on a sketch.
_FLOAT32_STEP_LOSS = 3e-4  # If the best fit leaves less of X's energy, float32 cannot tell the steps' losses apart.
_FLOAT32_PAPER_LOSS = 1e-2  # The same for multiplicative updates, whose last steps gain far less.
_FLOAT32_SKETCH_LOSS = 1e-5  # Below this share, it cannot even serve for the sketch, or for a rough fit.


def sketch_for_nmf(samples: Samples, rank: int, options: NmfOptions, incomplete: bool) -> Sketch:
    """A sketch in the precision that the rest of the fit will use."""
    directions = 2 * rank + _OVERSAMPLING
    sketched = partial(sketch, samples, directions, seed=options.seed)
    if samples.is_sparse:  # Its spectrum ends in a plateau of noise, which a power step lowers and width does not.
        sketched = partial(sketch, samples, rank + _SPARSE_OVERSAMPLING, power_steps=2, seed=options.seed)
    # Over a long descent, float32's rounding would decide the restarts, and a change of units the result.
    if incomplete or (options.constrained and not options.rough):
        return sketched(dtype=np.float64)
    basis_rows = len(samples) if samples.is_sparse else max(_BASIS_ROWS * directions, _LEAST_BASIS_ROWS)
    found = sketched(basis_rows=basis_rows)
    if basis_rows < len(samples) and _has_unusual_rows(found):
        found = sketched()
    energy = found.energies.sum()
    least_loss = energy - np.sum(found.values[:rank] ** 2)
    if least_loss <= _FLOAT32_SKETCH_LOSS * energy:
        return sketched(dtype=np.float64)
    if least_loss > (_FLOAT32_PAPER_LOSS if options.paper else _FLOAT32_STEP_LOSS) * energy or options.rough:
        return found
    return replace(found, scores=found.scores.astype(np.float64), basis=found.basis.astype(np.float64))


def _has_unusual_rows(sketched: Sketch) -> bool:
    lost = sketched.discarded
    return bool(np.maximum(lost - _UNUSUAL_LOSS * np.median(lost), 0).sum() > _UNUSUAL_SHARE * lost.sum())
