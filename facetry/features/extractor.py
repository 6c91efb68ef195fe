"""The seam between a kind of features and everything else. No other package asks which kind it has.

An extractor is a subclass with a `name` of its own, in any module of this package. `gradients.py` is a short one.
"""

import hashlib
import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

import orjson

from facetry.core.cost import Cost
from facetry.core.parallel import slices
from facetry.core.samples import Samples
from facetry.core.types import Array, Floats, Report
from facetry.inputs import Content

if TYPE_CHECKING:
    from facetry.features.layout import Layout

Form = Literal["images", "matrix", "motion"]
RowUnit = Literal["images", "pixels", "patches"]
Flaw = Literal["negative", "missing"]

# Arrays are converted in pieces of this many values, so that a large one never sits in memory as floats.
PIECE_VALUES = 2**22


@dataclass(frozen=True)
class Needs:
    """What a kind wants of its rows, beyond what the user asked."""

    content: bool = False
    """It is best on rows that say what a photo shows, and not where, so unaligned photos default to the network."""
    non_negative: bool = False
    tensor: bool = False
    grids: bool = False
    """It takes pixels or patches as rows, through `facetry.datasets.Grids`."""
    conditions: bool = False
    """It applies `features.align`, `features.mask` and `features.normalize`."""
    directions: bool = False
    """It is best on pixels of unit length, so `normalize` is their default."""


NO_NEEDS = Needs()


class Extractor(ABC):
    """Says what the rows of one layout are, and draws one. A `RowExtractor` or a `GridExtractor` computes them."""

    name: ClassVar[str]
    """The `features.kind` that asks for it or, for data other than images, that data's form."""
    unit: ClassVar[RowUnit] = "images"
    """The `features.rows` that asks for it."""
    version: ClassVar[int] = 1
    """Raise it when the same file would give other rows, so that none of the cached ones is used."""
    source: ClassVar[Form]
    """The form of the files that rows are made from."""
    axes: tuple[str, ...] = ("column",)
    """What each axis of an unflattened row counts. Three of them are a grid over the image."""
    keeps_values: ClassVar[bool] = False
    """Whether a row holds the file's own values, in their units."""
    is_drawn: bool = False
    """Whether `draw` can show a row."""
    is_opaque: ClassVar[bool] = False
    """Whether a row's values mean nothing to the eye, not even as a chart. A model then keeps its `vectors`."""
    is_cube: bool = False
    """Whether a row is one pixel's spectrum."""
    is_slow: ClassVar[bool] = False
    """Whether a row takes far longer than decoding its image, and does so without the GIL."""

    def __init__(self, layout: "Layout") -> None:
        self.layout = layout

    @abstractmethod
    def describe(self) -> str:
        """What a model of this layout takes, to finish the sentence "It takes ..."."""

    def prepare(self, report: Report) -> None:  # noqa: B027
        """Fetch what the rows need, or say what is missing."""

    @property
    def cost(self) -> Cost:
        """Of the rows, with the decoding. It says how many shards a dataset's rows are cut into."""
        return Cost()

    @property
    def base(self) -> "Layout | None":
        """Another layout, whose rows are prepared and kept in place of these, and turned into them by `from_base`."""
        return None

    def from_base(self, samples: Samples) -> Samples:
        return samples

    @property
    def vector_width(self) -> int:
        return self.layout.width

    def vectors(self, rows: Floats) -> Floats:
        """The rows as points, whose distances say how alike their items are."""
        return rows

    def draw(self, row: Floats) -> Floats:
        """A row as an image (height, width, channels): in the rows' units if it `keeps_values`, else from 0 to 1."""
        return row.reshape(self.layout.shape)

    def gives_shape(self) -> bool:
        """Whether the layout's shape is one that this extractor gives for its features."""
        return len(self.layout.shape) == len(self.axes)

    def passes_on(self, flaw: Flaw) -> bool:
        """Whether a file with this flaw is sure to give a row with it."""
        return self.keeps_values

    @property
    def is_grid(self) -> bool:
        return len(self.axes) == 3

    @property
    def gives_maps(self) -> bool:
        """Whether an image gives a grid of rows, and not one."""
        return self.unit != "images"

    @property
    def keeps_pixels(self) -> bool:
        """Whether a row is the image itself."""
        return self.is_grid and self.keeps_values

    @cached_property
    def cache_key(self) -> str:
        """Of the fields that are set alone, so that a new field orphans no cached rows."""
        # Rows are kept only of whole images, and before they are aligned, masked or normalized.
        unused = {"features": {"rows", "normalize", "mask", "align"} if self.layout.form == "images" else True}
        fields = self.layout.model_dump(exclude_none=True, exclude=unused)
        return hashlib.sha256(orjson.dumps([self.version, fields], option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


class RowExtractor(Extractor):
    """Gives a row for each still, frame or row of a matrix. They are prepared once, and kept."""

    @abstractmethod
    def rows(self, name: str, content: Content) -> Iterator[Array]:
        """The rows of the file `name`, in pieces (m, width). uint8 rows stand for 0 to 1."""


@cache
def extractors(unit: RowUnit = "images") -> dict[str, type[Extractor]]:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)], f"{__package__}.")
    members = (each for module in modules for each in vars(importlib.import_module(module.name)).values())
    classes = (each for each in members if isinstance(each, type) and issubclass(each, Extractor))
    return {each.name: each for each in classes if "name" in vars(each) and each.unit == unit}


def image_feature_names() -> list[str]:
    """The values of `features.kind`."""
    return [name for name, extractor in extractors().items() if name != extractor.source]


def pieces(values: Array) -> Iterator[Array]:
    return (values[rows] for rows in slices(len(values), max(1, PIECE_VALUES // max(1, values[0].size))))
