"""Writing a user's file without ever leaving half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import IO

from facetry.errors import InputError
from facetry.userdata import StrPath

_SUFFIXES = (".csv", ".json", ".zip")


def require_suffix(path: StrPath, suffix: str) -> None:
    """Refuse a name that says that the file is of another of our formats."""
    if (given := Path(path).suffix.lower()) in _SUFFIXES and given != suffix:
        raise InputError(f"{path}: would hold a {suffix} file. Give it that ending, or check `format`.")


@contextmanager
def replacing(path: StrPath) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    partial = target.with_name(f".facetry-{token_hex(8)}")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(target)
    except OSError as error:
        error.filename = os.fspath(path) if error.filename else None
        raise
    finally:
        partial.unlink(missing_ok=True)
