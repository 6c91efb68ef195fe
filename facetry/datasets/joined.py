"""Segments as one dataset, at one moment. `joiner.py` makes it."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from facetry.core.types import Array, Indices, Mask
from facetry.datasets.catalog import Facts, FilesRead, VectorFile
from facetry.datasets.marks import MarkCodes
from facetry.datasets.segment import Prepared, Segment
from facetry.datasets.texts import Texts
from facetry.errors import InputError
from facetry.features import Layout
from facetry.inputs import Box, Skipped
from facetry.inputs.annotated import Annotated
from facetry.inputs.paths import MASK_FOLDER, with_number

# A message lists this many files before it says "and n more".
NAMED_FILES = 3

Prepare = Callable[["Joined", Layout], Prepared]


def _prepare_each(joined: "Joined", layout: Layout) -> Prepared:
    prepared = [segment.prepared(layout) for segment in joined.segments]
    parts = [part for each in prepared for part in each.parts]
    return Prepared(parts, np.concatenate([each.counts for each in prepared]))


class JoinedUpload(NamedTuple):
    segment: Segment
    number: int
    """Its place among the dataset's uploads, where failed ones count too."""
    items: range | Indices
    """The item that each record of its catalogue is, or is a copy of. None are given if it could not join."""
    wrapper: str
    """The folder that the dataset's names leave out from then on."""
    deleted_before: Sequence[int]
    """The items that were deleted since the upload before it."""


@dataclass(frozen=True)
class NameSources:
    """What the items' names follow from."""

    stored: Texts
    """As their catalogues have them."""
    wrappers: Sequence[tuple[range, str]]
    """The items of each upload that has a folder around its archives' members, and that folder."""
    common: str
    """Only a folder that wraps every archive is left out: those of cats.zip and dogs.zip tell their 1.jpg apart."""
    numbers_namesakes: bool

    def names(self, items: Array, deleted: Mask) -> Texts:
        if all(wrapper == self.common for _, wrapper in self.wrappers):
            names = self.stored
        else:
            paths = list(self.stored)
            for upload, wrapper in self.wrappers:
                for index in np.flatnonzero(items["member"][upload.start : upload.stop]).tolist():
                    paths[upload[index]] = wrapper.removeprefix(self.common) + paths[upload[index]]
            names = Texts.of(paths)
        return _number_namesakes(names, deleted) if self.numbers_namesakes else names


def _number_namesakes(names: Texts, deleted: Mask) -> Texts:
    """Names that repeat are told apart as a#1.jpg and a#2.jpg. Those of deleted items do not count."""
    hashes = names.hashes()[~deleted]
    ordered = np.sort(hashes)
    is_repeat = ordered[1:] == ordered[:-1]
    if not is_repeat.any():
        return names
    has_namesake = np.r_[is_repeat, False] | np.r_[False, is_repeat]
    ranks = np.arange(1, len(ordered) + 1) - ordered.searchsorted(ordered)
    numbers = np.zeros(len(deleted), np.int32)
    numbers[np.flatnonzero(~deleted)[hashes.argsort(kind="stable")]] = ranks * has_namesake
    in_turn = iter(numbers.data)
    return Texts.join(
        Texts.of(with_number(name, number) if (number := next(in_turn)) else name for name in piece)
        for piece in names.pieces()
    )


@dataclass(eq=False)
class Joined:
    """A pure function of its segments and edits, so a job that pins those has pinned its labels too."""

    uploads: Sequence[JoinedUpload]
    segments: Sequence[Segment]
    """Those that add items, without their copies."""
    ends: Sequence[int]
    """The number of items up to the end of each of `segments`."""
    facts: Facts
    items: Array
    deleted: Mask
    """A deleted item keeps its record and its place among the prepared rows, so that the others keep their indices."""
    naming: NameSources
    codes: MarkCodes
    annotations: Annotated
    vector_files: Sequence[tuple[Segment, VectorFile]]
    """The embeddings that belong to this dataset's images."""
    vector_owners: Indices
    """The item of each row of the stacked `vector_files`, or -1."""
    unread: list[Skipped]
    reading: list[FilesRead]
    notes: list[str]
    prepare: Prepare = _prepare_each
    _prepared: dict[str, Prepared] = field(default_factory=dict, init=False)

    def require_items(self) -> None:
        if len(self.items):
            return
        if reasons := [reason for _, reason in self.unread]:
            raise InputError(f"Nothing could be read. {listing(reasons, ' ')}")
        names = [name for upload in self.uploads for name in upload.segment.catalog.sources]
        held = f"{listing(names)}: only labels came." if names else "The files are empty."
        raise InputError(f"{held} Send the images, matrix or motion data themselves.")

    def segment_of(self, index: int) -> Segment:
        return self.segments[bisect_right(self.ends, index)]

    def prepared(self, layout: Layout) -> Prepared:
        if (key := layout.extractor.cache_key) not in self._prepared:
            self._prepared[key] = self.prepare(self, layout)
        return self._prepared[key]

    @cached_property
    def names(self) -> Texts:
        return self.naming.names(self.items, self.deleted)

    @cached_property
    def vector_rows(self) -> Indices:
        """Each item's row among the stacked `vector_files`, or -1. A later file replaces an earlier one's vector."""
        rows = np.full(len(self.items), -1)
        owned = np.flatnonzero(self.vector_owners >= 0)
        np.maximum.at(rows, self.vector_owners[owned], owned)
        return rows

    @property
    def annotated(self) -> Annotated:
        if self.annotations.error:
            raise InputError(self.annotations.error)
        return self.annotations

    @property
    def warnings(self) -> list[str]:
        outside = self.names.take(np.flatnonzero(self.outside_splits))
        strays = [name for name in outside if not MASK_FOLDER.search(name)]  # Masks lie where they should.
        of_splits = [outside_warning(strays)] if strays else []
        return self.notes + of_splits + self.annotated.warnings

    @property
    def outside_splits(self) -> Mask:
        return self.codes.outside_splits

    @cached_property
    def boxes(self) -> dict[int, list[Box]]:
        return {index: said.boxes for index, said in self.annotated.marks.items() if said.boxes is not None}


def outside_warning(names: Iterable[str]) -> str:
    return (
        f"Files outside every split's folder are not training data: {listing(list(names))}. "
        'To train on them, give them the split "train" in a labels file.'
    )


def listing(texts: Sequence[str], separator: str = ", ") -> str:
    more = f" and {len(texts) - NAMED_FILES:,} more" if len(texts) > NAMED_FILES else ""
    return separator.join(texts[:NAMED_FILES]) + more
