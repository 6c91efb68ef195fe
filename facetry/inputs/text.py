"""Decodes a text file, and chooses its reader by its first characters or its name."""

import math
import re
from contextlib import suppress
from itertools import islice

import webencodings

from facetry.inputs.bvh import read_bvh
from facetry.inputs.content import File, Motion, Picture, Stack, Table
from facetry.inputs.entries import Annotations
from facetry.inputs.foreign import unknown_binary
from facetry.inputs.json_boxes import read_json
from facetry.inputs.labels import read_labels
from facetry.inputs.options import ReadOptions
from facetry.inputs.sheet import SAMPLE_ROWS, Sheet, count_lines
from facetry.inputs.source import UnreadableError, check_limit
from facetry.inputs.tables import read_table
from facetry.inputs.via import read_via_csv
from facetry.inputs.vicon import find_section
from facetry.inputs.xml_boxes import read_xml
from facetry.inputs.yolo import read_yolo
from facetry.limits import Limits

_FORM = re.compile(r"\s*(?:(?P<xml><)|(?P<json>\{|\[\s*[\[\]{\"])|(?P<bvh>HIERARCHY\s))", re.IGNORECASE)
_COMMENTED_JSON = re.compile(r"(?:\s*+(?:(?:#|//)[^\n]*+|/\*.*?\*/))++\s*+(?:\[\s*+)?\{\s*+\"", re.DOTALL)
# XML may name its code page. A file that names UTF-16 and can be matched here is really UTF-8, as .NET writes it.
_DECLARED = re.compile(rb"<\?xml[^>]*encoding=.(?!utf)([\w-]+)", re.IGNORECASE)
_LINE_END = re.compile(rb"[\r\n]+")
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
# What parsing takes: for each character of JSON or XML, and for each line and each cell of a sheet.
MARKUP_BYTES = 16
_LINE_BYTES = 256
_CELL_BYTES = 16
# A shorter text is parsed whole before its rows are counted.
_LONG_TEXT_BYTES = 2**20


def _decoded(file: File, limits: Limits) -> str:
    if bytes(4) in bytes(file.data[:4096]):  # Some large binary, which is not worth copying.
        raise UnreadableError(unknown_binary(file.name))
    check_limit(len(file.data), limits, "max_text_bytes")
    encoding = declared[1].decode() if (declared := _DECLARED.match(file.data)) else "UTF-8"
    try:
        text: str = webencodings.decode(bytes(file.data), encoding, errors="strict")[0]
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise UnreadableError(
            unknown_binary(file.name)
            if b"\0" in error.object
            else f"line {line} is not {encoding}, and the file does not say which encoding its letters are in. "
            'Save it as UTF-8: in Excel, as "CSV UTF-8".'
        ) from None
    if "\0" in text:
        raise UnreadableError(unknown_binary(file.name))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _refuse_long_table(file: File, limits: Limits, options: ReadOptions) -> None:
    """By its first lines alone. They must be read, as a line of a spectrum or of a labels file is no row."""
    if limits.max_rows == math.inf or len(file.data) < _LONG_TEXT_BYTES:
        return
    unit = 2 if bytes(file.data[:2]) in _UTF_16_MARKS else 1
    lines = unit * (int(limits.max_rows) + SAMPLE_ROWS)
    if last := next(islice(_LINE_END.finditer(file.data), lines, None), None):
        with suppress(UnreadableError, ValueError, SyntaxError):  # The whole file may be sound.
            head = _parse(File(file.name, file.data[: last.start() // unit * unit]), limits, options)
            if isinstance(head, Table):
                check_limit(len(head.values), limits, "max_rows")


def read_text(file: File, limits: Limits, options: ReadOptions) -> Table | Motion | Stack | Picture | Annotations:
    _refuse_long_table(file, limits, options)
    return _parse(file, limits, options)


def _parse(file: File, limits: Limits, options: ReadOptions) -> Table | Motion | Stack | Picture | Annotations:
    text = _decoded(file, limits)
    found = _FORM.match(text)
    is_markup = found and found.lastgroup != "bvh"
    parsed_bytes = MARKUP_BYTES * len(text) if is_markup else _LINE_BYTES * (count_lines(text) - 1)
    check_limit(parsed_bytes, limits, "max_unpacked_bytes")
    match found and found.lastgroup:
        case "xml":
            return read_xml(file.name, text)
        case "json":
            return read_json(file.name, text)
        case "bvh":
            return read_bvh(text, limits)
    if _COMMENTED_JSON.match(text) and not options.is_format_1:
        raise UnreadableError("it is JSON with a comment before it, which JSON does not allow. Remove the comment.")
    if annotations := read_yolo(file.name, text):
        return annotations
    if not text or text.isspace():
        raise UnreadableError("it is empty. Send it again with its content.")
    if options.is_format_1 or not (section := find_section(text, options.variable)):
        return read_sheet_content(file.name, Sheet(text), limits, options)
    content = read_sheet_content(file.name, Sheet(section.text), limits, options, section.name)
    if isinstance(content, Motion):
        content.fps = section.fps
    return content


def read_sheet_content(
    name: str, sheet: Sheet, limits: Limits, options: ReadOptions, variable: str | None = None
) -> Table | Motion | Stack | Picture | Annotations:
    """`variable` names the sheet, if its file could hold several."""
    if _CELL_BYTES * len(sheet.text) > limits.max_unpacked_bytes:
        check_limit(_CELL_BYTES * sheet.text.count(sheet.separator), limits, "max_unpacked_bytes")
    may_be_labels = not sheet.is_all_numbers and not options.is_format_1  # Format 1 reads only its items again.
    if may_be_labels and (labels := read_via_csv(name, sheet) or read_labels(name, sheet)):
        return labels
    content = read_table(name, sheet, limits, options)
    if variable and content.reading:
        content.reading = content.reading.model_copy(update={"variable": variable})
    return content
