"""From any value of `data`, with its `labels`, to inputs."""

import csv
import io
import os
from collections.abc import Iterable
from itertools import groupby
from numbers import Number
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from PIL import Image

from facetry.errors import InputError
from facetry.userdata.inputs import ArrayInput, BytesInput, Input, PillowInput, is_sparse
from facetry.userdata.paths import StrPath, find_files

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Data: TypeAlias = "StrPath | bytes | Image.Image | ArrayLike | Iterable[StrPath | bytes | Image.Image | ArrayLike]"


def as_inputs(data: Data, labels: Iterable[Any] | None = None) -> list[Input]:
    """`labels` has one value for each item of an array, or for each entry of a list."""
    texts = None if labels is None else list(map(_label_text, labels))
    if is_sparse(data):
        return [_sparse_input(data, texts)]
    if _is_array(data):
        return [_array_input("array", data, texts)]
    entries: list[Any] = (
        list(data) if isinstance(data, Iterable) and not (_is_file(data) or isinstance(data, dict)) else [data]
    )
    if not entries:
        raise InputError("data: is empty. Give a path, an array or a list of images.")
    if all(isinstance(each, Input) for each in entries):
        return entries
    if isinstance(first := entries[0], Number | list | tuple) or getattr(first, "ndim", 2) < 2:
        return [_array_input("array", entries, texts)]
    if texts is not None and (len(texts) != len(entries) or any(map(_is_folder, entries))):
        raise InputError(f"labels: has {len(texts):,} values. Give one for each file or image, and no folder.")
    inputs: list[Input] = []
    for are_paths, run in groupby(enumerate(entries), lambda entry: isinstance(entry[1], str | os.PathLike)):
        if are_paths:
            inputs += find_files([path for _, path in run])
        else:
            inputs += [_image_input(number, each, texts) for number, each in run]
    return inputs if texts is None else _with_label_table(inputs, texts)


def is_image_array(shape: tuple[int, ...]) -> bool:
    """Whether an array of this shape can be one grey or colour image."""
    return len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))


def _is_file(data: object) -> bool:
    return isinstance(data, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(data, "read")


def _is_folder(data: object) -> bool:
    return isinstance(data, str | os.PathLike) and Path(data).is_dir()


def _is_array(data: object) -> bool:
    """A NumPy array or anything that becomes one, unless it is a column of paths."""
    if not hasattr(data, "__array__"):
        return False
    return getattr(data, "ndim", 0) != 1 or getattr(getattr(data, "dtype", None), "kind", "f") not in "OUT"


def _label_text(label: Any) -> str:
    """None and NaN mean no label, and 1.0 is the same label as 1."""
    label = label.item() if hasattr(label, "item") else label
    if label is None or label != label:
        return ""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _array_input(name: str, values: Any, labels: list[str] | None) -> ArrayInput:
    import numpy as np

    try:
        array = np.asarray(values)
        if np.ma.is_masked(values):
            array = np.where(values.mask, np.nan, array)
    except ValueError as error:
        raise InputError(f"{name}: its rows differ in length. Give rows of one length.") from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{name}: it holds {array.dtype.name}, not real numbers. Give integers or floats.")
    if not array.size:
        raise InputError(f"{name}: its shape {array.shape} is empty. Give an array with data.")
    array = array.view()
    array.flags.writeable = False
    return ArrayInput(name, array.nbytes, array, labels)


def _sparse_input(matrix: Any, labels: list[str] | None) -> ArrayInput:
    rows = (matrix if matrix.ndim > 1 else matrix.reshape(1, -1)).tocsr()
    return ArrayInput("array", rows.data.nbytes + rows.indices.nbytes, rows, labels)


def _image_input(number: int, entry: Any, labels: list[str] | None) -> Input:
    name = f"image-{number}"
    if isinstance(entry, Image.Image):
        return PillowInput(name, entry.width * entry.height * len(entry.getbands()), entry)
    if _is_file(entry):
        content = bytes(entry.read() if hasattr(entry, "read") else entry)
        return BytesInput(name, len(content), content)
    if not _is_array(entry):
        raise InputError(f"data: a {type(entry).__name__} is not a path, bytes, an array or a Pillow image.")
    array = _array_input(name, entry, None).array
    if is_image_array(array.shape):
        array = array.reshape(1, *array.shape[:2], -1)
    return ArrayInput(name, array.nbytes, array, labels and [labels[number]])


def _with_label_table(inputs: list[Input], labels: list[str]) -> list[Input]:
    """An array carries its own label. The others' go in a table, as a user would send them."""
    if len(inputs) != len(labels):
        raise InputError("labels: a path is given twice. Give each file once.")
    rows = [(each.name, label) for each, label in zip(inputs, labels, strict=True) if not isinstance(each, ArrayInput)]
    csv.writer(text := io.StringIO()).writerows([("filename", "label"), *rows])
    table = text.getvalue().encode()
    return [*inputs, BytesInput("labels.csv", len(table), table)] if rows else inputs
