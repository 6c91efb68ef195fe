"""Where a table's header and its first row of data are."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Literal

import numpy as np

from facetry.inputs.columns import find_columns, role_of
from facetry.inputs.sheet import Sheet, has_number, is_number, is_text, plain_floats
from facetry.inputs.source import UnreadableError
from facetry.inputs.spacing import CHANCE_RUN, Numbers, are_years, is_even, is_monotonic

FEW_ROWS = 4  # So many rows without a number do not make a short table prose, and so few show no spread.
FAR = 5  # A value is far from a column if it lies this many times the column's range outside it.
JUDGED_COLUMNS = 64  # The start of a wide row shows what it is.

_COMMENT = re.compile(r"#(\s|$)")
_UNIT = re.compile(r"[(\[].*[)\]]|[%°].?|[kcmµun]?(?:m|g|s|V|A|N|Pa|Hz|l|L)|deg|rad|a\.u\.|counts")
_NO_ROWS = "it has a header and no rows. Add a row of numbers for each sample."
NOT_A_TABLE = (
    "it is text, but neither a table of numbers, labels under a header such as name,label, nor annotations. "
    "If it is one of these, check its header and separator."
)


def _filled_width(cells: list[str]) -> int:
    return next(width for width in range(len(cells), 0, -1) if cells[width - 1])


def _counts(cells: list[str]) -> bool:
    return all(cell == str(place) for place, cell in enumerate(cells))


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    """Whether a row of numbers names the columns, by its first cell or by counting 0, 1, 2 as pandas does."""
    if not body:
        return False
    for place, title in enumerate([] if plain_floats(first) else first[: min(map(len, body))]):
        if is_text(title) and role_of(title) in ("name", "label") and all(row[place] != title for row in body):
            return True
    column = [row[0] for row in body]
    if not first[0]:
        return _counts(column) or all(map(is_text, column)) or _counts(first[1:])
    if is_text(first[0]):  # A word over numbers, unless it is a number gone wrong.
        return not any(map(is_text, column)) and not re.search(r"\d|^#|^[-+]?(inf|∞)", first[0], re.IGNORECASE)
    fractions = (is_number(cell) and not cell.lstrip("-").isdigit() for row in body for cell in row)
    return len(first) > 1 and _counts(first) and (len(first) > CHANCE_RUN or any(fractions))


def _is_units(cells: list[str]) -> bool:
    return bool(cells[-1]) and all(cell in ("", "-") or is_text(cell) for cell in cells)


def _aligned(titles: list[str], row: list[str], separator: str) -> list[str]:
    """One title for each of a row's cells."""
    header = [titles[0].lstrip("# "), *titles[1:]]
    if separator == " " and not header[0]:  # numpy.savetxt
        return header[1:]
    if len(header) == len(row) - 1 and is_text(row[0]):  # R gives its row names no title.
        return ["", *header]
    return header


def _settings_rows(rows: list[list[str]], have_numbers: list[bool]) -> int:
    """How many rows lie above the table proper, if some of them hold numbers, as an instrument's settings do.

    They end in a row without a number, and none is like the last rows: as wide, and starting with a number if they do.
    """
    last = list(takewhile(has_number, rows[::-1][:FEW_ROWS]))
    if not last:
        return 0
    width = min(map(_filled_width, last))
    is_numbered = all(is_number(cells[0]) for cells in last)

    def is_like_last(cells: list[str]) -> bool:
        is_alike = is_number(cells[0]) if is_numbered else _filled_width(cells) >= width
        return is_alike and 2 * _filled_width(cells) > width

    first = next((index for index, cells in enumerate(rows) if have_numbers[index] and is_like_last(cells)), 0)
    is_plain = [not each for each in have_numbers[:first]]
    headers = [index for index in range(first) if is_plain[index] and _filled_width(rows[index]) >= width]
    if headers and (width > 2 or not is_numbered or role_of(rows[headers[0]][0])):
        return headers[0]  # Short rows below a header are data with gaps.
    if is_numbered and first > FEW_ROWS and not any(is_plain[-2:]) and _filled_width(rows[first - 1]) <= 2:
        return first  # A list of names and values, with no header below it.
    return max((index for index in range(first) if is_plain[index]), default=0)


def _stacked_header(rows: list[list[str]], body: int) -> list[str] | None:
    """Titles such as `knee_x`, where a row of titles repeats them and the rows above it tell them apart."""
    width = len(rows[body])
    upper = [(cells + [""] * width)[:width] for cells in rows[:body]]
    if len(upper) > 2 and not upper[-1][0] and upper[-2][0] and _is_units(upper[-1][: _filled_width(upper[-1])]):
        upper.pop()

    def repeat(titles: list[str]) -> bool:
        return len(set(titles) - {""}) < len(titles) - titles.count("")

    if len(upper) < 2 or not repeat(titles := upper.pop()) or len(set(titles[1:])) < 2:
        return None
    if any(map(_UNIT.fullmatch, titles)) or (all(upper[-1][1:]) and not repeat(upper[-1])):
        return None  # These are the units of an ordinary header.
    # DeepLabCut's corner names the row of titles, and not the column of frames below it, wherever that was moved.
    frames = titles.index("coords") if "coords" in titles else None
    while upper and repeat(titles) and _filled_width([".", *upper[-1][1:]]) > 1:
        first, *others = upper.pop()
        spans = [first if frames else ""]
        for cell in others:
            spans.append(cell or spans[-1])  # A merged cell spans the empty ones to its right.
        titles = [f"{span}_{title}" if span and title else title for span, title in zip(spans, titles, strict=True)]
    if frames is not None:
        titles[frames] = "index" if frames else ""
    return None if repeat(titles) else titles


