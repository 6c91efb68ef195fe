"""A query's files as a collection, in memory."""

import math
from collections.abc import Sequence

import numpy as np

from facetry.core.parallel import parallel_map
from facetry.core.types import Array, silent
from facetry.datasets.assemble import assemble
from facetry.datasets.catalog import pixel_count
from facetry.datasets.decode import THREAD_PIXELS
from facetry.datasets.describe import SourceEntry, describe
from facetry.datasets.joiner import join_query
from facetry.datasets.segment import Prepared, Segment
from facetry.datasets.sources import list_sources
from facetry.datasets.stored_rows import as_parts
from facetry.datasets.view import Collection
from facetry.errors import InputError, LimitError
from facetry.features import Layout
from facetry.inputs import (
    NO_OPTIONS,
    Annotations,
    Content,
    Embeddings,
    File,
    Motion,
    Picture,
    ReadOptions,
    Skipped,
    Stack,
    read,
)
from facetry.inputs.axes import ArrayPicture
from facetry.inputs.source import limit_error
from facetry.inputs.text import MARKUP_BYTES
from facetry.limits import Limits
from facetry.names import envi_pairs, is_paperwork

# A gigabyte of float32: what a query's rows may take of the API's memory.
MAX_QUERY_VALUES = 2**28


def read_upload(
    files: Sequence[File],
    limits: Limits | None = None,
    options: ReadOptions = NO_OPTIONS,
    max_values: float = MAX_QUERY_VALUES,
) -> Collection:
    """Any file that cannot be used is an error, but for a README and strays in an archive, which become warnings."""
    segment = _UploadSegment(files, limits or Limits(), options, max_values)
    skipped = segment.catalog.facts.skipped
    sent = {file.name for file in files}
    for name, reason in skipped:
        if name in sent and not is_paperwork(name):
            raise InputError(reason)
    joined = join_query(segment)
    joined.require_items()
    return Collection(joined, warnings=[reason for _, reason in skipped] + segment.catalog.facts.warnings)


def decoding_bytes(data: Collection) -> int:
    """About the most memory that decoding one of an upload's images or frames takes."""
    (segment,) = data.joined.segments
    assert isinstance(segment, _UploadSegment)
    return segment.tally.decoding_bytes


class _Tally:
    """What the files so far hold. Each is counted before its items get records and names, which may take far more."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._rows = self._clip_pixels = self._bytes = 0
        self.decoding_bytes = 0

    def add(self, file: File, content: Content) -> None:
        if isinstance(content, Annotations):
            self._bytes += MARKUP_BYTES * len(file.data)
        elif isinstance(content, Picture):
            self._rows += content.count
            self._clip_pixels += content.is_clip * content.count * math.prod(content.size)
            self._bytes += content.array.nbytes if isinstance(content, ArrayPicture) else 0
            self.decoding_bytes = max(self.decoding_bytes, content.decoding_bytes)
        elif isinstance(content, Embeddings):
            self._check(file, len(content.vectors), "max_rows", "embeddings")  # Their images may be counted too.
            self._bytes += content.vectors.nbytes
        elif isinstance(content, Stack):
            self._add_array(content.images)
            self.decoding_bytes = max(self.decoding_bytes, 4 * content.images[0].size)
        else:
            self._add_array(content.positions if isinstance(content, Motion) else content.values)
        self._check(file, self._rows, "max_rows", "images, frames or rows")
        self._check(file, self._clip_pixels, "max_clip_pixels", "pixels in clips")
        self._check(file, self._bytes, "max_unpacked_bytes", "bytes")

    def _add_array(self, array: Array) -> None:
        self._rows += array.shape[0]
        self._bytes += array.size * array.dtype.itemsize

    def _check(self, file: File, amount: int, limit: str, unit: str) -> None:
        if amount > getattr(self._limits, limit):
            remedy = self._limits.remedy(limit)
            raise limit_error(limit, f"{file.name}: with it, the files hold {amount:,} {unit}. {remedy}")


class _UploadSegment(Segment):
    def __init__(self, files: Sequence[File], limits: Limits, options: ReadOptions, max_values: float) -> None:
        self.max_values = max_values
        members: list[File] = []

        def keep(member: File) -> int:
            members.append(member)
            return len(members) - 1

        sources, skipped = list_sources(files, limits, keep)
        self._files = [
            files[each.place] if each.archive is None else File(each.name, members[each.place].data) for each in sources
        ]
        self._contents: dict[int, Content] = {}
        self.tally = _Tally(limits)
        entries = []
        headers = {data: self._files[at] for data, at in envi_pairs([file.name for file in self._files]).items()}
        for number, file in enumerate(self._files):
            try:
                content = self._contents[number] = read(file, limits, options, headers.get(number))
                if isinstance(content, Picture):
                    content.count = content.count_frames()
                self.tally.add(file, content)
                entries.append(describe(number, file.name, content))
            except InputError as error:
                entries.append(SourceEntry(number, extra=Skipped(file.name, str(error))))
        self.catalog = assemble(sources, entries, skipped, options)

    def file(self, source: int) -> File:
        return self._files[source]

    def content(self, source: int) -> Content:
        return self._contents[source]

    def prepared(self, layout: Layout) -> Prepared:
        def rows_of(source: int) -> list[Array]:
            return list(layout.row_extractor.rows(self._files[source].name, self._contents[source]))

        items = self.catalog.items
        if (rows_held := int(items["frames"].sum())) * layout.width > self.max_values:
            raise LimitError(
                f"{rows_held:,} rows of this model's size are too many for a query. Submit an `apply` job."
            )
        layout.extractor.prepare(silent)
        sources = list(dict.fromkeys(items["source"].tolist()))
        are_large = layout.extractor.is_slow or pixel_count(items) > THREAD_PIXELS * len(sources)
        rows = dict(zip(sources, (parallel_map if are_large else map)(rows_of, sources), strict=True))
        counts = np.ones(len(items), np.int64)
        for clip in items["clip"].nonzero()[0]:
            counts[clip] = sum(map(len, rows[items["source"][clip]]))
        return Prepared(as_parts(piece for pieces in rows.values() for piece in pieces), counts)
