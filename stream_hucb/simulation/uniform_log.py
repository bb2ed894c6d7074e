"""The log that a uniformly random policy would leave, which `replay` can judge any policy on."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from stream_hucb.events.models import Event, Request
from stream_hucb.simulation.dataset import Dataset
from stream_hucb.simulation.loop import ROUND_MILLISECONDS
from stream_hucb.simulation.pools import POOL_SIZE, Pool, PoolWorld
from stream_hucb.simulation.world import START, feedback

_LOGGER = {"policy": "uniform", "probabilities": [1 / POOL_SIZE]}


def uniform_log(dataset: Dataset, pool: Pool, rounds: int, seed: int = 0) -> Iterator[Event]:
    """A round a second. A log with more rounds than there are likes goes through them again."""
    for number, (request, item, rewards) in enumerate(islice(_rounds(dataset, pool, seed), rounds)):
        now = START + number * ROUND_MILLISECONDS
        request = request.model_copy(update={"request_id": str(number), "timestamp": now})
        impression, *clicks = feedback(request, [item], rewards, now)
        yield from (request, impression.model_copy(update=_LOGGER), *clicks)


def _rounds(dataset: Dataset, pool: Pool, seed: int) -> Iterator[tuple[Request, str, list[float]]]:
    rng = np.random.default_rng([seed, 2])
    for lap in count():
        world = PoolWorld(dataset, pool, seed + lap)
        for number, place in enumerate(rng.integers(POOL_SIZE, size=world.rounds).tolist()):
            (request,) = world.requests(number, number + 1)
            item = (request.candidates or [])[place]
            yield request, item, world.rewards(number, [item])
