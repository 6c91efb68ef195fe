"""Each kind through each interface, from files on disk to the answer."""

import json
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import facetry
from benchmarks.command_line import FACETRY, command, photos
from benchmarks.harness import Row, comparison, timed

PIXELS = {"kind": "pixels"}


class Case(NamedTuple):
    name: str
    kind: str
    files: Path
    spec: dict
    query: str | None = None
    probe: Path | None = None


def cases(data: Path, many: Path) -> list[Case]:
    cars = data / "uiuc-cars/train"
    found = [
        Case(f"{kind}, {name}", kind, folder, {"rank": 12, "features": PIXELS}, "encode", min(folder.rglob(files)))
        for name, folder, files in (("1,050 small images", cars, "*.pgm"), ("20,000 small photos", many, "*.jpg"))
        for kind in ("pca", "nmf", "vq", "archetypes", "parafac")
    ]
    horses, cells, solar, clips = (data / each for each in ("horses/images", "bccd", "defects/solar", "actions/kth"))
    cube = data / "spectra/jasperRidge2_R198.mat"
    return [
        *found,
        Case("dimension, 20,000 small photos", "dimension", many, {"features": PIXELS}),
        Case("archetypes, a cube", "archetypes", cube, {"rank": 4}, "encode", cube),
        Case("archetypes, 100 photos", "archetypes", horses, {"rank": 8}, "similar", min(horses.iterdir())),
        Case("parts, a clip", "parts", data / "grid/bbaf2n.mpg", {}),
        Case("parts, 100 photos", "parts", horses, {}, "segment", min(horses.iterdir())),
        Case("detector, cells", "detector", cells / "train", {}, "detect", min(cells.glob("test/*.jpg"))),
        Case("anomaly, 16 images", "anomaly", solar / "train", {}, "inspect", min(solar.glob("test/*/*.jpg"))),
        Case("pose, 12 clips", "pose", clips, {}, "action", min(clips.glob("*.mp4"))),
    ]


def in_python(backend, case: Case) -> tuple[float, float | None]:
    """The seconds of a fit, and of the second of two queries."""
    with warnings.catch_warnings(action="ignore"):
        seconds, model = timed(lambda: backend.fit(case.kind, case.files, progress=False, **case.spec))
        queries = [timed(lambda: model.query(case.query, case.probe))[0] for _ in range(2) if case.query]
    return seconds, queries[-1] if queries else None


def on_the_command_line(case: Case, out: Path) -> tuple[float, float | None]:
    settings = [f"--set={name}={json.dumps(value)}" for name, value in case.spec.items()]
    seconds = command(FACETRY, "run", case.kind, case.files, *settings, "--out", out)[0]
    return seconds, case.query and command(FACETRY, "query", out / "model.npz", case.query, case.probe)[0]


@comparison("interfaces")
def interfaces(bench):
    """A fit with the reading of its files, and one query. HTTP includes the upload. A command starts a fresh process
    without a server, and `run` also draws its figures."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for case in cases(bench.data, photos(bench.data, scratch / "photos", 20_000)):
            if bench.wants(case.name):
                times = {
                    "library": in_python(facetry, case),
                    "HTTP": in_python(bench.client, case),
                    "command": on_the_command_line(case, scratch / "out"),
                }
                for interface, (fit, query) in times.items():
                    yield Row(
                        f"{case.name}, {interface}", fit, note=f"{case.query}: {1000 * query:,.1f} ms" if query else ""
                    )
