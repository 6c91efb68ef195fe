"""A spec's `known` components, as rows of the model's layout."""

import numpy as np

from facetry.core.samples import Samples
from facetry.core.signs import is_signed, signed_energies
from facetry.core.types import Floats
from facetry.datasets import Collection
from facetry.errors import InputError
from facetry.features import Layout
from facetry.kinds.factorization.conditions import Conditions


def known_components(known: Collection, layout: Layout, conditions: Conditions, most: int) -> Floats:
    """At `most` this many non-negative rows (m, d), in their own units. A table serves for any layout."""
    if known.form == "matrix" and layout.form != "matrix":
        layout = layout.as_table()
    elif layout.extractor.gives_maps:
        raise InputError(f"known: must be a table with a row of {layout.width} values for each component.")
    try:
        samples = known.rows(layout).samples
    except InputError as error:
        raise InputError(f"known: {error} Give a row for each component.") from error
    if len(samples) > most:
        raise InputError(f"known: holds {len(samples):,} components, and `rank` allows {most}. It counts them too.")
    rows = samples.take(dtype=np.float64)
    if conditions.unused is not None:
        rows[:, conditions.unused > 0] = 0
    if not np.isfinite(rows).all():
        raise InputError("known: has missing values. Fill them in.")
    below, energy = signed_energies(Samples.of(rows)).sum(axis=1)
    if is_signed(Samples.of(rows), below, energy):
        raise InputError("known: has negative values, and the components of `nmf` have none. Clip them to zero.")
    if below:
        known.warn("The `known` components dip below zero, and were clipped there.")
    rows = rows.clip(0)
    if not rows.any(axis=1).all():
        raise InputError(f"known: row {rows.any(axis=1).argmin()} is all zeros. Leave it out.")
    return rows
