import io
import itertools
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from facetry.core.types import silent
from facetry.datasets import Collection, read_upload
from facetry.datasets.joiner import Joiner
from facetry.datasets.local import LocalSegment
from facetry.inputs import NO_OPTIONS, Box, File
from facetry.inputs.edits import Edit
from facetry.inputs.options import Format1Options
from facetry.limits import Limits
from facetry.userdata import ArrayInput, BytesInput, PillowInput

NUT = Box(1, 2, 3, 4, "nut")
BOLT = Box(4, 3, 2, 2, "bolt")


def photo(level):
    Image.new("L", (8, 8), level).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def zipped(files, name="set.zip"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return {name: buffer.getvalue()}


def boxes(name, box):
    return f"name,label,x,y,w,h\n{name},{box.label},{box.x},{box.y},{box.width},{box.height}".encode()


def saved(save=np.savez, *array, **arrays):
    save(buffer := io.BytesIO(), *array, **arrays)
    return buffer.getvalue()


def segment(files, is_format_1=False):
    inputs = [BytesInput(name, len(data), data) for name, data in (files.items() if isinstance(files, dict) else files)]
    made = LocalSegment(inputs, Limits(), Format1Options() if is_format_1 else NO_OPTIONS, silent)
    if is_format_1:
        made.catalog = replace(made.catalog, digests=None)
    return made


def join(*uploads):
    """Looking at the dataset after each upload, as the service does, must give what one look at the end gives."""
    stepwise, at_once = Joiner(), Joiner()
    looks = []
    for upload in uploads:
        made = upload if isinstance(upload, LocalSegment) else segment(upload)
        at_once.add(made)
        stepwise.add(made)
        looks.append((look := stepwise.joined(), whole(look)))
    assert all(whole(replace(look)) == seen for look, seen in looks)
    assert whole(at_once.joined()) == looks[-1][1]
    return looks[-1][0]


def whole(joined):
    if joined.annotations.error:
        return joined.annotations.error
    annotated = joined.annotated
    said = annotated.skipped, annotated.box_labels, joined.warnings, joined.unread, joined.reading
    return list(Collection(joined)), joined.outside_splits.tolist(), joined.vector_rows.tolist(), said


def column(joined, field):
    return [getattr(item, field) for item in Collection(joined)]


def levels(data):
    """The grey level of each item, from its prepared row."""
    samples = data.rows(data.layout()).samples
    stored = np.concatenate([part.stored for part in samples.parts])[:, 0]
    return stored[slice(None) if samples.selection is None else samples.selection].tolist()


FIRSTS = [zipped({"day1/IMG_1.png": photo(1)}), {"day1/IMG_1.png": photo(1)}, {"IMG_1.png": photo(1)}]
SECONDS = [zipped({"day2/IMG_1.png": photo(2)}), {"IMG_1.png": photo(2)}, {"img_1.jpg": photo(2)}]


@pytest.mark.parametrize(("first", "second"), list(itertools.product(FIRSTS, SECONDS)))
class TestNamesakes:
    @pytest.mark.parametrize("name", ["IMG_1.png", "IMG_1", "day1/IMG_1.png"])
    def test_boxes_stay_with_their_item(self, first, second, name):
        labels = {"boxes.csv": boxes(name, NUT)}
        for uploads in ([first, labels], [labels, first], [first | labels]):
            joined = join(*uploads, second)
            assert (column(joined, "boxes"), joined.annotated.skipped) == ([[NUT], None], [])

    def test_each_is_labelled_by_its_listed_name(self, first, second):
        one, two = join(first, second).names
        joined = join(first, second, {"2.csv": boxes(two, BOLT)}, {"1.csv": boxes(one, NUT)})
        assert column(joined, "boxes") == [[NUT], [BOLT]]

    def test_boxes_belong_to_the_photo_that_they_came_with(self, first, second):
        joined = join(first | {"b.csv": boxes("IMG_1.png", NUT)}, second | {"b.csv": boxes("IMG_1.png", BOLT)})
        assert column(joined, "boxes") == [[NUT], [BOLT]]

    def test_embeddings_stay_with_their_item(self, first, second):
        vectors = {"v.npz": saved(embeddings=np.ones((1, 3)), names=["IMG_1.png"])}
        assert join(first, vectors, second).vector_rows.tolist() == [0, -1]


def test_a_shared_name_labels_neither_item_and_gives_their_names():
    joined = join({"a.png": photo(1)}, {"a.png": photo(2)}, {"b.csv": boxes("a.png", NUT)})
    assert column(joined, "boxes") == [None, None]
    assert "several items match a.png (a#1.png, a#2.png)" in joined.annotated.skipped[0].reason


def test_a_sidecar_can_bear_a_numbered_name():
    joined = join([("a.png", photo(1)), ("a.png", photo(2))], {"a#2.txt": b"0 .5 .5 .5 .5", "a#3.txt": b""})
    assert column(joined, "boxes") == [None, [Box(2, 2, 4, 4, "0")]]
    assert "no item matches a#3.txt" in joined.annotated.skipped[0].reason


def test_a_list_of_all_names_may_come_with_the_newest_photo():
    labels = {"l.csv": b"name,label\nIMG_1.png,old\nday2/IMG_1.png,new"}
    assert column(join(FIRSTS[2], SECONDS[0] | labels), "label") == ["old", "new"]


@pytest.mark.parametrize(
    "labels",
    [
        {"l.csv": b"name,x,y,w,h\ntrain/1.png,2,2,4,4\ntest/1.png,3,3,2,2"},
        zipped({"labels/train/1.txt": "0 .5 .5 .5 .5", "labels/test/1.txt": "0 .5 .5 .25 .25"}),
    ],
    ids=["csv", "yolo"],
)
def test_names_with_folders_find_their_items_in_any_order(labels):
    for uploads in itertools.permutations(
        [labels, zipped({"train/1.png": photo(1)}), zipped({"test/1.png": photo(2)})]
    ):
        joined = join(*uploads)
        assert {item.name: item.boxes[0].width for item in Collection(joined)} == {"train/1.png": 4, "test/1.png": 2}
        assert joined.annotated.skipped == []


def test_tracks_wait_for_their_frames():
    tracks = b'<annotations><track label="nut"><box frame="1" xtl="1" ytl="2" xbr="4" ybr="6"/></track></annotations>'
    joined = join({"x.xml": tracks}, {"other.png": photo(1)}, {"frame_000001.png": photo(2)})
    assert (column(joined, "boxes"), joined.annotated.skipped) == ([None, [NUT]], [])


@pytest.mark.parametrize(
    "again",
    [
        {"b.png": photo(2), "c.png": photo(3), "a.png": photo(1), "d.png": photo(4)},
        zipped({"set/a.png": photo(1), "set/b.png": photo(2), "set/c.png": photo(3), "set/d.png": photo(4)}),
        [("c.png", photo(3)), ("c.png", photo(3)), ("b.png", photo(2)), ("d.png", photo(4))],
    ],
    ids=["loose", "zipped", "in one upload"],
)
@pytest.mark.parametrize("is_format_1", [False, True])
def test_a_photo_sent_twice_is_one_item(again, is_format_1):
    joined = join(segment({"a.png": photo(1), "b.png": photo(2)}, is_format_1), again)
    data = Collection(joined)
    assert list(data.names) == ["a.png", "b.png", "c.png", "d.png"]
    assert levels(data) == [next(data.frames(item))[0, 0, 0] for item in data] == [1, 2, 3, 4]
    assert "not added again" in joined.warnings[0]


def test_a_photo_sent_again_brings_its_new_boxes_and_folder():
    again = zipped({"cat/a.png": photo(1), "dog/b.png": photo(3), "b.csv": boxes("a.png", NUT)})
    joined = join({"a.png": photo(1)}, {"a.png": photo(2)}, again)
    assert (column(joined, "boxes"), column(joined, "split")) == ([[NUT], None, None], [None] * 3)
    sorted_into_folders = join({"a.png": photo(1)}, zipped({"cat/a.png": photo(1), "dog/b.png": photo(3)}))
    assert column(sorted_into_folders, "label") == ["cat", "dog"]


def test_a_table_sent_twice_is_not_doubled():
    table = {"t.csv": b"a,b\n1,7\n5,3"}
    assert len(join(table, table).items) == 2
    assert len(join(table, {"t.csv": b"a,b\n1,7\n5,4"}).items) == 4


def test_the_same_bytes_under_other_names_are_other_items():
    assert len(join(zipped({"a/1.png": photo(0), "b/1.png": photo(0)}), {"2.png": photo(0)}).items) == 3
    assert len(join(zipped({"train/1.png": photo(0)}), zipped({"test/1.png": photo(0)})).items) == 2


def test_inputs_that_differ_only_past_their_first_bytes_are_kept():
    images = [PillowInput("a", 64, Image.new("L", (8, 8), level)) for level in (1, 2)]
    arrays = [ArrayInput("a", 64, np.full((2, 3), level)) for level in (1, 2)]
    assert [len(join(LocalSegment(each, Limits(), NO_OPTIONS, silent)).items) for each in (images, arrays)] == [2, 4]


def test_a_query_answers_for_every_file():
    assert list(read_upload([File("a.png", photo(1))] * 2).names) == ["a.png", "a.png"]


@pytest.mark.parametrize("names", [["a.png", "b.png"], ["x/a.png", "y/b.png"], ["a.rf.0123abcd.png"], ["a.csv"]])
def test_the_short_way_to_join_a_query_gives_what_the_joiner_does(names):
    data = read_upload([File(name, b"1,2\n3,4\n" if "csv" in name else photo(1)) for name in names])
    joiner = Joiner(is_query=True)
    joiner.add(*data.joined.segments)
    assert repr(replace(data.joined, naming=None)) == repr(replace(joiner.joined(), naming=None))
    assert list(data) == list(Collection(joiner.joined()))


def test_format_1_keeps_its_items_and_names():
    joined = join(*(segment({"a.png": photo(1)}, is_format_1=True) for _ in range(2)))
    assert list(joined.names) == ["a.png", "a.png"]


@pytest.mark.parametrize(
    ("uploads", "outside"),
    [
        ([["x/train/good/1", "x/test/bad/2", "x/ground_truth/bad/2_mask"]], ["ground_truth/bad/2_mask"]),
        ([["train/1", "test/2", "unsorted/3", "preview"]], ["preview", "unsorted/3"]),
        ([["train/1"], ["test/2"], ["masks/3"]], ["masks/3"]),
        ([["good/1", "test/bad/2", "ground_truth/bad/2"]], ["ground_truth/bad/2"]),
        ([["train/1", "test/2"], ["3"]], []),
        ([["cat/1", "dog/2", "test/cat/3"]], []),
        ([["ground_truth/1", "predicted/1"]], []),
    ],
    ids=["mvtec", "strays", "appended", "no train folder", "a bare photo", "only a test folder", "no splits"],
)
@pytest.mark.parametrize("pack", [zipped, dict])
def test_files_outside_the_splits_are_not_training_data(uploads, outside, pack):
    joined = join(*(pack({name: photo(0) for name in names}) for names in uploads))
    assert (
        sorted(name.removeprefix("x/") for name in joined.names.take(np.flatnonzero(joined.outside_splits))) == outside
    )
    training = Collection(joined).split("train")
    assert len(training) == len(joined.items) - len(outside) - column(joined, "split").count("test")
    assert bool(training.warnings) == bool(outside)
    assert bool(joined.warnings) == any("ground_truth" not in name for name in outside)


def test_voc_masks_are_outside_the_listed_splits():
    files = {f"{folder}/{name}.png": photo(0) for folder in ("JPEGImages", "SegmentationClass") for name in "ab"}
    joined = join(zipped(files | {"ImageSets/Main/val.txt": "b"}))
    assert (column(joined, "split"), joined.outside_splits.tolist()) == ([None, "valid", None, None], [0, 0, 1, 1])


def test_a_labels_file_can_bring_a_stray_into_training():
    joined = join(zipped({"train/a/1.png": photo(1), "more/2.png": photo(2)}), {"l.csv": b"name,split\n2.png,train"})
    assert not joined.outside_splits.any()


def test_an_upload_places_only_the_boxes_that_it_bears_on(monkeypatch):
    rows = "".join(f"\n{number}.png,nut,1,2,3,4" for number in range(51))
    joiner = Joiner()
    joiner.add(segment({f"{at}.png": photo(at) for at in range(50)} | {"b.csv": f"name,label,x,y,w,h{rows}".encode()}))
    assert len(joiner.joined().annotated.skipped) == 1
    placed = []
    monkeypatch.setattr("facetry.inputs.annotated.place_boxes", lambda entry, *_: placed.append(entry.name) or [BOLT])
    joiner.add(segment({"50.png": photo(50), "c.csv": boxes("7.png", BOLT)}))
    joined = joiner.joined()
    assert (sorted(placed), joined.annotated.skipped) == (["50.png", "7.png"], [])
    assert (len(joined.boxes), joined.annotated.box_labels) == (51, {"nut", "bolt"})


@pytest.mark.parametrize("seed", range(20))
def test_edits_give_the_same_dataset_however_late_a_process_reads_them(seed):
    """Against a plain table of the items that are left, which each upload and edit changes in turn."""
    rng = np.random.default_rng(seed)
    stepwise, uploads, edits = Joiner(), [], []
    table, count = {}, 0
    for step in range(25):
        number = int(rng.integers(4))
        name, label = f"{number}.png", f"label {step}"
        action = rng.choice(["send", "file", "edit", "delete"]) if name in table else "send"
        if action == "send":
            uploads.append(segment({name: photo(number)}))
            count += table.setdefault(name, [count, None])[0] == count
        elif action == "file":
            uploads.append(segment({"labels.csv": f"name,label\n{name},{label}".encode()}))
            table[name][1] = label
        elif action == "edit":
            table[name][1] = label if step % 3 else None
            edits.append(Edit(after=len(uploads), items=table[name][:1], changes={"label": table[name][1]}))
        else:
            edits.append(Edit(after=len(uploads), items=table.pop(name)[:1], deletes=True))
        if action in ("send", "file"):
            stepwise.add(uploads[-1])
        else:
            stepwise.edits.add(edits[-1])
        assert {item.name: [item.index, item.label] for item in Collection(stepwise.joined())} == table
    at_once = Joiner()
    for edit in edits:
        at_once.edits.add(edit)
    for upload in uploads:
        at_once.add(upload)
    assert whole(at_once.joined()) == whole(stepwise.joined())


def test_namesakes_are_numbered_across_large_arrays_and_deleted_ones_do_not_count():
    count = 30_000
    joiner = Joiner()
    for level, name in enumerate(["batch.npy", "other.npy", "batch.npy"]):
        joiner.add(segment({name: saved(np.save, np.full((count, 2, 2, 1), level, np.uint8))}))
    joiner.edits.add(Edit(after=3, items=[0], deletes=True))
    first, second = ([f"batch.npy[{row}]#{number}" for row in range(1, count)] for number in (1, 2))
    others = [f"other.npy[{row}]" for row in range(count)]
    assert list(Collection(joiner.joined()).names) == [*first, *others, "batch.npy[0]", *second]
