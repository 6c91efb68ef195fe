"""The body of a sheet as numbers, and the texts beside them."""

import re
from array import array
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from string import digits
from typing import Any

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from facetry.inputs.sheet import MISSING, Sheet, count_lines, fitted, plain_floats

# In blocks this long, threads seldom wait for the interpreter. A shorter text is not worth loading a kernel.
BLOCK_CHARACTERS = 2**19

Body = tuple[NDArray[np.float64], dict[int, list[str]]]
"""The numeric columns as a matrix, and the cells of each textual column."""

_WHOLE_CELL = re.compile(r'"[^"]*"|[^"]*')


@dataclass
class CellReader:
    """Reads a sheet from its sample's row `start` on. A column may be both `numeric` and `textual`."""

    sheet: Sheet
    start: int
    titles: list[str]
    numeric: list[int]
    textual: list[int]

    def read(self) -> Body:
        self.sheet.learn_decimal_mark(self.start, self.numeric)
        if len(self.sheet.text) > BLOCK_CHARACTERS:
            with suppress(ValueError):
                return self._by_blocks()
        return self._by_rows()

    def _by_rows(self) -> Body:
        """Reads any sheet, and names the line of a fault."""
        sheet = self.sheet
        values = array("d")
        texts: dict[int, list[str]] = {index: [] for index in self.textual}
        for row in sheet.rows(self.start):
            cells = fitted(row, len(self.titles))
            for index, column in texts.items():
                column.append(cells[index].strip())
            values.fromlist(
                (sheet.decimal_mark == "." and plain_floats([cells[index] for index in self.numeric]))
                or [sheet.number(cells[index], row.line, self.titles[index]) for index in self.numeric]
            )
        return np.frombuffer(values).reshape(-1, len(self.numeric)), texts

    def _by_blocks(self) -> Body:
        """Reads full rows of plain cells on every core, and raises ValueError for anything else."""
        sheet = self.sheet
        if sheet.separator in f"{digits}eE+-{sheet.decimal_mark}" or not sheet.separator.isascii():
            raise ValueError("the separator may be part of a number")
        spans = list(sheet.blocks(self.start, BLOCK_CHARACTERS))
        ends = np.cumsum([count_lines(sheet.text[span]) for span in spans])
        values = np.empty((ends[-1], len(self.numeric)))
        with ThreadPoolExecutor(cpu_count()) as pool:
            blocks = list(pool.map(self._block, spans, np.split(values, ends[:-1])))
        return values, {index: [cell for columns in blocks for cell in columns[index]] for index in self.textual}

    def _block(self, span: slice, values: NDArray[np.float64]) -> dict[int, list[str]]:
        """Fills in the numbers, and gives the texts."""
        from facetry.inputs.scanner import scan_cells  # numba is slow to import.

        sheet = self.sheet
        codes = np.frombuffer(f"{sheet.text[span]}\n".encode(), np.uint8)
        shape = len(values), len(self.titles)
        numbers = values if values.shape == shape else np.empty(shape)
        bounds = np.empty((*shape, 2), np.int32)
        if not scan_cells(codes, ord(sheet.separator), ord(sheet.decimal_mark), numbers, bounds):
            raise ValueError("rows differ in length")
        if numbers is not values:
            values[:] = numbers.take(self.numeric, axis=1)
        if len(unread := np.flatnonzero(np.isnan(values))):
            numeric = bounds if numbers is values else bounds.take(self.numeric, axis=1)
            values.ravel()[unread] = self._cast(_cells(codes, numeric.reshape(-1, 2).take(unread, axis=0)))[::2]
            if np.isinf(values).any() or np.isnan(values).all(axis=1).any():
                raise ValueError("a value is infinite, or a row may be empty")
        return {index: _unquoted(_cells(codes, bounds[:, index]).drop_null().to_pylist()) for index in self.textual}

    def _cast(self, cells: Any) -> NDArray[np.float64]:
        """Numbers of any length, and NaN for a missing value. What stands in the place of a null is not defined."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if self.sheet.decimal_mark == ",":  # A point then separates thousands, and must fail the cast.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "'"), ",", ".")
        with suppress(pa.ArrowInvalid):
            return np.frombuffer(cells.cast(pa.float64()).buffers()[1], count=len(cells))
        cells = pc.ascii_trim_whitespace(cells)
        is_missing = pc.is_in(pc.ascii_lower(cells), pa.array(MISSING))
        return np.asarray(pc.if_else(is_missing, None, cells).cast(pa.float64()).to_numpy(zero_copy_only=False))


def _cells(codes: NDArray[np.uint8], bounds: NDArray[np.int32]) -> Any:
    """The cells within `bounds` (n, 2) as Arrow's strings, with a null for each gap between them: none is copied."""
    import pyarrow as pa

    every_other = bytes([0b01010101]) * (len(bounds) // 4 + 1)
    return pa.StringArray.from_buffers(2 * len(bounds) - 1, *map(pa.py_buffer, (bounds.ravel(), codes, every_other)))


def _unquoted(cells: list[str]) -> list[str]:
    if '"' in "".join(cells) and not all(map(_WHOLE_CELL.fullmatch, cells)):
        raise ValueError("quotes hold a separator or a quote")
    return [cell.strip('"').strip() for cell in cells]
