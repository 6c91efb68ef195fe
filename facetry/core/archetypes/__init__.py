"""Archetypal analysis (Cutler and Breiman, 1994): minimise ‖X − ABX‖², where the rows of A and B are on the simplex.

The archetypes Z = BX (k, d) are mixtures of the rows, and the rows are nearly the mixtures AZ of the archetypes.

`fit` is the entry point, and calls `default` or `paper`. `problem` has the two steps, which `descent` alternates. The
default works in an `embedding`, finds a good local minimum by `search`, and refines it on a `working_set`. Both take
their steps for A by `sweeps`. `robust` deals with outliers, and `weights` with dark rows. `encoder` gives A for new
rows, and `projection` places the rows in a plane for figures.
"""

from facetry.core.archetypes.encoder import ArchetypeEncoder, ConeEncoder
from facetry.core.archetypes.fit import ArchetypeDetails, ArchetypeOptions, archetypes, memory
from facetry.core.archetypes.weights import direction_weights

__all__ = [
    "ArchetypeDetails",
    "ArchetypeEncoder",
    "ArchetypeOptions",
    "ConeEncoder",
    "archetypes",
    "direction_weights",
    "memory",
]
