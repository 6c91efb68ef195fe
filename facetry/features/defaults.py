"""Which features a dataset of images gets."""

from collections.abc import Callable

import numpy as np

from facetry.core.curation.alignment import are_aligned, share_a_shape
from facetry.core.curation.registration import SIDE, cell_means
from facetry.core.parallel import parallel_map
from facetry.core.types import Array, Floats
from facetry.errors import InputError
from facetry.features.embeddings import EmbeddingExtractor
from facetry.features.extractor import NO_NEEDS, Needs, extractors
from facetry.features.images import KEPT_PHOTO_PIXELS, BaseImageExtractor
from facetry.features.layout import Features, Layout
from facetry.inputs import Pixels, Size
from facetry.inputs.content import MOST_COLORS

# Their 120 pairs tell whether photos are aligned, and decoding them does not hold up a submission.
_COMPARED_PHOTOS = 16

Preview = Callable[[int, Size], Pixels]
"""The image at a position among the records, which may have been shrunk down to a size."""


def image_layout(
    asked: Features,
    images: Array,
    embedding_width: int | None = None,
    needs: Needs = NO_NEEDS,
    preview: Preview | None = None,
) -> Layout:
    """The layout that gives what was asked. `images` are the catalogue's records, which may have embeddings."""
    is_cube = len(images) == 1 and images["channels"][0] > MOST_COLORS and not images["clip"][0]
    unmixes = is_cube and needs.grids and not needs.tensor and asked.kind in (None, "pixels") and asked.channel is None
    rows = asked.rows or ("pixels" if unmixes else "images")
    asked = asked.model_copy(update={"rows": rows})
    name = asked.kind or ("neural" if rows == "patches" else "pixels")
    if rows == "images" and not (asked.kind or asked.shapes_images or asked.align or asked.mask is not None):
        if embedding_width:
            name = "embeddings"
        elif needs.content and preview and are_unaligned_photos(images, preview):
            name = "neural"
    if issubclass(extractor := extractors(rows)[name], BaseImageExtractor):
        return extractor.resolve(asked.model_copy(update={"kind": name}), images, needs)
    if not embedding_width:
        raise InputError("features.kind: there are no embeddings. Add an .npz of `embeddings` and `names`.")
    return EmbeddingExtractor.layout_of(embedding_width)


def with_conditions(layout: Layout, asked: Features, needs: Needs) -> Layout:
    """The layout with `normalize` and `mask` as asked or by default. Refuses what the kind or the rows cannot take."""
    extractor = layout.extractor
    if extractor.gives_maps and not needs.grids:
        raise InputError("features.rows: this kind takes whole images. Leave it out, or fit `archetypes` or `nmf`.")
    if asked.has_conditions and not needs.conditions:
        raise InputError("features: only a factorization takes `align`, `mask` or `normalize`. Leave them out.")
    if asked.align and not (extractor.keeps_pixels or extractor.is_cube):
        raise InputError(
            'features.align: applies to whole images of the `kind` "pixels", or to a cube\'s channels. Leave it out.'
        )
    if asked.mask is not None and not (extractor.gives_maps or extractor.is_grid):
        raise InputError(
            "features.mask: these rows do not keep the pixels apart. Send images, and give `features.kind` "
            '"pixels" or `features.rows` "patches".'
        )
    if asked.normalize and extractor.source == "images" and not extractor.gives_maps:
        raise InputError('features.normalize: applies to pixels, patches or a matrix. Give `features.rows` "pixels".')
    if asked.normalize and layout.width == 1:
        raise InputError("features.normalize: a row of one value has no direction. Leave it out.")
    normalize = asked.normalize
    if normalize is None and extractor.unit == "pixels":
        normalize = needs.directions and layout.width > 1
    if normalize is None and asked.mask is None:
        return layout
    features = (layout.features or Features()).model_copy(update={"normalize": normalize, "mask": asked.mask})
    return layout.model_copy(update={"features": features})


def are_unaligned_photos(images: Array, preview: Preview) -> bool:
    """Whether most are stills, larger than thumbnails, that do not show the same thing in the same place."""
    is_large = images["width"].astype(np.int64) * images["height"] > KEPT_PHOTO_PIXELS
    photos = np.flatnonzero(is_large & ~images["clip"] & ~images["stack"] & np.isin(images["channels"], (1, 3)))
    if 2 * len(photos) <= len(images):
        return False
    if not share_a_shape(images["width"][photos] / images["height"][photos]):
        return True

    def thumbnail(position: int) -> Floats:
        return np.asarray(cell_means(preview(position, (2 * SIDE, 2 * SIDE))[None], 1, SIDE)[0])

    some = np.unique(photos[np.linspace(0, len(photos) - 1, _COMPARED_PHOTOS).astype(int)])
    return not are_aligned(np.stack(parallel_map(thumbnail, some.tolist())))
