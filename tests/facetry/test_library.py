"""The public interface, in this process and through a service."""

import io
import pickle
import tracemalloc
import zipfile

import httpx
import numpy as np
import pytest
from PIL import Image

import facetry
from app import sample
from facetry import connection, userdata
from facetry.inputs import ReadOptions
from facetry.keywords import READ_FIELDS
from tests.support import noise, png

IMAGES = noise(12, 10, 8, 3)
LABELS = ["cat", "dog", "bird"] * 4


@pytest.fixture(params=["library", "service"])
def backend(request):
    return facetry if request.param == "library" else request.getfixturevalue("client")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with zipfile.ZipFile(io.BytesIO(sample.draw("figures").data)) as archive:
        archive.extractall(root := tmp_path_factory.mktemp("figures"), archive.namelist()[:40])
    return root


@pytest.mark.parametrize("kind", ["nmf", "archetypes", "pca", "vq", "parafac"])
def test_library_and_service_give_the_same_model(kind, folder, client, monkeypatch):
    monkeypatch.setattr(userdata.inputs, "PIECE_FILES", 15)
    here, there = (each.fit(kind, folder, rank=np.int64(4), seed=7) for each in (facetry, client))
    assert here.spec | {"dataset": ""} == there.spec | {"dataset": ""}
    for fact in ("summary", "warnings", "arrays", "figures", "queries"):
        assert getattr(here, fact) == getattr(there, fact)
    for name in here.arrays:
        np.testing.assert_array_equal(here.array(name), there.array(name))
    np.testing.assert_array_equal(here.figure("components", 1), there.figure("components", 1))
    assert here.items(by="residual", limit=5) == there.items(by="residual", limit=5)
    assert here.items(component=1, limit=None) == there.items(component=1, limit=None)
    assert here.query("encode", folder) == there.query("encode", folder)


def test_every_form_of_an_image_gets_the_same_answer(backend, tmp_path):
    model = backend.fit("pca", IMAGES, rank=3)
    (path := tmp_path / "new.png").write_bytes(png(image := noise(10, 8, 3, seed=1)))
    forms = [path, str(path), path.read_bytes(), io.BytesIO(path.read_bytes()), Image.open(path), image, image[None]]
    answers = [model.query("encode", form)[0]["coefficients"] for form in forms]
    assert answers == [answers[0]] * len(forms)
    np.testing.assert_allclose(
        model.query_array("encode", [image, Image.open(path), path]), [answers[0]] * 3, atol=1e-5
    )
    assert model.query_picture("reconstruct", image).size == (8, 10)


def test_a_matrix_is_an_image_only_to_a_model_of_images(backend):
    grey = IMAGES[..., 0]
    assert len(backend.fit("pca", grey, axes="nyx", rank=2).query("encode", grey[0])) == 1
    assert len(backend.fit("pca", grey[0], rank=2).query("encode", grey[0])) == 10
    with pytest.raises(facetry.InputError, match="holds a matrix"):
        backend.fit("pca", grey, axes="nyx", rank=2).query("encode", grey.reshape(12, -1))


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr", "HSV"])
def test_a_pillow_image_of_any_mode_is_its_pixels(mode):
    model = facetry.fit("pca", IMAGES, rank=3)
    grey = Image.fromarray(IMAGES[0]).convert("L")
    np.testing.assert_allclose(*model.query_array("encode", [grey.convert(mode), np.asarray(grey)]), atol=1e-5)


def test_a_model_can_be_pickled():
    model = facetry.fit("nmf", IMAGES, rank=3)
    answer = model.query("similar", IMAGES)
    assert pickle.loads(pickle.dumps(model)).query("similar", IMAGES) == answer


def test_a_pillow_image_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = png(np.rot90(IMAGES[0]).copy(), exif=exif)
    model = facetry.fit("pca", IMAGES, rank=3)
    coefficients = model.query_array("encode", [Image.open(io.BytesIO(stored)), IMAGES[0]])
    np.testing.assert_allclose(*coefficients, atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, list, lambda images: list(map(Image.fromarray, images))])
