"""A sheet of numbers as a matrix, as one spectrum, or as motion where its columns are the coordinates of joints."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from facetry.inputs.axes import arranged, array_content
from facetry.inputs.cells import CellReader
from facetry.inputs.columns import CLOCKS, SUB_FRAME, Columns, find_columns, set_aside
from facetry.inputs.content import Bands, Motion, Picture, Reading, Stack, Table
from facetry.inputs.entries import clean_label
from facetry.inputs.header import JUDGED_COLUMNS, NOT_A_TABLE, find_header, is_numeric_header
from facetry.inputs.options import ReadOptions
from facetry.inputs.paths import SPLITS
from facetry.inputs.sheet import SAMPLE_ROWS, Sheet, column_key, fitted
from facetry.inputs.source import UnreadableError, check_limit
from facetry.inputs.spacing import Numbers, are_row_numbers, is_even, is_monotonic, is_regular
from facetry.inputs.variables import SPECTRAL_AXIS
from facetry.limits import Limits

_TOTALS = frozenset({"total", "totals", "grandtotal", "sum"})
_JOINT = re.compile(r"(.*[^\s_.:])[\s_.:]+([xyz])", re.IGNORECASE)


def _as_motion(values: Numbers, titles: list[str], clocks: frozenset[str]) -> Motion | None:
    joints: dict[str, dict[str, int]] = defaultdict(dict)
    for index, title in enumerate(titles):
        if coordinate := _JOINT.fullmatch(title):
            joints[coordinate[1]][coordinate[2].lower()] = index
        elif column_key(title) not in clocks:
            return None
    incomplete = [name for name, axes in joints.items() if len(axes) < 3]
    if len(incomplete) == len(joints):
        return None
    if incomplete:
        raise UnreadableError(f"the joint {incomplete[0]} lacks a column _x, _y or _z. Add it, or remove the joint.")
    return Motion(values[:, [[axes[axis] for axis in "xyz"] for axes in joints.values()]], list(joints))


def _header(sheet: Sheet, options: ReadOptions) -> tuple[list[str] | None, int]:
    """The header, and the sample's first row of data."""
    header, start = find_header(sheet, options.header, is_format_1=options.is_format_1)
    if options.header is not None or options.is_format_1:
        return header, start
    line, cells = sheet.sample[start]
    verdict = is_numeric_header(sheet, start)
    if header and verdict == "yes":
        raise UnreadableError(f"line {line} looks like a second header. Remove one, or send header=true if it is data.")
    if not header and verdict == "perhaps":
        raise UnreadableError(
            f"line {line} is unlike the rows below it, and may name the columns. "
            "Send header=true if it does, or header=false if it is data."
        )
    return (cells, start + 1) if verdict == "yes" else (header, start)


