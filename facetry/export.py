"""A fitted model as plain data: what the store keeps, and what an export holds."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import orjson
from numpy.lib import format as npy
from pydantic import BaseModel, ValidationError

from facetry.core.types import Array
from facetry.errors import InputError, LimitError

EXPORT_FORMAT = 2
_HEADER = "facetry"

Piece = bytes | memoryview


class Header(BaseModel):
    """Everything but the arrays. `state` is the kind's own: what it needs, beside them, to answer queries."""

    format: int = 1
    kind: str
    spec: dict[str, Any]
    summary: dict[str, Any]
    state: dict[str, Any]


@dataclass(frozen=True)
class SavedModel:
    header: Header
    arrays: dict[str, Array]


def to_json(value: Any) -> bytes:
    """JSON of plain values, NumPy's included."""
    return orjson.dumps(value, default=_as_list, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _as_list(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple):
        return list(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def npy_pieces(array: Array) -> list[Piece]:
    """An .npy file: its header, and a view of the array if that is contiguous."""
    header = io.BytesIO()
    npy.write_array_header_1_0(header, fields := npy.header_data_from_array_1_0(array))
    return [header.getvalue(), array.ravel("F" if fields["fortran_order"] else "C").view(np.uint8).data]


class _PieceList(io.RawIOBase):
    """A file that keeps what it is given without a copy. zipfile goes back only to replace a member's whole header."""

    def __init__(self) -> None:
        self.pieces: dict[int, Piece] = {}
        self._position = 0

    def write(self, piece: Any) -> int:
        self.pieces[self._position] = piece
        self._position += len(piece)
        return len(piece)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + self._position * (whence == io.SEEK_CUR)
        return self._position


def export_pieces(model: SavedModel) -> list[Piece]:
    """One .npz of views of the arrays and, under the name `facetry`, the header as a JSON string."""
    header = np.array(to_json(model.header.model_dump()).decode())
    file = _PieceList()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in (model.arrays | {_HEADER: header}).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                member.writelines(npy_pieces(array))
    return list(file.pieces.values())


def write_export(model: SavedModel, file: IO[bytes]) -> None:
    file.writelines(export_pieces(model))


def read_export(name: str, file: IO[bytes], max_bytes: int) -> SavedModel:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            assert archive.zip is not None
            if (size := sum(member.file_size for member in archive.zip.infolist())) > max_bytes:
                raise LimitError(f"{name}: unpacks to {size:,} bytes; FACETRY_MAX_RESULT_BYTES allows {max_bytes:,}.")
            fields = orjson.loads(str(archive[_HEADER]))
            if fields["format"] not in range(1, EXPORT_FORMAT + 1):
                raise InputError(f"{name}: export format {fields['format']} is not this release's. Upgrade Facetry.")
            arrays = {key: _native(archive[key]) for key in archive.files if key != _HEADER}
            return SavedModel(Header.model_validate(fields), arrays)
    except (zipfile.BadZipFile, zlib.error, ValidationError, *_DAMAGE) as error:
        raise InputError(f"{name}: not a whole Facetry model. Give the .npz that it was exported as.") from error


# What NumPy and zipfile raise on a truncated or foreign file.
_DAMAGE = (AttributeError, EOFError, KeyError, MemoryError, OSError, RuntimeError, TypeError, ValueError)


def _native(array: Array) -> Array:
    if array.dtype.kind not in "biuf":
        raise TypeError("a model's arrays hold numbers")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")
