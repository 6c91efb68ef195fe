"""Rows that a file holds as they are: those of a matrix, and the frames of motion data."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy.sparse import issparse

from facetry.core.types import Array
from facetry.errors import InputError
from facetry.features.bands import band_order
from facetry.features.extractor import Form, RowExtractor, pieces
from facetry.features.layout import Layout
from facetry.inputs import Bands, Content, Embeddings, Motion, Table


class MatrixExtractor(RowExtractor):
    name = "matrix"
    source: ClassVar[Form] = "matrix"
    keeps_values = True

    def rows(self, name: str, content: Content) -> Iterator[Array]:
        assert isinstance(content, Table | Motion | Embeddings)
        values, columns = as_matrix(content.for_width(self.layout.width) if isinstance(content, Table) else content)
        bands = content.bands if isinstance(content, Table) else None
        order = column_order(name, values.shape[1], columns, self.layout, bands)
        if issparse(values):  # In one piece, and with no names by which its columns could be in another order.
            return iter([values])
        precision = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
        return (np.ascontiguousarray(piece[:, order], precision) for piece in pieces(values))

    def describe(self) -> str:
        return f"a matrix of {self.layout.width} columns, as .npy, .npz or CSV"


class MotionExtractor(MatrixExtractor):
    name = "motion"
    source = "motion"
    axes = ("joint", "axis")

    def describe(self) -> str:
        return f"motion data of the same {self.layout.shape[0]} joints, as BVH or CSV"

    def gives_shape(self) -> bool:
        return self.layout.shape[1:] == (3,)


def as_matrix(content: Table | Motion | Embeddings) -> tuple[Array, tuple[str, ...] | None]:
    if isinstance(content, Embeddings):
        return content.vectors, None
    if isinstance(content, Table):
        return content.values, tuple(content.columns) if content.columns else None
    columns = tuple(f"{joint}_{axis}" for joint in content.joints for axis in "xyz")
    return content.positions.reshape(len(content.positions), -1), columns


def column_order(
    name: str, width: int, columns: tuple[str, ...] | None, layout: Layout, bands: Bands | None = None
) -> slice | list[int]:
    """Where the layout's columns are in a file: by name if both have names, else by band, else by position."""
    if width != layout.width:
        raise InputError(f"{name}: has {width} columns where {layout.width} are expected.")
    if columns is None or layout.columns is None:
        if not (bands or layout.bands):
            return slice(None)
        return band_order(name, bands or Bands.of_columns(columns), layout.bands or Bands.of_columns(layout.columns))
    if columns == layout.columns:
        return slice(None)
    places = {column.casefold(): place for place, column in enumerate(columns)}
    order = [places.get(column.casefold(), -1) for column in layout.columns]
    if -1 in order:
        raise InputError(f"{name}: has no column {layout.columns[order.index(-1)]!r}. Name the columns alike.")
    if len(set(order)) < width:
        raise InputError(f"{name}: two columns share a name, so their order is unclear. Rename one.")
    return order
