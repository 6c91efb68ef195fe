import csv
import io

import numpy as np
import orjson
import pytest

from facetry.csv_text import array_csv
from facetry.export import to_json
from facetry.kinds.answers import LabelScores, Nested, iter_records
from facetry.kinds.answers_csv import results_csv

NAMES = ["a.png", 'say "b", then\nc', "=1+1"]
BOXES = np.arange(12.0).reshape(3, 4)


def cells(column, value):
    if isinstance(value, dict | list):
        places = ("x", "y", "width", "height") if column.endswith("box") else range(len(value))
        for name, part in value.items() if isinstance(value, dict) else zip(places, value, strict=True):
            yield from cells(f"{column}.{name}" if column else name, part)
    elif value is not None:
        yield column, "'=1+1" if value == "=1+1" else value


def record_by_record(batches, listed):
    """The slow, obvious table: the JSON's records, flattened one by one."""
    for record in orjson.loads(to_json(list(iter_records(batches)))):
        for each in record.get(listed) or [None]:
            yield dict(cells("", record | {listed: each}))


def answers(**columns):
    return {"index": np.arange(3), "name": NAMES, **columns}


TIMELINE = Nested([2, 0, 1], {"start": np.array([0, 5, 7]), "label": ["run", None, "walk"]})
CASES = {
    "vectors": [answers(w=np.float32([[0.1, 1e-9], [3e20, np.nan], [-2, 0]]), odd=np.array([True, False, True]))],
    "scores": [answers(scores=LabelScores(["x,y", "z"], np.float32([[0.1, 0.9]] * 3)), _hidden=np.arange(3))],
    "frames in one batch": [answers(v=np.ones((3, 2))), answers(frame=np.array([-1, 0, 1]), v=np.ones((3, 2)))],
    "records": [answers(found=Nested([0, 2, 1], {"box": BOXES, "frame": np.array([-1, 2, -1])}), n=np.arange(3))],
    "lists in records": [answers(found=Nested([3, 0, 0], {"box": BOXES, "timeline": TIMELINE}), other=TIMELINE)],
    "plain values": [
        answers(found=[[{"box": [1, 2, 3, 4], "a": {"b": [5]}}], [], [{"box": None}]], v=[[1], [], [2, 3]])
    ],
    "many pieces": [{"index": np.arange(9000), "v": np.random.default_rng(0).random((9000, 9), np.float32)}],
}


@pytest.mark.parametrize("case", CASES)
def test_the_table_holds_what_the_records_do(case):
    rows = list(csv.DictReader(io.StringIO("".join(results_csv(lambda: CASES[case])), newline="")))
    for row, expected in zip(rows, record_by_record(CASES[case], "found"), strict=True):
        found = {
            name: float(text) if isinstance(expected.get(name), float) else text for name, text in row.items() if text
        }
        assert found == {name: value if isinstance(value, float) else str(value) for name, value in expected.items()}


def test_an_array_keeps_its_values_its_gaps_and_its_infinities():
    array = np.float32([[0.1, np.nan], [1e-30, 7], [np.inf, -np.inf]])
    lines = "".join(array_csv(array, ["@a", "b"])).splitlines()
    assert lines[0] == "'@a,b"
    np.testing.assert_array_equal(np.loadtxt(lines[1:], np.float32, delimiter=","), array)
