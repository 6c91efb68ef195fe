"""Bytes to samples and labels: images, video, arrays, tables, motion and boxes."""

from app.inputs.archives import is_archive, unpack
from app.inputs.arrays import deflated_bytes, inflate
from app.inputs.content import Box, Embeddings, File, Marks, Motion, Picture, Pixels, Size, Skipped, Split, Stack, Table
from app.inputs.entries import Annotations
from app.inputs.matching import Annotated, Described, annotate
from app.inputs.paths import NameIndex, clean_path, common_folder, folder_marks
from app.inputs.pixels import as_pixels
from app.inputs.reader import Content, read, small_photo_form

__all__ = [
    "Annotated",
    "Annotations",
    "Box",
    "Content",
    "Described",
    "Embeddings",
    "File",
    "Marks",
    "Motion",
    "NameIndex",
    "Picture",
    "Pixels",
    "Size",
    "Skipped",
    "Split",
    "Stack",
    "Table",
    "annotate",
    "as_pixels",
    "clean_path",
    "common_folder",
    "deflated_bytes",
    "folder_marks",
    "inflate",
    "is_archive",
    "read",
    "small_photo_form",
    "unpack",
]