def test_labels_reach_their_items(backend, form):
    model = backend.fit("pca", form(IMAGES), labels=LABELS, rank=3)
    assert [item["label"] for item in sorted(model.items(), key=lambda item: item["index"])] == LABELS


def test_labels_reach_a_list_of_paths(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in reversed(range(12))]
    for path, image in zip(paths, IMAGES, strict=True):
        path.write_bytes(png(image))
    items = facetry.fit("pca", paths, labels=LABELS, rank=3).items()
    assert {item["name"]: item["label"] for item in items} == dict(
        zip([path.name for path in paths], LABELS, strict=True)
    )


def test_axes_and_header_say_how_data_is_read(backend):
    assert set(READ_FIELDS) == set(ReadOptions.model_fields)
    assert backend.fit("pca", noise(5, 9), axes="dn", rank=2).summary["rows"] == 9
    assert backend.fit("pca", b"1,2\n3,5\n4,1\n", header=True, rank=1).summary["rows"] == 2


@pytest.mark.filterwarnings("ignore::facetry.FacetryWarning")
def test_apply_scores_a_dataset(backend, tmp_path):
    model = backend.fit("pca", IMAGES, labels=LABELS, rank=3)
    results = model.apply(IMAGES, "classify", labels=LABELS)
    assert list(results) == model.query("classify", IMAGES)
    assert results.summary["correct"] == sum(
        each["label"] == label for each, label in zip(results, LABELS, strict=True)
    )
    results.save(tmp_path / "results.csv")
    assert len((tmp_path / "results.csv").read_text().splitlines()) == 1 + len(results) == 13
    np.testing.assert_allclose(model.apply(IMAGES).array(), model.array("coefficients"), atol=1e-4)


def test_dimension_gives_a_summary_and_no_model(backend, tmp_path):
    plane = np.random.default_rng(0).random((400, 2)) @ np.random.default_rng(1).random((2, 6))
    found = backend.fit("dimension", plane)
    assert found.summary["dimension"] == pytest.approx(2, abs=0.3)
    assert "dimension" in found._repr_html_()
    with pytest.raises(facetry.InputError, match="keeps no model"):
        found.save(tmp_path / "model.npz")


def test_an_export_answers_anywhere(backend, client, tmp_path):
    model = backend.fit("nmf", IMAGES, rank=3)
    model.save(path := tmp_path / "model.npz")
    assert facetry.load(path).query("similar", IMAGES[0]) == model.query("similar", IMAGES[0])
    assert client.load(path, "library-export").id == client.model("library-export").id
    model.save(tmp_path / "bare.npz", pictures=False)
    assert b"array[" not in (tmp_path / "bare.npz").read_bytes()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["bare.npz", "model.npz"]


def test_errors_have_the_same_class_and_cause(backend):
    model = backend.fit("pca", IMAGES, rank=2)
    for error, told, call in (
        (facetry.InputError, "pac: is not a kind", lambda: backend.fit("pac", IMAGES)),
        (facetry.InputError, "rnak: is not a known field", lambda: backend.fit("pca", IMAGES, rnak=2)),
        (facetry.InputError, "rank: 500", lambda: backend.fit("pca", IMAGES, rank=500)),
        (facetry.InputError, "one value for each", lambda: backend.fit("pca", IMAGES, labels=["cat"])),
        (facetry.InputError, "It has: encode", lambda: model.query("enocde", IMAGES)),
        (facetry.InputError, "limit: ", lambda: model.query("similar", IMAGES, limit=0)),
        (facetry.InputError, "by: ", lambda: model.items(by="size")),
        (facetry.NotFoundError, "no array", lambda: model.array("weights")),
        (facetry.NotFoundError, "no figure", lambda: model.figure("weights")),
        (FileNotFoundError, "missing.jpg", lambda: model.query("encode", "missing.jpg")),
    ):
        with pytest.raises(error, match=told):
            call()


