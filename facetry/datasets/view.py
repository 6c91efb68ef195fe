"""The items of a dataset or of a query's files, as a kind is handed them."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array, issparse
from xxhash import xxh3_64_intdigest

from facetry.core.cost import Cost
from facetry.core.samples import Samples
from facetry.core.types import Array, Floats, Indices, Mask
from facetry.datasets.assemble import FORM_NOUNS
from facetry.datasets.catalog import MARKS, pixel_count
from facetry.datasets.embeddings import embedded_samples, vector_rows
from facetry.datasets.items import Item
from facetry.datasets.joined import Joined, outside_warning
from facetry.datasets.texts import Texts
from facetry.errors import InputError, LimitError
from facetry.features import (
    NO_NEEDS,
    Features,
    Flaw,
    Form,
    Layout,
    Needs,
    as_matrix,
    column_order,
    extractors,
    image_layout,
    with_conditions,
)
from facetry.inputs import (
    Annotations,
    Bands,
    Content,
    File,
    Motion,
    Picture,
    Pixels,
    Size,
    Split,
    Stack,
    Table,
    as_pixels,
)
from facetry.inputs.content import MOST_COLORS


@dataclass(frozen=True)
class Rows:
    """A collection as a matrix: a row for each still or matrix row, and for each frame of a clip or take."""

    samples: Samples
    collection: "Collection"
    owners: Indices
    """Each row's item, as a position in the collection: `collection.labels[owners]` labels the rows."""
    frames: Indices
    """Each row's frame in its clip, or -1."""

    def select(self, rows: Indices) -> "Rows":
        return Rows(self.samples.select(rows), self.collection, self.owners[rows], self.frames[rows])

    def find(self, others: "Rows") -> Indices:
        """The places here of rows of the same dataset, in any layout. A clip that is one row gives its first."""
        own, wanted = self.collection.indices[self.owners], others.collection.indices[others.owners]
        return np.asarray(own.searchsorted(wanted) + np.maximum(others.frames, 0))

    def tags(self) -> dict[str, Any]:
        """The columns that name each row's item."""
        names = self.collection.names
        is_run = len(self.owners) > 1 and (np.diff(self.owners) == 1).all()
        return {
            "index": self.collection.indices[self.owners],
            "name": list(names.take(self.owners)) if is_run else [names[owner] for owner in self.owners.tolist()],
            "frame": self.frames,
        }


