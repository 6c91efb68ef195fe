"""Prepared rows in a pack. A piece of dense rows lasts as long as their type stays the same."""

from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np

from facetry.core.samples import Part
from facetry.core.types import Report, within
from facetry.datasets.decode import Run
from facetry.datasets.packs import PackWriter, read_pack
from facetry.datasets.stored_rows import as_buffers, continues, from_buffer
from facetry.errors import InputError
from facetry.features import Layout
from facetry.inputs import Skipped

ROWS_PREFIX = "rows-"
_COPY_BYTES = 2**22
# Where features are slow, fetching their weights and computing them end at these shares of a job's progress.
DOWNLOAD_SHARE = 0.1
SLOW_FEATURES_SHARE = 0.95


def rows_name(layout: Layout) -> str:
    return ROWS_PREFIX + layout.extractor.cache_key


def read_rows(pack: memoryview, layout: Layout) -> list[Part]:
    return [from_buffer(name, data, layout.width) for name, data in read_pack(pack)]


def begin_features(layout: Layout, report: Report, is_long: bool = False) -> Report:
    """Fetch what the extractor needs, and give the report for computing its rows."""
    layout.extractor.prepare(within(report, 0, DOWNLOAD_SHARE))
    return within(report, *((DOWNLOAD_SHARE, SLOW_FEATURES_SHARE) if is_long or layout.extractor.is_slow else (0, 0)))


def require_rows(runs: Iterable[Run]) -> Iterator[Run]:
    """The runs, until one in which a file gave no rows."""
    for run in runs:
        unread = [entry.extra.reason for entry in run.entries if isinstance(entry.extra, Skipped)]
        if reasons := run.refusals + unread:
            raise InputError(reasons[0])
        yield run


class RowsWriter:
    def __init__(self, pack: PackWriter) -> None:
        self._pack = pack
        self._name: str | None = None

    def add_parts(self, parts: Iterable[Part]) -> None:
        for part in parts:
            self._write(*as_buffers(part.stored))

    def add_zeros(self, count: int, width: int) -> None:
        """Dense rows, of the same type as those before them."""
        dtype = np.dtype(self._name or np.uint8)
        self._write(dtype.str, repeat(bytes(width * dtype.itemsize), count))

    def add_runs(self, runs: Iterable[Run]) -> list[Run]:
        """Each as it comes, while later ones are decoded. Their files are removed."""
        added = []
        for run in runs:
            with run.path.open("rb") as rows:
                for name, size in run.pieces:
                    self._write(name, (rows.read(min(left, _COPY_BYTES)) for left in range(size, 0, -_COPY_BYTES)))
            run.path.unlink()
            added.append(run)
        return added

    def _write(self, name: str, chunks: Iterable[bytes | memoryview]) -> None:
        if not continues(name, self._name):
            self._name = name
            self._pack.begin(name)
        for chunk in chunks:
            self._pack.write(chunk)
