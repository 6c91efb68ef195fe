"""The rows of images whose embeddings were uploaded beside them."""

from facetry.core.samples import Part, Samples
from facetry.core.types import Indices
from facetry.datasets.joined import Joined, listing
from facetry.errors import InputError
from facetry.features import Layout
from facetry.inputs import Embeddings


def embedded_samples(joined: Joined, items: Indices, layout: Layout) -> Samples:
    rows = vector_rows(joined, items, layout)
    parts: list[Part] = []
    for segment, file in joined.vector_files:
        content = segment.content(file.source)
        assert isinstance(content, Embeddings)
        parts += map(Part, layout.row_extractor.rows(segment.catalog.sources[file.source], content))
    return Samples(parts, rows)


def vector_rows(joined: Joined, items: Indices, layout: Layout) -> Indices:
    """Each item's row among the stacked files. Refuses items without one, and files of another width."""
    if not joined.vector_files:
        wanted = layout.extractor.describe()
        raise InputError(f"{joined.names[int(items[0])]}: came without its embedding. The model takes {wanted}.")
    for segment, file in joined.vector_files:
        if file.width != layout.width:
            name = segment.catalog.sources[file.source]
            raise InputError(f"{name}: its embeddings have {file.width} values where {layout.width} are expected.")
    rows = joined.vector_rows[items]
    if len(lacking := items[rows < 0]):
        names = listing(list(joined.names.take(lacking)))
        raise InputError(f'No embedding names {names}. Add theirs, or fit with `features.kind` "pixels".')
    return rows
