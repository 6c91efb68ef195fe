"""What is done to rows before a solver or an encoder sees them: `features.align`, `mask` and `normalize`."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from PIL import Image

from facetry.core.drift import Registration
from facetry.core.lengths import energies
from facetry.core.samples import Part, Samples
from facetry.core.sparse_rows import SparseBlock
from facetry.core.statistics import Moments
from facetry.core.stored import Stored
from facetry.core.types import Array, Floats, Indices, Mask
from facetry.datasets import Collection, RowGrid, Rows
from facetry.datasets.grids import warn_of_unregistered
from facetry.errors import InputError
from facetry.features import Layout
from facetry.inputs import Size
from facetry.kinds.spec import Work

# A mask is stretched over images whose shape is within this share of its own.
_ASPECT_TOLERANCE = 0.02


@dataclass(frozen=True)
class Drift:
    """The frame to which whole images are registered, and how far each training row lay from it, as x and y."""

    reference: Annotated[Floats, Stored(np.floating, None, None, None)]
    shifts: Annotated[Floats, Stored(np.floating, "rows", 2, may_be_missing=True)]

    @classmethod
    def of(cls, rows: Rows, layout: Layout) -> tuple[Samples, Self | None]:
        """Also gives the rows in register."""
        if not (layout.features and layout.features.align):
            return rows.samples, None
        registration = Registration.of(rows.samples, layout.shape)
        values, shifts = registration(rows.samples)
        warn_of_unregistered(rows.collection, shifts)
        return Samples.of(values), cls(registration.reference, shifts)


@dataclass(frozen=True)
class Conditions:
    """`mask` leaves out rows of a grid, and `unused` leaves out columns, by setting them to zero.

    A column of zeros costs nothing in any loss, and every component is zero there.
    """

    mask: Annotated[Array, Stored(np.uint8, None, None, high=1)] | None = None
    unused: Annotated[Array, Stored(np.uint8, "width", high=1)] | None = None
    drift: Drift | None = None

    @classmethod
    def of(cls, work: Work[Any], data: Collection, layout: Layout) -> Self:
        if (masks := work.others.get("features.mask")) is None:
            return cls()
        mask = _read_mask(masks)
        if item := next((each for each in data if not _suits(mask, each.size)), None):
            raise InputError(
                f"features.mask: is {mask.shape[1]}×{mask.shape[0]}, and {item.name} is {item.size[0]}×{item.size[1]}. "
                "Give a mask of the images' shape."
            )
        if layout.extractor.gives_maps:
            return cls(mask.astype(np.uint8))
        used = _on_grid(mask, layout, data[0].size, (layout.shape[0], layout.shape[1]))
        if not used.any():
            raise InputError(
                "features.mask: leaves no pixel of the images. Make it non-zero where they are to be used."
            )
        return cls(unused=np.repeat(~used.ravel(), layout.shape[2]).astype(np.uint8))

    @property
    def used_columns(self) -> Indices | None:
        """None if all are used."""
        return None if self.unused is None else np.flatnonzero(self.unused == 0)

    def grid_mask(self, grid: RowGrid) -> Mask | None:
        """Which rows of the grid are used. A mask says nothing of an image of another shape."""
        if self.mask is None or not _suits(self.mask, grid.item.size):
            return None
        return _on_grid(self.mask, grid.extractor.layout, grid.item.size, grid.shape)

    def apply(self, samples: Samples, layout: Layout) -> tuple[Samples, Floats | None]:
        """The rows as the model takes them and, where they are normalized, the lengths (n,) that they had."""
        if self.drift:
            samples = Samples.of(Registration(self.drift.reference)(samples)[0])
        if self.unused is not None and samples.holds_bytes:
            samples = replace(
                samples, parts=[Part(each.stored * (1 - self.unused), each.unit) for each in samples.parts]
            )
        elif self.unused is not None:
            values = samples.take(dtype=samples.dtype)
            values[:, self.unused > 0] = 0
            samples = Samples.of(values)
        return _normalized(samples) if layout.normalize else (samples, None)

    def as_gaps(self, samples: Samples, moments: Moments) -> tuple[Samples, Moments]:
        """A copy with the unused columns missing. Their mean, which is their first fill, is that of the others."""
        assert self.unused is not None
        mean = np.where(self.unused, moments.mean[self.unused == 0].mean(), moments.mean)
        return Samples.of(self.with_gaps(samples.take(dtype=samples.dtype))), replace(
            moments, mean=mean, incomplete=True
        )

    def with_gaps(self, rows: Floats) -> Floats:
        """NaN in the unused columns, where a zero would be taken for a result."""
        return rows if self.unused is None else np.where(self.unused, np.nan, rows)


def _normalized(samples: Samples) -> tuple[Samples, Floats]:
    """A row of zeros stays so. One with missing values is judged by those that it has."""
    if samples.is_sparse and isinstance(block := samples.operand(slice(None), samples.dtype), SparseBlock):
        return _normalized_sparse(block)
    values = samples.take(dtype=samples.dtype)
    squares = energies(values)
    if (incomplete := np.isnan(squares)).any():
        observed = np.count_nonzero(~np.isnan(values[incomplete]), axis=1)
        squares[incomplete] = energies(np.nan_to_num(values[incomplete])) * values.shape[1] / np.maximum(observed, 1)
    lengths = np.sqrt(squares)
    values /= np.where(lengths > 0, lengths, 1).astype(values.dtype)[:, None]
    return Samples.of(values), lengths


def _normalized_sparse(block: SparseBlock) -> tuple[Samples, Floats]:
    matrix = block.matrix
    height, width = matrix.shape
    owners = np.repeat(np.arange(height), np.diff(matrix.indptr))
    values = matrix.data * np.float64(block.scale)
    observed = width - np.bincount(owners[np.isnan(values)], minlength=height)
    lengths = np.sqrt(np.bincount(owners, np.nan_to_num(values) ** 2, height) * width / np.maximum(observed, 1))
    matrix.data = (values / np.where(lengths > 0, lengths, 1)[owners]).astype(block.dtype)
    return Samples.of(matrix), lengths


def _read_mask(masks: Collection) -> Mask:
    """A table of numbers serves too, as a plain (height, width) array is read as one."""
    if masks.form == "matrix":
        values = masks.rows(masks.layout()).samples.take()[..., None]
    elif masks.form == "images" and masks.row_count == 1:
        values = masks.still(masks[0])
    else:
        raise InputError(f"features.mask: holds {masks.row_count:,} images or frames. Give a dataset of one image.")
    return np.asarray(((values != 0) & ~np.isnan(values)).any(axis=2))


def _suits(mask: Array, size: Size) -> bool:
    return bool(abs(mask.shape[1] * size[1] / (mask.shape[0] * size[0]) - 1) <= _ASPECT_TOLERANCE)


def _on_grid(mask: Array, layout: Layout, size: Size, shape: tuple[int, int]) -> Mask:
    """The cells of a grid over the cropped image that lie wholly in the mask."""
    x, y, width, height = (layout.features and layout.features.crop) or (0, 0, *size)
    across, down = mask.shape[1] / size[0], mask.shape[0] / size[1]
    box = x * across, y * down, min((x + width) * across, mask.shape[1]), min((y + height) * down, mask.shape[0])
    # The filter is the one that scales the images, so no pixel outside the mask leaks into a cell that is used.
    resampling = Image.Resampling.BOX if layout.extractor.unit == "patches" else Image.Resampling.BILINEAR
    outside = Image.fromarray((mask == 0).astype(np.float32)).resize(shape[::-1], resampling, box)
    return np.asarray(np.asarray(outside) == 0)
