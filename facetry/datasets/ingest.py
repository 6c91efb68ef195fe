"""Cataloguing a segment and preparing its rows, the same for the library's temporary files and the service's blobs."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from functools import cached_property

import numpy as np

from facetry.core.types import Report, within
from facetry.datasets.assemble import assemble
from facetry.datasets.catalog import Catalog
from facetry.datasets.decode import Decoder, Run
from facetry.datasets.packs import PackWriter, read_pack
from facetry.datasets.row_packs import RowsWriter, begin_features, read_rows, require_rows, rows_name
from facetry.datasets.segment import Prepared, Segment
from facetry.datasets.sources import list_sources
from facetry.features import Layout
from facetry.inputs import Content, File, ReadOptions, Skipped, read
from facetry.limits import Limits
from facetry.names import envi_pairs, is_paperwork


class PackedSegment(Segment):
    """A segment that keeps its archives' members in the pack `members`, and each layout's rows in `rows-KEY`."""

    def __init__(self, limits: Limits, report: Report) -> None:
        self.limits = limits
        self.report = report

    @abstractmethod
    def _upload(self, number: int) -> File:
        """A file as it was given."""

    @abstractmethod
    def _write_pack(self, name: str) -> AbstractContextManager[PackWriter]: ...

    @abstractmethod
    def _map_pack(self, name: str) -> memoryview:
        """Raises `FileNotFoundError` if it has not been written."""

    @abstractmethod
    def _decode(self, decoder: Decoder, report: Report) -> AbstractContextManager[Iterable[Run]]:
        """The decoder's runs, whose files last as long as the block."""

    def file(self, source: int) -> File:
        return self._open(self.catalog.sources[source], *self.catalog.places[source].tolist())

    def read(self, source: int) -> Content:
        """`content`, without a cache."""
        facts = self.catalog.facts
        header = self.file(facts.envi_headers[source]) if source in facts.envi_headers else None
        return read(self.file(source), self.limits, facts.options, header)

    def prepared(self, layout: Layout) -> Prepared:
        with suppress(FileNotFoundError):
            return self.kept_rows(layout)
        names = {source: self.catalog.sources[source] for source in self.catalog.item_sources()}
        with (
            self._decode(Decoder(names, self.read, layout), begin_features(layout, self.report)) as runs,
            self._write_pack(rows_name(layout)) as pack,
        ):
            RowsWriter(pack).add_runs(require_rows(runs))
        return self.kept_rows(layout)

    def kept_rows(self, layout: Layout) -> Prepared:
        """Raises `FileNotFoundError` if they have not been prepared."""
        parts = read_rows(self._map_pack(rows_name(layout)), layout)
        return Prepared(parts, self.catalog.items["frames"].astype(np.int64))

    def _catalog(self, uploads: Iterable[File], options: ReadOptions, with_rows: bool = True) -> Catalog:
        """Unpack and catalogue the uploads and, `with_rows`, prepare their default rows in the same decode."""
        self.report(0, "unpacking")
        with self._write_pack("members") as members:
            sources, skipped = list_sources(uploads, self.limits, members.add)

        headers = envi_pairs([source.name for source in sources])

        def file_of(number: int) -> File:
            source = sources[number]
            return self._open(source.name, source.archive is not None, source.place)

        def read_source(number: int) -> Content:
            return read(file_of(number), self.limits, options, file_of(headers[number]) if number in headers else None)

        def catalog_of(runs: Iterable[Run]) -> Catalog:
            return assemble(sources, [entry for run in runs for entry in run.entries], skipped, options)

        decoder = Decoder({number: source.name for number, source in enumerate(sources)}, read_source)
        if with_rows:
            decoder.guess_layout()
        with self._decode(decoder, within(self.report, 0.2, 0.9)) as decoded:
            if not decoder.layout:
                return catalog_of(decoded)
            with self._write_pack(rows_name(decoder.layout)) as pack:
                runs = RowsWriter(pack).add_runs(decoded)
                catalog = catalog_of(runs)
                if [source for run in runs for source in run.counts] != catalog.item_sources():
                    pack.discard()
        return catalog

    def _open(self, name: str, is_member: bool, place: int) -> File:
        return File(name, self._member(place).data) if is_member else self._upload(place)

    def _member(self, number: int) -> File:
        return self._members[number]

    @cached_property
    def _members(self) -> list[File]:
        return read_pack(self._map_pack("members"))


def skip_warnings(skipped: Iterable[Skipped], failed_uploads: int = 0) -> list[str]:
    """What a job says of the files that gave nothing. A README or a licence does not count."""
    count = failed_uploads + sum(not is_paperwork(each.name) for each in skipped)
    return [f"{count:,} file(s) or upload(s) were skipped. `skipped` says why."] if count else []
