"""Answers as one CSV table. It is written by columns, so that no number becomes a Python object."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from facetry.core.parallel import slices
from facetry.core.types import Array, Indices
from facetry.csv_text import PIECE_CELLS, cell_texts, joined_columns, number_rows, table_csv
from facetry.export import to_json
from facetry.kinds.answers import Answers, Column, LabelScores, Nested, count_of, part_of

_BOX = ("x", "y", "width", "height")
# Even a table without any detection has their columns, and so says that its images are empty.
_NO_DETECTIONS = {"box": np.empty((0, 4)), "score": np.empty(0), "label": np.empty(0)}


@dataclass(frozen=True)
class _Cells:
    """Some columns: a matrix of numbers, or the `values` of one. Row i of the table has those of `rows[i]`, or none."""

    names: list[str]
    values: Array | Sequence[Any]
    rows: Indices | None = None

    def texts(self) -> list[str]:
        values = self.values
        texts = number_rows(values) if isinstance(values, np.ndarray) else cell_texts(values)
        if self.rows is None:
            return texts
        texts.append("," * (len(self.names) - 1))
        return [texts[row] for row in self.rows.tolist()]

    def moved(self, rows: Indices) -> "_Cells":
        """Row i then has what row `rows[i]` had, and nothing if that is -1."""
        return _Cells(self.names, self.values, rows if self.rows is None else np.append(self.rows, -1)[rows])

    def apart(self) -> list["_Cells"]:
        if not isinstance(self.values, np.ndarray):
            return [self]
        return [_Cells([name], self.values[:, [place]], self.rows) for place, name in enumerate(self.names)]


def results_csv(batches: Callable[[], Iterable[Answers]]) -> Iterator[str]:
    """A row for each answer or, where it holds a list of records, for each of those. `batches` is read twice."""
    header = list(dict.fromkeys(name for answers in batches() for cells in _table(answers) for name in cells.names))
    yield from table_csv([header])
    for answers in batches():
        for rows in slices(count_of(answers), 1 + PIECE_CELLS // len(header)):
            table = _table(part_of(answers, rows.start, rows.stop))
            if [name for cells in table for name in cells.names] == header:
                columns = [cells.texts() for cells in table]
            else:
                named = {each.names[0]: each.texts() for cells in table for each in cells.apart()}
                columns = [named.get(name) or [""] * len(named["index"]) for name in header]
            yield joined_columns(columns)


def _table(answers: Answers, prefix: str = "") -> list[_Cells]:
    """The first field that holds lists of records gives the rows, and the other fields are repeated."""
    shown = {name: _nested(name, column) for name, column in answers.items() if name[0] != "_"}
    lists = next((column for column in shown.values() if isinstance(column, Nested) and not prefix), None)
    if lists is None:
        return [cells for name, column in shown.items() for cells in _flattened(prefix + name, column)]
    counts = np.asarray(lists.counts, np.int64)
    owners = np.repeat(np.arange(len(counts)), np.maximum(counts, 1))
    is_filled = counts[owners] > 0
    table: list[_Cells] = []
    for name, column in shown.items():
        if column is lists:
            records = np.where(is_filled, is_filled.cumsum() - 1, -1)
            table += [cells.moved(records) for cells in _table(lists.columns, f"{name}.")]
        else:
            table += [cells.moved(owners) for cells in _flattened(name, column)]
    return table


def _nested(name: str, column: Column) -> Column:
    """Lists of records as a `Nested`, however the column holds them."""
    if isinstance(column, list) and column and all(isinstance(cell, list) for cell in column):
        records = [record for cell in column for record in cell]
        if all(isinstance(record, dict) for record in records):
            column = Nested([len(cell) for cell in column], _by_key(records))
    if isinstance(column, Nested) and name == "detections" and not np.any(column.counts):
        return Nested(column.counts, _NO_DETECTIONS)
    return column


def _by_key(records: Sequence[dict[Any, Any]]) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for record in records for key in record)
    return {str(key): [record.get(key) for record in records] for key in keys}


def _flattened(name: str, column: Column) -> list[_Cells]:
    """A column for each number or text that the field's values hold, named by the way to it."""
    if isinstance(column, LabelScores):
        return [_Cells([f"{name}.{label}" for label in column.labels], column.values.astype(float))]
    if isinstance(column, Nested):
        counts = np.asarray(column.counts, np.int64)
        firsts = counts.cumsum() - counts
        return [
            cells.moved(np.where(place < counts, firsts + place, -1))
            for place in range(counts.max(initial=0))
            for cells in _table(column.columns, f"{name}.{place}.")
        ]
    is_box = name.rpartition(".")[2] == "box"
    if name.rpartition(".")[2] == "frame":  # A still has -1, which is not shown.
        frames = column if isinstance(column, np.ndarray) else np.array([-1 if at is None else at for at in column])
        rows = np.where(frames < 0, -1, np.arange(len(frames)))
        return [_Cells([name], frames[:, None], rows)] if (frames >= 0).any() else []
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiu":
        if column.ndim == 1:  # With the digits that JSON has.
            return [_Cells([name], column[:, None].astype(float if column.dtype.kind == "f" else column.dtype))]
        places = _BOX if is_box else (".".join(map(str, place)) for place in np.ndindex(column.shape[1:]))
        names = [f"{name}.{place}" for place in places]
        return [_Cells(names, column.reshape(len(column), len(names)))] if names else []
    if isinstance(column, np.ndarray) and column.dtype == bool and column.ndim == 1:
        return [_Cells([name], ["False", "True"], column.astype(np.int64))]
    values = column.tolist() if isinstance(column, np.ndarray) else column
    if not any(issubclass(each, dict | list | tuple | np.ndarray) for each in set(map(type, values))):
        return [_Cells([name], values)]
    plain = (each or {} for each in orjson.loads(to_json(values)))
    parts = _by_key([each if isinstance(each, dict) else dict(enumerate(each)) for each in plain])
    keys = _BOX if is_box else parts
    return [
        cells for key, part in zip(keys, parts.values(), strict=False) for cells in _flattened(f"{name}.{key}", part)
    ]
