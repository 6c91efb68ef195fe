"""A list of strings stored as one array, so that a million names load at once."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, compress
from typing import Self

import numpy as np
from xxhash import xxh3_64_intdigest

from facetry.core.types import Array, Indices

# Up to this share of the texts, looking each up beats splitting them all.
_LOOKED_UP_SHARE = 0.2
# As Python strings, texts take several times their packed size. So only this many bytes are unpacked at a time.
_PIECE_BYTES = 2**18
_END = re.compile(b"\0")


class Texts:
    """Strings packed as UTF-8, each ended by a zero byte. `packed` is a uint8 array, which a model can keep."""

    def __init__(self, packed: Array) -> None:
        self.packed = packed
        self._bytes = packed.data

    def __reduce__(self) -> tuple[type[Self], tuple[Array]]:
        return type(self), (self.packed,)

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        ended = [*texts, ""]
        if (joined := "\0".join(ended)).count("\0") >= len(ended):
            joined = "\0".join(text.replace("\0", "\ufffd") for text in ended)
        return cls(np.frombuffer(joined.encode(errors="replace"), np.uint8))

    @classmethod
    def numbered(cls, name: str, count: int) -> Self:
        """`name[0]`, `name[1]` and so on. From 1,000 on they come in thousands, which differ only in their starts."""
        start = cls.of([f"{name}["]).packed[:-1].tobytes()
        pieces = [b"%s%d]\0" % (start, number) for number in range(min(count, 1000))]
        ends = [b"", *(b"%03d]\0" % number for number in range(min(count - 1000, 1000)))]
        pieces += [
            (b"%s%d" % (start, first // 1000)).join(ends[: count - first + 1]) for first in range(1000, count, 1000)
        ]
        return cls(np.frombuffer(b"".join(pieces), np.uint8))

    @classmethod
    def join(cls, parts: Iterable["Texts"]) -> Self:
        return cls(np.concatenate([np.empty(0, np.uint8), *(part.packed for part in parts)]))

    def take(self, positions: Indices) -> "Texts":
        """The texts at these positions, which rise strictly."""
        if len(positions) == len(self):
            return self
        if len(positions) and positions[-1] - positions[0] == len(positions) - 1:
            first, last = int(positions[0]), int(positions[-1])
            return Texts(self.packed[self._ends[first - 1] + 1 if first else 0 : self._ends[last] + 1])
        if len(positions) < _LOOKED_UP_SHARE * len(self):
            return Texts.of(map(self.__getitem__, positions.tolist()))
        wanted = np.zeros(len(self), bool)
        wanted[positions] = True
        return Texts.of(compress(self, wanted))

    def pieces(self) -> Iterator["Texts"]:
        """Consecutive runs of them."""
        start = 0
        while start < len(self.packed):
            last = _END.search(self._bytes, start + _PIECE_BYTES)
            stop = last.end() if last else len(self.packed)
            yield Texts(self.packed[start:stop])
            start = stop

    def hashes(self) -> Array:
        """64 bits of each text."""
        encoded = (piece.packed.tobytes().split(b"\0")[:-1] for piece in self.pieces())
        return np.fromiter(map(xxh3_64_intdigest, chain.from_iterable(encoded)), np.uint64)

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, position: int | np.integer) -> str:
        start = self._ends[position - 1] + 1 if position else 0
        return str(self._bytes[start : self._ends[position]], errors="replace")

    def __iter__(self) -> Iterator[str]:
        return iter(str(self._bytes, errors="replace").split("\0")[:-1])

    @cached_property
    def _ends(self) -> memoryview:
        """A view, as it gives plain integers in a third of the time."""
        return np.flatnonzero(self.packed == 0).data