def find_header(sheet: Sheet, has_header: bool | None, *, is_format_1: bool = False) -> tuple[list[str] | None, int]:
    """The header, and the sample's first row of data. Titles, settings and units around the header are passed over."""
    rows = [row.cells for row in sheet.sample]
    have_numbers = list(map(has_number, rows))
    settings = 0 if is_format_1 or sheet.is_all_numbers else _settings_rows(rows, have_numbers)
    numeric = [
        index for index in range(settings, len(rows)) if have_numbers[index] and not _COMMENT.match(rows[index][0])
    ]
    words = (is_text(cell) for cells in rows[min(numeric, default=0) :] for cell in cells)
    is_prose = sheet.separator == " " and sum(words) > 2 * len(numeric)
    if not numeric and len(rows) == 1 < len(rows[0]) and sheet.separator != " ":
        raise UnreadableError(_NO_ROWS)
    if not numeric or is_prose or 2 * len(numeric) < len(rows) - numeric[0] - FEW_ROWS:
        raise UnreadableError(NOT_A_TABLE)
    usual = sorted(_filled_width(rows[index]) for index in numeric)[len(numeric) // 2]
    body = next(index for index in numeric if not is_text(rows[index][0]) or _filled_width(rows[index]) >= usual)
    if not is_format_1 and has_header is not False and (stacked := _stacked_header(rows, body)):
        return stacked, body
    # Settings may be as wide as a table of two columns, so its header must come after the last that holds a number.
    top = max((index + 1 for index in range(settings) if have_numbers[index]), default=0)
    if top and usual == 2 and _filled_width(rows[settings]) == 1:  # A line such as XYDATA ends them.
        top = settings

    def titles_in(index: int) -> int:
        cells = rows[index]
        count = sum(map(is_text, cells))
        # R leaves out a title, and numpy.savetxt adds a cell of its own.
        fits = len(rows[body]) - len(cells) + (cells[0] == "#") in (0, 1) or _filled_width(cells) == usual
        return count if fits and (2 * count > usual or (count and usual == 2 and not cells[0])) else 0

    if counts := {index: count for index in range(top, body) if (count := titles_in(index))}:
        above = max(counts, key=counts.__getitem__)
        line, titles = sheet.sample[above]
        if has_header is not False:
            return _aligned(titles, rows[body], sheet.separator), above + 1 + _is_units(rows[above + 1])
        if not _COMMENT.match(titles[0]):
            raise UnreadableError(f"line {line} is no row of numbers. Remove it, or send header=true.")
    first, *others = rows[body:]
    if _is_header(first, others) if has_header is None else has_header:
        if not others:
            raise UnreadableError(_NO_ROWS)
        return rows[body], body + 1
    if top:
        return None, body
    if body > FEW_ROWS and body > len(numeric) and not _COMMENT.match(rows[0][0]):
        raise UnreadableError(NOT_A_TABLE)
    # With no header, only a comment or a lone cell is surely no row of data.
    notes = [_COMMENT.match(cells[0]) or (is_text(cells[0]) and _filled_width(cells) == 1) for cells in rows[:body]]
    return None, next((index for index, is_note in enumerate(notes) if not is_note), body)


def _sample_numbers(sheet: Sheet, start: int) -> Numbers:
    """The sample's numeric columns, with NaN for what is no number. The first row has no say in which those are."""
    rows = [row.cells[:JUDGED_COLUMNS] for row in sheet.sample[start:]]
    width = min(map(len, rows))
    numeric = find_columns(None, [cells[:width] for cells in rows[1:]]).numeric
    sheet.learn_decimal_mark(start, numeric)

    def number(cell: str) -> float:
        with suppress(UnreadableError):
            return sheet.number(cell, 0, "")
        return np.nan

    rows = [[cells[index] for index in numeric] for cells in rows]
    return np.array([(sheet.decimal_mark == "." and plain_floats(cells)) or [*map(number, cells)] for cells in rows])


def _is_far(first: Numbers, others: Numbers) -> bool:
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    spread = high - low if len(others) > FEW_ROWS else np.fmax(abs(low), abs(high))
    return bool((np.maximum(low - first, first - high) > FAR * spread).mean() > 0.5)


def is_numeric_header(sheet: Sheet, start: int) -> Literal["yes", "perhaps", "no"]:
    """Whether the sample's row `start` names the columns, by how its numbers differ from those below them."""
    numbers = _sample_numbers(sheet, start)
    numbers = numbers[:, ~np.isnan(numbers[0])]
    first, others = numbers[0], numbers[1:]
    if not others.size:
        return "no"

    def first_only(test: Callable[[Numbers], bool]) -> bool:
        return test(first) and 2 * sum(map(test, others)) < len(others)

    is_far = _is_far(first, others)
    is_long = len(first) > CHANCE_RUN
    has_years = first_only(are_years)
    has_even_steps = first_only(is_even)
    if (has_even_steps and (is_far or is_long)) or (has_years and (is_far or len(first) > 2)):
        return "yes"
    is_outlier = is_far and (len(others) > FEW_ROWS or is_monotonic(first))
    return "perhaps" if has_years or has_even_steps or is_outlier or (is_long and first_only(is_monotonic)) else "no"
