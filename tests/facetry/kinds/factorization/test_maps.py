"""Pixels and patches as rows, `normalize` and `mask`."""

import io

import numpy as np
import pytest
from PIL import Image

import facetry
from facetry.datasets import read_upload
from facetry.errors import InputError, LimitError
from facetry.kinds.factorization.maps import fitting
from facetry.kinds.queries import Options
from tests.cubes import scene, unit

pytestmark = pytest.mark.filterwarnings("ignore::facetry.FacetryWarning")

SCENE = scene()
UNMIXERS = ["archetypes", "nmf", "pca", "vq"]


def unmix(cube, kind="archetypes", backend=facetry, **spec):
    return backend.fit(kind, cube, axes="yxc", **{"rank": 3} | spec)


def errors(model, truth=SCENE):
    return truth.errors(model.array("components"), model.array("maps"))


def two_textures(seed, split):
    """Upright stripes left of `split`, and level ones right of it."""
    y, x = np.indices((64, 96))
    stripes = np.where(x < split, x, y) % 8 < 4
    return Image.fromarray((stripes * 200 + np.random.default_rng(seed).integers(0, 20, x.shape)).astype(np.uint8))


@pytest.mark.parametrize(("shade", "decibels", "most"), [(0, 40, (1.5, 2)), (0.8, 30, (1.5, 4)), (0.95, 18, (2, 18))])
def test_archetypes_unmix_a_cube_in_any_light(shade, decibels, most):
    truth = scene(shade=shade, decibels=decibels)
    model = unmix(truth.cube)
    assert model.spec["features"].items() >= {"rows": "pixels", "normalize": True}.items()
    assert np.less(errors(model, truth), most).all()
    np.testing.assert_allclose(model.array("maps").sum(axis=2), 1, atol=1e-5)


@pytest.mark.parametrize("kind", UNMIXERS)
def test_a_map_is_the_pixels_own_coefficients(kind, tmp_path):
    unmix(SCENE.cube, kind).save(tmp_path / "model.npz")
    model = facetry.load(tmp_path / "model.npz")
    maps = model.array("maps")
    np.testing.assert_array_equal(model.query_array("map", SCENE.cube), maps)
    np.testing.assert_allclose(model.query_array("encode", SCENE.cube[7]), maps[7], atol=1e-4)
    (result,) = model.query("map", SCENE.cube)
    assert result["share"] == pytest.approx(model.summary["share"])
    assert sum(result["share"]) == pytest.approx(1)
    rebuilt = model.query_array("reconstruct", SCENE.cube)
    assert np.linalg.norm(rebuilt - SCENE.cube) < (0.25 if kind == "vq" else 0.02) * np.linalg.norm(SCENE.cube)


def test_a_cube_of_other_materials_is_unfamiliar():
    cubes = [scene(place=1).cube, scene(seed=5).cube]
    assert [each["unfamiliar"] for each in unmix(SCENE.cube).query("encode", cubes)] == [False, True]


def test_a_cube_gives_the_same_maps_in_any_type_and_order():
    counts = np.rint(SCENE.cube * 10_000)
    plain = unmix(counts, "nmf")
    other = facetry.fit("nmf", np.ascontiguousarray(counts.transpose(2, 0, 1), ">u2"), axes="cyx", rank=3)
    np.testing.assert_array_equal(other.array("maps"), plain.array("maps"))


@pytest.mark.parametrize("kind", UNMIXERS)
def test_dead_pixels_and_bad_bands_are_left_out(kind):
    cube = SCENE.cube.copy()
    cube[:4], cube[9, 9], cube[10, 10], cube[11, 11], cube[12, 12] = -9999, 0, np.nan, 65535, -3.4e38
    cube[..., 20] = -9999
    empty = np.zeros(cube.shape[:2], bool)
    empty[:4] = empty[range(9, 13), range(9, 13)] = True
    model = unmix(cube, kind)
    np.testing.assert_array_equal(np.isnan(model.array("maps")), np.dstack([empty] * 3))
    assert model.summary["rows"] == (~empty).sum()
    assert len(model.warnings) == 2
    clean = facetry.fit(kind, np.delete(cube[~empty], 20, 1)[None], axes="yxc", rank=3)
    assert model.summary["relative_error"] == pytest.approx(clean.summary["relative_error"], rel=0.03)


def test_a_cube_with_no_data_is_refused():
    with pytest.raises(InputError, match="has no pixel with data"):
        unmix(np.zeros((6, 7, 8)))


def test_cubes_share_a_model_that_keeps_nothing_for_each_pixel(monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "_SAMPLE_ROWS", (1500, 1500))
    scenes = [scene(shape=(60 + place, 70), place=place) for place in range(3)]
    model = facetry.fit("archetypes", [each.cube for each in scenes], axes="yxc", rank=3, features={"rows": "pixels"})
    assert "maps" not in model.arrays
    assert model.summary["sampled_rows"] < 1510 < model.summary["rows"]
    for truth, coefficients in zip(scenes, model.array("coefficients"), strict=True):
        maps = model.query_array("map", truth.cube)
        assert np.less(truth.errors(model.array("components"), maps), (1.5, 2)).all()
        np.testing.assert_allclose(coefficients, maps.mean(axis=(0, 1)), atol=1e-4)
    assert len(model.query("similar", scenes[0].cube)[0]["matches"]) == 2
    model.save(tmp_path / "bare.npz", pictures=False)
    assert (tmp_path / "bare.npz").stat().st_size < 20_000
    assert facetry.load(tmp_path / "bare.npz").figure("components")


