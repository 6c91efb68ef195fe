"""A dataset's rows in the blob store, as blocks that are each computed once and by any worker.

A large upload is cut into blocks by its cost. Small uploads that follow each other share blocks of 16 and of 256, so a
dataset of half a million has only thousands. A block of 256 is copied from those of 16 that are there, and so on down.
A deleted item's rows are zeros, so a deletion costs no features to be computed again. A block's name counts the items
that it was written without, as a job from before their deletion must not use it.
"""

import mmap
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64

from app.store.blobs import Blobs
from app.store.segments import StoredSegment, decoded, writing_pack
from facetry.core.cost import SHORTEST_SHARD_SECONDS, cut
from facetry.core.samples import Part
from facetry.core.types import Mask, Report, within
from facetry.datasets.copies import SegmentWithoutCopies
from facetry.datasets.decode import Decoder
from facetry.datasets.erasure import blank_rows
from facetry.datasets.joined import Joined
from facetry.datasets.packs import PackWriter
from facetry.datasets.row_packs import RowsWriter, read_rows, require_rows, rows_name
from facetry.datasets.segment import Prepared, Segment
from facetry.features import Layout
from facetry.inputs import Content, Stack

# The numbers of small uploads that share a block.
BLOCK_UPLOADS = (256, 16, 1)
# Writing a blob takes about as long as decoding this many photos.
SMALL_UPLOAD_ROWS = 32
# Less work than this is done before processes have been forked for it.
FORK_SECONDS = 0.1
# An array's slow rows are computed this many at a time, so that their progress shows.
SLOW_STACK_ROWS = 4


class Block(NamedTuple):
    """Consecutive `items`, and the numbers of the segments that they are in."""

    segments: range
    items: range


def block_items(blob: str) -> range | None:
    """The items whose rows a blob of this name holds, if it is a block."""
    found = re.search(r"-items-(\d+)-(\d+)$", blob)
    return found and range(int(found[1]), int(found[2]))


def deleted_rows(joined: Joined, items: range) -> Mask:
    return np.repeat(joined.deleted[items.start : items.stop], joined.items["frames"][items.start : items.stop])


def stored_segment(segment: Segment) -> StoredSegment:
    whole = segment.whole if isinstance(segment, SegmentWithoutCopies) else segment
    assert isinstance(whole, StoredSegment)
    return whole


def writing_rows(blobs: Blobs, segment: str, name: str, deleted: Mask) -> AbstractContextManager[PackWriter]:
    """`writing_pack` for rows, of which the `deleted` are stored as zeros."""

    def blank(path: Path) -> None:
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            blank_rows(memoryview(mapped), deleted)
            mapped.flush()

    return writing_pack(blobs, segment, name, blank if deleted.any() else None)


