"""The command line as a user times it: each command in a fresh process, from its first import to its exit."""

import json
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks.harness import Row, comparison, timed

FACETRY = Path(sys.executable).with_name("facetry")
RANK = 16
# A command that takes longer than this is timed once.
REPEAT_SECONDS = 3

_PEER_HEAD = """
import json, sys
from pathlib import Path
import numpy as np
from PIL import Image
from sklearn.decomposition import NMF, PCA, non_negative_factorization

path, model = map(Path, sys.argv[1:3])
paths = [path] if path.is_file() else sorted(path.rglob("*.*"))
rows = np.stack([np.asarray(Image.open(each)).ravel() for each in paths]).astype(np.float32) / 255
"""
PEER_RUN = f"""{_PEER_HEAD}
fit = {{"nmf": NMF, "pca": PCA}}[sys.argv[3]]({RANK}, random_state=0)
coefficients = fit.fit_transform(rows)
np.savez(model, components=fit.components_, coefficients=coefficients)
if isinstance(fit, NMF):
    left = fit.reconstruction_err_
else:
    left = (fit.noise_variance_ * (min(rows.shape) - {RANK}) * (len(rows) - 1)) ** 0.5
print(json.dumps({{"relative_error": float(left / np.einsum("ij,ij->i", rows, rows).sum(dtype=float) ** 0.5)}}))
"""
PEER_QUERY = f"""{_PEER_HEAD}
components = np.load(model)["components"]
print(json.dumps(non_negative_factorization(rows, H=components, n_components={RANK}, update_H=False)[0].tolist()))
"""


def command(*words) -> tuple[float, str]:
    """The median seconds of a command, and what it printed."""

    def once():
        return timed(lambda: subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True).stdout)

    seconds, printed = once()
    repeats = [once()[0] for _ in range(2 if seconds < REPEAT_SECONDS else 0)]
    return statistics.median([seconds, *repeats]), printed


def photos(data: Path, folder: Path, count: int) -> Path:
    """A folder of CIFAR's JPEGs, from every class."""
    with tarfile.open(data / "cifar10-50k.tar.gz") as archive:
        members = [member for member in archive if member.isfile()]
        archive.extractall(folder, members[:: len(members) // count], filter="data")
    return folder


def runs(bench, case: str, kind: str, folder: Path, scratch: Path):
    peer, printed = command(sys.executable, "-c", PEER_RUN, folder, scratch / "peer.npz", kind)
    for where, options in (("--url", ["--url", bench.client.url]), ("no server", [])):
        ours, job = command(FACETRY, "run", kind, folder, "-s", f"rank={RANK}", "--out", scratch / "out", *options)
        errors = json.loads(job)["summary"]["relative_error"], json.loads(printed)["relative_error"]
        yield Row(f"run {case}, {where}", ours, peer, *errors, "relative error")


def queries(bench, case: str, path: Path, scratch: Path):
    """Of the models that `runs` left in `scratch`."""
    export = scratch / "out/model.npz"
    id = bench.client.request("POST", "/v1/models/import", files={"files": export.read_bytes()}).json()["id"]
    peer, _ = command(sys.executable, "-c", PEER_QUERY, path, scratch / "peer.npz")
    for where, model in (("--url", [id, "--url", bench.client.url]), ("the exported file", [export])):
        yield Row(f"query {case}, {where}", command(FACETRY, "query", *model, "encode", path)[0], peer)


@comparison("command-line")
def command_line(bench):
    """`facetry` against a short Pillow and scikit-learn script, at rank 16. `run` also draws and saves its figures,
    which the script does not."""
    if bench.wants("--help"):
        yield Row("--help", command(FACETRY, "--help")[0], note="no peer")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if bench.wants(case := "nmf, 400 faces"):
            yield from runs(bench, case, "nmf", bench.data / "orl", scratch)
            yield from queries(bench, "1 face", next(bench.data.glob("orl/s1/1.*")), scratch)
        if bench.wants(case := "nmf, 10,000 photos"):
            yield from runs(bench, case, "nmf", folder := photos(bench.data, scratch / "some", 10_000), scratch)
            yield from queries(bench, "10,000 photos", folder, scratch)
        if bench.wants(case := "pca, 50,000 photos"):
            yield from runs(bench, case, "pca", photos(bench.data, scratch / "all", 50_000), scratch)