@pytest.mark.parametrize("backend", ["library", "service"])
def test_a_mask_leaves_pixels_out_of_a_cube(backend, request):
    backend = facetry if backend == "library" else request.getfixturevalue("client")
    cube, mask = SCENE.cube.copy(), np.ones(SCENE.cube.shape[:2], bool)
    mask[:, :8] = False
    cube[~mask] = np.random.default_rng(0).random(cube[~mask].shape)
    model = unmix(cube, backend=backend, features={"mask": Image.fromarray(mask)})
    maps = model.array("maps")
    np.testing.assert_array_equal(np.isnan(maps[..., 0]), ~mask)
    np.testing.assert_array_equal(model.query_array("map", cube), maps)
    np.testing.assert_allclose(maps[:, 8:], unmix(cube[:, 8:]).array("maps"), atol=1e-5)
    assert model.warnings == []
    assert model.query_picture("map", cube).size == model.figure("maps").size


@pytest.mark.parametrize("kind", UNMIXERS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_mask_leaves_pixels_out_of_whole_images(kind, dtype):
    rng = np.random.default_rng(0)
    images = (rng.random((30, 2)) @ rng.random((2, 80)) * 100).reshape(30, 8, 10, 1).astype(dtype)
    mask = np.ones((8, 10), int)
    mask[:, 6:] = 0
    spoilt = images.copy()
    spoilt[:, :, 6:] = rng.integers(0, 255, (30, 8, 4, 1)) if dtype == np.uint8 else np.nan
    model, cut = facetry.fit(kind, spoilt, rank=2, features={"mask": mask}), facetry.fit(kind, images[:, :, :6], rank=2)
    assert model.summary["relative_error"] == pytest.approx(cut.summary["relative_error"], abs=2e-3)
    assert np.abs(model.array("components").reshape(2, 8, 10)[..., 6:]).max() < 1e-6
    np.testing.assert_array_equal(model.query_array("encode", spoilt), model.query_array("encode", images))


def test_a_normalized_matrix_ignores_brightness():
    rows = SCENE.cube.reshape(-1, 40)
    model = facetry.fit("archetypes", rows, rank=3, features={"normalize": True})
    maps = model.array("coefficients").reshape(44, 50, 3)
    assert np.less(SCENE.errors(model.array("components"), maps), (1.5, 2)).all()
    np.testing.assert_allclose(model.query_array("encode", 7 * rows[:9]), maps[0, :9], atol=1e-4)
    np.testing.assert_allclose(
        model.array("mixtures") @ unit(rows)[model.array("support")], model.array("components"), atol=1e-5
    )


@pytest.mark.parametrize(
    ("kind", "features"), [("vq", "gradients"), ("vq", "pixels"), ("nmf", "gradients"), ("vq", "neural")]
)
def test_patches_map_textures_and_describe_their_photos(kind, features):
    photos, labels = [two_textures(seed, split) for seed, split in enumerate([16, 24, 72, 80])], list("aabb")
    size = (168, 112) if features == "neural" else "native"
    model = facetry.fit(
        kind, photos, labels=labels, rank=2, features={"rows": "patches", "kind": features, "size": size}
    )
    strongest = model.query_array("map", two_textures(9, 48)).argmax(axis=2)
    assert strongest.shape == (8, 12)
    left = strongest[4, 1]
    assert (strongest[:, :5] == left).mean() > 0.9 > 0.1 > (strongest[:, 7:] == left).mean()
    assert model.items(component=int(left), limit=1)[0]["label"] == "b"
    assert model.query("classify", two_textures(9, 76))[0]["label"] == "b"
    assert all(model.figure(name).width for name in model.figures)


def test_a_clip_has_a_map_for_each_frame():
    frames = [Image.new("RGB", (12, 10), "red") for _ in range(4)]
    for number, frame in enumerate(frames):
        frame.paste("blue", (0, 0, 3 * number + 3, 10))
    frames[0].save(clip := io.BytesIO(), "GIF", save_all=True, append_images=frames[1:])
    model = facetry.fit("vq", clip.getvalue(), rank=2, features={"rows": "pixels"})
    blue = model.array("components")[:, 2].argmax()
    shares = [(each["frame"], each["share"][blue]) for each in model.query("map", clip.getvalue())]
    assert shares == [(0, 0.25), (1, 0.5), (2, 0.75), (3, 1)]


def test_a_query_is_refused_a_map_that_would_fill_the_memory(lab):
    model = lab.fit("vq", lab.photos(2), rank=3, features={"rows": "pixels"})
    with pytest.raises(LimitError, match="1,440 values is too large for a query"):
        list(model.answer("map", read_upload(lab.photos(1), max_values=1000), Options()))


def test_parafac_keeps_a_cube_whole():
    assert unmix(SCENE.cube, "parafac").spec["features"]["rows"] == "images"


@pytest.mark.parametrize(
    ("kind", "features", "cause"),
    [
        ("parafac", {"rows": "pixels"}, "several modes"),
        ("pca", {"rows": "patches", "kind": "pixels", "align": True}, "applies to whole images"),
        ("pca", {"rows": "pixels", "kind": "neural"}, "take the `kind` pixels"),
        ("pca", {"rows": "images", "normalize": True}, "applies to pixels"),
        ("pca", {"mask": np.ones((50, 40))}, "Give a mask of the images' shape"),
        ("pca", {"mask": np.zeros((44, 50))}, "has no pixel with data"),
    ],
)
def test_refusals(kind, features, cause):
    with pytest.raises(InputError, match=cause):
        unmix(SCENE.cube, kind, features=features)
