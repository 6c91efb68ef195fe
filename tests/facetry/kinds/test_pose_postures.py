"""People whom gradients do not suit. The only real person at hand is the portrait that matplotlib ships."""

from functools import cache

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image

from facetry.core.detection.boxes import as_boxes, box_iou
from facetry.datasets import read_upload
from facetry.errors import InputError
from facetry.inputs import File
from tests.facetry.kinds.test_pose import animation, ask, fit, imported, stills
from tests.photos import photo
from tests.support import png, zipped

ANGLES = {"upright": 0, "lying": 90, "inverted": 180}


@cache
def portrait(posture):
    with get_sample_data("grace_hopper.jpg") as file:
        return Image.open(file).crop((60, 0, 460, 600)).resize((88, 132)).rotate(ANGLES[posture], expand=True)


def room(seed, *people):
    """With each of the `people`, a posture and an x."""
    scene = photo("plain", seed, (320, 200))
    for posture, x in people:
        scene.paste(portrait(posture), (x, 195 - portrait(posture).height))
    return np.asarray(scene)


def clip(*pictures):
    """At four frames a second, so that the network sees each."""
    pictures = np.array(pictures)
    pictures[:, 0, 0, 0] = np.arange(len(pictures))  # Or the encoder would merge equal frames.
    return animation(pictures, 250)


def folders(pictures):
    return read_upload([File("a.zip", zipped({name: png(each) for name, each in pictures.items()}))])


@pytest.fixture(scope="module")
def model():
    pictures = {f"{name}/{at}.png": room(at, (name, 10 + 33 * at)) for name in ("upright", "lying") for at in range(6)}
    return imported(fit(folders(pictures)).save())


def test_stills_that_are_no_crops_get_the_network_and_their_people_are_found(model):
    assert list(model.summary["features"]["tried"]) == [model.spec.features.kind] == ["neural"]
    both, empty = ask(model, "pose", stills(room(9, ("upright", 15), ("lying", 170)), room(9)))
    people = sorted(both["people"], key=lambda person: person["box"][0])
    assert [person["label"] for person in people] == ["upright", "lying"]
    ious = box_iou(as_boxes([person["box"] for person in people]), as_boxes([[15, 63, 88, 132], [170, 107, 132, 88]]))
    assert np.diagonal(ious).min() > 0.5
    assert empty["people"] == []


def test_a_posture_that_was_not_taught_is_unfamiliar(model):
    results = ask(model, "pose", stills(*(room(9, (posture, 90)) for posture in ANGLES)))
    assert [each["people"][0]["unfamiliar"] for each in results] == [False, False, True]


def test_everyone_in_a_clip_has_a_timeline(model):
    before, after = room(9, ("upright", 25), ("upright", 220)), room(9, ("lying", 10), ("upright", 220))
    (result,) = ask(model, "action", clip(*[before] * 6, *[after] * 6))
    people = sorted(result["people"], key=lambda person: person["boxes"][0][0])
    timelines = [[(run["start"], run["end"], run["label"]) for run in person["timeline"]] for person in people]
    assert timelines == [[(0, 1.5, "upright"), (1.5, 3, "lying")], [(0, 3, "upright")]]
    (main,) = (person for person in people if person["main"])
    assert [frame["box"] for frame in result["frames"]] == main["boxes"]


def test_an_empty_room_is_background(model):
    (result,) = ask(model, "action", clip(*[room(9)] * 3))
    assert (result["label"], result["people"]) == ("background", [])


def test_every_query_and_figure_works_without_the_two_bases(model):
    data = stills(room(9, ("lying", 90)), np.zeros((1, 1), np.uint8))
    answers = {query: ask(model, query, data) for query in model.queries}
    assert [each["label"] for each in answers["classify"]] == ["person", "background"]
    assert answers["similar"][0]["matches"][0]["label"] == "lying"
    assert list(model.figures) == ["detections", "primitives", "histograms"]
    assert all(np.ptp(np.asarray(model.figure(name))) > 100 for name in model.figures)


def test_it_says_so_when_it_has_not_found_the_people():
    empty = {f"{name}/empty{at}.png": room(at) for at, name in enumerate(["upright", "lying"] * 2)}
    shown = {f"{name}/{at}.png": room(at, (name, 40)) for name in ("upright", "lying") for at in range(2)}
    fit(data := folders(empty | shown), features={"kind": "neural"})
    assert "Nobody was found in these items, so they were not used: lying/empty1.png" in data.warnings[0]
    with pytest.raises(InputError, match="finds next to nobody"):
        fit(folders(empty), features={"kind": "neural"})
    fit(data := folders(empty))
    assert any("The network sees no person in most training items" in each for each in data.warnings)
