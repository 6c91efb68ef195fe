"""The coefficients of any rows, for fixed archetypes."""

import numpy as np

from facetry.core.gaps import encode_gaps
from facetry.core.lengths import cancelled, energies
from facetry.core.nmf import NmfEncoder
from facetry.core.parallel import parallel_map, slices
from facetry.core.samples import Samples
from facetry.core.simplex import simplex_weights
from facetry.core.types import Floats

_FLOAT64_WIDTH = 128  # Up to this width the solver costs more than the products, so they may as well be exact.
_MAX_OFFSET = 1e12  # Archetypes are scaled high in float32's range, which leaves room for the others beside an outlier.
_MAX_ENERGY = 1e36  # A block with a longer row would overflow, and is read again in float64.
_MAX_BLOCK_ROWS = 2048  # Narrow rows fill a block by the ten thousand, which would leave the other cores idle.


class ArchetypeEncoder:
    """For each row x, the a (k,) on the simplex with the least ‖x − aZ‖² over its values, for `components` Z (k, d)."""

    def __init__(self, components: Floats) -> None:
        exact = components.dtype == np.float64 or components.shape[1] <= _FLOAT64_WIDTH
        self.dtype = np.float64 if exact else np.float32
        # Unlike their mean, the most central archetype stays among the data when another one is an outlier.
        offsets = components - components.mean(axis=0, dtype=np.float64)
        self.center = components[np.vecdot(offsets, offsets).argmin()].astype(np.float64)
        self.unit = float(np.abs(offsets).max()) / _MAX_OFFSET or 1.0
        self.vertices = ((components - self.center) / self.unit).astype(self.dtype)
        self.gram = self.vertices @ self.vertices.T.astype(np.float64)

    def __call__(self, samples: Samples, distances: Floats | None = None) -> tuple[Floats, Floats]:
        """The coefficients (n, k) and the residuals (n,). The same pass fills `distances` (n, k) to the archetypes."""
        rows = samples.standardized(self.center, 1 / self.unit)
        coefficients = np.empty((len(rows), len(self.gram)), samples.dtype)
        residuals = np.empty(len(rows))

        def encode(part: slice) -> None:
            block = rows.operand(part, self.dtype)
            squares = energies(block)
            if np.fmax.reduce(squares) > _MAX_ENERGY:
                block = rows.take(part, np.float64)
                squares = energies(block)
            products = block @ self.vertices.T
            coefficients[part] = weights = simplex_weights(self.gram, products)
            twice = 2 * products
            errors = squares + np.vecdot(weights, weights @ self.gram - twice)
            if distances is not None:
                distances[part] = self.unit * np.sqrt(np.maximum(squares[:, None] - twice + self.gram.diagonal(), 0))
            for close in cancelled(errors, squares, rows.shape[1]):
                errors[close] = energies(block[close] - weights[close].astype(self.dtype) @ self.vertices)
            residuals[part] = np.sqrt(errors)

        blocks = rows.product_blocks(self.dtype)
        parallel_map(
            encode, slices(len(rows), _MAX_BLOCK_ROWS) if blocks and blocks[0].stop > _MAX_BLOCK_ROWS else blocks
        )
        encode_gaps(rows, self.vertices, _own_simplex_weights, coefficients, residuals)
        residuals *= self.unit
        return coefficients, residuals


def _own_simplex_weights(grams: Floats, products: Floats) -> Floats:
    """(m, k), for rows that each have their own Gram matrix."""
    return np.concatenate([simplex_weights(gram, each[None]) for gram, each in zip(grams, products, strict=True)])


class ConeEncoder:
    """For each row x, a / Σa for the a ≥ 0 with the least ‖x − aZ‖², so that its brightness does not matter."""

    def __init__(self, components: Floats) -> None:
        self._encoder = NmfEncoder(components)

    def __call__(self, samples: Samples) -> tuple[Floats, Floats]:
        """The coefficients (n, k) and the residuals (n,). A row with nothing of any archetype has equal shares."""
        codes = self._encoder(samples)
        totals = codes.coefficients.sum(axis=1, keepdims=True)
        equal = np.full_like(codes.coefficients, 1 / codes.coefficients.shape[1])
        return np.divide(codes.coefficients, totals, out=equal, where=totals > 0), codes.residuals
