"""A file, an array or an image that a caller gave, under a name, and read on demand."""

import io
import mmap
import tempfile
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

from PIL import Image, ImageOps

from facetry.names import envi_pairs

if TYPE_CHECKING:
    from numpy.typing import NDArray

# A piece stays under the default limits of a query, which are the service's tightest.
PIECE_FILES = 10_000
PIECE_BYTES = 200_000_000
# Smaller files are read whole, so that few are open at a time.
MAPPED_BYTES = 4_000_000
# Enough to tell an archive from any other file.
_HEAD_BYTES = 4096


@dataclass(frozen=True, slots=True)
class Input(ABC):
    """A file, or something that stands for one. `size` is about its length in bytes."""

    name: str
    size: int

    @abstractmethod
    def read(self) -> bytes | memoryview: ...

    def head(self) -> bytes:
        """The first bytes, of an input that may be an archive."""
        return b""

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.read())


@dataclass(frozen=True, slots=True)
class PathInput(Input):
    path: str

    def read(self) -> bytes | memoryview:
        with self.open() as file:
            if self.size < MAPPED_BYTES:
                return file.read()
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def head(self) -> bytes:
        with self.open() as file:
            return file.read(_HEAD_BYTES)

    def open(self) -> IO[bytes]:
        return open(self.path, "rb", buffering=0)  # noqa: PTH123 (a Path takes as long as a small file does)


@dataclass(frozen=True, slots=True)
class BytesInput(Input):
    data: bytes

    def read(self) -> bytes:
        return self.data

    def head(self) -> bytes:
        return self.data[:_HEAD_BYTES]


@dataclass(frozen=True, slots=True)
class PillowInput(Input):
    image: Image.Image

    def read(self) -> bytes:
        """Upright, as its file would be read, in the quickest format that loses nothing."""
        image = ImageOps.exif_transpose(self.image)
        if image.mode[0] in "IF":
            form = "PNG" if image.mode == "I;16" else "TIFF"
        elif image.has_transparency_data:
            form = "PNG"
            image = image.convert("RGBA")
        else:
            form = "PPM"
            image = image.convert("L" if image.mode in ("1", "L") else "RGB")
        image.save(buffer := io.BytesIO(), form)
        return buffer.getvalue()


@dataclass(frozen=True, slots=True)
class ArrayInput(Input):
    """The library uses the array where it lies. Only the client turns it into a file."""

    array: "NDArray[Any]"
    labels: list[str] | None = None

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def open(self) -> IO[bytes]:
        import numpy as np

        file = io.BytesIO() if self.size < MAPPED_BYTES else tempfile.TemporaryFile()  # noqa: SIM115
        if is_sparse(self.array):
            self._save_sparse(file)
        elif self.labels is None:
            np.save(file, self.array, allow_pickle=False)
        else:
            np.savez(file, images=self.array, labels=self.labels, allow_pickle=False)
        file.seek(0)
        return file

    def _save_sparse(self, file: IO[bytes]) -> None:
        import numpy as np
        from scipy.sparse import save_npz

        save_npz(file, self.array, compressed=False)
        if self.labels is not None:
            with zipfile.ZipFile(file, "a") as archive, archive.open("labels.npy", "w") as member:
                np.save(member, self.labels)


def is_sparse(data: object) -> bool:
    """Whether this is one of SciPy's sparse matrices. A client need not import SciPy to tell."""
    return hasattr(data, "tocsr")


def in_pieces(inputs: Sequence[Input]) -> Iterator[Sequence[Input]]:
    """Consecutive runs of `inputs`, each small enough for one request. ENVI's header stays with its data."""
    pairs = envi_pairs([each.name for each in inputs]).items()
    bound = {place for pair in pairs for place in range(min(pair) + 1, max(pair) + 1)}
    start = size = 0
    for end, each in enumerate(inputs):
        if end > start and end not in bound and (end - start >= PIECE_FILES or size + each.size > PIECE_BYTES):
            yield inputs[start:end]
            start = end
            size = 0
        size += each.size
    yield inputs[start:]
