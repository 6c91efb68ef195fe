import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge as ExactKernelRidge

from facetry.core.detection import ridge
from facetry.core.detection.boxes import as_boxes, box_iou
from facetry.core.detection.choice import choose, falling_short
from facetry.core.detection.neural import tokens
from facetry.core.detection.neural.classifier import BoxClassifier
from facetry.core.detection.neural.familiarity import Familiarity
from facetry.core.detection.neural.maps import CELLS, MapRegressor, ObjectMaps
from facetry.core.detection.neural.tokens import CHANNELS, MAX_PATCHES, PatchImage, PatchScale, grid_of
from facetry.core.detection.neural.views import Objects, View, ViewSampler
from facetry.core.detection.ridge import RegressionRows, ridge_by_fold
from facetry.core.detection.scene import Scene, SceneBoxes
from facetry.core.network import PATCH, WIDTH
from facetry.core.types import silent

SIDE = 12
KINDS = np.random.default_rng(0).normal(size=(4, CHANNELS))


class MeanOfPatch:
    """In place of the network: every channel of a token is its patch's mean red."""

    def patches(self, image, grid, blocks):
        red = image[..., 0].reshape(grid[0], PATCH, grid[1], PATCH).mean(axis=(1, 3))
        return np.broadcast_to(red[..., None], (len(blocks), *grid, WIDTH))


