"""`traffic`: simulated users against running workers."""

import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_hucb.cli.options import ConfigFile
from stream_hucb.errors import UserError

if TYPE_CHECKING:
    from stream_hucb.config import Config
    from stream_hucb.kafka.tools.publisher import Publisher, Requester
    from stream_hucb.simulation.dataset import Dataset
    from stream_hucb.simulation.pools import PoolWorld

_REPORTS = 10
_MOST_SECONDS_BETWEEN_REPORTS = 15
_LONG_WINDOW_SECONDS = 10


def traffic(
    dataset: Annotated[str, typer.Argument(help="demo (needs no data), lastfm, yelp or movielens.")] = "demo",
    config_file: ConfigFile = None,
    data: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="The data set's folder.")
    ] = None,
    rounds: Annotated[int | None, typer.Option(min=1, help="How many. Default: one for each like.")] = None,
    rate: Annotated[int, typer.Option(min=1, help="The most rounds a second.")] = 1000,
    slots: Annotated[int, typer.Option(min=1, max=25, help="Items in a slate.")] = 1,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    patience: Annotated[float, typer.Option(min=0, help="Seconds to wait for a worker's answer.")] = 120,
) -> None:
    """Play simulated users against running workers, through Kafka, and print the click rate."""
    from stream_hucb.config import load_config
    from stream_hucb.kafka.client.clients import plain_errors
    from stream_hucb.kafka.tools.publisher import Publisher, Requester
    from stream_hucb.simulation.pools import PoolWorld

    config = load_config(config_file)
    world = PoolWorld(_fitted(_load(dataset, data), config), "uniform", seed, slots)
    if (window := config.feedback.window_seconds) > _LONG_WINDOW_SECONDS:
        print(f"Clicks are learned only after feedback.window_seconds, which is {window:g}.")
    with (
        plain_errors(),
        Publisher(config) as publisher,
        closing(Requester(config, publisher, patience)) as requester,
    ):
        publisher.send(world.graph(_now()))
        publisher.flush()
        print(f"{world.dataset.name}: sent {publisher.delivered.total():,} nodes and edges.", flush=True)
        rounds = rounds or world.rounds
        every = min(max(rounds // _REPORTS, 1), rate * _MOST_SECONDS_BETWEEN_REPORTS)
        _report(_play(world, publisher, requester, rounds, rate), every, world.random_score())


def _load(name: str, folder: Path | None) -> Dataset:
    from stream_hucb.simulation.generated import generate_dataset
    from stream_hucb.simulation.public_data import load_dataset

    if name not in ("demo", "lastfm", "yelp", "movielens"):
        raise UserError(f"no data set {name!r}: use demo, lastfm, yelp or movielens")
    if (name == "demo") != (folder is None):
        raise UserError("give --data DIR with lastfm, yelp or movielens, and none with demo")
    return generate_dataset() if folder is None else load_dataset(name, folder)


def _fitted(dataset: Dataset, config: Config) -> Dataset:
    wanted, given = config.policy.feature_dimensions, dataset.features.shape[1]
    if wanted not in (0, given):
        raise UserError(
            f"policy.feature_dimensions is {wanted}, but {dataset.name}'s items have {given} features"
        )
    return dataset if wanted else dataset.without_features()


def _play(
    world: PoolWorld, publisher: Publisher, requester: Requester, rounds: int, rate: int
) -> Iterator[bool]:
    """Whether each round's slate was clicked. Past the world's last round, its users come back."""
    from stream_hucb.simulation.world import feedback

    run, played = uuid.uuid4().hex[:8], 0
    while played < rounds:
        visit, start = divmod(played, world.rounds)
        size = min(world.feedback_every, max(rate // 5, 1), rounds - played, world.rounds - start)
        next_at = time.monotonic() + size / rate
        requests = world.requests(start, start + size, _now(), f"{run}-{visit}-")
        for number, (request, items) in enumerate(zip(requests, requester.ask(requests), strict=True), start):
            rewards = world.rewards(number, items)
            publisher.send(feedback(request, items, rewards, _now()))
            yield any(rewards)
        played += size
        time.sleep(max(next_at - time.monotonic(), 0))


def _report(clicked: Iterator[bool], every: int, by_chance: float) -> None:
    from itertools import islice

    print(f"{'rounds':>10}  {'click rate':>10}  {'× random':>8}  {'rounds/s':>8}")
    played = clicks = 0
    since = time.monotonic()
    while recent := list(islice(clicked, every)):
        played, clicks, share = played + len(recent), clicks + sum(recent), sum(recent) / len(recent)
        seconds, since = time.monotonic() - since, time.monotonic()
        if len(recent) * 2 >= every:  # a short tail would be mostly noise
            print(
                f"{played:10,}  {share:10.1%}  {share / by_chance:8.1f}  {len(recent) / seconds:8,.0f}",
                flush=True,
            )
    overall = clicks / played
    print(f"All {played:,} rounds: {overall:.1%}, {overall / by_chance:.1f}× random's {by_chance:.1%}.")


def _now() -> int:
    return time.time_ns() // 1_000_000
