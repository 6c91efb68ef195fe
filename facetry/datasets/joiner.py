"""Joining segments into one dataset: labels and embeddings are matched to their images, whichever came first."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress

import numpy as np

from facetry.core.types import Array, Indices
from facetry.datasets.assemble import misfit
from facetry.datasets.catalog import ITEM, Catalog, Facts, FilesRead, VectorFile, count_readings
from facetry.datasets.copies import CopyFinder, SegmentWithoutCopies
from facetry.datasets.joined import Joined, JoinedUpload, NameSources, listing
from facetry.datasets.marks import MarkCodes, MarkTable
from facetry.datasets.segment import Segment
from facetry.datasets.texts import Texts
from facetry.inputs import Skipped, common_folder
from facetry.inputs.annotated import Annotated, Annotator
from facetry.inputs.edits import Edits
from facetry.inputs.entries import AnnotationEntry, Annotations
from facetry.inputs.matching import AnnotationMatcher, UploadedAnnotations, UploadedItem
from facetry.inputs.placement import ItemGeometry

_NO_FACTS = Facts()


def join(segments: Iterable[Segment], is_query: bool = False) -> Joined:
    joiner = Joiner(is_query)
    for segment in segments:
        joiner.add(segment)
    return joiner.joined()


def join_query(segment: Segment) -> Joined:
    """Most queries are bare files, with no mark, folder or annotation. A `Joiner` would take a tenth of their time."""
    catalog = segment.catalog
    facts, count, names = catalog.facts, len(catalog.items), catalog.names.packed.tobytes()
    is_marked = len(facts.words) > 1 or facts.annotations or facts.vectors or b"/" in names or b".rf." in names
    if is_marked or facts.archives or not count:
        return join([segment], is_query=True)
    return Joined(
        uploads=[JoinedUpload(segment, 0, range(count), "", [])],
        segments=[segment],
        ends=[count],
        facts=facts,
        items=catalog.items,
        deleted=np.zeros(count, bool),
        naming=NameSources(catalog.names, [], "", numbers_namesakes=False),
        codes=MarkCodes.blank(count),
        annotations=Annotated(),
        vector_files=[],
        vector_owners=np.empty(0, np.int64),
        unread=facts.skipped,
        reading=facts.reading,
        notes=list(dict.fromkeys(facts.warnings)),
    )


class Joiner:
    """Joins uploads and `edits`. `add` takes time in proportion to its upload."""

    def __init__(self, is_query: bool = False) -> None:
        """Each of a query's files is an item under the name that it came with, even if it came twice."""
        self._is_query = is_query
        self.edits = Edits()
        """An edit must be added before any upload that was sent after it."""
        self._reset()

    def _reset(self) -> None:
        self._facts = _NO_FACTS
        self._uploads: list[JoinedUpload] = []
        self._segments: list[Segment] = []
        self._ends: list[int] = []
        self._items = _GrowingArray(ITEM)
        self._names = _GrowingArray(np.dtype(np.uint8))
        self._wrappers: list[tuple[range, str]] = []
        self._common_wrapper: list[str] = []
        self._archives = 0
        self._is_format_1 = True
        self._copies = CopyFinder()
        self._marks = MarkTable()
        self._labels = _Matching(lambda catalog: catalog.facts.annotations)
        self._annotator = Annotator(self._labels.matcher, self.edits)
        self._annotated = Annotated()
        self._has_annotations = False
        self._vectors = _Matching(_vector_names)
        self._vector_files: list[tuple[Segment, VectorFile]] = []
        self._unread: list[Skipped] = []
        self._reading: list[FilesRead] = []
        self._warnings: dict[str, None] = {}
        self._resent: list[str] = []

    def add(self, segment: Segment, number: int | None = None) -> None:
        """`number` is its place among the dataset's uploads, if some of those have failed."""
        number = number or len(self._uploads)
        catalog = segment.catalog
        facts = catalog.facts
        if len(catalog.items) and self._facts.only_vectors and not facts.only_vectors:
            self._start_again(facts)
        deleted = self.edits.take_deleted(number)
        self._copies.remove(deleted)
        items: range | Indices = range(0)
        if len(catalog.items) and self._fits(catalog):
            items = range(len(catalog.items)) if self._is_query else self._copies.add(segment)
            self._marks.add(catalog, items)
            self._add_items(segment if isinstance(items, range) else self._without_copies(segment, items))
        self._uploads.append(JoinedUpload(segment, number, items, "".join(self._common_wrapper), deleted))
        self._has_annotations |= bool(facts.annotations)
        self._vector_files += [(segment, vectors) for vectors in facts.vectors]
        self._unread += facts.skipped
        self._reading += facts.reading

    def joined(self) -> Joined:
        """The dataset as it is now. Later steps do not change it."""
        items = self._items.view()
        if self._has_annotations:
            self._labels.follow(self._uploads)
        deleted = np.zeros(len(items), bool)
        if self._has_annotations or self.edits:
            editable = 0 if self._facts.only_vectors else len(items)
            edited = self.edits.take_changed(editable)
            self._annotated, changed = self._annotator.update(lambda index: _geometry(items[index]), edited)
            self._marks.annotate(changed, self._annotated.marks)
            deleted[[item for item in self.edits.deleted if item < editable]] = True
        self._reading = count_readings(self._reading)
        notes = list(self._warnings)
        if self._resent:
            notes.append(f"Files that the dataset already holds were not added again: {listing(self._resent)}.")
        vector_files = self._vector_files.copy() if self._facts.form == "images" else []
        numbered = not (self._is_format_1 or self._is_query or self._facts.form == "matrix")
        names = Texts(self._names.view())
        return Joined(
            uploads=self._uploads.copy(),
            segments=self._segments.copy(),
            ends=self._ends.copy(),
            facts=self._facts,
            items=items,
            deleted=deleted,
            naming=NameSources(names, self._wrappers.copy(), "".join(self._common_wrapper), numbered),
            codes=self._marks.result(self._ends, self._archives <= 1 and not items["loose"].any()),
            annotations=self._annotated,
            vector_files=vector_files,
            vector_owners=self._vector_owners(notes) if vector_files else np.empty(0, np.int64),
            unread=self._unread.copy(),
            reading=self._reading.copy(),
            notes=notes,
        )

    def _start_again(self, facts: Facts) -> None:
        """Join all the uploads again: embeddings are the items only while the dataset holds nothing else."""
        uploads = self._uploads
        self._reset()
        self._facts = facts
        for upload in uploads:
            self.add(upload.segment, upload.number)

    def _fits(self, catalog: Catalog) -> bool:
        facts = catalog.facts
        if self._facts is _NO_FACTS:
            self._facts = facts
        if facts.only_vectors != self._facts.only_vectors:
            return False
        if facts is self._facts or not misfit("", facts.form, facts.table, self._facts):
            return True
        for name in catalog.sources.take(np.unique(catalog.items["source"])):
            self._unread.append(Skipped(name, str(misfit(name, facts.form, facts.table, self._facts))))
        return False

    def _without_copies(self, segment: Segment, items: Indices) -> Segment:
        known = self._ends[-1] if self._ends else 0
        is_original = items > np.maximum.accumulate(np.r_[known - 1, items[:-1]])
        self._resent += segment.catalog.sources.take(np.unique(segment.catalog.items["source"][~is_original]))
        return SegmentWithoutCopies(segment, is_original)

    def _add_items(self, segment: Segment) -> None:
        catalog = segment.catalog
        facts = catalog.facts
        if not len(catalog.items):
            return
        start = self._ends[-1] if self._ends else 0
        self._segments.append(segment)
        self._ends.append(start + len(catalog.items))
        self._items.extend(catalog.items)
        self._names.extend(catalog.names.packed)
        self._warnings |= dict.fromkeys(facts.warnings)
        self._is_format_1 &= facts.options.is_format_1
        self._archives += facts.archives
        if facts.archives:
            self._common_wrapper = [common_folder([*self._common_wrapper, facts.wrapper])]
        if facts.wrapper:
            self._wrappers.append((range(start, self._ends[-1]), facts.wrapper))

    def _vector_owners(self, notes: list[str]) -> Indices:
        self._vectors.follow(self._uploads)
        self._vectors.matcher.changes.clear()
        matches = self._vectors.matcher.matches
        if unmatched := [match.entry.name for match in matches if match.item is None]:
            notes.append(f"{len(unmatched)} embedding(s) name no image, or more than one: {listing(unmatched)}.")
        return np.array([-1 if match.item is None else match.item for match in matches], np.int64)


