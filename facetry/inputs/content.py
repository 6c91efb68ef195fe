"""What a file turns out to hold."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

Pixels = NDArray[Any]
"""An upright image (height, width, channels) with its transparency laid on white.

uint8 and uint16 stand for 0 to 1; float32 is in the file's own units. A photo has 1 or 3 channels, a stack any number.
"""

# An image with more channels than this is a cube, whose pixels are spectra.
MOST_COLORS = 4

Size = tuple[int, int]
"""Width and height."""

Split = Literal["train", "valid", "test"]


class File(NamedTuple):
    """An uploaded file or an archive's member. Large `data` is a view of a mapped file."""

    name: str
    data: bytes | memoryview


class Skipped(NamedTuple):
    name: str
    reason: str


# A number with any words around it. A dash is its sign only at the start.
_NUMBERED = re.compile(r"(\D*?)((?:^-)?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)(\D*|\s*\(?cm\^?-1\)?)")


class Box(NamedTuple):
    """In pixels of the upright image, from its top left. `frame` is None on a still."""

    x: float
    y: float
    width: float
    height: float
    label: str
    frame: int | None = None
    difficult: bool = False
    """Pascal VOC's flag: in scoring, the box is neither missed nor does a detection of it count as false."""


class Bands(BaseModel):
    """Where the values of a spectrum were measured: a cube's wavelengths, or its energies."""

    model_config = ConfigDict(frozen=True)

    name: str | None = Field(None, examples=["Energy loss"])
    unit: str | None = Field(None, examples=["eV"])
    values: tuple[FiniteFloat, ...]

    @classmethod
    def of(cls, name: str | None, unit: str | None, positions: ArrayLike) -> Self | None:
        values = np.ravel(positions).astype(float)
        return cls(name=name, unit=unit, values=values.tolist()) if len(values) and np.isfinite(values).all() else None

    @classmethod
    def of_columns(cls, columns: Sequence[str] | None) -> Self | None:
        """From titles that differ only in a number, as "400 nm" and "410 nm" do, unless that counts the columns."""
        parts = [match for column in columns or () if (match := _NUMBERED.fullmatch(column))]
        if len(parts) != len(columns or ()) or len({match.group(1, 3) for match in parts}) != 1:
            return None
        positions = np.array([match[2].replace(",", ".") for match in parts], float)
        is_count = positions[0] in (0, 1) and (np.diff(positions) == 1).all()
        return None if is_count else cls.of(None, None, positions)

    @property
    def title(self) -> str:
        return " ".join(filter(None, [self.name, self.unit and f"({self.unit})"]))


class Reading(BaseModel):
    """How an array, a table or a TIFF was understood."""

    model_config = ConfigDict(frozen=True)

    form: Literal["array", "table", "tiff"]
    axes: str = Field(examples=["nd"])
    header: bool | None = Field(None, description="Whether a matrix's first row was taken to name its columns.")
    variable: str | None = Field(None, description="The array, sheet or section that was taken.")
    shape: tuple[int, int] | None = Field(None, description="The height and width that a matrix's pixels were given.")
    name_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    left_out: tuple[str, ...] = Field((), description="Columns or bands that are not used.")


@dataclass(kw_only=True)
class Picture(ABC):
    """One item, a still or a clip, known by its header and decoded on demand."""

    size: Size
    channels: int
    is_clip: bool = False
    count: int = 1
    """Frames, as the container tells it. Decoding may find another number."""
    fps: float | None = None
    is_stack: bool = False
    """Measurements rather than a photo: by default they are shrunk less."""
    orientation: int = 1
    """The EXIF orientation that `frames` has already undone."""
    reading: Reading | None = None
    bands: Bands | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def decoding_bytes(self) -> int:
        """About the most memory that decoding a frame takes."""
        return 4 * self.size[0] * self.size[1] * self.channels

    def count_frames(self) -> int:
        """Without decoding them, and without trust in a length that the container states."""
        return self.count

    @abstractmethod
    def frames(self, at_least: Size | None = None, start: int = 0) -> Iterator[Pixels]:
        """Decode from frame `start` on. With `at_least`, frames may come smaller, down to that, if it saves time."""


@dataclass
class Stack:
    """An array of n images, n items. `images` (n, height, width, channels) is a view, of any type and order."""

    images: NDArray[Any]
    labels: list[str] | None = None
    is_whole_file: bool = False
    """Whether the file is one image, which then has the file's name and its folder's label."""
    reading: Reading | None = None
    bands: Bands | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass
class Table:
    """A matrix, one item for each row. NaN is a missing cell.

    `values` (n, d) is a view of any type and order, or SciPy's `csr_array` of floats.
    """

    values: NDArray[Any]
    columns: list[str] | None = None
    names: list[str] | None = None
    labels: list[str | None] | None = None
    splits: list[str | None] | None = None
    groups: list[str | None] | None = None
    warnings: list[str] = field(default_factory=list)
    reading: Reading | None = None
    bands: Bands | None = None
    whole: "Table | None" = None
    """With the numeric columns that were left out, for a model that was fitted to them too."""

    def for_width(self, width: int) -> "Table":
        return self.whole if self.whole and self.whole.values.shape[1] == width else self


@dataclass
class Motion:
    """One take, one item: `positions` (frames, joints, 3). `parents` (-1 for the root) is None without a skeleton."""

    positions: NDArray[Any]
    joints: list[str]
    parents: list[int] | None = None
    fps: float | None = None
    reading: Reading | None = None


@dataclass
class Embeddings:
    """`vectors` (n, d) that belong to the images of these `names`."""

    vectors: NDArray[Any]
    names: list[str]
    reading: Reading | None = None


@dataclass
class Marks:
    """What is known of one item. `boxes` is None if nobody annotated it, and empty if it holds no object."""

    label: str | None = None
    split: Split | None = None
    group: str | None = None
    boxes: list[Box] | None = None
    cleared: frozenset[str] = frozenset()
    """The fields that an edit has emptied, which the item's own file or folder must not fill."""