def view(seed, label):
    """Noisy tokens of the last kind, but for one box of the label's kind."""
    rng = np.random.default_rng(seed)
    (x, y), (width, height) = rng.integers(6, size=2), rng.integers(3, 6, 2)
    grid = KINDS[-1] + 0.3 * rng.normal(size=(SIDE, SIDE, CHANNELS))
    grid[y : y + height, x : x + width] += KINDS[label] - KINDS[-1]
    objects = Objects(as_boxes([x, y, width, height]), np.array([label]), np.zeros(1, bool), np.ones(1, bool))
    return View(PatchImage(np.empty(0), grid.astype(np.float16)), objects, fold=seed // 2 % 2)


@pytest.fixture(scope="module")
def views():
    return [view(seed, seed % 2) for seed in range(16)]


@pytest.fixture(scope="module")
def regressor(views):
    return MapRegressor.fit(views, 2, np.random.default_rng(0))[-1]


def test_ridge_by_fold_agrees_with_a_refit_without_each_fold():
    rng = np.random.default_rng(0)
    folds = [at % 3 for at in range(40)]
    parts = [RegressionRows(rng.normal(1, [1, 1, 5, 5], (9, 4)), rng.normal(size=(9, 2)), rng.random(9)) for _ in folds]
    inputs, targets, weights = map(np.concatenate, zip(*parts, strict=True))
    squares = weights @ (inputs - np.average(inputs, axis=0, weights=weights)) ** 2
    penalty = np.diag([*0.2 * squares.reshape(2, 2).mean(axis=1).repeat(2), 0])
    design = np.column_stack([inputs, np.ones(len(inputs))])

    fits = ridge_by_fold(parts.__getitem__, folds, 0.2, blocks=2)
    assert len(fits) == 4
    for fold, fit in enumerate(fits):
        weighted = design.T * weights * (np.repeat(folds, 9) != fold)
        np.testing.assert_allclose(fit, np.linalg.solve(weighted @ design + penalty, weighted @ targets), atol=1e-4)


def test_kernel_ridge_with_every_row_as_a_landmark_is_exact(monkeypatch):
    monkeypatch.setattr(ridge, "_DIAGONAL_LOADING", 1e-6)
    rng = np.random.default_rng(0)
    windows = rng.normal(size=(4, 15, 20)).astype(np.float32)
    targets = np.sin(windows[..., :2])
    fitted, held_out = ridge.Regressor.kernel_by_fold(windows, targets, np.ones((4, 15), bool), [0, 1, 0, 1], rng)

    rows, new = windows.reshape(60, -1), rng.normal(size=(7, 20)).astype(np.float32)

    def kernel(first):
        return np.exp(-((first[:, None] - rows).astype(float) ** 2).sum(axis=2) / fitted.width)

    # A large constant in the kernel leaves the bias free, and λ is relative to the features' mean sum of squares.
    penalty = ridge.KERNEL_RIDGE * (1 - kernel(rows).mean())
    exact = ExactKernelRidge(alpha=penalty, kernel="precomputed").fit(kernel(rows) + 1e4, targets.reshape(60, -1))
    np.testing.assert_allclose(fitted(new), exact.predict(kernel(new) + 1e4), atol=2e-3)
    assert np.abs(held_out[0] - targets[0]).mean() > 1.5 * np.abs(fitted(windows[0]) - targets[0]).mean()


def test_a_window_holds_the_means_of_its_cells_and_zeros_beyond_the_image():
    rng = np.random.default_rng(0)
    inside, centre, mask = rng.random((3, 4 * CELLS, 6 * CELLS), np.float32)
    maps = ObjectMaps(inside, centre, mask, np.zeros((4, 6, 4), np.float32))
    (window,) = maps.windows(as_boxes([-0.75, 1.25, 4.5, 3]), 3)
    fine = np.pad(inside.repeat(4 // CELLS, 0).repeat(4 // CELLS, 1), 4)[9:21, 1:19]
    np.testing.assert_allclose(window[..., 0], fine.reshape(3, 4, 3, 6).mean(axis=(1, 3)), atol=1e-6)


def test_the_maps_propose_an_unseen_object_and_show_its_label(regressor):
    new = view(100, 1)
    assert box_iou(new.objects.boxes, regressor(new.image).proposals()).max() > 0.9
    x, y, width, height = new.objects.boxes[0].astype(int)
    on_object = regressor.label_maps(new.image)[y : y + height, x : x + width].mean(axis=(0, 1))
    assert on_object == pytest.approx([0, 1], abs=0.1)


def test_the_classifier_names_unseen_objects(views):
    classifier = BoxClassifier.fit(views, 2, np.random.default_rng(0))[-1]
    new = [view(seed, seed % 2) for seed in range(100, 106)]
    assert [classifier(each.image, each.objects.boxes).argmax() for each in new] == [0, 1] * 3


def test_an_object_of_a_kind_that_training_never_showed_is_unfamiliar(views, regressor):
    *by_fold, familiarity = Familiarity.fit(views, [regressor(each.image) for each in views], np.random.default_rng(0))
    assert [len(each.prototypes) for each in by_fold] == [8, 8]
    new = [view(100, label) for label in range(3)]
    assert [familiarity(each.image, regressor(each.image), each.objects.boxes)[0] for each in new] == [1, 1, 0]


def test_tiles_are_joined_where_they_were_cut(monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(13 * PATCH, 17 * PATCH, 3), dtype=np.uint8)
    whole = PatchImage.of(pixels, MeanOfPatch())
    monkeypatch.setattr(tokens, "MAX_TILE_PATCHES", 50)
    np.testing.assert_array_equal(PatchImage.of(pixels, MeanOfPatch()).tokens, whole.tokens)


@pytest.mark.parametrize("size", [(1, 1), (4000, 3000), (10**6, 2)])
def test_any_image_gets_a_grid_that_can_be_afforded(size):
    assert 1 <= np.prod(grid_of(size, 0.5)) <= MAX_PATCHES


@pytest.mark.parametrize("box", [(30, 50, 90, 60), (200, 30, 20, 14)])
def test_boxes_follow_their_objects_through_every_augmentation(box):
    x, y, width, height = box
    pixels = np.zeros((200, 300, 3), np.uint8)
    pixels[y : y + height, x : x + width] = 255
    scenes = [Scene.of(pixels, box, ["block"])] * 2
    scale = PatchScale.of(scenes, [SceneBoxes.annotated(scenes, bool)])
    made = ViewSampler(scenes, ["block"], scale, np.arange(2)).views(MeanOfPatch(), 2, np.random.default_rng(0), silent)
    assert max(len(each.objects.boxes) for each in made) > 1
    assert not all(each.objects.upright.all() for each in made)
    for each in made:
        for left, top, wide, high in np.rint(each.objects.boxes * PATCH).astype(int):
            assert each.image.pixels[top : top + high, left : left + wide].mean() > 200


@pytest.mark.parametrize(
    ("precisions", "objects", "weak"),
    [
        ([0.75, 0.9], [100, 100], [0]),
        ([0.75], [8], []),
        ([0.25], [4], [0]),
        ([0.1, 1], [2, 30], []),
        ([0.1, 1], [10, 30], [0]),
        ([0.3, 0.3, 0.9], [2, 2, 1], [0, 1, 2]),
        ([0], [0], []),
    ],
)
def test_the_network_is_tried_only_where_gradients_surely_fall_short(precisions, objects, weak):
    assert falling_short(dict(enumerate(precisions)), dict(enumerate(objects))) == weak


def test_a_label_follows_the_others_unless_it_has_objects_enough_to_differ():
    precisions = {"soft": {"gradients": 0.3, "neural": 0.9}, "rigid": {"gradients": 0.9, "neural": 0.6}}
    assert choose(precisions, {"soft": 50, "rigid": 2}) == {"soft": "neural", "rigid": "neural"}
    assert choose(precisions, {"soft": 50, "rigid": 50}) == {"soft": "neural", "rigid": "gradients"}
    assert choose({"even": {"gradients": 0.8, "neural": 0.81}}, {"even": 50}) == {"even": "gradients"}
