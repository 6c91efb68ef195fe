"""A job's results as a folder: the model, its figures and arrays, or an `apply` job's table, and the job's record."""

import json
import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from facetry.display import progress_bar
from facetry.errors import ConflictError
from facetry.model import ApplyResults, JobOutput, Model
from facetry.parameters import Json, LabelFormat

RECORD = "job.json"
MODEL_FILE = "model.npz"
_TABLE: dict[str, LabelFormat] = {"results.csv": "csv"}
_DETECTION_FILES: dict[str, LabelFormat] = {"coco.json": "coco", "yolo.zip": "yolo"}
_UNFIT_FOR_A_FILE = re.compile(r'^\.|[\x00-\x1f%/\\:*?"<>|]')
# With four bytes to a letter, still a name that every file system takes.
_LONGEST_STEM = 60


def check(out: Path) -> None:
    """Refuse, before the work is done, a folder that cannot be written or in which the user's files could be lost."""
    nearest = next(folder for folder in (out, *out.parents) if folder.exists())
    tempfile.TemporaryFile(dir=nearest).close()
    if nearest == out and not _earlier(out) and any(not each.name.startswith(".") for each in out.iterdir()):
        raise ConflictError(f"{out}: holds other files. Give --out a new or empty folder, or an earlier run's.")


def save(done: JobOutput, out: Path) -> tuple[Json, list[str]]:
    """Gives the saved record, and why any file is missing: one that fails must not cost the rest of a long fit.

    An earlier run's files are replaced only once the new ones are whole.
    """
    writers = _writers(done)
    saved: list[str] = []
    failures = []
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out) as staging, progress_bar("Saving") as show:
        for position, (name, write) in enumerate(writers.items()):
            show(position / len(writers), name)
            try:
                write(Path(staging, name))
                saved.append(name)
            except Exception as error:
                if not saved or isinstance(error, OSError):  # The model or the table itself, or the disk.
                    raise
                failures.append(f"{name}: was not saved. {error}")
        record = done.job | {"files": [*saved, RECORD]}
        Path(staging, RECORD).write_text(json.dumps(record, indent=2) + "\n")
        for stale in _earlier(out):
            stale.unlink()
        for name in record["files"]:
            Path(staging, name).replace(out / name)
    return record, failures


def _writers(done: JobOutput) -> dict[str, Callable[[Path], object]]:
    """By the names of their files."""
    if isinstance(done, ApplyResults):
        boxes = _DETECTION_FILES if done.spec["query"] == "detect" else {}
        return {name: partial(done.save, format=format) for name, format in (_TABLE | boxes).items()}
    if not (isinstance(done, Model) and done.queries):
        return {}
    writers: dict[str, Callable[[Path], object]] = {MODEL_FILE: done.save}
    for names, suffix, write in ((done.figures, ".png", _write_figure), (done.arrays, ".npy", _write_array)):
        for name in names:
            stem = _UNFIT_FOR_A_FILE.sub("_", name)[:_LONGEST_STEM]
            while (stem + suffix).casefold() in map(str.casefold, writers):
                stem += "_"
            writers[stem + suffix] = partial(write, done, name)
    return writers


def _write_figure(model: Model, name: str, path: Path) -> None:
    path.write_bytes(model.figure_png(name))


def _write_array(model: Model, name: str, path: Path) -> None:
    import numpy as np

    np.save(path, model.array(name), allow_pickle=False)


def _earlier(out: Path) -> list[Path]:
    """The files that an earlier run saved here."""
    try:
        names = json.loads((out / RECORD).read_bytes())["files"]
        return [each for each in out.iterdir() if each.name in names] if RECORD in names else []
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return []
