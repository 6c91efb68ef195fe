"""Decoding an upload on every core: each file is read once, for its catalogue entry and its rows together."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import IO

import numpy as np

from facetry.core.parallel import cores, parallel_map, slices
from facetry.core.types import Array, Report
from facetry.datasets.catalog import ITEM
from facetry.datasets.describe import FrameStatistics, SourceEntry, describe, has_color
from facetry.datasets.stored_rows import as_buffers, continues
from facetry.errors import InputError
from facetry.features import Features, ImageExtractor, Layout, Needs, image_layout
from facetry.inputs import Annotations, Content, Embeddings, Picture, Skipped

# Enough files to guess an upload's default features. A wrong guess only costs the first job a second decode.
PROBED_FILES = 32
# A smaller image is decoded before another thread could take the GIL.
THREAD_PIXELS = 2**14
# Several runs for each core, so that none is left waiting for the last.
RUNS_PER_CORE = 16


@dataclass
class Run:
    """What came of some consecutive files. Their rows lie in `path`, as `pieces` of (name, number of bytes)."""

    path: Path
    entries: list[SourceEntry] = field(default_factory=list)
    pieces: list[tuple[str, int]] = field(default_factory=list)
    counts: dict[int, int] = field(default_factory=dict)
    """The number of rows of each file that gave any."""
    refusals: list[str] = field(default_factory=list)
    """Why readable files did not fit the layout."""


@dataclass
class Decoder:
    names: Mapping[int, str]
    """The sources to decode, by number."""
    read: Callable[[int], Content]
    layout: Layout | None = None
    meter: Callable[[int], None] | None = None
    """Told the size of each write, so that it can refuse to fill the disk."""
    _probed: dict[int, Content] = field(default_factory=dict)

    @property
    def is_slow(self) -> bool:
        return bool(self.layout and self.layout.extractor.is_slow)

    def probe(self) -> dict[int, Content]:
        """The contents of a few evenly spaced sources, up to the first array: it may be large."""
        if not self._probed:
            for source in list(self.names)[:: math.ceil(len(self.names) / PROBED_FILES) or 1]:
                with suppress(InputError):
                    content = self._probed[source] = self.read(source)
                    if not isinstance(content, Picture | Annotations | Embeddings):
                        break
        return self._probed

    def guess_layout(self) -> None:
        """Take the default layout of a few files for that of all."""
        records = b""
        color = False
        for source, content in self.probe().items():
            with suppress(InputError):
                if isinstance(content, Picture):
                    color = color or (content.channels == 3 and has_color(next(content.frames((1, 1)))))
                entry = describe(source, "", content, FrameStatistics(1, color))
                if entry.form == "images":
                    records += entry.records
                elif not entry.extra:
                    self.layout = entry.table
        if records:
            with suppress(InputError):
                layout = image_layout(Features(), np.frombuffer(records, ITEM), needs=Needs(grids=True))
                self.layout = None if layout.extractor.gives_maps else layout

    def batches(self) -> list[list[int]]:
        """The sources of each run."""
        sources = list(self.names)
        return [
            sources[each] for each in slices(len(sources), math.ceil(len(sources) / (cores() * RUNS_PER_CORE)) or 1)
        ]

    def decode(self, folder: Path, report: Report) -> list[Run]:
        """On threads, unless the files are small images."""
        batches = self.batches()
        done = count(1)

        def run(sources: Sequence[int]) -> Run:
            result = self.run(sources, folder)
            report(next(done) / len(batches), "computing features" if self.is_slow else "decoding")
            return result

        pixels = [math.prod(each.size) * each.count for each in self.probe().values() if isinstance(each, Picture)]
        are_small = not self.is_slow and pixels and sum(pixels) <= THREAD_PIXELS * len(pixels)
        return list(map(run, batches)) if are_small else parallel_map(run, batches)

    def run(self, sources: Sequence[int], folder: Path) -> Run:
        run = Run(folder / f"run-{sources[0]}")
        with run.path.open("wb", buffering=2**20) as out:
            for source in sources:
                name = self.names[source]
                before = list(run.pieces)
                try:
                    entry = self._prepare(source, name, run, out)
                except InputError as error:
                    entry = SourceEntry(source, extra=Skipped(name, str(error)))
                if source not in run.counts:
                    run.pieces = before
                    out.truncate(out.seek(sum(size for _, size in before)))
                run.entries.append(entry)
        return run

    def _prepare(self, source: int, name: str, run: Run, out: IO[bytes]) -> SourceEntry:
        content = self._probed.pop(source, None) or self.read(source)
        extractor = self.layout.row_extractor if self.layout else None
        if not isinstance(content, Picture):
            entry = describe(source, name, content)
            if extractor and entry.form == extractor.source:
                try:
                    run.counts[source] = self._write(extractor.rows(name, content), run, out)
                except InputError as error:
                    run.refusals.append(str(error))
            return entry
        statistics = FrameStatistics()
        rows = 0
        images = extractor if isinstance(extractor, ImageExtractor) else None
        for frame in images.decode(name, content) if images else content.frames((1, 1)):
            statistics.add(name, frame)
            if images:
                try:
                    rows += self._write([images.image_rows(name, frame[None], content.size)], run, out)
                except InputError as error:
                    run.refusals.append(str(error))
                    images = None
        if images:
            run.counts[source] = rows
        return describe(source, name, content, statistics)

    def _write(self, pieces: Iterable[Array], run: Run, out: IO[bytes]) -> int:
        written = 0
        for rows in pieces:
            name, buffers = as_buffers(rows)
            size = sum(buffer.nbytes for buffer in buffers)
            if self.meter:
                self.meter(size)
            out.writelines(buffers)
            written += rows.shape[0]
            earlier = run.pieces.pop()[1] if run.pieces and continues(name, run.pieces[-1][0]) else 0
            run.pieces.append((name, earlier + size))
        return written