class _TableReader:
    def __init__(self, name: str, sheet: Sheet, options: ReadOptions) -> None:
        self.name = name
        self.header, start = _header(sheet, options)
        width = len(self.header or sheet.sample[start].cells)
        self.titles = [title or str(index + 1) for index, title in enumerate(self.header or [""] * width)]
        sample = [fitted(row, width) for row in sheet.sample[start:]]
        if sheet.is_all_numbers:
            columns = Columns(list(range(width)))
        else:
            columns = find_columns(self.header, sample, is_format_1=options.is_format_1)
        if not columns.numeric:
            raise UnreadableError(NOT_A_TABLE)
        are_rows_samples = options.axes in (None, "nd") and not options.is_format_1
        self.aside = set_aside(columns, self.header) if self.header and are_rows_samples else []
        self.numeric = columns.numeric
        self.roles = columns.roles
        self.has_spectral_title = bool(SPECTRAL_AXIS.match(column_key(self.titles[self.numeric[0]])))
        textual = [*columns.roles.values(), *columns.notes]
        self.values, self.texts = CellReader(sheet, start, self.titles, columns.numeric, textual).read()

    def content(self, options: ReadOptions, limits: Limits) -> Table | Motion | Stack | Picture:
        if options.shape:
            return self._cube(options, limits)
        axes = None if options.is_format_1 else options.axes
        if not axes and (motion := self._motion(options)):
            check_limit(len(self.values), limits, "max_frames")
            return motion
        if not options.is_format_1:
            axes = axes or self._default_axes()
        if axes in (None, "nd"):
            return self._samples_in_rows(options)
        if axes == "dn":
            return self._samples_in_columns()
        is_vector = axes == "d" and 1 in self.values.shape
        content = arranged(self.values.ravel() if is_vector else self.values, str(axes), limits)
        return replace(content, reading=self._reading(str(axes), {}, self.numeric))

    def _cube(self, options: ReadOptions, limits: Limits) -> Table | Stack | Picture:
        assert options.shape
        axes = options.axes or ("nd" if len(self.values) == math.prod(options.shape) else "dn")
        table = self._samples_in_rows(options) if axes == "nd" else self._samples_in_columns()
        bands = Bands.of_columns(table.columns)
        cube = array_content(table.values, limits, ReadOptions(axes="nd", shape=options.shape), bands)
        cube.reading = table.reading and table.reading.model_copy(update={"shape": options.shape})
        cube.warnings = table.warnings
        return cube

    def _motion(self, options: ReadOptions) -> Motion | None:
        if not (titles := self._titles(self.numeric)) or "label" in self.roles:
            return None
        if motion := _as_motion(self.values, titles, CLOCKS if options.is_format_1 else CLOCKS | {SUB_FRAME}):
            joints = [index for index in self.numeric if _JOINT.fullmatch(self.titles[index])]
            motion.reading = self._reading("nd", {}, joints)
        return motion

    def _starts_with_axis(self) -> bool:
        """Whether the first numeric column says where the others were measured, as wavelengths do."""
        first, *others = self.values.T[:JUDGED_COLUMNS]
        if self.has_spectral_title:
            return bool(others) and is_monotonic(first)
        return not self.roles and is_regular(first) and 2 * sum(map(is_even, others)) < len(others)

    def _is_indexed_by_axis(self) -> bool:
        """Whether the names are an axis, as pandas writes an index of wavelengths, and no count of the rows."""
        if not self.header or self.header[0] or self.roles != {"name": 0}:
            return False
        with suppress(ValueError):
            names = np.array([name.replace(",", ".") for name in self.texts[0][:SAMPLE_ROWS]], float)
            return is_regular(names) and bool(np.median(np.diff(names)) != 1)
        return False

    def _default_axes(self) -> str:
        if "label" in self.roles or not (self._starts_with_axis() or self._is_indexed_by_axis()):
            return "nd"
        if len(self.numeric) == 2:
            if not self.header or self.has_spectral_title or column_key(self.header[0]) == "x":
                return "dn"  # One spectrum.
        elif not self.has_spectral_title and (self.numeric[0] in self.aside or are_row_numbers(self.values[:, 0])):
            return "nd"
        raise UnreadableError(
            "its first column runs like an axis, such as wavelengths. "
            "Send axes=dn if each other column is a sample, or axes=nd if each row is."
        )

    def _samples_in_rows(self, options: ReadOptions) -> Table:
        aside = set(self.aside)
        roles = {role: index for role, index in self.roles.items() if any(self.texts[index])}
        may_number_rows = "name" not in roles and len(self.numeric) > len(aside) + 1 and not options.is_format_1
        if may_number_rows and are_row_numbers(self.values[:, 0]):
            aside.add(self.numeric[0])
        places = [place for place, index in enumerate(self.numeric) if index not in aside]
        measured = [self.numeric[place] for place in places]
        table = Table(self.values[:, places] if aside else self.values, self._titles(measured))
        table.whole = Table(self.values, self._titles(self.numeric)) if aside else None
        texts = {role: self.texts[index] for role, index in roles.items()}
        table.names = texts.get("name")
        if table.names and column_key(table.names[-1]) in _TOTALS:
            raise UnreadableError(f"its last row, '{table.names[-1]}', is no sample. Remove it, or rename it.")
        if "label" in texts:
            table.labels = [clean_label(label) or None for label in texts["label"]]
        if "group" in texts:
            table.groups = [clean_label(group) or None for group in texts["group"]]
        if "split" in texts:
            table.splits = _splits(texts["split"])
        return self._with_reading(table, self._reading("nd", roles, measured))

    def _samples_in_columns(self) -> Table:
        table = Table(self.values.T)
        samples = used = self.numeric
        if self._starts_with_axis():
            table = Table(table.values[1:], [f"{value:.10g}" for value in table.values[0].tolist()])
            samples = samples[1:]
        elif "name" in self.roles and any(self.texts[self.roles["name"]]):
            table.columns = self.texts[self.roles["name"]]
            used = [self.roles["name"], *samples]
        table.names = [self.name] if len(samples) == 1 else self._titles(samples)
        return self._with_reading(table, self._reading("dn", {}, used))

    def _titles(self, indices: list[int]) -> list[str] | None:
        return [self.titles[index] for index in indices] if self.header else None

    def _reading(self, axes: str, roles: dict[str, int], measured: list[int]) -> Reading:
        filled = {*self.numeric, *(index for index, cells in self.texts.items() if any(cells))}
        left_out = tuple(self.titles[index] for index in sorted(filled - {*measured, *roles.values()}))
        named = {f"{role}_column": self.titles[index] for role, index in roles.items()}
        return Reading(form="table", axes=axes, header=bool(self.header), left_out=left_out, **named)

    def _with_reading(self, table: Table, reading: Reading) -> Table:
        table.reading = reading
        if reading.left_out:
            table.warnings.append(f"{self.name}: these columns are not used: {', '.join(reading.left_out)}.")
        return table


def _splits(cells: list[str]) -> list[str | None]:
    if unknown := next((cell for cell in cells if cell and cell.lower() not in SPLITS), None):
        raise UnreadableError(f"a row's split is '{unknown[:40]}'. Write train, valid or test, or rename the column.")
    return [SPLITS.get(cell.lower()) for cell in cells]


def read_table(name: str, sheet: Sheet, limits: Limits, options: ReadOptions) -> Table | Motion | Stack | Picture:
    return _TableReader(name, sheet, options).content(options, limits)
