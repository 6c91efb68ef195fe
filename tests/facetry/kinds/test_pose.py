import csv
import io
import json
import tarfile
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

from app.sample import ACTIONS, draw
from facetry.core.detection.boxes import as_boxes, box_iou
from facetry.core.pose.footage import Example
from facetry.core.pose.training import selection, validation
from facetry.core.pose.training.gradients import fit_gradient_encoder
from facetry.datasets import read_upload
from facetry.errors import InputError
from facetry.export import SavedModel, to_json, write_export
from facetry.inputs import File
from facetry.kinds import load, load_export, queries
from facetry.kinds.answers import iter_records
from facetry.kinds.pose import PoseKind, PoseSpec
from facetry.kinds.pose.examples import PersonAnnotations, footage_of
from facetry.kinds.spec import Work
from tests.support import npy, png, zipped

BOX = ("xmin", "ymin", "xmax", "ymax")


@cache
def sample():
    with zipfile.ZipFile(io.BytesIO(draw("clips").data)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    return files, list(csv.DictReader(io.StringIO(files.pop("labels.csv").decode())))


def sheet(rows, columns):
    lines = dict.fromkeys(",".join(row[column] for column in columns) for row in rows)
    return File("labels.csv", "\n".join([",".join(columns), *lines]).encode())


def clips(subjects, columns=("name", "label", "group", "frame", *BOX), actions=ACTIONS):
    files, rows = sample()
    rows = [row for row in rows if int(row["group"][-1]) in subjects and row["label"] in actions]
    return read_upload(
        [*(File(name, files[name]) for name in dict.fromkeys(row["name"] for row in rows)), sheet(rows, columns)]
    )


@cache
def frames(name):
    return [
        np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(Image.open(io.BytesIO(sample()[0][name])))
    ]


def box(name, frame):
    left, top, right, bottom = next(
        [int(row[key]) for key in BOX] for row in sample()[1] if (row["name"], row["frame"]) == (name, str(frame))
    )
    return np.array([left, top, right - left, bottom - top])


def crop(name, frame):
    x, y, width, height = box(name, frame)
    return frames(name)[frame][y : y + height, x : x + width]


def animation(pictures, milliseconds=40):
    first, *rest = map(Image.fromarray, pictures)
    first.save(
        buffer := io.BytesIO(), "PNG", save_all=True, append_images=rest, duration=milliseconds, compress_level=0
    )
    return read_upload([File("clip.png", buffer.getvalue())])


def stills(*pictures):
    return read_upload([File(f"{at}.png", png(each)) for at, each in enumerate(pictures)])


def fit(data, others=None, **fields):
    spec = PoseKind.resolve(PoseSpec(kind="pose", dataset="d", **fields), data)
    return PoseKind.fit(Work(spec, data, others=others or {}))


def ask(model, query, data, **options):
    return json.loads(to_json(list(iter_records(model.answer(query, data, queries()[query].options(**options))))))


def score(model, query, data):
    return model.score(query, data, model.answer(query, data, queries()[query].options())).summary(data.warn)


def imported(saved):
    write_export(saved, file := io.BytesIO())
    return load_export("model.npz", io.BytesIO(file.getvalue()), 2**30)


@pytest.fixture(scope="module")
def model():
    """Exported and read back, so that every test also tries what is stored."""
    return imported(fit(clips({0, 1, 2})).save())


def test_it_knows_a_new_persons_actions_in_clips_and_stills(model):
    data = clips({3})
    assert score(model, "action", data)["correct"] == len(ACTIONS)
    assert score(model, "pose", data)["accuracy"] > 0.85
    assert score(model, "detect", data)["mean_average_precision"] > 0.9


@pytest.mark.parametrize(("step", "repeats"), [(3, 1), (1, 2)])
def test_the_frame_rate_does_not_matter(model, step, repeats):
    for action in ACTIONS:
        pictures = np.repeat(frames(f"{action}-3.png")[::step], repeats, axis=0)
        pictures[:, 0, 0, 0] = np.arange(len(pictures))  # Or the encoder would merge equal frames.
        (result,) = ask(model, "action", animation(pictures, 40 * step // repeats))
        assert (result["label"], len(result["frames"])) == (action, len(pictures))


def test_a_track_follows_the_person_across_chunks_and_ends_when_they_are_gone(model, monkeypatch):
    monkeypatch.setattr("facetry.core.pose.people.tracking._CHUNK_FRAMES", 10)
    empty = [np.full((120, 160, 3), 150 + at, np.uint8) for at in range(16)]
    (result,) = ask(model, "action", animation([*frames("walk-3.png"), *empty]))
    found = as_boxes([each["box"] for each in result["frames"][:20]])
    assert np.diagonal(box_iou(found, as_boxes([box("walk-3.png", at) for at in range(20)]))).min() > 0.5
    assert result["frames"][-8:] == [{"box": None, "primitive": None}] * 8
    assert ask(model, "action", animation(empty))[0]["label"] == "background"


@pytest.mark.parametrize("zoom", [0.75, 4])
def test_it_finds_several_people_of_any_size(model, zoom):
    both = Image.fromarray(np.hstack([frames("wave-3.png")[5], frames("jump-3.png")[5]]))
    (result,) = ask(model, "pose", stills(np.asarray(both.resize((int(320 * zoom), int(120 * zoom))))))
    people = sorted(result["people"], key=lambda person: person["box"][0])
    assert [person["label"] for person in people] == ["wave", "jump"]
    truth = zoom * as_boxes([box("wave-3.png", 5), box("jump-3.png", 5) + np.array([160, 0, 0, 0])])
    assert np.diagonal(box_iou(as_boxes([person["box"] for person in people]), truth)).min() > 0.5
    assert np.linalg.norm(people[0]["descriptor"]) == pytest.approx(1, abs=1e-4)


def test_each_person_in_a_clip_has_their_own_action(model):
    pictures = map(np.hstack, zip(frames("wave-3.png"), frames("jump-3.png"), strict=True))
    (result,) = ask(model, "action", animation(pictures))
    people = sorted(result["people"], key=lambda person: person["boxes"][0][0])
    assert [[run["label"] for run in person["timeline"]] for person in people] == [["wave"], ["jump"]]
    assert [person["label"] for person in people if person["main"]] == [result["label"]]


def test_frames_with_nobody_in_view_are_not_scored_as_stills(model):
    data = animation([*frames("walk-3.png"), *(np.full((120, 160, 3), 150 + at, np.uint8) for at in range(30))])
    example = Example(footage_of(data, data[0]), "walk", None)
    predictions = validation.predict(model.recogniser, model.state.labels, [example], [0])
    assert 20 <= sum(not each.is_clip for each in predictions) <= 28


def test_a_list_that_the_limit_cuts_says_so(model):
    data = stills(np.hstack([frames("wave-3.png")[5], frames("jump-3.png")[5]]))
    results = [ask(model, "pose", data, limit=limit)[0] for limit in (1, 2)]
    assert [(len(each["people"]), each["truncated"]) for each in results] == [(1, True), (2, False)]


def test_empty_and_tiny_images_hold_nobody_and_break_no_query(model):
    data = stills(frames("wave-3.png")[0][:, 110:], np.zeros((1, 1), np.uint8), np.full((3, 400), 255, np.uint8))
    answers = {query: ask(model, query, data) for query in model.queries}
    assert [each["people"] for each in answers["pose"]] == [[]] * 3
    assert [each["label"] for each in answers["classify"]] == ["background"] * 3
    assert {len(results) for results in answers.values()} == {3}


def test_classify_takes_crops_cut_to_the_box(model):
    results = ask(model, "classify", stills(*(crop(f"{action}-3.png", 3) for action in ACTIONS)))
    assert [each["label"] for each in results] == ["person"] * 4


def test_reconstruct_tells_the_person_from_the_background(model):
    data = stills(frames("jump-3.png")[2])
    (result,) = ask(model, "reconstruct", data)
    assert len(result["values"]) == 9 * 15 * 11
    np.testing.assert_allclose(result["values"], np.add(result["person"], result["background"]))
    assert result["residual"] < np.linalg.norm(result["values"])
    assert np.linalg.norm(result["person"]) > np.linalg.norm(result["background"])
    assert model.picture("reconstruct", data, queries()["reconstruct"].options()).width > 600


def test_similar_gives_like_poses_and_never_the_item_itself(model):
    renamed = read_upload([File("other.png", sample()[0]["bend-0.png"])])
    results = ask(model, "similar", renamed, limit=3)
    assert [len(result["matches"]) for result in results] == [3] * len(frames("bend-0.png"))
    matches = {(match["name"], match["label"]) for result in results for match in result["matches"]}
    assert matches == {("bend-1.png", "bend"), ("bend-2.png", "bend")}


def test_a_clip_that_only_opens_like_a_training_clip_is_another_item(model):
    data = animation([frames("bend-0.png")[0], *frames("wave-3.png")])
    assert "bend-0.png" in {match["name"] for match in ask(model, "similar", data, limit=5)[0]["matches"]}


def test_a_training_still_is_known_again_when_saved_otherwise():
    data = read_upload(
        [File("crops.zip", zipped({f"{at % 2}/{at}.png": png(crop("walk-0.png", at)) for at in range(4)}))]
    )
    Image.fromarray(crop("walk-0.png", 0)).save(file := io.BytesIO(), "BMP")
    (result,) = ask(fit(data, method="paper"), "similar", read_upload([File("other.bmp", file.getvalue())]))
    assert sorted(match["index"] for match in result["matches"]) == [1, 2, 3]


def test_a_dim_frame_of_a_16_bit_clip_stays_dim():
    clip = np.tile(np.linspace(0, 4000, 32, dtype=np.uint16), (5, 32, 1))
    clip[0] //= 4
    Image.fromarray(clip[0]).save(
        file := io.BytesIO(), "TIFF", save_all=True, append_images=[*map(Image.fromarray, clip[1:])]
    )
    data = read_upload([File("clip.tif", file.getvalue())])
    means = [
        pyramid.luma(as_boxes([0, 0, 32, 32]), 32, 32).mean() for _, pyramid in footage_of(data, data[0]).pyramids(1)
    ]
    assert means[0] == pytest.approx(means[1] / 4, abs=0.03)


def test_a_model_of_format_1_still_leaves_the_item_itself_out_and_exports_only_a_thumbnail():
    with tarfile.open(Path(__file__).parents[2] / "formats" / "1.tar.xz") as archive:
        export = next(each for each in archive if each.name.endswith("files/pose.npz"))
        model = load_export("pose.npz", io.BytesIO(archive.extractfile(export).read()), 2**30)
    results = ask(model, "similar", read_upload([File("other.png", sample()[0]["bend-0.png"])]), limit=20)
    names = {match["name"] for result in results for match in result["matches"]}
    assert "bend-1.png" in names
    assert "bend-0.png" not in names
    assert model.save().arrays["_example.pixels"].shape == (60, 80, 3)


@pytest.mark.parametrize("query", ["action", "pose", "classify", "detect"])
def test_a_score_says_how_much_of_it_was_trained_on(model, query):
    mixed, new = clips({0, 3}, actions=["bend"]), clips({3}, actions=["bend"])
    assert score(model, query, mixed)["trained_on"] == (1 if query == "action" else len(frames("bend-0.png")))
    assert "were in the training data" in mixed.warnings[0]
    assert "trained_on" not in score(model, query, new)
    assert not new.warnings


def test_every_figure_is_drawn(model):
    assert list(model.figures) == ["detections", "pose_basis", "background_basis", "primitives", "histograms"]
    assert all(np.ptp(np.asarray(model.figure(name))) > 100 for name in model.figures)
    np.testing.assert_allclose(model.array("histograms").sum(axis=1), 1, rtol=1e-5)


def test_without_pictures_it_keeps_no_pixel_or_name_and_answers_the_same(model):
    bare = imported(model.without_pictures().save())
    assert list(bare.figures) == ["pose_basis", "background_basis", "histograms"]
    assert sum(array.size for array in bare.save().arrays.values() if array.dtype == np.uint8) < 32
    data = stills(frames("jump-3.png")[2])
    assert ask(bare, "pose", data) == ask(model, "pose", data)
    assert [match["name"] for match in ask(bare, "similar", data, limit=2)[0]["matches"]] == ["", ""]


def test_a_model_whose_arrays_disagree_is_refused(model):
    saved = model.save()
    accepted = set()
    for name, array in saved.arrays.items():
        with suppress(InputError):
            load(SavedModel(saved.header, saved.arrays | {name: array[:-1]})).check()
            accepted.add(name)
    assert accepted == {"background_basis", "_example.pixels", "_fingerprints"}  # Nothing depends on their lengths.


def test_clips_without_boxes_are_enough():
    model = fit(clips({0, 1, 2}, ("name", "label")))
    assert score(model, "action", clips({3}))["correct"] == len(ACTIONS)


def test_folders_of_crops_are_enough_and_test_folders_are_scored():
    members = {
        f"{'test' if subject == 3 else 'train'}/{action}/{subject}-{at}.png": png(crop(f"{action}-{subject}.png", at))
        for subject in range(4)
        for action in ("walk", "jump")
        for at in range(0, 20, 3)
    }
    model = fit(read_upload([File("crops.zip", zipped(members))]))
    assert model.summary["held_out"]["test"]["stills"]["accuracy"] > 0.9


def test_the_published_method_cross_validates_without_the_held_out_group(monkeypatch):
    trained_on = []

    def spy(data, config, report):
        trained_on.append(
            {tracklet.group for tracklet in (*data.tracklets, *config.clean)} | {each.group for each in data.scenes}
        )
        return fit_gradient_encoder(data, config, report)

    monkeypatch.setattr(selection, "fit_gradient_encoder", spy)
    plain = read_upload([draw("figures")])
    plain = plain.select(np.arange(len(plain)) % 15 == 0)
    data = clips({0, 1}, actions=("walk", "bend"))
    model = fit(data, {"clean_poses": plain}, method="paper", cross_validate="group")
    assert [groups & {"person-0", "person-1"} for groups in trained_on[1:]] == [{"person-1"}, {"person-0"}]
    scored = model.summary["cross_validation"]
    assert (scored["clips"]["scored"], scored["stills"]["scored"]) == (4, sum(item.frames for item in data))
    assert scored["clips"]["correct"] >= 3
    assert imported(model.save()).figure("confusion").width > 600
    assert list(model.without_pictures().summary["cross_validation"]) == ["clips", "stills"]


def test_a_copy_of_a_held_out_clip_is_left_out_with_it(monkeypatch):
    trained_on = []

    def spy(data, config, report):
        trained_on.append({tracklet.track.label for tracklet in data.tracklets})
        return fit_gradient_encoder(data, config, report)

    monkeypatch.setattr(selection, "fit_gradient_encoder", spy)
    files = [
        File(name, sample()[0][f"walk-{subject}.png"]) for name, subject in (("a.png", 0), ("b.png", 1), ("c.png", 0))
    ]
    labels = File("labels.csv", b"name,label,group\na.png,first,a\nb.png,second,b\nc.png,copy,")
    fit(read_upload([*files, labels]), method="paper", cross_validate="group")
    assert trained_on[1:] == [{"second"}, {"first", "copy"}]


def test_boxes_that_say_person_take_the_items_action_and_other_things_are_passed_over():
    pixels = png(frames("walk-0.png")[0])
    voc = "<annotation><filename>a.png</filename>{}</annotation>".format(
        "".join(
            f"<object><name>{name}</name><bndbox><xmin>9</xmin><ymin>9</ymin><xmax>40</xmax><ymax>80</ymax></bndbox></object>"
            for name in ("person", "car")
        )
    )
    data = read_upload([File("a.png", pixels), File("a.xml", voc.encode()), File("l.csv", b"name,label\na.png,walk")])
    annotations = PersonAnnotations(data)
    annotations.warn()
    assert [track.label for track in annotations.examples()[0].tracks] == ["walk"]
    assert data.warnings == ["Boxes of car were not taken for people."]


@pytest.mark.parametrize(
    ("files", "fields", "message"),
    [
        ({"m.npy": npy(np.ones((4, 3)))}, {}, "A pose model takes"),
        ({}, {}, "no training item has a box or a label"),
        ({"l.csv": b"name,label,x,y,w,h\na.png,walk,2,2,5,9"}, {}, "under 16 pixels high"),
        ({"l.csv": b"name,label\na.png,walk"}, {"cross_validate": "group"}, "needs two groups"),
    ],
)
def test_a_fit_that_is_bound_to_fail_is_refused_at_once(files, fields, message):
    files = files if "m.npy" in files else {"a.png": png(np.zeros((60, 30), np.uint8))} | files
    with pytest.raises(InputError, match=message):
        PoseKind.resolve(
            PoseSpec(kind="pose", dataset="d", **fields), read_upload([File(*each) for each in files.items()])
        )


def test_through_the_service_one_label_makes_a_person_detector(client):
    job = client.run(kind="pose", dataset=client.sample("scenes")["id"])
    applied = client.run(kind="apply", dataset=job["spec"]["dataset"], model=job["model"], query="detect", split="test")
    assert applied["summary"]["recall"] > 0.9
    assert applied["summary"]["false_alarm_count"] <= 1
