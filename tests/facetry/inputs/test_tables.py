import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from facetry.errors import InputError, LimitError
from facetry.inputs import cells


@pytest.fixture(autouse=True, params=["rows", "blocks"])
def _both_readers(request, monkeypatch):
    """Every table is small here, and only a large one is read in blocks."""
    if request.param == "blocks":
        monkeypatch.setattr(cells, "BLOCK_CHARACTERS", 4)


CLEAN = "name,label,a,b\nZoë,x,1.5,2000\nBob,y,-3,4.25\n"
VALUES = [[1.5, 2000], [-3, 4.25]]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace(",", " , ").replace("name", "Name").replace("label", "LABEL"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000"),
        CLEAN.replace("2000", '"2,000"').replace("-", "−"),
        CLEAN.replace("b\nZ", "b\n,,mm,kg\nZ"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Results, March 2024\nRun,7\n\n" + CLEAN,
        "Results,,,\n,,,\n" + CLEAN,
        ",name,label,a,b\n0,Zoë,x,1.5,2000\n1,Bob,y,-3,4.25",
        '"label","a","b"\n"Zoë","x",1.5,2000\n"Bob","y",-3,4.25',
    ],
)
def test_a_table_as_it_gets_saved(load, data):
    table = load(data)
    assert (table.columns, table.names, table.labels) == (["a", "b"], ["Zoë", "Bob"], ["x", "y"])
    assert table.values.tolist() == VALUES


@pytest.mark.parametrize(
    ("above", "columns"),
    [
        ("", None),
        ("My data\n", None),
        ("# rows, columns: 2, 2\n", None),
        ("0,1\n", ["0", "1"]),
        ("# a,b\n", ["a", "b"]),
    ],
)
def test_headers(load, above, columns):
    table = load(above + "1.5,2000\n-3,4.25\n")
    assert (table.columns, table.values.tolist()) == (columns, VALUES)


@pytest.mark.parametrize("header", [",0,1", "sample,400,410", "Unnamed: 0,a,b"])
def test_an_index_column_is_not_data(load, header):
    assert load(header + "\n0,1.5,2000\n1,-3,4.25\n").values.tolist() == VALUES


@pytest.mark.parametrize("header", ["", "name,a,b,c\n"])
@pytest.mark.parametrize(("first", "expected"), [("p,1,,", [1, np.nan, np.nan]), ("p,NA,NA,NA", [np.nan] * 3)])
def test_a_first_row_with_gaps_is_no_title(load, header, first, expected):
    assert_array_equal(load(f"{header}{first}\nq,1,2,3\nr,4,5,6\n").values, [expected, [1, 2, 3], [4, 5, 6]])


def test_an_empty_column_of_names_names_nothing(load):
    assert load("name,a\n,1\n,2\n").names is None


def test_a_column_of_notes_is_left_out_with_a_word(load):
    table = load("name,a,notes\np,1,good\nq,2,bad\n", "t.csv")
    assert (table.values.tolist(), table.warnings) == ([[1], [2]], ["t.csv: these columns are not used: notes."])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,oops\n5,6", "'oops' on line 3, in column b"),
        ("#DIV/0!,2\n3,4\n5,6", "'#DIV/0!' on line 1"),
        ("about 1,2\n3,4\n5,6", "'about 1' on line 1"),
        ("a,b\n1,2\n3,inf\n5,6", "'inf' on line 3"),
        ("a,b\n1,2\n3\n5,6", "line 3 has 1 cells"),
        ("a,b\n" + "1,2\n" * 300 + "1,2,3", "line 302 has 3 cells"),
        ("a\tb\n1,234\t2\n", "'1,234' on line 2 may have a decimal mark"),
        ("a;b\n1,5;2.5\n", "'2.5' on line 2"),
        ("name,a\np,1\nq,2\nTotal,3", "'Total', is no sample"),
        ("hip_x,hip_y,hip_z,toe_x\n1,2,3,4", "the joint toe lacks"),
        ("Free to use.\n(c) Some One, 1996, 2011\nAll rights kept.\nSee the web.\nNo warranty.", "neither a table"),
        ("Free to use.\n" * 5 + "(c) Some One, 1996, 2011", "neither a table"),
        ("name,a,b\n", "a header and no rows"),
        ("", "empty"),
        ("\0\1\2", "no image, video"),
    ],
)
def test_refusals_name_the_cause(load, text, message):
    with pytest.raises(InputError, match=f"^t.csv: .*{message}"):
        load(text, "t.csv")


@pytest.mark.parametrize("cell", ["true", "null]", "1],[2", "1_2", "1e999", "Infinity", '"{}"'])
def test_what_only_arrow_or_python_takes_for_a_number(load, cell):
    with pytest.raises(InputError, match="line 302"):
        load("a,b\n" + "1,2\n" * 300 + f"1,{cell}\n")