def test_a_skipped_file_is_named(backend):
    with pytest.warns(facetry.FacetryWarning) as caught:
        model = backend.fit("pca", [*map(png, IMAGES), png(IMAGES[0])[:60]], rank=2)
    assert [each["name"] for each in model.skipped] == ["image-12"]
    assert "image-12" in str(caught[0].message)
    assert "skipped" in model.warnings[0]


def test_a_fit_heeds_the_limits_of_an_upload_but_not_of_a_query(monkeypatch):
    monkeypatch.setenv("FACETRY_MAX_QUERY_ROWS", "2")
    monkeypatch.setenv("FACETRY_MAX_QUERY_BYTES", "2")
    assert len(facetry.fit("pca", IMAGES, rank=2).query("encode", IMAGES)) == 12
    monkeypatch.setenv("FACETRY_MAX_PIXELS", "50")
    with pytest.raises(facetry.LimitError, match="FACETRY_MAX_PIXELS"):
        facetry.fit("pca", IMAGES, rank=2)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_array_is_neither_copied_nor_changed(order):
    matrix = np.asarray(np.random.default_rng(0).random((20_000, 1000), np.float32), order=order)
    before = matrix.sum()
    facetry.fit("pca", matrix[:100], rank=2)
    tracemalloc.start()
    facetry.fit("pca", matrix, rank=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes * 0.75
    assert matrix.flags.writeable
    assert matrix.sum() == before


def test_a_notebook_shows_users_text_as_text():
    model = facetry.fit("pca", IMAGES, labels=["<script>", "b", "c"] * 4, rank=2)
    assert "relative_error" in model._repr_html_()
    assert "data:image/png;base64,iVBOR" in model._repr_html_()
    with pytest.warns(facetry.FacetryWarning):
        html = model.apply(IMAGES, "classify", labels=["<script>", "b", "c"] * 4)._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


def test_a_lost_reply_creates_nothing_twice(client, monkeypatch):
    """Every POST reaches the service, and its first reply is lost on the way back."""
    monkeypatch.setattr(connection, "RETRY_SECONDS", (0,))
    lossy = facetry.Client(client.url)
    send, lost = lossy.http.send, []

    def send_and_lose(request, **options):
        reply = send(request, **options)
        if (key := request.headers.get("idempotency-key")) and key not in lost:
            lost.append(key)
            raise httpx.ReadError("the connection broke")
        return reply

    monkeypatch.setattr(lossy.http, "send", send_and_lose)
    before = [len(client.items(path)) for path in ("/v1/datasets", "/v1/jobs")]
    assert lossy.fit("pca", IMAGES, rank=2).summary["rows"] == 12
    assert len(lost) == 2
    assert [len(client.items(path)) - 1 for path in ("/v1/datasets", "/v1/jobs")] == before


def test_a_service_that_never_answered_fails_at_once(monkeypatch):
    def refuse(request, **options):
        raise httpx.ConnectError("refused")

    service = facetry.Client("http://service.invalid")
    monkeypatch.setattr(service.http, "send", refuse)
    monkeypatch.setattr(connection.time, "sleep", pytest.fail)
    with pytest.raises(facetry.UnavailableError, match="facetry serve"):
        service.model("photos")


def test_a_dataset_in_the_service_is_given_by_its_id(client):
    first = client.fit("pca", IMAGES, rank=2)
    second = client.fit("vq", first.spec["dataset"], rank=2)
    assert second.spec["dataset"] == first.spec["dataset"]
    second.delete()
    with pytest.raises(facetry.NotFoundError):
        client.model(second.id)


def test_a_warning_names_the_callers_own_line():
    images = np.random.default_rng(0).integers(0, 256, (8, 12, 12), np.uint8)
    model = facetry.fit("pca", images, rank=2)
    for ask in (model.query, model.query_array, lambda query, data: model.apply(data, query)):
        with pytest.warns(facetry.FacetryWarning, match="were scaled") as caught:
            ask("encode", images[:, :9, :9])
        assert caught[0].filename == __file__
