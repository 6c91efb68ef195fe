import numpy as np
import pytest
from scipy import signal

from facetry.core.detection.gradients import scan as scanning
from facetry.core.detection.gradients.correlation import correlate
from facetry.core.detection.gradients.scan import Level, Search, response_map, scan
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.template import Template
from facetry.core.detection.window import Channels, Window
from tests.support import noise

WINDOW = Window(Channels(colour=True), 7, 9, 1)


def random_template(shape):
    rng = np.random.default_rng(0)
    return Template([rng.standard_normal((3, length), np.float32) for length in shape], 0.5)


@pytest.mark.parametrize("shape", [(11, 7, 9), (1, 1, 1), (8, 4, 30), (3, 20, 2)])
def test_separable_correlation_is_dense_correlation(shape):
    cells, template = np.random.default_rng(1).random((shape[0], 20, 30), np.float32), random_template(shape)
    expected = signal.correlate(cells, template.dense(), "valid")[0] + template.bias
    np.testing.assert_allclose(correlate(cells, template), expected, atol=1e-3)


def test_a_peak_is_the_response_of_the_window_that_training_would_cut_there():
    pyramid, template = Pyramid(noise(120, 160, 3)), random_template(WINDOW.shape)
    ((boxes, responses),) = scan(pyramid, [Search(WINDOW, template, (Level(8, 0), Level(10, 1), Level(13, -2)))])
    assert len(boxes) > 50
    assert np.abs(template(WINDOW.extract(pyramid, boxes, halo=1)) - responses).max() < 0.15 * responses.std()


def test_templates_of_other_shapes_and_ranks_find_together_what_each_finds_alone():
    pyramid, windows = Pyramid(noise(120, 160, 3)), [WINDOW, Window(WINDOW.channels, 6, 9, 1)]
    first, second = (random_template(window.shape) for window in windows)
    templates = [Template([np.tile(factor, (2, 1)) for factor in first.factors], -1), second]
    searches = [Search(*pair, (Level(8, 0),), floor) for *pair, floor in zip(windows, templates, (0, 5), strict=True)]
    for search, (boxes, responses) in zip(searches, scan(pyramid, searches), strict=True):
        ((own_boxes, own_responses),) = scan(pyramid, [search])
        assert responses.min() > search.floor
        np.testing.assert_allclose(boxes[responses.argmax()], own_boxes[own_responses.argmax()])
        assert responses.max() == pytest.approx(own_responses.max(), rel=1e-3)


def test_tiles_find_what_one_piece_does(monkeypatch):
    pyramid, search = Pyramid(noise(120, 160, 3)), Search(WINDOW, random_template(WINDOW.shape), (Level(8, 0),))
    whole = {tuple(box) for box in scan(pyramid, [search])[0][0]}
    monkeypatch.setattr(scanning, "TILE_CELLS", 12)
    monkeypatch.setattr(scanning, "_tiles", scanning._tiles.__wrapped__)
    assert len(scanning._tiles(pyramid.size, (WINDOW, search.levels))) > 4
    tiled = {tuple(box) for box in scan(pyramid, [search])[0][0]}
    assert len(whole & tiled) > 0.9 * len(whole | tiled)


def test_the_response_map_peaks_where_the_scan_does():
    pyramid, search = Pyramid(noise(120, 160, 3)), Search(WINDOW, random_template(WINDOW.shape), (Level(8, 0),))
    ((boxes, responses),) = scan(pyramid, [search])
    x, y, width, height = boxes[responses.argmax()]
    assert response_map(pyramid, search, 120, 160)[int(y + height / 2), int(x + width / 2)] == responses.max()
