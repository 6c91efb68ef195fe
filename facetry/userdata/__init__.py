"""What a caller passes as data (paths, bytes, arrays, Pillow images) as a list of named inputs, read on demand.

The library reads these inputs and the client sends them, so both see the same items under the same names.
"""

from facetry.userdata.conversion import Data, as_inputs, is_image_array
from facetry.userdata.inputs import (
    MAPPED_BYTES,
    ArrayInput,
    BytesInput,
    Input,
    PathInput,
    PillowInput,
    in_pieces,
    is_sparse,
)
from facetry.userdata.paths import StrPath, find_files, is_export_path

__all__ = [
    "MAPPED_BYTES",
    "ArrayInput",
    "BytesInput",
    "Data",
    "Input",
    "PathInput",
    "PillowInput",
    "StrPath",
    "as_inputs",
    "find_files",
    "in_pieces",
    "is_export_path",
    "is_image_array",
    "is_sparse",
]
