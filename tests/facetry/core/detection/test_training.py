import io
import weakref
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from benchmarks.drawn_objects import catalogue, photos
from facetry.core.detection import scene as scene_module
from facetry.core.detection.boxes import as_boxes, box_iou
from facetry.core.detection.choice import DetectorConfig
from facetry.core.detection.detector import Detector
from facetry.core.detection.evaluation import match_boxes
from facetry.core.detection.gradients import trainer
from facetry.core.detection.gradients.geometry import ScanGeometry
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.scene import Scene, SceneBoxes
from facetry.core.detection.training import train_detector
from facetry.core.detection.window import Channels
from facetry.errors import InputError
from facetry.kinds.state import check_state, load_state, save_state


def drawn(seed, sizes, **options):
    return [
        [Scene.of(np.asarray(Image.open(io.BytesIO(file))), boxes, ["thing"] * len(boxes)) for file, boxes in split]
        for split in photos(seed, sizes, train=10, test=8, **options)
    ]


def pyramid(scene):
    return Pyramid(scene.load(scene.size))


def mistakes(detector, scenes):
    claims = [match_boxes(detector.detect(pyramid(scene)).boxes, scene.boxes) for scene in scenes]
    hits = sum((each >= 0).sum() for each in claims)
    return sum(map(len, claims)) + sum(len(scene.boxes) for scene in scenes) - 2 * hits


@pytest.fixture(scope="module")
def splits():
    return drawn(1, [(320, 240), (300, 400), (640, 480)])


@pytest.fixture(scope="module")
def detector(splits):
    return train_detector(splits[0], ["thing"]).detector


def test_objects_are_found_in_photos_of_mixed_sizes(detector, splits):
    assert mistakes(detector, splits[1]) == 0


@pytest.mark.parametrize("options", [{"square": 256}, {"aspect": 771 / 61}, {"aspect": 1 / 5}])
def test_stretched_exports_and_long_thin_boxes(options):
    scenes, test = drawn(2, [(640, 360)], **options)
    other = train_detector(scenes, ["thing"]).detector
    for scene in test:
        best = other.detect(pyramid(scene), limit=len(scene.boxes)).boxes
        assert sorted(match_boxes(best, scene.boxes, iou=0.7)) == [*range(len(scene.boxes))]


@pytest.mark.parametrize(
    "config", [DetectorConfig(stages=1), DetectorConfig(estimator="kls"), DetectorConfig(paper=True, window=(16, 16))]
)
def test_other_configs_put_an_object_first(config, splits):
    other = train_detector(splits[0], ["thing"], config).detector
    firsts = [match_boxes(other.detect(pyramid(scene), 0, 1).boxes, scene.boxes)[0] for scene in splits[1]]
    assert np.mean(np.array(firsts) >= 0) >= 0.75


def test_an_object_that_the_border_cuts_is_found_and_clipped(detector, splits):
    scene = splits[1][2]
    x, y, width, height = scene.boxes[0]
    cut = int(x + width / 6)
    found = detector.detect(Pyramid(scene.load(scene.size)[:, cut:]), 0, 3)
    assert box_iou(found.boxes, as_boxes([0, y, x + width - cut, height])).max() > 0.6
    assert found.boxes.min() >= 0


def test_a_threshold_only_shortens_the_list(detector, splits):
    for scene in splits[1]:
        everything = detector.detect(pyramid(scene), 0, 50)
        assert len(everything.scores) == 50
        assert (np.diff(everything.scores) <= 0).all()
        for threshold in (everything.scores[20:22].mean(), 0.5):
            kept = everything.boxes[everything.scores >= threshold]
            np.testing.assert_allclose(detector.detect(pyramid(scene), threshold).boxes, kept)


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 3000, 1), (3000, 2, 3), (200, 200, 3)])
def test_blank_and_tiny_images_hold_nothing(detector, shape):
    assert not len(detector.detect(Pyramid(np.zeros(shape, np.uint8))).boxes)


def test_a_seed_gives_one_model_whether_or_not_scenes_stay_in_memory(detector, splits, monkeypatch):
    monkeypatch.setattr(scene_module, "PYRAMID_CACHE_BYTES", 0)
    monkeypatch.setattr(scene_module, "FEATURE_CACHE_BYTES", 2**20)
    np.testing.assert_equal(save_state(train_detector(splits[0], ["thing"]).detector, {}), save_state(detector, {}))


