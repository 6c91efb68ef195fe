"""The catalogue of one upload: what its files hold, without their pixels."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from typing import IO, Any, Self

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, model_validator

from facetry.core.types import Array
from facetry.datasets.texts import Texts
from facetry.features import Form, Layout
from facetry.inputs import NO_OPTIONS, Annotations, Bands, Reading, ReadOptions, Skipped
from facetry.inputs.options import Format1Options

ITEM = np.dtype(
    [
        ("source", "<i4"),
        ("position", "<i4"),  # within its source, where that is an array
        ("frames", "<i4"),
        ("width", "<i4"),
        ("height", "<i4"),
        ("channels", "<i4"),
        ("fps", "<f4"),  # 0 where unknown
        ("orientation", "u1"),
        ("clip", "?"),
        ("stack", "?"),
        ("color", "?"),
        ("negative", "?"),
        ("missing", "?"),
        ("loose", "?"),  # a file of its own, sent as it is
        ("member", "?"),  # a file of its own, from an archive
        ("label", "<i4"),  # these three index `Facts.words`
        ("split", "<i4"),
        ("group", "<i4"),
    ]
)
MARKS = ("label", "split", "group")
# Most of a camera's uploads have the same facts and array headers, and parsing those is most of reading a catalogue.
_SHARED = 1024
_SHARED_FACTS_BYTES = 2**10
# Parsing JSON holds the GIL, and so stops an API. Annotations are stored in pieces of about so many entries and boxes.
_PIECE_RECORDS = 2000
_Piece = list[tuple[int, Annotations]]
"""Files by their number, each with a run of its entries."""
_PIECE = TypeAdapter(_Piece)


def pixel_count(items: Array) -> int:
    """Over all their frames, at full size."""
    return int((items["width"].astype(np.int64) * items["height"]) @ items["frames"])


class VectorFile(BaseModel):
    """A file of embeddings."""

    source: int
    width: int
    negative: bool
    missing: bool
    names: list[str]


class FilesRead(Reading):
    """The files that were all understood in one way."""

    files: int = 1
    example: str = Field(examples=["spectra.csv"])


def count_readings(readings: Iterable[FilesRead]) -> list[FilesRead]:
    """One for each way, in the order in which they first came."""
    counts: Counter[FilesRead] = Counter()
    examples: dict[FilesRead, str] = {}
    for each in readings:
        way = each.model_copy(update={"files": 0, "example": ""})
        counts[way] += each.files
        examples.setdefault(way, each.example)
    return [way.model_copy(update={"files": count, "example": examples[way]}) for way, count in counts.items()]


class Facts(BaseModel):
    """What holds for the upload as a whole."""

    form: Form | None = None
    table: Layout | None = None
    """The columns of a matrix or of motion data."""
    whole_width: int | None = None
    """The width of a matrix with the numeric columns that were left out of it."""
    bands: Bands | None = None
    """The spectral axis of the images' channels or of the matrix's columns, where the files give one."""
    envi_headers: dict[int, int] = {}
    """For each source of ENVI data, the source that is its header."""
    parents: list[int] | None = None
    options: ReadOptions = NO_OPTIONS
    reading: list[FilesRead] = []
    archives: int = 0
    wrapper: str = ""
    """The folder that wraps every archive's members, and that their names leave out."""
    words: list[str | None] = [None]
    annotations: list[Annotations] = []
    vectors: list[VectorFile] = []
    only_vectors: bool = False
    """The items are the rows of embeddings, and yield to the images that these name once a dataset has any."""
    skipped: list[Skipped] = []
    warnings: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, facts: dict[str, Any]) -> dict[str, Any]:
        return facts | {"options": Format1Options(axes=facts["axes"])} if "axes" in facts else facts


@dataclass(frozen=True)
class Catalog:
    items: Array
    names: Texts
    sources: Texts
    """The name of each file, after archives are unpacked."""
    places: Array
    """For each file, whether it is an archive's member, and its number among the uploads or the members."""
    facts: Facts
    digests: Array | None = None
    """A 64-bit hash of each file's bytes. Format 1 has none."""

    def item_sources(self) -> list[int]:
        """The files that hold items, in order."""
        return np.flatnonzero(np.bincount(self.items["source"])).tolist()

    def write(self, file: IO[bytes]) -> None:
        texts = [self.facts.model_dump_json(exclude={"annotations"}).encode()]
        texts += map(_PIECE.dump_json, _in_pieces(self.facts.annotations))
        facts, *pieces = (np.frombuffer(text, np.uint8) for text in texts)
        for array in (self.items, self.names.packed, self.sources.packed, self.places, facts, self.digests, *pieces):
            assert array is not None
            np.save(file, array, allow_pickle=False)

    @classmethod
    def read(cls, stored: bytes | memoryview) -> Self:
        """Its arrays are views of `stored`."""
        arrays = _arrays(stored)
        items, names, sources, places, packed = islice(arrays, 5)
        facts = (_shared_facts if len(packed) <= _SHARED_FACTS_BYTES else Facts.model_validate_json)(packed.tobytes())
        digests = None if facts.options.is_format_1 else next(arrays)
        if annotations := _from_pieces(_PIECE.validate_json(array.tobytes()) for array in arrays):
            facts = facts.model_copy(update={"annotations": annotations})
        return cls(items, Texts(names), Texts(sources), places, facts, digests)


_shared_facts = lru_cache(_SHARED)(Facts.model_validate_json)


def _in_pieces(annotations: list[Annotations]) -> Iterator[_Piece]:
    piece: _Piece = []
    records = 0
    for number, file in enumerate(annotations):
        piece.append((number, replace(file, entries=[])))
        for entry in file.entries:
            if records >= _PIECE_RECORDS:
                yield piece
                piece, records = [(number, Annotations(file.name))], 0
            piece[-1][1].entries.append(entry)
            records += 1 + len(entry.boxes or entry.yolo_rows or ())
    if piece:
        yield piece


def _from_pieces(pieces: Iterable[_Piece]) -> list[Annotations]:
    files: list[Annotations] = []
    for number, file in chain.from_iterable(pieces):
        if number < len(files):
            files[number].entries += file.entries
        else:
            files.append(file)
    return files


def _arrays(stored: bytes | memoryview) -> Iterator[Array]:
    """Of .npy files end to end. A header of version 1 gives its length in its ninth and tenth bytes."""
    position = 0
    while position < len(stored):
        start = position + 10 + int.from_bytes(stored[position + 8 : position + 10], "little")
        shape, _, dtype = _header(bytes(stored[position + 8 : start]))
        array: Array = np.ndarray(shape, dtype, stored, start)
        position = start + array.nbytes
        yield array


@lru_cache(_SHARED)
def _header(header: bytes) -> Any:
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))
