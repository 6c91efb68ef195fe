"""Many small things in one blob: their bytes, then a JSON index of [name, offset, length], then that index's length."""

from collections.abc import Callable
from typing import IO

import orjson

from facetry.inputs import File

# Every piece starts on a cache line, so that an array in it can be used where it lies.
ALIGNMENT = 64
_TRAILER_BYTES = 8


class PackWriter:
    def __init__(self, file: IO[bytes], meter: Callable[[int], None] | None = None) -> None:
        self._file, self._meter = file, meter
        self._index: list[tuple[str, int]] = []
        self._lengths: list[int] = []
        self._size = 0

    def __len__(self) -> int:
        return len(self._index)

    def begin(self, name: str) -> None:
        self._size += self._file.write(bytes(-self._size % ALIGNMENT))
        self._index.append((name, self._size))
        self._lengths.append(0)

    def write(self, data: bytes | memoryview) -> None:
        if self._meter:
            self._meter(len(data))
        self._size += self._file.write(data)
        self._lengths[-1] += len(data)

    def add(self, file: File) -> int:
        """Write a whole piece, and give its number."""
        self.begin(file.name)
        self.write(file.data)
        return len(self._index) - 1

    def discard(self) -> None:
        """Leave it empty. No empty pack is kept."""
        self._index.clear()
        self._lengths.clear()

    def finish(self) -> None:
        index = orjson.dumps([(*start, length) for start, length in zip(self._index, self._lengths, strict=True)])
        self._file.write(index + len(index).to_bytes(_TRAILER_BYTES))
        self._file.flush()


def read_pack(pack: memoryview) -> list[File]:
    start = len(pack) - _TRAILER_BYTES - int.from_bytes(pack[-_TRAILER_BYTES:])
    return [File(name, pack[at : at + length]) for name, at, length in orjson.loads(pack[start:-_TRAILER_BYTES])]
