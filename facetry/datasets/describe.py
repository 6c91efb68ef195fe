"""The items that one file holds, as records of the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from facetry.core.types import Array
from facetry.datasets.catalog import ITEM, VectorFile
from facetry.datasets.texts import Texts
from facetry.errors import InputError
from facetry.features import Form, Layout, as_matrix, pieces
from facetry.inputs import (
    Annotations,
    Bands,
    Content,
    Embeddings,
    Motion,
    Picture,
    Reading,
    Skipped,
    Stack,
    Table,
)


@dataclass(slots=True)
class SourceEntry:
    """What one source holds. `records` are its items, as the bytes of an array of `ITEM`."""

    source: int
    form: Form | None = None
    records: bytes = b""
    names: Texts | None = None
    """None if its one item has the name of the file."""
    marks: dict[str, Sequence[str | None] | None] = field(default_factory=dict)
    """Each item's label, split and group, where the file itself gives them."""
    table: Layout | None = None
    whole_width: int | None = None
    parents: list[int] | None = None
    extra: Annotations | VectorFile | Skipped | None = None
    warnings: Sequence[str] = ()
    reading: Reading | None = None
    bands: Bands | None = None

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        """Forked decoders send one for each file, and slots are slow to pickle by name."""
        return type(self), _ENTRY_FIELDS(self)


_ENTRY_FIELDS = attrgetter(*(each.name for each in fields(SourceEntry)))


@dataclass(slots=True)
class FrameStatistics:
    """What decoding a picture has shown, which its header could not."""

    frames: int = 0
    color: bool = False
    negative: bool = False
    missing: bool = False

    def add(self, name: str, frame: Array) -> None:
        self.frames += 1
        self.color = self.color or has_color(frame)
        if frame.dtype.kind == "f":
            negative, missing = _negative_and_missing(name, frame[None])
            self.negative = self.negative or negative[0]
            self.missing = self.missing or missing[0]


def has_color(images: Array) -> bool:
    """Judged by the pixels, so that grey saved as RGB or with a palette stays grey."""
    if images.shape[-1] != 3:
        return False
    red, green, blue = images[(0,) * (images.ndim - 1)].tolist()
    if abs(red - green) + abs(green - blue) > 0:  # Most photos show it in their first pixel.
        return True
    return not all(np.array_equal(images[..., 0], images[..., other], equal_nan=True) for other in (1, 2))


def _negative_and_missing(name: str, values: Array) -> tuple[Array, Array]:
    """Which of the values' rows hold a negative number, and which a NaN."""
    if values.dtype.kind in "bu":
        return np.zeros(len(values), bool), np.zeros(len(values), bool)
    if issparse(values):
        return _sparse_negative_and_missing(name, values)
    axes = tuple(range(1, values.ndim))
    negative, missing = [], []
    for piece in pieces(values):
        # A piece of one row may be a whole cube, so only reductions read it: they need no copy.
        lowest, highest = np.fmin.reduce(piece, None), piece.max()
        has_gaps = np.isnan(highest)
        if np.isinf(lowest) or np.isinf(np.fmax.reduce(piece, None) if has_gaps else highest):
            raise InputError(
                f"{name}: holds an infinite value. Replace it with a number, or with NaN if it is missing."
            )
        has_negative, many = lowest < 0, len(piece) > 1
        negative.append((piece < 0).any(axes) if has_negative and many else np.full(len(piece), has_negative))
        missing.append(np.isnan(piece).any(axes) if has_gaps and many else np.full(len(piece), has_gaps))
    return np.concatenate(negative), np.concatenate(missing)


def _sparse_negative_and_missing(name: str, matrix: Any) -> tuple[Array, Array]:
    flawed = np.zeros((2, matrix.shape[0]), bool)
    for rows, entries in zip(flawed, _negative_and_missing(name, matrix.data) if matrix.nnz else (), strict=False):
        rows[matrix.indptr.searchsorted(np.flatnonzero(entries), "right") - 1] = True
    return flawed[0], flawed[1]


def describe(source: int, name: str, content: Content, statistics: FrameStatistics | None = None) -> SourceEntry:
    """The entry for a source. Without `statistics`, a picture is described by its header alone."""
    if isinstance(content, Annotations):
        return SourceEntry(source, extra=content)
    entry = _describe_items(source, name, content, statistics)
    entry.reading = content.reading
    if isinstance(content, Picture | Stack | Table):
        entry.bands = content.bands
        entry.warnings = content.warnings
    return entry


def _describe_items(
    source: int, name: str, content: Picture | Stack | Table | Motion | Embeddings, statistics: FrameStatistics | None
) -> SourceEntry:
    if isinstance(content, Picture):
        statistics = statistics or FrameStatistics(content.count, content.channels == 3)
        geometry = (statistics.frames, *content.size, content.channels, content.fps or 0, content.orientation)
        flags = (
            content.is_clip,
            content.is_stack,
            statistics.color,
            statistics.negative,
            statistics.missing,
            False,
            False,
        )
        return SourceEntry(source, "images", np.array((source, 0, *geometry, *flags, 0, 0, 0), ITEM).tobytes())
    if isinstance(content, Motion):
        values, columns = as_matrix(content)
        take = _records(source, name, values.reshape(1, -1), frames=len(values), clip=True, fps=content.fps or 0)
        table = Layout(form="motion", shape=(len(content.joints), 3), columns=columns)
        return SourceEntry(source, "motion", take.tobytes(), table=table, parents=content.parents)
    if isinstance(content, Stack):
        _, height, width, channels = content.images.shape
        color = any(has_color(piece) for piece in pieces(content.images))
        records = _records(
            source, name, content.images, width=width, height=height, channels=channels, stack=True, color=color
        )
        names = None if content.is_whole_file else Texts.numbered(name, len(records))
        return SourceEntry(source, "images", records.tobytes(), names, {"label": content.labels})
    values, columns = as_matrix(content)
    records = _records(source, name, values)
    bands = content.bands if isinstance(content, Table) else None
    table = Layout(form="matrix", shape=values.shape[1:], columns=columns, bands=bands)
    names = Texts.of(content.names) if content.names else Texts.numbered(name, len(records))
    entry = SourceEntry(source, "matrix", records.tobytes(), None if content.names == [name] else names, table=table)
    if isinstance(content, Table):
        entry.marks = {"label": content.labels, "split": content.splits, "group": content.groups}
        entry.whole_width = content.whole.values.shape[1] if content.whole else None
    else:
        negative, missing = bool(records["negative"].any()), bool(records["missing"].any())
        entry.extra = VectorFile(
            source=source, width=table.width, negative=negative, missing=missing, names=content.names
        )
    return entry


def _records(source: int, name: str, values: Array, **columns: float) -> Array:
    records = np.zeros(values.shape[0], ITEM)
    for column, value in {"source": source, "frames": 1, **columns}.items():
        records[column] = value
    records["position"] = np.arange(len(records))
    records["negative"], records["missing"] = _negative_and_missing(name, values)
    return records
