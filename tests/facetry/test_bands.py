"""Spectra are matched to a model by their wavelengths, wherever both have any."""

import numpy as np
import pytest

import facetry
from facetry.errors import InputError
from tests.cubes import scene

pytestmark = pytest.mark.filterwarnings("ignore::facetry.FacetryWarning")

SCENE = scene(shape=(12, 10))
SPECTRA = SCENE.cube.reshape(-1, 40)
BANDS = np.arange(400, 800, 10)
SHUFFLED = np.random.default_rng(0).permutation(40)


def envi(folder, name, values, fields, bands):
    values.tofile(folder / f"{name}.img")
    wavelengths = ", ".join(map(str, bands))
    (folder / f"{name}.hdr").write_text(
        f"ENVI\n{fields}\ndata type = 4\nbyte order = 0\nwavelength = {{{wavelengths}}}\n"
    )
    return folder / f"{name}.hdr"


def cube(folder, bands=BANDS, name="cube", values=SCENE.cube):
    return envi(folder, name, values, "samples = 10\nlines = 12\nbands = 40\ninterleave = bip", bands)


def library(folder, bands=BANDS, spectra=SPECTRA, name="library"):
    fields = f"file type = ENVI Spectral Library\nsamples = 40\nlines = {len(spectra)}\nbands = 1\ninterleave = bsq"
    return envi(folder, name, np.ascontiguousarray(spectra), fields, bands)


def table(folder, titles=BANDS, spectra=SPECTRA, name="spectra"):
    np.savetxt(folder / f"{name}.csv", spectra, delimiter=",", header=",".join(map(str, titles)), comments="")
    return folder / f"{name}.csv"


@pytest.fixture(scope="module")
def of_cube(tmp_path_factory):
    return facetry.fit("archetypes", cube(tmp_path_factory.mktemp("cube")), rank=3)


def test_a_model_keeps_its_cubes_bands(of_cube, tmp_path):
    np.testing.assert_array_equal(of_cube.array("bands"), BANDS)
    with pytest.raises(InputError, match="has bands from 900 to 1290"):
        of_cube.apply(cube(tmp_path, BANDS + 500))
    with pytest.raises(InputError, match="in another order"):
        of_cube.query("map", cube(tmp_path, BANDS[::-1]))


@pytest.mark.parametrize("title", ["{}", "{}.2", "{} nm", "X{}", "R-{}", "0.{}", "{} cm-1"])
def test_a_header_is_matched_by_wavelength(of_cube, tmp_path, title):
    shuffled = table(tmp_path, map(title.format, BANDS[SHUFFLED]), SPECTRA[:, SHUFFLED])
    expected = of_cube.array("maps").reshape(-1, 3)
    np.testing.assert_allclose(of_cube.query_array("encode", shuffled, header=True), expected, atol=1e-4)
    with pytest.raises(InputError, match=r"spectra\.csv: has bands from"):
        of_cube.query("encode", table(tmp_path, map(title.format, BANDS + 100)), header=True)


@pytest.mark.parametrize("titles", [range(40), [f"band {number + 1}" for number in range(40)]])
def test_a_header_that_counts_is_matched_by_position(of_cube, tmp_path, titles):
    found = of_cube.query_array("encode", table(tmp_path, titles), header=True)
    np.testing.assert_allclose(found, of_cube.array("maps").reshape(-1, 3), atol=1e-4)


def test_every_file_of_a_query_is_matched(of_cube, tmp_path):
    files = [library(tmp_path, name="a"), library(tmp_path, BANDS[::-1], SPECTRA[:, ::-1], "b")]
    found = of_cube.query_array("encode", files)
    np.testing.assert_allclose(found[len(SPECTRA) :], found[: len(SPECTRA)], atol=1e-5)
    np.save(tmp_path / "bare.npy", SPECTRA)
    with pytest.raises(InputError, match="has bands from 900"):
        of_cube.query("encode", [tmp_path / "bare.npy", library(tmp_path, BANDS + 500)])


def test_a_table_of_pixels_is_a_cube_on_its_headers_bands(of_cube, tmp_path):
    with pytest.raises(InputError, match="has bands from 900"):
        of_cube.query("map", table(tmp_path, [f"{band}nm" for band in BANDS + 500]), shape=(12, 10))


@pytest.mark.parametrize(("fitted", "asked"), [(library, library), (library, table), (table, library)])
def test_a_model_of_a_matrix_has_bands_too(tmp_path, fitted, asked):
    model = facetry.fit("pca", fitted(tmp_path), rank=2)
    found = model.query_array("encode", asked(tmp_path, BANDS[::-1], SPECTRA[:, ::-1]))
    np.testing.assert_allclose(found, model.array("coefficients"), atol=1e-4)
    with pytest.raises(InputError, match="has bands from 900"):
        model.query("encode", asked(tmp_path, BANDS + 500))


def test_so_has_a_model_of_whole_cubes(tmp_path):
    cubes = [cube(tmp_path, name=f"cube{seed}", values=scene(shape=(12, 10), seed=seed).cube) for seed in range(4)]
    model = facetry.fit("pca", cubes, rank=2)
    assert len(model.query("encode", cubes)) == 4
    with pytest.raises(InputError, match="has bands from 900"):
        model.query("encode", cube(tmp_path, BANDS + 500))


def test_known_spectra_are_matched_by_wavelength(tmp_path):
    known = table(tmp_path, [f"{band} nm" for band in BANDS[::-1]], SCENE.spectra[:1, ::-1])
    first = facetry.fit("nmf", cube(tmp_path), rank=3, known=known).array("components")[0]
    assert first @ SCENE.spectra[0] / np.linalg.norm(first) == pytest.approx(1, abs=1e-5)
