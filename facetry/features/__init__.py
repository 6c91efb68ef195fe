"""From a file's content to the rows that a model sees. Training and queries both come through here."""

from facetry.features.bands import require_bands
from facetry.features.defaults import image_layout, with_conditions
from facetry.features.extractor import NO_NEEDS, Extractor, Flaw, Form, Needs, extractors, pieces
from facetry.features.grids import GridExtractor
from facetry.features.images import ImageExtractor
from facetry.features.layout import DatasetId, Features, Layout
from facetry.features.tables import as_matrix, column_order

__all__ = [
    "NO_NEEDS",
    "DatasetId",
    "Extractor",
    "Features",
    "Flaw",
    "Form",
    "GridExtractor",
    "ImageExtractor",
    "Layout",
    "Needs",
    "as_matrix",
    "column_order",
    "extractors",
    "image_layout",
    "pieces",
    "require_bands",
    "with_conditions",
]
