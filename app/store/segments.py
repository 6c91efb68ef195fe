"""An upload in the blob store, and what ingest makes of it.

`upload` packs the files as they were sent, `members` those of its archives, `catalog` says what they hold, and
`rows-KEY` holds their rows in the default layout. A large compressed .npz also has an `inflated-` copy. `rows.py` and
`history.py` add blobs that serve several uploads, and `erasure.py` takes deleted items out of them all.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import lru_cache
from multiprocessing import get_context
from pathlib import Path

from app.processes import die_with
from app.store.blobs import Blobs
from app.store.disk import ACCEPTED_MARGIN
from facetry.core.parallel import cores
from facetry.core.types import Report, silent
from facetry.datasets.catalog import Catalog
from facetry.datasets.decode import Decoder, Run
from facetry.datasets.erasure import read_remainder
from facetry.datasets.ingest import PackedSegment
from facetry.datasets.packs import PackWriter, read_pack
from facetry.errors import InputError, NotFoundError
from facetry.inputs import Content, File, ReadOptions, deflated_bytes, inflate
from facetry.limits import Limits

UPLOAD = "upload"
MEMBERS = "members"
CATALOG = "catalog"
INFLATED = "inflated-"
ERASED = "//"
"""Begins the name of a piece that has lost items, as no file's name can. The hash of the whole file follows."""
# A dataset may have half a million uploads, so each keeps its catalogue only if that is larger than this, and only the
# latest to be used stay parsed and mapped.
SMALL_CATALOG_BYTES = 2**15
OPEN_SEGMENTS = 256
# A larger catalogue is used where it lies. A mapping holds a file descriptor, so smaller ones are copied.
MAPPED_CATALOG_BYTES = 2**20
# An .npz that unpacks to more than this is unpacked once, and not for every look at one of its items.
INFLATED_BYTES = 2**24
# Below both of these, forking costs more than it saves.
FORK_FILES = 256
FORK_BYTES = 2**20


class StoredSegment(PackedSegment):
    def __init__(
        self, id: str, blobs: Blobs, limits: Limits, report: Report = silent, bundled: bytes | memoryview = b""
    ) -> None:
        """`bundled` is its catalogue, if that has been read with others."""
        super().__init__(limits, report)
        self.id = id
        self._blobs = blobs
        self._bundled = bundled
        self._large_catalog: Catalog | None = None

    @property
    def catalog(self) -> Catalog:  # type: ignore[override]
        return self._large_catalog or _catalog(self)

    def read_catalog(self) -> Catalog:
        stored = self._bundled or self._blobs.map(self.id, CATALOG)
        catalog = Catalog.read(stored if len(stored) > MAPPED_CATALOG_BYTES else bytes(stored))
        if len(stored) > SMALL_CATALOG_BYTES:
            self._large_catalog = catalog
        return catalog

    def content(self, source: int) -> Content:
        return _last_content(self, source)

    def read(self, source: int) -> Content:
        name, data = self._piece(source)
        if not name.startswith(ERASED):
            return super().read(source)
        if not len(data):
            raise NotFoundError(f"{self.catalog.sources[source]}: has been deleted.")
        return read_remainder(memoryview(data))

    def digest(self, source: int) -> int:
        name = self._piece(source).name
        return int(name.removeprefix(ERASED)) if name.startswith(ERASED) else super().digest(source)

    def ingest(self, options: ReadOptions) -> Catalog:
        catalog = self._catalog(_files(self._blobs, self.id, UPLOAD), options)
        with self._blobs.disk.scratch() as scratch:
            with (scratch / CATALOG).open("wb") as out:
                catalog.write(out)
            self._blobs.put(self.id, CATALOG, scratch / CATALOG)
        return catalog

    def _piece(self, source: int) -> File:
        is_member, place = self.catalog.places[source].tolist()
        return self._member(place) if is_member else self._upload(place)

    def _upload(self, number: int) -> File:
        return _files(self._blobs, self.id, UPLOAD)[number]

    def _member(self, number: int) -> File:
        return _files(self._blobs, self.id, MEMBERS)[number]

    def _map_pack(self, name: str) -> memoryview:
        return self._blobs.map(self.id, name)

    def _write_pack(self, name: str) -> AbstractContextManager[PackWriter]:
        return writing_pack(self._blobs, self.id, name)

    def _decode(self, decoder: Decoder, report: Report) -> AbstractContextManager[Iterable[Run]]:
        size = sum(len(file.data) for file in _files(self._blobs, self.id, UPLOAD))
        return decoded(decoder, self._blobs, len(decoder.names) >= FORK_FILES or size >= FORK_BYTES, report)

    def _open(self, name: str, is_member: bool, place: int) -> File:
        file = super()._open(name, is_member, place)
        with suppress(InputError):  # Its reader will say what is wrong.
            if (size := deflated_bytes(file, self.limits)) > INFLATED_BYTES:
                return File(name, self._inflated(f"{INFLATED}{is_member:d}-{place}", file, size))
        return file

    def _inflated(self, blob: str, file: File, size: int) -> memoryview:
        with suppress(FileNotFoundError):
            return self._blobs.map(self.id, blob)
        self._blobs.disk.require_space(size, ACCEPTED_MARGIN)
        with self._blobs.disk.scratch() as scratch:
            inflate(file, scratch / blob, self.limits)
            self._blobs.put(self.id, blob, scratch / blob)
        return self._blobs.map(self.id, blob)


