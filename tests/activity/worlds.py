"""A shop whose visitors have habits, as `fused` has learned it."""

from functools import cache

import numpy as np

from stream_hucb import Processor
from tests.driver import act, node, processor, request, tick

WALKED, CATALOGUE = 60, 600


@cache
def _learned():
    rng, played = np.random.default_rng(0), processor("fused", meta_paths=["user>item>shelf>item"])
    played.process(
        node(
            f"item:i{number}",
            properties={"shelf": f"s{rng.integers(30)}" if number < WALKED else f"far{number // 12}"},
        )
        for number in range(CATALOGUE)
    )
    for visit in range(600):
        first, now = rng.integers(WALKED), 10 * visit
        played.process([tick(now)])
        played.process(act(f"i{(first + step) % WALKED}", f"v{visit}", now + step) for step in range(4))
    played.process([tick(6000)])
    return played.snapshot()


def shop_with_habits():
    """After each of the first items people take the next. The rest nobody has met. Returns the time too."""
    return Processor.restore(_learned()), 6000


def best(played, user, **fields):
    chances = played.probabilities(request("probe", user, **fields))
    return max(chances, key=chances.get)