class Collection:
    """Items in row order. Pixels are decoded only by `frames` and `rows`; all else comes from the catalogue."""

    def __init__(self, joined: Joined, indices: Indices | None = None, warnings: list[str] | None = None) -> None:
        self._joined = joined
        self.indices = np.flatnonzero(~joined.deleted) if indices is None else indices
        """Each item's index in the whole dataset."""
        self.warnings = [] if warnings is None else warnings

    def warn(self, warning: str) -> None:
        """Add to the `warnings` of the job or of the query's reply."""
        if warning not in self.warnings:
            self.warnings.append(warning)

    @property
    def joined(self) -> Joined:
        """The whole dataset, for the code that stores its rows."""
        return self._joined

    @property
    def form(self) -> Form:
        assert self._joined.facts.form is not None
        return self._joined.facts.form

    def require(self, *forms: Form, by: str) -> None:
        """Refuse data of any other form. `by` names who asks: "A detector"."""
        if self.form not in forms:
            wanted = " or ".join(FORM_NOUNS[form] for form in forms)
            raise InputError(f"{self.names[0]}: holds {FORM_NOUNS[self.form]}. {by} takes {wanted}.")

    @property
    def parents(self) -> list[int] | None:
        """Each joint's parent, -1 for the root, where motion data came with a skeleton."""
        return self._joined.facts.parents

    @cached_property
    def names(self) -> Texts:
        return self._joined.names.take(self.indices)

    @cached_property
    def labels(self) -> Array:
        """An object array of strings and None, like `splits` and `groups`."""
        return self._joined.codes.of_items("label", self.indices)

    def numbered_labels(self) -> tuple[list[str], Indices]:
        """The labels that occur, sorted, and the place of each item's among them, or -1."""
        return self._joined.codes.numbered("label", self.indices)

    @cached_property
    def splits(self) -> Array:
        return self._joined.codes.of_items("split", self.indices)

    @cached_property
    def has_splits(self) -> bool:
        return bool(self._joined.codes.marks[self.indices, MARKS.index("split")].any())

    @cached_property
    def groups(self) -> Array:
        return self._joined.codes.of_items("group", self.indices)

    @cached_property
    def row_count(self) -> int:
        return int(self._records["frames"].sum())

    @cached_property
    def pixel_count(self) -> int:
        return pixel_count(self._records)

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Item]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, position: int) -> Item:
        joined, index = self._joined, int(self.indices[position])
        _, _, frames, width, height, channels, fps, _, clip, *_ = joined.items[index].item()
        label, split, group = joined.codes.of_item(index)
        name, boxes = joined.names[index], joined.boxes.get(index)
        return Item(index, name, label, split, group, boxes, (width, height), channels, clip, frames, fps or None)

    def bearing(self, label: str) -> Mask:
        """Which items have this label, or a box with it."""
        boxed = [index for index, boxes in self._joined.boxes.items() if any(box.label == label for box in boxes)]
        return np.asarray((self.labels == label) | np.isin(self.indices, boxed))

    @cached_property
    def whole(self) -> "Collection":
        """The dataset that these items were selected from."""
        return Collection(self.joined, warnings=self.warnings)

    def select(self, wanted: Mask) -> "Collection":
        return self if wanted.all() else Collection(self._joined, self.indices[wanted], self.warnings)

    def part(self, positions: range) -> "Collection":
        """Consecutive items, with warnings of their own."""
        return Collection(self._joined, self.indices[positions.start : positions.stop])

    def seconds(self, cost: Cost) -> Floats:
        return cost.of(self._records)

    def split(self, split: Split | Literal["all"]) -> "Collection":
        """The items of one split. Those that have none are training items, unless they lie outside the splits."""
        if split == "all":
            return self
        if (outside := self._joined.outside_splits[self.indices]).any():
            if split == "train":
                self.warn(outside_warning(self.names.take(np.flatnonzero(outside))))
            return self.select(~outside).split(split)
        if split == "train" and len(self) and not self.has_splits:
            return self
        wanted = self.splits == split
        chosen = self.select(wanted | np.equal(self.splits, None) if split == "train" else wanted)  # type: ignore[call-overload]
        if len(chosen):
            return chosen
        present = sorted({str(each or "train") for each in self.splits})
        if split == "train" and len(present) == 1:  # One folder that happens to be called "test" splits nothing.
            self.warn(f'Every item is in the split "{present[0]}", so all of them were used.')
            return self
        raise InputError(f'split: no item is in "{split}". The dataset has {", ".join(present)}; or give "all".')

    def frames(self, item: Item, at_least: Size | None = None, start: int = 0) -> Iterator[Pixels]:
        """Decode an image, or a clip from frame `start`. With `at_least`, frames may come smaller, down to that."""
        record, content = self._joined.items[item.index], self._content(item)
        if isinstance(content, Picture):
            return content.frames(at_least, start)
        if isinstance(content, Stack):
            return iter(as_pixels(content.images[record["position"] : record["position"] + 1]))
        raise InputError(f"{item.name}: is part of {FORM_NOUNS[self.form]}, and so has no image.")

    def still(self, item: Item, at_least: Size | None = None) -> Array:
        """An item's first frame. One of an array's images is a view of it, in its own type and order."""
        if isinstance(content := self._content(item), Stack):
            return np.asarray(content.images[self._joined.items["position"][item.index]])
        return next(self.frames(item, at_least))

    def is_of_array(self, item: Item) -> bool:
        """Whether it is one of an array's images, and so has no image file of its own."""
        return isinstance(self._content(item), Stack)

    def bands(self, item: Item) -> Bands | None:
        """The spectral axis of an image's channels or of a row's columns, if its file gives one."""
        content = self._content(item)
        return content.bands if isinstance(content, Picture | Stack | Table) else None

    def white(self, item: Item) -> int | None:
        """The largest value of an image's type, if that is unsigned."""
        content = self._content(item)
        dtype = (content.images if isinstance(content, Stack) else next(self.frames(item, (1, 1)))).dtype
        return int(np.iinfo(dtype).max) if dtype.kind == "u" else None

    def file(self, item: Item) -> File:
        """The item's own file or, where it shares one with others, an .npy of it alone."""
        source, position, *_ = self._joined.items[item.index].item()
        segment = self._joined.segment_of(item.index)
        if isinstance(content := segment.content(source), Picture | Motion):
            return segment.file(source)
        if isinstance(content, Stack):
            values = content.images[position : position + 1]
        else:
            assert not isinstance(content, Annotations)
            matrix, columns = as_matrix(content)
            values = matrix[position : position + 1, column_order(item.name, matrix.shape[1], columns, self.layout())]
            if issparse(values):
                values = csr_array(values).toarray()
        buffer = io.BytesIO()
        np.save(buffer, values, allow_pickle=False)
        return File(f"{item.name}.npy", buffer.getvalue())

    def layout(self, asked: Features | None = None, needs: Needs = NO_NEEDS) -> Layout:
        """The layout that gives what was asked, with the rest chosen to suit these items."""
        asked = asked or Features()
        if table := self._joined.facts.table:
            takes_images = asked.shapes_images or asked.rows in ("pixels", "patches")
            if takes_images or (asked.kind and extractors()[asked.kind].source == "images"):
                raise InputError(f"features: apply to images, and this dataset holds {FORM_NOUNS[self.form]}.")
            return with_conditions(table, asked, needs)
        files = self._joined.vector_files
        layout = image_layout(asked, self._records, files[-1][1].width if files else None, needs, self._preview)
        if self._is_embedded(layout):
            vector_rows(self._joined, self.indices, layout)
        if asked.crop:
            x, y, width, height = asked.crop
            if name := self._first((self._records["width"] < x + width) | (self._records["height"] < y + height)):
                raise InputError(f"features.crop: {list(asked.crop)} reaches outside {name}. Give a smaller box.")
        bands = self._joined.facts.bands
        if bands and layout.extractor.keeps_values and len(bands.values) == layout.shape[-1] > MOST_COLORS:
            layout = layout.model_copy(update={"bands": bands})
        return with_conditions(layout, asked, needs)

    def first_with(self, flaw: Flaw, layout: Layout) -> str | None:
        """The name of a file or item that is known, without decoding, to give rows with a negative value or a NaN.

        The catalogue cannot know what a crop, a mask or one channel holds, so a solver must still look at its rows.
        """
        if layout.features and layout.features.mask is not None:
            return None
        if self._is_embedded(layout):
            files = self._joined.vector_files
            return next((each.catalog.sources[file.source] for each, file in files if getattr(file, flaw)), None)
        return self._first(self._records[flaw]) if layout.extractor.passes_on(flaw) else None

    def suit(self, layout: Layout) -> None:
        """Refuse items that the catalogue shows cannot give rows of this layout."""
        table = self._joined.facts.table
        if self._is_embedded(layout):
            vector_rows(self._joined, self.indices, layout)
        elif self.form != layout.extractor.source:
            wanted = layout.extractor.describe()
            raise InputError(f"{self.names[0]}: holds {FORM_NOUNS[self.form]}. The model takes {wanted}.")
        elif table and self._joined.facts.whole_width != layout.width:
            try:
                column_order(self._first_file(), table.width, table.columns, layout, table.bands)
            except InputError as error:
                raise InputError(f"{error} The model takes {layout.extractor.describe()}.") from error

    def require_room(self, values: int) -> None:
        """Refuse an answer that would take too much of the memory that a service's queries share."""
        if any(values > segment.max_values for segment in self._joined.segments):
            raise LimitError(f"An answer of {values:,} values is too large for a query. Submit an `apply` job.")

    def count_rows(self, layout: Layout) -> int:
        return len(self) if self._is_embedded(layout) else self.row_count

    def rows(self, layout: Layout) -> Rows:
        """The items as a matrix of this layout. For a dataset it is mapped from files, and prepared only once."""
        self.suit(layout)
        if self._is_embedded(layout):
            samples = embedded_samples(self._joined, self.indices, layout)
            return Rows(samples, self, np.arange(len(self)), np.full(len(self), -1))
        if base := layout.extractor.base:
            rows = self.rows(base)
            return replace(rows, samples=layout.extractor.from_base(rows.samples))
        prepared = self._joined.prepared(layout)
        samples, counts = Samples(prepared.parts), prepared.counts
        if len(samples) == len(self) == len(counts) and not self._records["clip"].any():
            return Rows(samples, self, self.indices, np.full(len(self), -1))
        wanted = counts[self.indices]
        owners = np.repeat(np.arange(len(self)), wanted)
        frames = np.arange(len(owners)) - (np.cumsum(wanted) - wanted)[owners]
        if len(self) < len(counts):
            samples = samples.select((np.cumsum(counts) - counts)[self.indices][owners] + frames)
        return Rows(samples, self, owners, np.where(self._records["clip"][owners], frames, -1))

    def warn_of_scaling(self, layout: Layout) -> None:
        features = layout.features
        if self.form == "images" and features and isinstance(features.size, tuple):
            width, height = features.crop[2:] if features.crop else (self._records["width"], self._records["height"])
            if np.count_nonzero(width != features.size[0]) or np.count_nonzero(height != features.size[1]):
                self.warn(f"Images were scaled to {features.size[0]}×{features.size[1]}, the model's `features.size`.")

    def digest(self, position: int) -> int:
        """A hash of an image's or a clip's file, or of its values where it is one of an array's."""
        index = int(self.indices[position])
        record = self._joined.items[index]
        if record["stack"] and not record["clip"]:
            return xxh3_64_intdigest(next(self.frames(self[position])).tobytes())
        return xxh3_64_intdigest(self._joined.segment_of(index).file(int(record["source"])).data)

    def _preview(self, position: int, at_least: Size) -> Pixels:
        return next(self.frames(self[position], at_least))

    def _content(self, item: Item) -> Content:
        return self._joined.segment_of(item.index).content(int(self._joined.items["source"][item.index]))

    def _is_embedded(self, layout: Layout) -> bool:
        """Whether these are images whose rows come from the files of vectors beside them."""
        return self.form == layout.form != layout.extractor.source

    def _first_file(self) -> str:
        index = int(self.indices[0])
        return self._joined.segment_of(index).catalog.sources[int(self._joined.items["source"][index])]

    def _first(self, found: Mask) -> str | None:
        return self.names[int(found.argmax())] if found.any() else None

    @cached_property
    def _records(self) -> Array:
        items = self._joined.items
        return items if len(self) == len(items) else items.take(self.indices)
