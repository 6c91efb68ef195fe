import numpy as np
import pytest

from facetry.core.nmf.shards import FactorSummary, RuleShard, TiledShard
from facetry.core.nmf.updates import UpdateRule


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("k", "r", "m"), [(1, 1, 1), (3, 14, 31), (32, 72, 64), (37, 41, 333)])
def test_tiles_take_the_steps_of_the_plain_rule(k, r, m, dtype):
    rng = np.random.default_rng(k)
    factor, columns = rng.random((k, m)).astype(dtype), rng.normal(size=(r, m)).astype(dtype)
    loadings = rng.normal(size=(k, 2 * k)).astype(dtype)
    other = FactorSummary(loadings @ loadings.T, rng.normal(size=(k, r)).astype(dtype))
    shards = TiledShard(factor, columns, 3), RuleShard(factor, columns, UpdateRule(sweeps=3))
    tolerance = 1000 * np.finfo(dtype).eps
    for given, momentum, restart in [(None, 0, False), (other, 0.5, False), (other, 0.7, True), (other, 0, False)]:
        summaries = [shard.update(given, momentum) for shard in shards]
        found, expected = (
            [*summary, shard.value, shard.extrapolated] for summary, shard in zip(summaries, shards, strict=True)
        )
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * max(np.abs(theirs).max(), 1))
        if restart:
            for shard in shards:
                shard.restart()
