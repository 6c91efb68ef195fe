"""A file's spectra against the wavelengths or energies that a model was fitted on."""

import numpy as np

from facetry.errors import InputError
from facetry.inputs import Bands

# The same wavelengths are written in nanometres and in micrometres.
_UNIT_RATIOS = (1, 1e3, 1e-3)


def band_order(name: str, own: Bands | None, wanted: Bands | None) -> slice | list[int]:
    """Where the `wanted` bands are among a file's `own`: by position unless both are known, and as many.

    Two bands are the same if they are within half the usual spacing.
    """
    if not (own and wanted and len(own.values) == len(wanted.values) > 1):
        return slice(None)
    positions, targets = np.array(own.values), np.array(wanted.values)
    tolerance = np.median(np.diff(np.sort(targets))) / 2
    by_rank = positions.argsort()[targets.argsort().argsort()].tolist()
    for order in (slice(None), by_rank):
        if any(np.abs(ratio * positions[order] - targets).max() <= tolerance for ratio in _UNIT_RATIOS):
            return order
    worst = np.abs(positions[by_rank] - targets).argmax()
    raise InputError(
        f"{name}: has bands from {positions.min():g} to {positions.max():g}, where others from {targets.min():g} to "
        f"{targets.max():g} are expected: {positions[by_rank][worst]:g} is not {targets[worst]:g}. "
        "Resample it to the same bands."
    )


def require_bands(name: str, own: Bands | None, wanted: Bands | None) -> None:
    """For a cube, which is read from its file in its own order."""
    if band_order(name, own, wanted) != slice(None):
        raise InputError(f"{name}: has the expected bands, but in another order. Save it with them in the same order.")
