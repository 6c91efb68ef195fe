"""Work cut so that no core waits for another."""

from itertools import pairwise

from app.core.parallel import cores


def batches(length: int, least: int, most: int) -> list[slice]:
    """Even slices of `range(length)`, of at most `most`: as many for each core, or fewer to stay above `least`."""
    needed = -(-length // most)
    count = max(needed, min(-(-needed // cores()) * cores(), length // max(least, 1)))
    return [slice(*ends) for ends in pairwise(length * part // max(count, 1) for part in range(count + 1))]
