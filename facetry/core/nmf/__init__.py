"""Non-negative matrix factorization: X (n, d) ≈ W (n, k) @ H (k, d), with coefficients W ≥ 0 and components H ≥ 0.

In the order of a fit:

- `fit` is the entry point, and `options` are its variants.
- `stages` decides on which data each descent runs: a `coreset`, a sketch, a subsample or all rows.
- `controlled` takes its place under a tolerance, `penalties` or known components.
- `sketching` gives the sketch, and `initialization` the first H.
- `descent` alternates between W and H until the loss settles.
- `quadratic` and `entrywise` are the losses, each with its step, and `sparse_divergence` is one for sparse rows.
  `losses` chooses among them.
  `updates` has the step of one factor under a squared error, which `shards` take on each thread. `sparse` is the
  sparseness constraint, and `transport` the earth mover's metric.
- `encoder` gives W for a fixed H, at the end of a fit and for queries.

The descent holds W transposed, so that both factors have a row for each component and share their code.
"""

from facetry.core.nmf.encoder import NmfEncoder
from facetry.core.nmf.fit import memory, nmf
from facetry.core.nmf.initialization import Init
from facetry.core.nmf.options import NmfOptions
from facetry.core.nmf.penalties import Penalty
from facetry.core.nmf.sparse import SparsenessConstraint, sparseness
from facetry.core.nmf.transport import TransportMetric

__all__ = [
    "Init",
    "NmfEncoder",
    "NmfOptions",
    "Penalty",
    "SparsenessConstraint",
    "TransportMetric",
    "memory",
    "nmf",
    "sparseness",
]