class RowBlocks:
    """The blocks of one layout, and their cut into shards: both the same on every worker."""

    def __init__(self, joined: Joined, layout: Layout, blobs: Blobs) -> None:
        self.layout = layout
        self._joined = joined
        self._blobs = blobs
        self._starts = [0, *joined.ends]
        self._seconds = layout.extractor.cost.of(joined.items)
        self._found: dict[Block, list[Part]] = {}
        self._blocks = list(self._plan())
        seconds = np.array([self.seconds(block) for block in self._blocks])
        self.shards = [self._blocks[each.start : each.stop] for each in cut(seconds)]

    def seconds(self, *blocks: Block) -> float:
        return sum(float(self._seconds[block.items.start : block.items.stop].sum()) for block in blocks)

    def missing(self, shard: int) -> list[Block]:
        return [block for block in self.shards[shard] if self._find(block) is None]

    def compute(self, shard: int, report: Report) -> None:
        blocks = self.missing(shard)
        for block, step in zip(blocks, self._steps(blocks, report), strict=True):
            items = self._joined.items[block.items.start : block.items.stop]
            if self.layout.form == "images":  # A matrix may be sparse.
                self._blobs.disk.require_space(int(items["frames"].sum()) * self.layout.width)
            with writing_rows(self._blobs, *self._blob(block), deleted_rows(self._joined, block.items)) as pack:
                self._write(block, RowsWriter(pack), step)

    def read(self) -> Prepared:
        """All the rows. No block may be missing."""
        parts = [part for block in self._blocks for part in self._find(block) or self._map(block)]
        return Prepared(parts, self._joined.items["frames"].astype(np.int64))

    def _plan(self) -> Iterator[Block]:
        is_small = np.add.reduceat(self._joined.items["frames"], self._starts[:-1]) <= SMALL_UPLOAD_ROWS
        number = 0
        for small, run in groupby(is_small.tolist()):
            segments = range(number, number + len(list(run)))
            number = segments.stop
            for block in self._grouped(segments, BLOCK_UPLOADS[0] if small else 1):
                yield from [block] if len(block.segments) > 1 else self._cut(block)

    def _grouped(self, segments: range, most: int) -> Iterator[Block]:
        for size in BLOCK_UPLOADS:
            while size <= min(most, len(segments)):
                yield self._block(segments[:size])
                segments = segments[size:]

    def _block(self, segments: range) -> Block:
        return Block(segments, range(self._starts[segments.start], self._starts[segments.stop]))

    def _cut(self, block: Block) -> list[Block]:
        if self.seconds(block) < SHORTEST_SHARD_SECONDS or self._find(block):
            return [block]
        shards = cut(self._seconds[block.items.start : block.items.stop])
        return [Block(block.segments, block.items[each.start : each.stop]) for each in shards]

    def _find(self, block: Block) -> list[Part] | None:
        if block not in self._found:
            with suppress(FileNotFoundError):
                self._found[block] = self._from_ingest(block) or self._map(block)
        return self._found.get(block)

    def _map(self, block: Block) -> list[Part]:
        segment, name = self._blob(block)
        with suppress(FileNotFoundError):
            return read_rows(self._blobs.map(segment, name), self.layout)
        # Deletions only accumulate, so a block that lacks fewer items has all that are wanted.
        if blanks := self._blanks(block):
            start, _, end = name.partition(f"-less-{blanks}-")
            for other in self._blobs.names(segment):
                if (found := re.fullmatch(rf"{start}-less-(\d+)-{end}", other)) and int(found[1]) < blanks:
                    return read_rows(self._blobs.map(segment, other), self.layout)
        raise FileNotFoundError(name)

    def _from_ingest(self, block: Block) -> list[Part] | None:
        """The rows of a whole upload, which its ingest may have prepared."""
        if block != self._block(block.segments[:1]):
            return None
        segment = self._joined.segments[block.segments.start]
        with suppress(FileNotFoundError):
            rows = self._stored(block.segments.start).kept_rows(self.layout)
            return (rows.select(segment.kept) if isinstance(segment, SegmentWithoutCopies) else rows).parts
        return None

    def _blob(self, block: Block) -> tuple[str, str]:
        """It lies with its last upload, and is named by all the items that it holds."""
        ids = [self._stored(number).id for number in block.segments]
        items = self._joined.items[block.items.start : block.items.stop]
        digest = xxh3_64("".join(ids).encode() + items["source"].tobytes() + items["position"].tobytes())
        held = f"less-{self._blanks(block)}-items-{block.items.start}-{block.items.stop}"
        return ids[-1], f"{rows_name(self.layout)}-{digest.hexdigest()}-{held}"

    def _blanks(self, block: Block) -> int:
        return int(np.count_nonzero(self._joined.deleted[block.items.start : block.items.stop]))

    def _stored(self, number: int) -> StoredSegment:
        return stored_segment(self._joined.segments[number])

    def _write(self, block: Block, writer: RowsWriter, report: Report) -> None:
        missing: list[Block] = []
        for inner, parts in self._contents(block):
            for run, is_deleted in [(inner, False)] if parts else self._runs(inner):
                if not (parts or is_deleted):
                    missing.append(run)
                    continue
                self._decode(missing, block, writer, report)
                missing = []
                if parts:
                    writer.add_parts(parts)
                else:
                    writer.add_zeros(len(deleted_rows(self._joined, run.items)), self.layout.width)
        self._decode(missing, block, writer, report)

    def _runs(self, block: Block) -> list[tuple[Block, bool]]:
        """The runs of a block's items, and whether each is deleted and so has no file. A matrix is read whole."""
        deleted = self._joined.deleted[block.items.start : block.items.stop] & (self.layout.form != "matrix")
        edges = [0, *(np.flatnonzero(np.diff(deleted)) + 1).tolist(), len(deleted)]
        return [(Block(block.segments, block.items[start:stop]), deleted[start]) for start, stop in pairwise(edges)]

    def _contents(self, block: Block) -> Iterator[tuple[Block, list[Part] | None]]:
        """A missing block as the largest blocks that are there, and the single uploads that are not."""
        if len(block.segments) == 1:
            yield block, None
            return
        for inner in self._grouped(block.segments, len(block.segments) - 1):
            for each in self._cut(inner) if len(inner.segments) == 1 else [inner]:
                if parts := self._find(each):
                    yield each, parts
                    del self._found[each]  # Or all the small ones would stay mapped.
                else:
                    yield from self._contents(each)

    def _decode(self, blocks: list[Block], outer: Block, writer: RowsWriter, report: Report) -> None:
        if not blocks:
            return
        files = [file for block in blocks for file in self._files(block)]
        names = {number: segment.catalog.sources[source] for number, (segment, source, _) in enumerate(files)}

        def read(number: int) -> Content:
            segment, source, positions = files[number]
            content = segment.content(source)
            if isinstance(content, Stack):
                return replace(content, images=content.images[positions], labels=None)
            return content

        # A forked decoder cannot fetch from a remote store, and only one upload's packs are mapped before the fork.
        is_large = len(blocks) == 1 and self.seconds(*blocks) > FORK_SECONDS
        start, stop = blocks[0].items.start - outer.items.start, blocks[-1].items.stop - outer.items.start
        step = within(report, start / len(outer.items), stop / len(outer.items))
        with decoded(Decoder(names, read, self.layout), self._blobs, is_large, step) as runs:
            writer.add_runs(require_rows(runs))

    def _files(self, block: Block) -> Iterator[tuple[StoredSegment, int, slice]]:
        """The sources in a block of one upload, each with the positions of its items in an array."""
        items = self._joined.items[block.items.start : block.items.stop]
        sources, positions = items["source"].tolist(), items["position"].tolist()
        segment = self._stored(block.segments.start)
        starts = np.flatnonzero(np.diff(items["source"], prepend=-1)).tolist()
        for start, stop in pairwise([*starts, len(items)]):
            step = SLOW_STACK_ROWS if self.layout.extractor.is_slow else stop - start
            for first in range(start, stop, step):
                yield segment, sources[start], slice(positions[first], positions[min(first + step, stop) - 1] + 1)

    def _steps(self, blocks: list[Block], report: Report) -> list[Report]:
        ends = np.cumsum([0, *(len(block.items) for block in blocks)]).tolist()
        return [within(report, start / ends[-1], stop / ends[-1]) for start, stop in pairwise(ends)]