def close_segments() -> None:
    """Unmap their files, which would keep a deleted dataset's space."""
    for cached in (_catalog, _files, _last_content):
        cached.cache_clear()


_catalog = lru_cache(OPEN_SEGMENTS)(StoredSegment.read_catalog)


@lru_cache(OPEN_SEGMENTS)
def _files(blobs: Blobs, segment: str, pack: str) -> list[File]:
    return read_pack(blobs.map(segment, pack))


@lru_cache(maxsize=1)
def _last_content(segment: StoredSegment, source: int) -> Content:
    """An array's items come one after another, and must not read it again for each. It may be large, so one is kept."""
    return segment.read(source)


@contextmanager
def packing(path: Path, blobs: Blobs, margin: float = 1) -> Iterator[PackWriter]:
    with path.open("wb", buffering=2**20) as file:
        pack = PackWriter(file, blobs.disk.meter(margin))
        yield pack
        pack.finish()


@contextmanager
def writing_pack(
    blobs: Blobs, segment: str, name: str, amend: Callable[[Path], None] | None = None
) -> Iterator[PackWriter]:
    """It is stored when the block ends, unless it is empty. Before that, `amend` may change its file."""
    with blobs.disk.scratch() as scratch:
        with packing(scratch / name, blobs, ACCEPTED_MARGIN) as pack:
            yield pack
        if len(pack):
            if amend:
                amend(scratch / name)
            blobs.put(segment, name, scratch / name)


@contextmanager
def decoded(decoder: Decoder, blobs: Blobs, is_large: bool, report: Report) -> Iterator[Iterable[Run]]:
    """The decoder's runs, whose files last as long as the block."""
    decoder.meter = blobs.disk.meter(ACCEPTED_MARGIN)
    forks = is_large and not decoder.is_slow and min(len(decoder.names), cores()) > 1
    with blobs.disk.scratch() as scratch:
        if forks:
            with closing(_decode_in_processes(decoder, scratch, report)) as runs:
                yield runs
        else:
            yield decoder.decode(scratch, report)


def _decode_in_processes(decoder: Decoder, folder: Path, report: Report) -> Generator[Run]:
    """Small JPEGs decode faster in processes than in threads. A fork hands them the decoder as it is."""
    decoder.probe()  # Maps the packs, so that no child has to fetch them.
    batches = decoder.batches()
    with ProcessPoolExecutor(cores(), get_context("fork"), _start_decoder, (decoder, os.getpid())) as pool:
        for done, run in enumerate(pool.map(_run_decoder, batches, [folder] * len(batches)), 1):
            report(done / len(batches), "decoding")
            yield run


_decoder: Decoder


def _start_decoder(decoder: Decoder, parent: int) -> None:
    global _decoder
    _decoder = decoder
    die_with(parent)


def _run_decoder(sources: Sequence[int], folder: Path) -> Run:
    return _decoder.run(sources, folder)