def test_many_scenes_are_sampled_without_losing_a_rare_label(splits, monkeypatch):
    monkeypatch.setattr(scene_module, "PYRAMID_CACHE_BYTES", 0)
    monkeypatch.setattr(trainer, "SAMPLING_BUDGET", trainer.PassBudget(0, 12, 12))
    monkeypatch.setattr(trainer, "SCAN_BUDGET", trainer.PassBudget(0, 6, 6))
    alive, most, built = weakref.WeakSet(), [], Pyramid.__init__

    def counted(self, *arguments):
        built(self, *arguments)
        alive.add(self)
        most.append(len(alive))

    monkeypatch.setattr(Pyramid, "__init__", counted)
    rare = drawn(3, [(320, 240)])[0][0]
    trained = train_detector([*splits[0] * 300, replace(rare, labels=["rare"] * len(rare.boxes))], ["thing", "rare"])
    assert trained.scenes_used <= 30
    assert max(most) <= 12
    assert "rare" in trained.detector.detect(pyramid(rare)).labels
    assert not trained.class_fits["rare"].cross_validated


def test_labels_that_share_a_budget_are_each_found_under_their_own_name():
    made = catalogue(0, 10, 16, (300, 200))
    scenes = [Scene.of(np.asarray(Image.open(io.BytesIO(file))), boxes, labels) for file, boxes, labels in made]
    labels = sorted({label for scene in scenes for label in scene.labels})
    assert len(labels) > max(trainer.FULL_SHARE_LABELS, trainer.LABELS_AT_ONCE)
    detector = train_detector(scenes[:12], labels).detector
    for scene in scenes[12:]:
        found = detector.detect(pyramid(scene), limit=len(scene.labels))
        assert sorted(found.labels) == sorted(scene.labels)
        assert [scene.labels[at] for at in match_boxes(found.boxes, scene.boxes)] == found.labels.tolist()


def test_copies_of_one_photo_are_never_held_out_from_each_other(splits):
    copies = [replace(splits[0][0], group="photo")] * 4
    assert not train_detector(copies, ["thing"]).class_fits["thing"].cross_validated


def test_near_duplicates_do_not_raise_the_cross_validated_precision():
    rng = np.random.default_rng(0)
    scenes = []
    for _ in range(6):  # Each photo's "object" is a patch like any other, which can only be learned by heart.
        pixels = np.asarray(Image.fromarray(rng.integers(256, size=(12, 16), dtype=np.uint8)).resize((164, 124)))
        x, y = rng.integers(10, 60, 2)
        for left, top in rng.integers(4, size=(4, 2)):
            frame = pixels[top : top + 120, left : left + 160, None]
            scenes.append(Scene.of(frame, [x - left, y - top, 40, 40], ["thing"]))
    fit = train_detector(scenes, ["thing"]).class_fits["thing"]
    assert fit.cross_validated
    assert fit.out_of_fold.curve.average_precision < 0.2


def test_mirroring_is_chosen_where_objects_face_both_ways(splits):
    def flipped(scene):
        boxes = scene.boxes.copy()
        boxes[:, 0] = scene.size[0] - boxes[:, 0] - boxes[:, 2]
        return Scene.of(scene.load(scene.size)[:, ::-1], boxes, scene.labels)

    config = DetectorConfig(stages=1)
    assert not train_detector(splits[0], ["thing"], config).class_fits["thing"].mirrored
    assert train_detector([*splits[0], *map(flipped, splits[1])], ["thing"], config).class_fits["thing"].mirrored


def test_a_box_that_the_border_cuts_grows_to_its_usual_shape_if_half_shows():
    whole = Scene.of(np.zeros((200, 300, 1), np.uint8), [[50, 50, 40, 40]] * 3, ["thing"] * 3)
    geometry = ScanGeometry.of([whole], "thing", Channels(False))
    boxes = as_boxes(
        [[0, 9, 24, 40], [276, 9, 90, 40], [0, 9, 10, 40], [0, 9, 36, 40], [9, 9, 3, 40], [400, 9, 40, 40]]
    )
    annotated = SceneBoxes.annotated([replace(whole, boxes=boxes, labels=["thing"] * len(boxes))], lambda _: True)
    objects = geometry.positives(annotated, np.array([whole.size])).boxes
    np.testing.assert_allclose(objects, [[-16, 9, 40, 40], [276, 9, 40, 40], [0, 9, 36, 40]])


def test_a_saved_state_whose_arrays_do_not_fit_is_refused(detector):
    saved, arrays = save_state(detector, {})
    check_state(load_state(Detector, saved, arrays))
    for name, array in arrays.items():
        for spoiled in (array[1:], array[..., 1:], array[None], array * np.nan):
            with pytest.raises(InputError, match="damaged"):
                check_state(load_state(Detector, saved, arrays | {name: spoiled}))
