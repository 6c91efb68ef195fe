"""Every factorization against its quickest peer, on other sets and ranks than those that shaped the defaults."""

from functools import partial

import numpy as np

from benchmarks import peers, sets
from benchmarks.harness import Bench, comparison, npy

# 1,050 × 4,000, 8,000 × 1,728, a wide 525 × 25,920 and a tall 40,000 × 48.
CASES = [("cars", 12), ("cells", 20), ("talkers", 10), ("road patches", 7)]
# Beyond this width, scikit-learn's covariance matrix is far slower than its other solvers.
COVARIANCE_WIDTH = 2000


def contests(array: np.ndarray):
    """Each kind's title and spec, and the settings of its peer of which the quickest counts."""
    solvers = ["randomized", "arpack"] + ["covariance_eigh"] * (array[0].size <= COVARIANCE_WIDTH)
    variance, once = {"measure": peers.unexplained_variance}, {"peer_seeds": [0]}
    yield "pca", {"kind": "pca", **variance}, [partial(peers.pca, svd_solver=each) for each in solvers]
    yield "vq", {"kind": "vq", **variance}, [partial(peers.kmeans, algorithm=each) for each in ("lloyd", "elkan")]
    yield "nmf", {"kind": "nmf", **once}, [peers.nmf]
    yield "kl", {"kind": "nmf", "loss": "kl", "measure": peers.divergence, **once}, [peers.nmf_kl]
    yield "archetypes", {"kind": "archetypes", **variance, **once}, [peers.archetypes]
    if array.ndim > 2:
        yield "parafac", {"kind": "parafac", **once}, [partial(peers.parafac, dtype=np.float32, init="random")]


@comparison("untuned")
def untuned(bench: Bench):
    """Whole jobs against scikit-learn's quickest `svd_solver` of `PCA` and `algorithm` of a one-start `KMeans`, its
    `NMF` under both losses, PCA and then SPAMS, and TensorLy in float32 from a random start. Slow peers run once."""
    for name, rank in CASES:
        array = sets.NAMED[name](bench.data)
        dataset = bench.dataset(npy(array))
        for title, spec, settings in contests(array):
            if bench.wants(case := f"{title}: {name}, k={rank}"):
                yield peers.race(bench, case, array, dataset, settings, rank=rank, **spec)
