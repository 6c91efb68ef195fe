"""A user's own files and arrays as a collection. Files are read where they lie, and rows go to mapped files."""

import io
import mmap
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached
from scipy.sparse import issparse
from xxhash import xxh3_128

from facetry.core.types import Array, Report
from facetry.datasets.decode import Decoder, Run
from facetry.datasets.ingest import PackedSegment
from facetry.datasets.packs import PackWriter
from facetry.datasets.segment import Prepared, as_part
from facetry.datasets.stored_rows import as_parts
from facetry.features import Layout
from facetry.inputs import ArrayFile, Content, File, ReadOptions, Stack, Table, clean_path, is_archive
from facetry.limits import Limits
from facetry.userdata import ArrayInput, Input

# The network's features are kept for this many of the latest collections, as a next fit is often of the same photos.
_REMEMBERED = 4


def as_file(given: Input) -> File:
    """Under the name that the service would give it."""
    if isinstance(given, ArrayInput):
        return ArrayFile.of(given.name, given.array, given.labels)
    return File(clean_path(given.name), given.read())


class LocalSegment(PackedSegment):
    def __init__(self, inputs: Sequence[Input], limits: Limits, options: ReadOptions, report: Report) -> None:
        super().__init__(limits, report)
        self._inputs = inputs
        self._packs: dict[str, memoryview] = {}
        self._last: tuple[int, Content] | None = None
        # A lone array may serve as its own rows, so none are written in advance.
        is_array = len(inputs) == 1 and (isinstance(inputs[0], ArrayInput) or inputs[0].name.endswith(".npy"))
        self.catalog = self._catalog(map(_whole_if_archive, inputs), options, with_rows=not is_array)

    def content(self, source: int) -> Content:
        """An array's items come one after another, and must not read it again for each."""
        if (last := self._last) is None or last[0] != source:
            self._last = last = source, self.read(source)
        return last[1]

    def prepared(self, layout: Layout) -> Prepared:
        if (rows := self._rows_in_place(layout)) is None:
            return self._remembered(layout) if layout.extractor.is_slow else super().prepared(layout)
        return Prepared(as_parts([rows]) if issparse(rows) else [as_part(rows)], np.ones(rows.shape[0], np.int64))

    @cached(LRUCache(_REMEMBERED), key=lambda self, layout: (layout.extractor.cache_key, self._digest), lock=Lock())
    def _remembered(self, layout: Layout) -> Prepared:
        return super().prepared(layout)

    @cached_property
    def _digest(self) -> int:
        """Of the files and of how they were read. The catalogue has hashed only the first bytes of each."""
        self.catalog.write(buffer := io.BytesIO())
        digest = xxh3_128(buffer.getbuffer())
        for given in self._inputs:
            if isinstance(given, ArrayInput):
                digest.update(np.ascontiguousarray(given.array).data)
            else:
                digest.update(given.read())
        return digest.intdigest()

    def _rows_in_place(self, layout: Layout) -> Array | None:
        """The segment's only array, if preparing its rows would change nothing."""
        first, last = self.catalog.items["source"][[0, -1]].tolist()
        if first != last or not isinstance(content := self.content(first), Stack | Table):
            return None
        values = content.images if isinstance(content, Stack) else content.values
        if issparse(values):
            return values if values.shape[1] == layout.width else None
        if not (values.flags.c_contiguous and values.flags.aligned and values[0].size == layout.width):
            return None
        rows = next(layout.row_extractor.rows(self.catalog.sources[first], content))
        return values.reshape(len(values), -1) if np.may_share_memory(rows, values) else None

    def _upload(self, number: int) -> File:
        return as_file(self._inputs[number])

    def _map_pack(self, name: str) -> memoryview:
        if name not in self._packs:
            raise FileNotFoundError(name)
        return self._packs[name]

    @contextmanager
    def _write_pack(self, name: str) -> Iterator[PackWriter]:
        """The file has no name, so it goes with its last view, even after a crash."""
        with tempfile.TemporaryFile(buffering=2**20) as file:
            pack = PackWriter(file)
            yield pack
            pack.finish()
            if len(pack):
                self._packs[name] = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    @contextmanager
    def _decode(self, decoder: Decoder, report: Report) -> Iterator[list[Run]]:
        with tempfile.TemporaryDirectory(prefix="facetry-") as folder:
            yield decoder.decode(Path(folder), report)


def _whole_if_archive(given: Input) -> File:
    """Listing the sources needs no more of any other file than its first bytes."""
    head = File(clean_path(given.name), given.head())
    return as_file(given) if is_archive(head) else head
