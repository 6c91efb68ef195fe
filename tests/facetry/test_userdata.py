from pathlib import Path

import numpy as np
import pytest

from facetry import FacetryWarning, InputError, userdata
from facetry.userdata import as_inputs, find_files, in_pieces


def test_names_keep_the_folders_that_tell_paths_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("test/cats/10.png", "test/cats/2.png", "test/cats/.git/HEAD", "test/dogs/1.png", "labels.csv"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("test/cats/loop").symlink_to("../cats")

    def names(*paths):
        return [file.name for file in find_files(list(map(Path, paths)))]

    assert names("test/cats", "labels.csv") == ["2.png", "10.png", "labels.csv"]
    assert names("test/cats", "test/dogs") == names("test") == ["cats/2.png", "cats/10.png", "dogs/1.png"]
    assert names("test/cats/2.png", "test/dogs/1.png") == ["cats/2.png", "dogs/1.png"]


def test_a_broken_link_is_named(tmp_path):
    (tmp_path / "1.png").touch()
    (tmp_path / "gone.png").symlink_to("nowhere")
    with pytest.warns(FacetryWarning, match="gone.png"):
        assert [each.name for each in as_inputs(tmp_path)] == ["1.png"]


def test_pieces_keep_under_both_limits(monkeypatch):
    monkeypatch.setattr(userdata.inputs, "PIECE_FILES", 3)
    monkeypatch.setattr(userdata.inputs, "PIECE_BYTES", 10)
    inputs = as_inputs([bytes(size) for size in (1, 1, 1, 1, 20, 6, 4, 1)])
    assert [[each.size for each in piece] for piece in in_pieces(inputs)] == [[1, 1, 1], [1], [20], [6, 4], [1]]


def test_labels_become_text_and_gaps_stay_empty():
    (given,) = as_inputs(np.zeros((4, 2)), [np.float32(1), "cat", None, np.nan])
    assert given.labels == ["1", "cat", "", ""]


def test_masked_values_are_missing():
    (given,) = as_inputs(np.ma.masked_equal([[1, 2], [3, -9]], -9))
    np.testing.assert_array_equal(given.array, [[1, 2], [3, np.nan]])


@pytest.mark.parametrize(
    ("data", "labels", "told"),
    [
        ([], None, "is empty"),
        (np.zeros((0, 3)), None, "is empty"),
        ([[1, 2], [3]], None, "differ in length"),
        (np.zeros((2, 2), complex), None, "not real numbers"),
        (None, None, "NoneType is not a path"),
        ({"images": 1}, None, "dict is not a path"),
        ([b"one", b"two"], ["cat"], "one for each"),
    ],
)
def test_unusable_data_is_refused(data, labels, told):
    with pytest.raises(InputError, match=told):
        as_inputs(data, labels)
