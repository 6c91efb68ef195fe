"""Arrays and tables as CSV, in pieces of text."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from facetry.core.parallel import slices
from facetry.core.types import Array
from facetry.export import to_json

PIECE_CELLS = 2**17
# A spreadsheet would run such a cell as a formula, unless it is a plain number.
_FORMULA = re.compile(r"(?![+-]?[0-9]+(\.[0-9]+)?\Z)\s*[=+\-@]|[\t\r]")
_QUOTED_CHARACTERS = ',"\r\n'
_QUOTED = re.compile(f"[{_QUOTED_CHARACTERS}]")
# Of cells that each follow a zero, as one text: a start that may be a formula's.
_SUSPECT_START = re.compile(r"\0[\s=+\-@]")


def array_csv(array: Array, columns: Sequence[str] | None) -> Iterator[str]:
    """A row for each index of the first axis, or one row for a vector with column names."""
    matrix = array.reshape(len(array) if array.ndim > bool(columns) else 1, -1) if array.size else array.reshape(0, 0)
    if columns:
        yield from table_csv([columns])
    for rows in slices(len(matrix), 1 + PIECE_CELLS // (matrix.shape[1] or 1)):
        yield _joined_lines(
            number_rows(matrix[rows].astype(int) if matrix.dtype == bool else matrix[rows], missing="nan")
        )


def table_csv(rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    lines = (",".join(cell_texts(list(row))) for row in rows)
    for _, piece in groupby(enumerate(lines), lambda numbered: numbered[0] // 1000):
        yield _joined_lines(line for _, line in piece)


def number_rows(matrix: Array, missing: str = "") -> list[str]:
    """Each row's numbers with commas between them, in the fewest digits that keep their values."""
    if not len(matrix):
        return []
    is_column = matrix.shape[1] == 1
    text = to_json(np.ascontiguousarray(matrix[:, 0] if is_column else matrix)).decode()
    if "n" in text:  # JSON has null for NaN and for both infinities.
        words = (missing if math.isnan(value) else str(value) for value in matrix[~np.isfinite(matrix)].tolist())
        text = text.replace("null", "%s") % tuple(words)
    return text[1:-1].split(",") if is_column else text[2:-2].split("],[")


def cell_texts(values: Sequence[Any]) -> list[str]:
    """As the csv module writes them, and with no text that a spreadsheet would run."""
    texts = [value if type(value) is str else "" if value is None else str(value) for value in values]
    joined = "\0".join(["", *texts])
    if _SUSPECT_START.search(joined):
        pairs = zip(values, texts, strict=True)
        texts = [f"'{text}" if isinstance(value, str) and _FORMULA.match(value) else text for value, text in pairs]
    if any(character in joined for character in _QUOTED_CHARACTERS):
        texts = ['"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text for text in texts]
    return texts


def joined_columns(columns: Sequence[Sequence[str]]) -> str:
    """The lines of a table. One join of all its cells is twice as fast as one for each row."""
    step = 2 * len(columns)
    pieces = [*[","] * (step - 1), "\r\n"] * len(columns[0])
    for place, texts in enumerate(columns):
        pieces[2 * place :: step] = texts
    return "".join(pieces)


def _joined_lines(rows: Iterable[str]) -> str:
    return "\r\n".join(rows) + "\r\n"