@pytest.mark.parametrize(
    "row", ['"p",1.5,2,x', "p,+1.5,2.,x", "\np,1.5,002,x", '"p","1.5",2,x', "p,1.5,2,x,", " p , 1.5 , 2 , x "]
)
def test_an_odd_row_far_down_reads_like_a_plain_one(load, row):
    table = load("name,a,b,label\n" + "p,1.5,2,x\n" * 300 + row)
    assert (table.values.tolist(), table.names, table.labels) == ([[1.5, 2]] * 301, ["p"] * 301, ["x"] * 301)


@pytest.mark.parametrize(
    ("name", "encoding"), [("Zoë", "cp1252"), ("Łukasz", "cp1250"), ("Зоя", "cp1251"), ("张伟", "gbk")]
)
def test_a_code_page_is_never_guessed(load, name, encoding):
    with pytest.raises(InputError, match=r"line 2 is not UTF-8.*Save it as UTF-8"):
        load(CLEAN.replace("Zoë", name).encode(encoding))


def test_the_text_limit(load):
    with pytest.raises(LimitError, match="FACETRY_MAX_TEXT_BYTES"):
        load(CLEAN, limits={"max_text_bytes": 10})


def test_joint_columns_make_motion(load):
    motion = load("Frame,Left Hip_Z,Left Hip_X,Left Hip_Y,toe.x,toe.y,toe.z\n0,3,1,2,4,5,6\n")
    assert (motion.joints, motion.positions.tolist()) == (["Left Hip", "toe"], [[[1, 2, 3], [4, 5, 6]]])


@settings.get_profile("inputs")
@given(
    arrays(float, st.tuples(st.integers(1, 5), st.integers(2, 4)), elements=st.floats(-1e9, 1e9)),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("|", ".")]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
    st.booleans(),
)
def test_any_matrix_comes_back(load, values, marks, quoting, has_header, has_names):
    writer = csv.writer(text := io.StringIO(), delimiter=marks[0], quoting=quoting)
    if has_header:
        writer.writerow(["who"] * has_names + [f"c{index}" for index in range(values.shape[1])])
    for row in values.tolist():
        writer.writerow(['Doe, "J"'] * has_names + [repr(value).replace(".", marks[1]) for value in row])
    assert_array_equal(load(text.getvalue()).values, values)


@pytest.mark.parametrize(
    "text", ["P1\t1\t2\t3\n", "name,label,x1,x2,x3\na.jpg,cat,1,2,3", "x" * 256 + "mustard,1,2,3"], ids=range(3)
)
def test_a_matrix_that_looks_like_another_form(load, text):
    assert load(text).values.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("form", ["%d", "%.3f", "%.6g", "%+.14E", "%.16g", "%.18e", "%12.4f"])
@pytest.mark.parametrize("separator", [",", " "])
def test_every_number_has_the_bits_that_python_gives_it(load, monkeypatch, form, separator):
    monkeypatch.setattr(cells, "BLOCK_CHARACTERS", 2**12)
    monkeypatch.delattr(cells.CellReader, "_by_rows")
    random = np.random.default_rng(0)
    values = random.normal(size=(500, 6)) * 10.0 ** random.integers(-25, 25, (500, 6))
    rows = [[form % value for value in row] for row in values]
    table = load("\n".join(map(separator.join, rows)), header=False, axes="nd")
    assert table.values.tobytes() == np.array([list(map(float, row)) for row in rows]).tobytes()


@pytest.mark.parametrize("word", ["-nan", "+NaN", "-nan(ind)"])
@pytest.mark.parametrize("number", ["1.5", "1,5"])
def test_nan_as_c_prints_it_is_a_missing_value(load, word, number):
    table = load(f"a;b;c\n{number};2;3\n{word};;4\n")
    np.testing.assert_array_equal(table.values, [[1.5, 2, 3], [np.nan, np.nan, 4]])


def test_a_short_row_between_spaces_is_no_row_with_a_gap(load):
    with pytest.raises(InputError, match="line 3 has 2 cells"):
        load("a b c\n1.5 2 3\n4  6\n7 8 9\n")


@pytest.mark.parametrize("place", [0, 255, 256, 599])
def test_a_text_column_is_found_anywhere_in_a_wide_table(load, place):
    values = np.random.default_rng(0).random((3, 599))
    rows = [[f"band_{index}" for index in range(599)], *([*map(str, row)] for row in values.tolist())]
    for row, cell in zip(rows, ["site", "north", "south", "east"], strict=True):
        row.insert(place, cell)
    table = load("\n".join(map(",".join, rows)))
    assert table.names == ["north", "south", "east"]
    assert_array_equal(table.values, values)
