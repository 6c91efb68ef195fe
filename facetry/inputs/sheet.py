"""Delimited text as spreadsheets save it: its separator, its rows and the way it writes numbers."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from facetry.inputs.source import UnreadableError

SAMPLE_ROWS = 200  # Enough to get past any title, and to see the type of each column.
SAMPLE_CELLS = 20_000  # Wide tables show their form in fewer rows.
# C prints 0/0 as -nan, and on Windows as -nan(ind).
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "+nan", "-nan", "-nan(ind)", "null", "none", "-", "?"})

_COUNTED_CHARACTERS = 2**16
_SEPARATORS = "\t;|, "  # In order of preference: a file split by semicolons may also have commas on every line.
_QUOTED_COMMA = re.compile(r'"[-+−–0-9. ]{0,30},[0-9]')
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_PUNCTUATION = re.compile(r"[\W_]+")
_GROUPING = {".": ",'’ \u00a0\u202f", ",": ".'’ \u00a0\u202f"}  # What separates thousands, by decimal mark.
_NUMBERS = {
    mark: re.compile(
        rf"[-+−–]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}][0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"(?:[eE][-+]?[0-9]+)?"
    )
    for mark, grouping in _GROUPING.items()
}
_NUMBER = re.compile("|".join(pattern.pattern for pattern in _NUMBERS.values()))
_PLAIN = {mark: str.maketrans(f"{mark}−–", ".--", grouping) for mark, grouping in _GROUPING.items()}


class Row(NamedTuple):
    line: int
    cells: list[str]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def has_number(cells: Sequence[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells))


def is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_number(cell)


def plain_floats(cells: Sequence[str]) -> list[float] | None:
    """Python's own reading, which is quick, unless it takes for a number what a sheet does not: `1_2`, `inf`."""
    with suppress(ValueError):
        values = list(map(float, cells))
        if "_" not in "".join(cells) and (math.isfinite(sum(values)) or math.inf not in map(abs, values)):
            return values
    return None


def count_lines(text: str) -> int:
    """One more than its line ends. NumPy counts several times faster than `str.count`."""
    pieces = (text[start : start + _COUNTED_CHARACTERS].encode() for start in range(0, len(text), _COUNTED_CHARACTERS))
    return 1 + sum(int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n"))) for piece in pieces)


def column_key(title: str) -> str:
    """A header without its case, spaces and punctuation: `X min` is `xmin`."""
    key = title.casefold()
    return key if key.isalnum() else _PUNCTUATION.sub("", key)


class Sheet:
    """The rows of a text that are not empty. `sample` holds the first of them, with their cells stripped."""

    def __init__(self, text: str, separator: str | None = None) -> None:
        declared = re.match(r'"?sep=(.)"?[^\n]*', text)  # Excel's hint.
        self.text = text[declared.end() :] if declared else text
        self._samples: dict[str, list[Row]] = {}
        self.separator = separator or (declared[1] if declared else max(_SEPARATORS, key=self._regularity))
        rows = self._samples.get(self.separator) or self._first(self.separator)
        self.sample = [Row(line, list(map(str.strip, cells))) for line, cells in rows]
        self.decimal_mark = "."

    def _split(self, separator: str) -> Iterator[Row]:
        lines = (line[0].strip(" \n") + "\n" if separator == " " else line[0] for line in _LINE.finditer(self.text))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error:
            raise UnreadableError(f"a cell on line {line} has no end. Close its quotes.") from None

    def _first(self, separator: str) -> list[Row]:
        rows: list[Row] = []
        cells = 0
        for row in islice(self._split(separator), SAMPLE_ROWS):
            rows.append(row)
            if (cells := cells + len(row.cells)) > SAMPLE_CELLS and len(rows) >= 10:
                break
        return rows

    def _regularity(self, separator: str) -> float:
        """The share of rows that `separator` splits into the most usual number of cells."""
        if separator not in self.text[: 2**20]:
            return 0.1 if separator == "," else 0
        try:
            rows = self._samples[separator] = self._first(separator)
        except UnreadableError:
            return 0
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        # Spaces separate only where nothing else does, and a comma within a number only where nothing else could.
        weight = {" ": 0.2, ",": 0.6}.get(separator, 1)
        return weight * max(widths.values(), default=0) / max(1, len(rows))

    @cached_property
    def is_all_numbers(self) -> bool:
        """Whether the sample holds only plain numbers, so that no cell need be looked at by itself."""
        return all(plain_floats(row.cells) for row in self.sample)

    def rows(self, start: int) -> Iterator[Row]:
        """All rows from the sample's row `start` on. Their cells may end in spaces."""
        return islice(self._split(self.separator), start, None)

    def blocks(self, start: int, length: int) -> Iterator[slice]:
        """Where `rows(start)` lie in `text`: whole lines of about `length` at a time, less the last one's end."""
        text = self.text
        position = next(islice(_LINE.finditer(text), self.sample[start].line - 1, None)).start()
        last = len(text)
        while text[last - 1] == "\n":
            last -= 1
        while position < last:
            end = text.find("\n", position + length, last) + 1 or last + 1
            yield slice(position, end - 1)
            position = end

    def _may_have_decimal_commas(self) -> bool:
        if self.separator == ",":
            return '"' in self.text and _QUOTED_COMMA.search(self.text) is not None
        return "," in self.text or (self.separator == ";" and "." in self.text)

    def learn_decimal_mark(self, start: int, columns: list[int]) -> None:
        """Settle whether 1,234 is a thousand or about one, by the first number that can be read only one way."""
        if not self._may_have_decimal_commas():
            return
        doubtful: dict[str, tuple[int, str]] = {}
        for line, cells in self.rows(start):
            for cell in (cells[column].strip() for column in columns if column < len(cells)):
                if "," in cell or "." in cell:
                    marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
                    if len(marks) == 1:
                        self.decimal_mark = marks[0]
                        return
                    if marks:
                        doubtful.setdefault("," if "," in cell else ".", (line, cell))
        self.decimal_mark = "," if self.separator == ";" else "."
        doubtful.pop(self.decimal_mark, None)
        for line, cell in doubtful.values():
            raise UnreadableError(
                f"'{cell}' on line {line} may have a decimal mark or a thousands separator. "
                "Save it with commas between cells, decimal points and no thousands separators."
            )

    def number(self, cell: str, line: int, column: str) -> float:
        """The value of a cell, and NaN for an empty one."""
        cell = cell.strip()
        if cell.lower() in MISSING:
            return math.nan
        mark = self.decimal_mark
        if _NUMBERS[mark].fullmatch(cell) and math.isfinite(value := float(cell.translate(_PLAIN[mark]))):
            return value
        raise UnreadableError(
            f"'{cell[:40]}' on line {line}, in column {column}, is not a number like 1{mark}5. Correct or empty it."
        )


def fitted(row: Row, width: int) -> list[str]:
    """A row's cells, less the empty ones that spreadsheets add at its end."""
    if len(row.cells) == width:
        return row.cells
    if len(row.cells) < width or any(map(str.strip, row.cells[width:])):
        raise UnreadableError(
            f"line {row.line} has {len(row.cells)} cells where the table has {width}. "
            "Complete or remove the line, and quote any cell that holds the separator."
        )
    return row.cells[:width]
