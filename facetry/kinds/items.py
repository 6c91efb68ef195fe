"""What a model knows of its training rows, so that it outlives their dataset: whose each is, and its label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Annotated, Self

import numpy as np
from numpy.typing import DTypeLike

from facetry.core.statistics import identify
from facetry.core.stored import Stored
from facetry.core.types import Array, Indices
from facetry.datasets import Collection, Rows, Texts
from facetry.features import Layout
from facetry.kinds.answers import Answers

NO_ROW = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class ItemIndex:
    """For each row: its item's index in the dataset, that item's place in `names`, its frame and its label, or -1.

    Equal rows have equal `fingerprints`.
    """

    indices: Annotated[Indices, Stored(np.int32, "rows")]
    owners: Annotated[Indices, Stored(np.int32, "rows", low=0, high="item_count")]
    frames: Annotated[Indices, Stored(np.int32, "rows")]
    label_codes: Annotated[Indices, Stored(np.int32, "rows", low=-1, high="label_count")]
    fingerprints: Annotated[Indices, Stored(np.uint64, "rows")]
    names: Annotated[Array, Stored(np.uint8, None)]
    """Packed `Texts`."""
    labels: list[str]

    @classmethod
    def of(cls, rows: Rows, fingerprints: Indices) -> Self:
        data = rows.collection
        labels, coded = data.numbered_labels()
        columns = (data.indices[rows.owners], rows.owners, rows.frames, coded[rows.owners])
        indices, owners, frames, label_codes = (column.astype(np.int32, copy=False) for column in columns)
        return cls(indices, owners, frames, label_codes, fingerprints, data.names.packed, labels)

    def check(self) -> None:
        if bool(self.labels) != (self.label_codes >= 0).any():
            raise ValueError("its labels do not fit its rows")

    @property
    def item_count(self) -> int:
        return len(self._names)

    @property
    def label_count(self) -> int:
        return len(self.labels)

    def without_names(self) -> Self:
        """Each item is then known by its index alone."""
        return replace(self, names=Texts.of([""]).packed, owners=np.zeros_like(self.owners))

    def tags(self, rows: Indices) -> Answers:
        """The columns that say whose these rows are."""
        names = [self._names[owner] for owner in self.owners[rows].tolist()]
        return {"index": self.indices[rows], "name": names, "frame": self.frames[rows]}

    def labelled_tags(self, rows: Indices) -> Answers:
        return {**self.tags(rows), "label": self.labels_of(rows)}

    def labels_of(self, rows: Indices) -> Array:
        """An object array of strings and None."""
        return np.asarray(self._label_table[self.label_codes[rows]])

    def caption(self, row: int) -> str:
        name = self._names[self.owners[row]] or f"item {self.indices[row]}"
        return name if self.frames[row] < 0 else f"{name} #{self.frames[row]}"

    def find(self, fingerprints: Indices, rows: Rows) -> Indices:
        """The training row that each of `rows` is, or `NO_ROW`. Among duplicates it goes by name, else is the first."""
        order, ordered = self._by_fingerprint
        starts, stops = ordered.searchsorted(fingerprints), ordered.searchsorted(fingerprints, "right")
        found = np.full(len(fingerprints), NO_ROW, np.uint64)
        found[starts < stops] = order[starts[starts < stops]]
        for at in np.flatnonzero(stops - starts > 1).tolist():
            keys = _keys(int(fingerprints[at]), rows.collection.names[rows.owners[at]], int(rows.frames[at]))
            found[at] = next((self._duplicates[key] for key in keys if key in self._duplicates), found[at])
        return found

    @cached_property
    def _names(self) -> Texts:
        return Texts(self.names)

    @cached_property
    def _label_table(self) -> Array:
        return np.array([*self.labels, None], object)

    @cached_property
    def _by_fingerprint(self) -> tuple[Indices, Indices]:
        order = np.argsort(self.fingerprints, kind="stable")
        return order, self.fingerprints[order]

    @cached_property
    def _duplicates(self) -> dict[tuple[object, ...], int]:
        order, ordered = self._by_fingerprint
        same = np.flatnonzero(ordered[1:] == ordered[:-1])
        return {
            key: row
            for row in order[np.union1d(same, same + 1)].tolist()
            for key in _keys(int(self.fingerprints[row]), self._names[self.owners[row]], int(self.frames[row]))
        }


def fingerprints_of(rows: Rows, layout: Layout, precision: DTypeLike) -> Indices:
    """Of the rows' values. A network's differ in their last bits between processors, so those go by their files."""
    if not layout.weights:
        return identify(rows.samples, precision)[1]
    return np.fromiter(map(file_fingerprints(rows.collection), rows.owners.tolist(), rows.frames.tolist()), np.uint64)


def file_fingerprints(data: Collection) -> Callable[[int, int], int]:
    """That of the still or frame at (position, frame), by its file. A clip is hashed once."""
    digest = cache(data.digest)
    return lambda position, frame: (digest(position) + frame + 1) % 2**64


def _keys(fingerprint: int, name: str, frame: int) -> list[tuple[object, ...]]:
    """By the whole name, and then as an upload would have it, without its folder."""
    return [(fingerprint, frame, "path", name), (fingerprint, frame, name.rpartition("/")[2])]