class _GrowingArray:
    """Values are only ever added at its end, so every view of it stays valid."""

    def __init__(self, dtype: np.dtype[np.generic]) -> None:
        self._dtype = dtype
        self._bytes = np.empty(0, np.uint8)
        self._size = 0

    def extend(self, values: Array) -> None:
        size = self._size + values.nbytes
        if size > len(self._bytes):
            grown = np.empty(max(size, 2 * len(self._bytes)), np.uint8)
            grown[: self._size] = self._bytes[: self._size]
            self._bytes = grown
        self._bytes[self._size : size] = values.view(np.uint8)
        self._size = size

    def view(self) -> Array:
        return np.frombuffer(self._bytes.data[: self._size].toreadonly(), self._dtype)


class _Matching:
    """A matcher of one sort of file. It is told of no upload until the dataset has such a file."""

    def __init__(self, files_of: Callable[[Catalog], list[Annotations]]) -> None:
        self.matcher = AnnotationMatcher()
        self._files_of = files_of
        self._followed = 0

    def follow(self, steps: Sequence[JoinedUpload]) -> None:
        """Each step sees the names that the dataset had at that time."""
        for step in steps[self._followed :]:
            catalog = step.segment.catalog
            wrapper = catalog.facts.wrapper
            columns = (map(int, step.items), catalog.items["member"].tolist(), catalog.items["clip"].tolist())
            rows = zip(catalog.names, *columns, strict=False)
            items = [UploadedItem(item, name, wrapper * member, clip) for name, item, member, clip in rows]
            files = self._files_of(catalog)
            members = set(compress(catalog.sources, catalog.places[:, 0].tolist())) if files and wrapper else set()
            uploaded = [UploadedAnnotations(file, wrapper * (file.name in members)) for file in files]
            if step.deleted_before:
                self.matcher.remove(step.deleted_before)
            self.matcher.add(items, uploaded, step.wrapper, step.number)
        self._followed = len(steps)


def _vector_names(catalog: Catalog) -> list[Annotations]:
    return [
        Annotations(catalog.sources[vectors.source], [AnnotationEntry(name) for name in vectors.names])
        for vectors in catalog.facts.vectors
    ]


def _geometry(item: np.void) -> ItemGeometry:
    size = int(item["width"]), int(item["height"])
    return ItemGeometry(size, int(item["orientation"]), int(item["frames"]), bool(item["clip"]))
