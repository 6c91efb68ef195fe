"""What the extractors of images share: the crop, the size and the channels that an image is brought to."""

import math
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
from PIL import Image

from facetry.core.cost import Cost
from facetry.core.curation.registration import LUMA
from facetry.core.types import Array
from facetry.errors import InputError
from facetry.features.bands import require_bands
from facetry.features.extractor import Extractor, Flaw, Needs, RowExtractor, pieces
from facetry.features.layout import Features, Layout
from facetry.inputs import Content, Picture, Pixels, Size, Stack, as_pixels

# Images that share a size keep it up to here: a row of 128×128 still fits in a fraction of a second.
KEPT_PHOTO_PIXELS = 128 * 128
# Measurements keep their size for longer, as their fine detail is what they were taken for.
KEPT_STACK_PIXELS = 512 * 512
# Enough to recognise a scene, and small enough for a million of them.
SCALED_PIXELS = 64 * 64


class BaseImageExtractor(Extractor):
    """The crop and the channels of an image, whether it gives one row or a grid of them."""

    source = "images"

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        assert layout.features is not None
        self.features = layout.features

    @classmethod
    @abstractmethod
    def resolve(cls, asked: Features, images: Array, needs: Needs) -> Layout:
        """Fill in what `asked` leaves open from `images`: records of width, height, channels, color and stack."""

    @classmethod
    def resolve_channels(cls, asked: Features, images: Array) -> tuple[str | None, int]:
        """The colour, and the number of channels."""
        most = int(images["channels"].max())
        if asked.channel is not None:
            if asked.channel >= most:
                raise InputError(f"features.channel: the images have {most} channel(s), counted from 0.")
            return None, 1
        if np.isin(images["channels"], (1, 3)).all():
            color = asked.color or ("rgb" if images["color"].any() else "gray")
            return color, 3 if color == "rgb" else 1
        if asked.color or images["channels"].min() != most:
            raise InputError("features: some images are neither grey nor RGB. Choose one with `features.channel`.")
        return None, most

    @property
    def cost(self) -> Cost:
        return Cost(per_row=2e-5, per_pixel=1e-8)

    def describe(self) -> str:
        return "images"

    def decoded_region(self, name: str, images: Array, size: Size) -> tuple[float, float, float, float]:
        """The crop's left, top, right and bottom in `images`, which were `size` before the decoder shrank them."""
        x, y, width, height = self._region(name, size)
        across, down = images.shape[2] / size[0], images.shape[1] / size[1]
        return x * across, y * down, (x + width) * across, (y + height) * down

    def _region(self, name: str, size: Size) -> tuple[int, int, int, int]:
        x, y, width, height = self.features.crop or (0, 0, *size)
        if x + width > size[0] or y + height > size[1]:
            raise InputError(
                f"{name}: the crop {[x, y, width, height]} reaches outside its {size[0]}×{size[1]} pixels."
            )
        return x, y, width, height

    def select_channels(self, name: str, images: Array) -> Array:
        features = self.features
        present = images.shape[3]
        if features.channel is not None:
            # Grey is RGB whose channels agree.
            if features.channel >= (3 if present == 1 else present):
                raise InputError(f"{name}: has {present} channel(s), and so no channel {features.channel}.")
            return images if present == 1 else images[..., features.channel, None]
        if features.color is None:
            return images
        if present not in (1, 3):
            raise InputError(f"{name}: has {present} channels. The model takes grey or RGB images.")
        if present == 1 or features.color == "rgb":
            return images
        if images.dtype == np.uint8:
            strip = Image.fromarray(images.reshape(-1, images.shape[2], 3)).convert("L")
            return np.asarray(strip).reshape(*images.shape[:3], 1)
        return np.asarray(images @ LUMA)[..., None]


class ImageExtractor(BaseImageExtractor, RowExtractor):
    """A row is a whole image."""

    @classmethod
    def default_size(cls, asked: Features, images: Array) -> Size:
        widths, heights = np.array([asked.crop[2:]]).T if asked.crop else (images["width"], images["height"])
        width, height = int(widths[0]), int(heights[0])
        shared = bool((widths == width).all() and (heights == height).all())
        if asked.size == "native":
            if not shared:
                raise InputError('features.size: "native" needs images of one size. Give [width, height] instead.')
            return width, height
        if shared and width * height <= (KEPT_STACK_PIXELS if images["stack"].all() else KEPT_PHOTO_PIXELS):
            return width, height
        aspect = float(np.quantile(widths / heights, 0.5, method="lower"))
        return max(1, round(math.sqrt(SCALED_PIXELS * aspect))), max(1, round(math.sqrt(SCALED_PIXELS / aspect)))

    @property
    def size(self) -> Size:
        assert isinstance(self.features.size, tuple)
        return self.features.size

    def rows(self, name: str, content: Content) -> Iterator[Array]:
        if isinstance(content, Picture):
            return (self.image_rows(name, frame[None], content.size) for frame in self.decode(name, content))
        assert isinstance(content, Stack)
        require_bands(name, content.bands, self.layout.bands)
        size = content.images.shape[2], content.images.shape[1]
        return (self.image_rows(name, as_pixels(piece), size) for piece in pieces(content.images))

    def decode(self, name: str, picture: Picture) -> Iterator[Pixels]:
        """The picture's frames, no larger than the rows need them."""
        _, _, *region = self._region(name, picture.size)
        # At twice the final size, the decoder's own coarse scaling leaves no trace.
        width, height = (math.ceil(2 * self.size[axis] * picture.size[axis] / region[axis]) for axis in (0, 1))
        return picture.frames((width, height))

    @abstractmethod
    def image_rows(self, name: str, images: Array, size: Size) -> Array:
        """Rows for `images` (n, height, width, channels), which were `size` before the decoder shrank them."""

    def passes_on(self, flaw: Flaw) -> bool:
        return self.keeps_values and not self.features.crop and self.features.channel is None


def resized(image: Pixels, region: tuple[float, float, float, float], size: Size) -> Pixels:
    # Cut first, or the filter would reach past the region.
    left, top, right, bottom = region
    image = image[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
    box = left % 1, top % 1, min(right - int(left), image.shape[1]), min(bottom - int(top), image.shape[0])

    def resize(plane: Array) -> Array:
        return np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR, box, reducing_gap=3))

    if image.dtype == np.uint8 and image.shape[2] == 3:
        return resize(image)
    return np.stack([resize(image[..., channel]) for channel in range(image.shape[2])], axis=2)
