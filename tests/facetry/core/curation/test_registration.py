import numpy as np
import pytest

from facetry.core.curation.registration import LUMA, cell_means


@pytest.mark.parametrize("channels", [1, 3, 5])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_cell_means_are_those_of_the_grey_image(channels, dtype):
    images = np.random.default_rng(0).integers(0, 256, (70, 12, 20, channels)).astype(dtype)
    grey = images @ LUMA if channels == 3 else images.mean(axis=3)
    expected = grey.reshape(70, 4, 3, 4, 5).mean(axis=(2, 4))
    chosen = np.array([69, 3, 3])
    np.testing.assert_allclose(cell_means(images, 1, 4), expected, rtol=1e-5)
    np.testing.assert_allclose(cell_means(images, 1, 4, chosen), expected[chosen], rtol=1e-5)
