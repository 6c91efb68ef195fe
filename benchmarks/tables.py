"""Tables of numbers: reading them, fitting them in the library, and writing results."""

import io
import itertools

import numpy as np

import facetry
from benchmarks import peers, sets
from benchmarks.harness import Row, comparison, median_of, npy
from facetry.estimators import PCA
from facetry.inputs import File, read
from facetry.limits import Limits

RUNS = range(9)  # These calls are short, and three would not give a steady median.
SHAPES = {
    "20,000 × 32 in full precision": ((20_000, 32), "%.18e"),
    "50,000 × 32 of six digits": ((50_000, 32), "%.6g"),
    "400,000 × 3 of six digits": ((400_000, 3), "%.6g"),
    "5,000 × 784 integers": ((5_000, 784), "%d"),
    "400 × 10,304 of six digits": ((400, 10_304), "%.6g"),
    "100 × 10,304 of six digits": ((100, 10_304), "%.6g"),
}


@comparison("tables")
def tables(bench):
    """The reader alone, which also finds the separator, header, text columns and decimal mark, against loadtxt."""
    for (name, (shape, form)), skipped in itertools.product(SHAPES.items(), (0, 1)):
        if bench.wants(case := name + ", with a header" * skipped):
            header = ",".join(f"band_{index}" for index in range(shape[1])) * skipped
            table = 256 * np.random.default_rng(0).random(shape)
            np.savetxt(buffer := io.BytesIO(), table, form, ",", header=header, comments="")
            data = buffer.getvalue()
            ours, (values, *_) = median_of(lambda _, data=data: read(File("table.csv", data), Limits()).values, RUNS)
            peer, (expected, *_) = median_of(
                lambda _, data=data, skip=skipped: np.loadtxt(io.BytesIO(data), delimiter=",", skiprows=skip), RUNS
            )
            assert np.array_equal(values, expected)
            yield Row(case, ours, peer)


@comparison("results-csv")
def results_csv(bench):
    """An `apply` job of `encode` and the download of its CSV, against `numpy.savetxt` of the coefficients alone."""
    dataset = bench.dataset(npy(sets.patches(bench.data, 300_000)))
    for rank in (4, 16):
        model = bench.client.run(kind="pca", dataset=dataset, rank=rank)["model"]

        def table(_, model=model):
            job = bench.client.run(kind="apply", dataset=dataset, model=model, query="encode")
            return bench.client.request("GET", f"/v1/jobs/{job['id']}/results", headers={"Accept": "text/csv"}).content

        ours, (text, *_) = median_of(table)
        coefficients = bench.array(model, "coefficients")
        assert text.count(b"\n") == 1 + len(coefficients)
        peer, _ = median_of(lambda _, values=coefficients: np.savetxt(io.BytesIO(), values, "%.7g", ","))
        yield Row(f"300,000 rows, k={rank}", ours, peer)


@comparison("narrow-pca")
def narrow_pca(bench):
    """The library's two ways to a PCA of 48 columns, against scikit-learn's. Medians of nine."""
    for count, rank in ((40_000, 7), (400_000, 14)):
        rows = sets.patches(bench.data, count)
        calls = {
            "peer": lambda seed, rows=rows, rank=rank: peers.pca(rows, rank, seed),
            "estimators.PCA": lambda seed, rows=rows, rank=rank: PCA(rank, random_state=seed).fit_transform(rows),
            "facetry.fit": lambda seed, rows=rows, rank=rank: facetry.fit("pca", rows, rank=rank, seed=seed).summary,
        }
        seconds = {name: median_of(call, RUNS)[0] for name, call in calls.items()}
        peer = seconds.pop("peer")
        yield from (Row(f"{count:,} rows, {name}", ours, peer) for name, ours in seconds.items())
