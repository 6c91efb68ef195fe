"""Which of a table's columns are measurements, and which name, label or place its rows."""

import re
from dataclasses import dataclass, field

from facetry.inputs.labels import COLUMNS
from facetry.inputs.sheet import column_key, is_number, is_text, plain_floats

CLOCKS = frozenset({"frame", "frames", "time", "times", "timems", "timesec", "timestamp", "t"})
SUB_FRAME = "subframe"  # Vicon's second clock.

_COLUMNS_AT_ONCE = 256
_INDEX_KEYS = frozenset({"", "unnamed0", "index", "sample"})
_ID = re.compile(
    r"(?i:(.*[\W_])?id|#|no\.?|nr\.?|idx|index|fold|split|group|subject|patient|participant|specimen|"
    r"(sample|subject|patient|row)[\W_]*(id|no\.?|nr\.?|number))|.*[a-z]I[dD]"
)
_BOOKKEEPING = re.compile(r"Sub Frame|.+_likelihood")  # Vicon's, and DeepLabCut's confidence in a point.
_COORDINATE = re.compile(
    r"(?:(?:pos|position|pixel|stage|coord)[\W_]*)?"
    r"(?:(?P<across>x|col|column|lon|lng|long|longitude|easting)|(?P<down>y|row|lat|latitude|northing)|(?P<depth>z))"
    r"(?:[\W_]*(?:pos|position|coord|coordinate|px|[nuµmc]?m|\(.*\)|\[.*\]))?",
    re.IGNORECASE,
)


@dataclass
class Columns:
    """Places in a row. `roles` has those of the rows' `name`, `label`, `split` and `group`."""

    numeric: list[int] = field(default_factory=list)
    roles: dict[str, int] = field(default_factory=dict)
    notes: list[int] = field(default_factory=list)


def role_of(title: str) -> str | None:
    key = column_key(title)
    return "name" if key in _INDEX_KEYS else COLUMNS.get(key)


def _unlike_numbers(sample: list[list[str]]) -> dict[int, tuple[str, ...]]:
    """The cells of each column that holds more than plain numbers. Those are few, so whole runs are tested first."""
    found: dict[int, tuple[str, ...]] = {}
    for start in range(0, len(sample[0]), _COLUMNS_AT_ONCE):
        rows = [cells[start : start + _COLUMNS_AT_ONCE] for cells in sample]
        if not all(map(plain_floats, rows)):
            found |= {at: cells for at, cells in enumerate(zip(*rows, strict=True), start) if not plain_floats(cells)}
    return found


def find_columns(header: list[str] | None, sample: list[list[str]], *, is_format_1: bool = False) -> Columns:
    """A column whose title gives it no role is numeric unless most of its `sample` is text."""
    columns = Columns()
    roles = columns.roles
    if not sample:
        return columns
    doubtful = _unlike_numbers(sample)
    for index, title in enumerate(header or [""] * len(sample[0])):
        cells = doubtful.get(index)
        if cells and not title and not any(cells):
            columns.notes.append(index)  # A spreadsheet's margin.
            continue
        role = role_of(title) if title or (header and not columns.numeric and not roles) else None
        if role in ("name", "label") and role not in roles:
            roles[role] = index
        elif not cells or sum(map(is_text, cells)) <= sum(map(is_number, cells)):
            columns.numeric.append(index)
        elif role in ("split", "group") and role not in roles and not is_format_1:
            roles[role] = index
        elif "name" not in roles or (header and column_key(header[roles["name"]]) in _INDEX_KEYS):
            columns.notes += [roles["name"]] if "name" in roles else []
            roles["name"] = index
        else:
            columns.notes.append(index)
    return columns


def set_aside(columns: Columns, header: list[str]) -> list[int]:
    """The numeric columns whose titles say that they are no measurements. An id or a group also gets its role.

    Only titles decide, so that a query of one row has the columns that its model was fitted to.
    """
    ids = [index for index in columns.numeric if _ID.fullmatch(header[index])]
    bookkeeping = [index for index in columns.numeric if _BOOKKEEPING.fullmatch(header[index])]
    others = sorted(set(columns.numeric).difference(ids, bookkeeping))
    if not others:
        return []
    for index in ids:
        if (key := column_key(header[index])) not in ("split", "fold"):
            columns.roles.setdefault("group" if key == "group" else "name", index)
    if len(others) > 1 and column_key(header[others[0]]) in CLOCKS:
        ids.append(others.pop(0))
    coordinates = {index: found.lastgroup for index in others if (found := _COORDINATE.fullmatch(header[index]))}
    # Beside fewer than two other columns, the points themselves are the data.
    are_places = {"across", "down"} <= set(coordinates.values()) and len(others) - len(coordinates) >= 2
    return ids + bookkeeping + list(coordinates) * are_places
