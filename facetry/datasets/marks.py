"""Each item's label, split and group, from its own file, its folder, the annotation files and edits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from facetry.core.types import Array, Indices, Mask
from facetry.datasets.catalog import MARKS, Catalog
from facetry.inputs import Marks, folder_marks
from facetry.inputs.paths import MASK_FOLDER, folder_of

_LABEL, _SPLIT, _GROUP = range(len(MARKS))
_CLEARED = -1


@dataclass(frozen=True)
class MarkCodes:
    """`marks` (n, 3) has the number in `words` of each item's label, split and group. 0 stands for None."""

    marks: Array
    words: list[str | None]
    outside_splits: Mask
    """The files that have no split and yet are not training data."""

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(np.zeros((count, len(MARKS)), np.int32), [None], np.zeros(count, bool))

    def of_items(self, mark: str, indices: Indices) -> Array:
        """An object array of strings and None."""
        return np.asarray(self._words[self.marks[indices, MARKS.index(mark)]])

    def numbered(self, mark: str, indices: Indices) -> tuple[list[str], Indices]:
        """The words that these items have, sorted, and the place of each item's among them, or -1 for None."""
        codes = self.marks[indices, MARKS.index(mark)]
        words = sorted({word for code in np.bincount(codes).nonzero()[0] if (word := self.words[code]) is not None})
        places: dict[str | None, int] = {word: place for place, word in enumerate(words)}
        return words, np.array([places.get(word, -1) for word in self.words], np.int32)[codes]

    def of_item(self, index: int) -> list[Any]:
        """Its label, split and group."""
        return [self.words[code] for code in self.marks[index].tolist()]

    @cached_property
    def _words(self) -> Array:
        return np.array(self.words, object)

    def counts(self, mark: str) -> dict[str, int]:
        counts = np.bincount(self.marks[:, MARKS.index(mark)])
        return {word: int(counts[code]) for code in counts.nonzero()[0].tolist() if (word := self.words[code])}


class MarkTable:
    """Takes one upload after another. A folder's meaning depends on all the others, so it is kept by folder."""

    def __init__(self) -> None:
        self._count = 0
        self._codes: dict[str | None, int] = {None: 0}
        self._own = np.zeros((0, len(MARKS)), np.int32)
        self._said = self._own.copy()
        self._folder_of = np.zeros(0, np.int32)
        """0 for an item that is no file of its own."""
        self._folders: dict[str, int] = {}
        self._unlisted: tuple[Catalog, range | Indices] | None = None
        """A first upload, whose folders are listed only if they come to matter."""
        self._by_folder = np.zeros((1, len(MARKS)), np.int32)
        self._is_nested = self._holds_masks = np.zeros(1, bool)

    def add(self, catalog: Catalog, items: range | Indices) -> None:
        """A copy's marks replace the original's. It stays in the original's folder."""
        first = self._count
        self._grow(items.stop if isinstance(items, range) else int(items.max()) + 1)
        records = catalog.items
        if len(catalog.facts.words) > 1:
            codes = np.array(self._encode(catalog.facts.words))
            numbers = np.arange(items.start, items.stop) if isinstance(items, range) else items
            for column, mark in enumerate(MARKS):
                marked = records[mark] > 0
                self._own[numbers[marked], column] = codes[records[mark][marked]]
        if first:
            self._list_folders(catalog, items, first)
        else:
            self._unlisted = catalog, items

    def annotate(self, items: Iterable[int], said: Mapping[int, Marks]) -> None:
        for item in items:
            self._said[item] = self._encode_marks(said.get(item) or Marks())

    def result(self, ends: list[int], is_one_archive: bool) -> MarkCodes:
        """`ends` has the number of items up to the end of each upload."""
        if not is_one_archive:
            self._read_folders()
        if len(self._codes) == 1:
            return MarkCodes.blank(self._count)
        own, said, folders = (each[: self._count] for each in (self._own, self._said, self._folder_of))
        if not is_one_archive and self._by_folder.any():
            # A file that its own archive gives no label is judged among all the dataset's, as if they came in one.
            by_folder = self._by_folder.take(folders * (own[:, _LABEL] == 0), axis=0)
            own = np.where(by_folder, by_folder, own)
        marks = np.where(said, said, own)
        outside = self._outside_splits(marks[:, _SPLIT], own[:, _SPLIT], ends)
        return MarkCodes(marks.clip(0, out=marks), list(self._codes), outside)

    def _outside_splits(self, splits: Array, folder_splits: Array, ends: list[int]) -> Mask:
        """Masks and, if there is a train/ folder, the unmarked files in other folders or in the same upload."""
        if splits.all() or not ((splits > 0).any() or folder_splits.any()):
            return np.zeros(self._count, bool)
        self._read_folders()
        folders = self._folder_of[: self._count]
        unplaced: Mask = (folders > 0) & (splits == 0)
        outside = self._holds_masks[folders]
        if (folder_splits == self._codes.get("train", -1)).any():
            starts = np.array([0, *ends])
            came_with_splits = np.maximum.reduceat(folder_splits, starts[:-1]) > 0
            outside |= self._is_nested[folders] | np.repeat(came_with_splits, np.diff(starts))
        return unplaced & outside

    def _list_folders(self, catalog: Catalog, items: range | Indices, first: int) -> None:
        is_loose, is_member = catalog.items["loose"], catalog.items["member"]
        if not (np.count_nonzero(is_loose) or np.count_nonzero(is_member)):
            return
        for item, name, loose, member in zip(items, catalog.names, is_loose.tolist(), is_member.tolist(), strict=True):
            if (loose or member) and item >= first:
                folder = catalog.facts.wrapper * member + folder_of(name)
                self._folder_of[item] = self._folders.setdefault(folder, len(self._folders) + 1)
                if loose and ".rf." in name:
                    self._own[item, _GROUP] = self._encode([folder_marks([name])[0].group])[0]

    def _read_folders(self) -> None:
        if self._unlisted:
            self._list_folders(*self._unlisted, 0)
            self._unlisted = None
        if len(self._by_folder) <= len(self._folders):
            folders = list(self._folders)
            marks = [Marks(), *folder_marks(folders)]
            self._by_folder = np.array(list(map(self._encode_marks, marks)), np.int32)
            self._is_nested = np.array([False, *map(bool, folders)])
            self._holds_masks = np.array([False, *(bool(MASK_FOLDER.search(folder)) for folder in folders)])

    def _grow(self, count: int) -> None:
        self._count = max(self._count, count)
        if self._count > len(self._own):
            length = max(self._count, 2 * len(self._own))
            self._own, self._said, self._folder_of = (
                _padded(each, length) for each in (self._own, self._said, self._folder_of)
            )

    def _encode(self, words: Iterable[str | None]) -> list[int]:
        return [self._codes.setdefault(word, len(self._codes)) for word in words]

    def _encode_marks(self, marks: Marks) -> list[int]:
        codes = self._encode([marks.label, marks.split, marks.group])
        return [_CLEARED if mark in marks.cleared else code for mark, code in zip(MARKS, codes, strict=True)]


def _padded(codes: Array, length: int) -> Array:
    padded = np.zeros((length, *codes.shape[1:]), codes.dtype)
    if codes.any():  # Zeros take no memory until they are written.
        padded[: len(codes)] = codes
    return padded
