"""All but the first test take patches of pixels, which spares them the network."""

import io

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import facetry
from app import sample
from facetry.errors import InputError
from tests.support import png, zipped

pytestmark = pytest.mark.filterwarnings("ignore::facetry.errors.FacetryWarning")

PIXELS = {"kind": "pixels", "size": "native"}
SPOT = np.s_[24:40, 56:72]


def surface(seed, spot=0):
    image = np.random.default_rng(seed).normal(100, 8, (64, 96))
    image[SPOT] += spot
    return image.astype(np.uint8)


def folder(name, count, spot=0, first=0):
    return {f"{name}/{number}.png": png(surface(first + number, spot)) for number in range(count)}


def mask():
    return png(((surface(0, 100) != surface(0)) * 255).astype(np.uint8))


def fit(files, **spec):
    return facetry.fit("anomaly", zipped(files), **{"features": PIXELS, **spec})


GOOD = folder("set/train/good", 12)
LAYOUT = GOOD | folder("set/test/good", 3, first=20) | folder("set/test/spot", 2, 40, first=30)
LAYOUT |= {f"set/ground_truth/spot/{number}_mask.png": mask() for number in range(2)}


@pytest.fixture(scope="module")
def model():
    return fit(LAYOUT)


def test_the_network_finds_the_samples_defects():
    washers = sample.draw("washers").data
    summary = facetry.fit("anomaly", washers, features={"patches": 256}).apply(washers, split="test").summary
    assert (summary["auroc"], summary["misses"]) == (1, [])
    assert summary["pixel_auroc"] > 0.98


def test_masks_in_their_usual_place_cause_no_warning(model):
    assert model.warnings == model.apply(zipped(LAYOUT), split="test").warnings == []


def test_a_defect_gets_a_verdict_a_box_and_heat(model):
    good, bad = model.query("inspect", [png(surface(20)), png(surface(20, 40))])
    assert (good["anomalous"], good["regions"], bad["anomalous"]) == (False, [], True)
    assert good["score"] < model.summary["threshold"] < bad["score"]
    ((x, y, width, height),) = (region["box"] for region in bad["regions"])
    assert (x + width / 2, y + height / 2) == pytest.approx((64, 32), abs=3)
    heat = model.query_array("inspect", png(surface(20, 40)))
    assert heat.shape == (64, 96)
    assert heat[SPOT].max() == heat.max()
    picture = np.asarray(model.query_picture("inspect", png(surface(20, 40)))).astype(int)
    assert picture[32, 64, 0] > picture[32, 64, 2] + 80
    assert not model.query("inspect", png(surface(20, 40)), threshold=2 * bad["score"])[0]["anomalous"]


def test_a_crop_keeps_the_images_own_coordinates():
    model = fit(GOOD, features=PIXELS | {"crop": [48, 16, 40, 40]})
    x, y, width, height = model.query("inspect", png(surface(20, 40)))[0]["regions"][0]["box"]
    assert (x + width / 2, y + height / 2) == pytest.approx((64, 32), abs=3)
    heat = model.query_array("inspect", png(surface(20, 40)))
    assert np.count_nonzero(heat) == np.count_nonzero(heat[16:56, 48:88]) == 1600


def test_apply_scores_neither_masks_nor_training_images(model):
    results = model.apply(zipped(LAYOUT))
    summary = results.summary
    assert [summary[field] for field in ("results", "trained_on", "scored", "auroc")] == [17, 12, 5, 1]
    tested = [(each["name"], heat) for each, heat in zip(results, results.array(), strict=True)]
    tested = [(name, heat) for name, heat in tested if "test/" in name]
    truth = [(np.asarray(Image.open(io.BytesIO(mask()))) > 0) & ("spot" in name) for name, _ in tested]
    expected = roc_auc_score(np.ravel(truth), np.ravel([heat for _, heat in tested]))
    assert summary["pixel_auroc"] == pytest.approx(expected, abs=1e-4)


def test_apply_names_false_alarms_misses_and_missing_masks(model, client):
    wrong = folder("set/test/ok", 1, 40, first=40) | folder("set/test/faint", 1, first=21)
    results = client.fit("anomaly", zipped(GOOD), features=PIXELS).apply(zipped(LAYOUT | wrong), split="test")
    assert [each["label"] for field in ("false_alarms", "misses") for each in results.summary[field]] == ["ok", "faint"]
    assert any("no mask" in warning and "faint/0.png" in warning for warning in results.warnings)
    assert results.array().shape == (7, 64, 96)


@pytest.mark.parametrize("split", ["train", "valid"])
def test_bad_images_move_the_threshold_and_are_not_learned(model, split):
    other = fit(GOOD | folder(f"set/{split}/spot", 2, 40, first=30))
    np.testing.assert_array_equal(other.array("codebook"), model.array("codebook"))
    assert other.summary["threshold"] > model.summary["threshold"]
    assert other.summary["calibration"]["miss_rate"] == 0
    assert all(other.figure(name).width > 400 for name in ("scores", "examples"))


def test_unclear_labels_are_asked_about():
    files = folder("a", 8) | folder("b", 2, 40, first=30)
    with pytest.raises(InputError, match=r"normal: .* labelled a"):
        fit(files)
    with pytest.raises(InputError, match="no training image has the label c"):
        fit(files, normal=["c"])
    assert fit(files, normal=["a"]).summary["images"] == 8
    unlabelled = {name.removeprefix("a/").replace("b/", "Defective/"): content for name, content in files.items()}
    assert fit(unlabelled).summary["calibration"]["bad"] == 2


def test_copies_count_once(model):
    copies = {name.replace(".png", " copy.png"): content for name, content in GOOD.items()}
    assert fit(GOOD | copies).summary["threshold"] == pytest.approx(model.summary["threshold"], rel=0.02)
    with pytest.raises(InputError, match="1 distinct good image"):
        fit({"a.png": png(surface(0)), "b.png": png(surface(0))})


def test_blank_images_and_tables_are_refused():
    with pytest.raises(InputError, match="all alike"):
        fit({f"{width}.png": png(np.zeros((16, width), np.uint8)) for width in (16, 24, 32)})
    with pytest.raises(InputError, match="takes images"):
        facetry.fit("anomaly", np.eye(20))


def test_a_defect_among_the_good_images_is_named():
    model = fit(GOOD | {"set/train/good/odd.png": png(surface(50, 60))})
    assert any("odd.png" in warning for warning in model.warnings)
    assert model.items(by="residual", limit=1)[0]["name"].endswith("odd.png")


def test_a_clip_is_learned_and_inspected_by_frame():
    def clip(frames):
        first, *rest = map(Image.fromarray, frames)
        first.save(buffer := io.BytesIO(), "PNG", save_all=True, append_images=rest)
        return buffer.getvalue()

    model = fit({"good.png": clip([surface(seed) for seed in range(12)])})
    results = model.query("inspect", clip([surface(20), surface(21, 40)]))
    assert [(each["frame"], each["anomalous"]) for each in results] == [(0, False), (1, True)]


def test_an_export_without_pictures_still_inspects(model, tmp_path):
    model.save(tmp_path / "model.npz", pictures=False)
    copy = facetry.load(tmp_path / "model.npz")
    assert copy.figures == ["scores"]
    assert copy.query("inspect", png(surface(20, 40))) == model.query("inspect", png(surface(20, 40)))
