"""What a user asks of a model's rows, and what they then are."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from facetry.core.network import BLOCKS
from facetry.errors import explained
from facetry.features.extractor import Extractor, Form, RowExtractor, RowUnit, extractors, image_feature_names
from facetry.inputs import Bands

Side = Annotated[int, Field(ge=1, le=100_000)]
Block = Annotated[int, Field(ge=1, le=BLOCKS)]
ImageSize = Annotated[
    tuple[Side, Side] | Literal["native"],
    explained('should be a width and a height from 1 to 100,000, such as [32, 32], or "native"'),
]
DatasetId = Annotated[str, Field(max_length=64, json_schema_extra={"format": "dataset"})]
"""The type of a spec's field that names a dataset. The worker hands the kind that dataset's items."""

# Attention takes time by the square of the patches: this many take seconds.
MOST_PATCHES = 64 * 64


def _known(name: str) -> str:
    if name not in (names := image_feature_names()):
        raise ValueError(f"must be one of {', '.join(names)}")
    return name


ExtractorName = Annotated[
    str,
    AfterValidator(_known),
    Field(json_schema_extra=lambda schema: schema.update(enum=[*image_feature_names()])),
]


class Features(BaseModel):
    """How an image becomes a row. Whatever is left out is chosen from the dataset."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: ExtractorName | None = Field(
        None,
        description="Default: embeddings where the dataset has them, neural for `archetypes`, `pca` and `vq` of photos "
        "that are not aligned, and else pixels.",
    )
    crop: tuple[NonNegativeInt, NonNegativeInt, Side, Side] | None = Field(
        None, description="[x, y, width, height], cut from every image before it is scaled."
    )
    size: ImageSize | None = Field(
        None,
        description="[width, height]. Default: a small shared size is kept; others go to about 4,096 pixels. "
        "Neural features take the central square.",
    )
    color: Literal["gray", "rgb"] | None = Field(None, description="Default: rgb if any image has colour.")
    channel: NonNegativeInt | None = Field(None, description="Use this channel alone, counted from 0.")
    rows: RowUnit | None = Field(
        None,
        description="What a row is. Pixels and patches give a map of each component. "
        "Default: pixels for one image of more than four channels, and else images.",
    )
    patches: Annotated[int, Field(ge=1, le=MOST_PATCHES)] | None = Field(
        None, description="With rows of patches: scale each image, in its own shape, to about this many."
    )
    blocks: Annotated[tuple[Block, ...], Field(min_length=1, max_length=BLOCKS)] | None = Field(
        None, description="With neural patches: the network's blocks whose outputs make a row. Default: the last, 12."
    )
    normalize: bool | None = Field(
        None,
        description="With pixels, patches or a matrix: compare the rows' directions, and ignore their brightness. "
        "It is the default for `archetypes` of pixels.",
    )
    mask: DatasetId | None = Field(
        None, description="A dataset of one image. Only the pixels where it is not zero are used."
    )
    align: bool | None = Field(
        None,
        description="Register frames that drift, by a shift of each: whole images as pixels, or a cube's channels.",
    )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.color and self.channel is not None:
            raise ValueError("give `color` or `channel`, not both")
        if self.kind and self.shapes_images and extractors()[self.kind].source != "images":
            raise ValueError(f"{self.kind} take no crop, size, color or channel")
        if self.kind and self.rows and self.kind not in extractors(self.rows):
            raise ValueError(f"rows of {self.rows} take the `kind` {' or '.join(extractors(self.rows))}")
        if self.patches and (self.rows != "patches" or self.size):
            raise ValueError('`patches` needs `rows` "patches", and no `size`')
        if self.blocks and (self.rows != "patches" or self.kind not in (None, "neural")):
            raise ValueError('`blocks` needs `rows` "patches" of the `kind` "neural"')
        return self

    @property
    def has_conditions(self) -> bool:
        """Whether a factorization changes the rows before it fits them."""
        return bool(self.normalize or self.align or self.mask is not None)

    @property
    def shapes_images(self) -> bool:
        return any(choice is not None for choice in (self.crop, self.size, self.color, self.channel))


class Layout(BaseModel):
    """What the columns of a model's rows are. A model keeps its layout, and prepares every query by it.

    `shape` unflattens a row, along the extractor's `axes`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    form: Form
    shape: tuple[Annotated[int, Field(ge=1)], ...]
    features: Features | None = None
    columns: tuple[str, ...] | None = None
    weights: str | None = None
    """The network that the rows come from."""
    bands: Bands | None = None
    """Where the last axis was measured: a cube's channels, or a matrix's columns."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.form == "images") != bool(self.features and self.features.kind):
            raise ValueError("images have features, and nothing else does")
        if self.form != "images" and self.features and self.features.rows:
            raise ValueError("only images have a choice of rows")
        if self.columns is not None and len(self.columns) != self.width:
            raise ValueError("the columns do not match the shape")
        if self.bands and (len(self.bands.values),) != self.shape[-1:]:
            raise ValueError("the bands do not match the shape")
        if not self.extractor.gives_shape():
            raise ValueError("the features do not match the shape")
        return self

    @cached_property
    def extractor(self) -> Extractor:
        features = self.features or Features()
        return extractors(features.rows or "images")[features.kind or self.form](self)

    @property
    def row_extractor(self) -> RowExtractor:
        """The same, where the rows are known not to be pixels or patches."""
        assert isinstance(self.extractor, RowExtractor)
        return self.extractor

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        vars(copy).pop("extractor", None)  # Pydantic copies cached properties too.
        return copy

    def as_table(self) -> "Layout":
        """Of a table that holds such rows, flattened."""
        return Layout(form="matrix", shape=(self.width,), bands=self.bands if len(self.shape) == 1 else None)

    @property
    def normalize(self) -> bool:
        return bool(self.features and self.features.normalize)

    @property
    def width(self) -> int:
        return math.prod(self.shape)
