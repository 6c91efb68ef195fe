"""The files under a caller's paths, named as an archive of them would name them."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from facetry.errors import InputError, warn_all
from facetry.names import ENVI_EXTENSIONS, PERCENT, is_junk, natural_order
from facetry.userdata.inputs import BytesInput, Input, PathInput

StrPath: TypeAlias = str | os.PathLike[str]


def find_files(paths: Sequence[StrPath], exclude: Path | None = None) -> list[Input]:
    """Every file in `paths`, apart from the folder `exclude`.

    Names keep the folders that tell the paths apart, as those give labels and splits, and none of those above.
    """
    expanded = (each for path in paths for each in _with_envi_partner(Path(path).expanduser()))
    whole = {os.path.abspath(path): path.is_dir() for path in expanded}  # noqa: PTH100 (a link keeps its own name)
    folders = [path for path, is_folder in whole.items() if is_folder]
    parents = [str(Path(path).parent) for path, is_folder in whole.items() if not is_folder]
    roots = {True: folders and os.path.commonpath(folders), False: parents and os.path.commonpath(parents)}
    found: dict[str, Input] = {}
    for path, is_folder in whole.items():
        name = os.path.relpath(path, str(roots[is_folder])).replace(os.sep, "/")
        if is_folder:
            inside = list(_walk(path, "" if name == "." else f"{name}/", {exclude.resolve()} if exclude else set()))
            found |= {inside[at].path: inside[at] for at in natural_order([each.name for each in inside])}
        elif Path(path).is_file():
            found.setdefault(path, _path_input(name, path, Path(path).stat().st_size))
        else:  # A pipe can be read only once. A missing file raises here.
            content = Path(path).read_bytes()
            found[path] = BytesInput(name, len(content), content)
    if not found:
        raise InputError(f"{paths[0]}: holds no files.")
    return list(found.values())


def _with_envi_partner(path: Path) -> list[Path]:
    """ENVI's header stands for its data too, and the data for its header."""
    if path.suffix.lower() == ".hdr":
        others = [path.with_name(path.stem + case) for each in ENVI_EXTENSIONS for case in (each, each.upper())]
    elif path.suffix.lower() in ENVI_EXTENSIONS and path.is_file():
        others = [path.with_name(stem + case) for stem in (path.name, path.stem) for case in (".hdr", ".HDR")]
    else:
        return [path]
    return [path, *islice(filter(Path.is_file, others), 1)]


def _path_input(name: str, path: str, size: int) -> PathInput:
    return PathInput(os.fsencode(name).decode(errors=PERCENT), size, path)


def _walk(folder: str, prefix: str, excluded: set[Path]) -> Iterator[PathInput]:
    """Links are followed, unless they lead back to a folder that is being walked."""
    if (real := Path(folder).resolve()) in excluded:
        return
    for entry in list(os.scandir(folder)):
        if entry.is_dir():
            if not is_junk(f"{entry.name}/"):
                yield from _walk(entry.path, f"{prefix}{entry.name}/", excluded | {real})
        elif not entry.is_file():
            warn_all([f"{entry.path}: is a broken link or a device, and is left out."])
        elif not is_junk(entry.name):
            yield _path_input(prefix + entry.name, entry.path, entry.stat().st_size)


def is_export_path(model: StrPath) -> bool:
    """Whether a model is given by its file, not its name or id. A missing file counts, so that the error says so."""
    return not isinstance(model, str) or Path(model).name != model or model.endswith(".npz") or Path(model).is_file()
