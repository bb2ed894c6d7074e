"""The scenarios by name, and those that play policies on likes."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.simulation import paper_scenarios
from stream_hucb.simulation.dataset import Dataset
from stream_hucb.simulation.experiment import Experiment, Player
from stream_hucb.simulation.generated import generate_dataset
from stream_hucb.simulation.loop import ROUND_MILLISECONDS
from stream_hucb.simulation.options import Options
from stream_hucb.simulation.own_data import load_own
from stream_hucb.simulation.pools import POOL_DESCRIPTIONS, Pool, PoolWorld
from stream_hucb.simulation.public_data import dataset_in

_DEFAULT_POLICY = Config().policy.kind
_USUAL_POLICIES = _DEFAULT_POLICY, "hucb", "c3ucb", "popularity"
_CATALOGUE_ROUNDS = 10_000  # scoring every item is slow
_HALF_LIVES_IN_A_RUN = 8


def build_scenario(name: str, options: Options) -> list[Experiment]:
    build, accepted = _SCENARIOS[name]
    for option in fields(options)[1:]:
        if getattr(options, option.name) != option.default and option.name not in {"rounds", *accepted}:
            raise UserError(f"--{option.name.replace('_', '-')} does not apply to the scenario {name}")
    return build(options)


def demonstration(options: Options) -> Experiment:
    (experiment,) = _pools(replace(options, policy=(*_USUAL_POLICIES, "random")))
    story = "A made-up music service: listeners have friends, songs have tags, and nobody has clicked yet."
    return replace(experiment, title="Click rates", description=f"{story} {experiment.description}")


def _pools(options: Options, public: str | None = None) -> list[Experiment]:
    dataset, pool, slots = _dataset(options, public), options.pool or "uniform", options.slots or 1
    world = partial(PoolWorld, dataset, pool, slots=slots, rounds=options.rounds)
    players = [Player(kind, world, {"policy.kind": kind}) for kind in options.policies(*_USUAL_POLICIES)]
    name, title, description = (
        f"{public or 'likes'}-{pool}",
        f"{dataset.name}, {pool} pool",
        POOL_DESCRIPTIONS[pool],
    )
    if slots > 1:
        name, title = f"{name}-slates", f"{title}, {slots} slots"
        description += " The user reads from the top and clicks the first like."
    return [Experiment(name, title, description, "clicks", players)]


def _own_likes(options: Options) -> list[Experiment]:
    if options.likes is None:
        raise UserError("give --likes, a table with a user column and an item column")
    return _pools(options)


def _slates(options: Options) -> list[Experiment]:
    return _pools(replace(options, slots=options.slots or 5))


def _drift(options: Options) -> list[Experiment]:
    dataset, pool = _dataset(options), options.pool or "uniform"
    world = partial(PoolWorld, dataset, pool, slots=options.slots or 1, rounds=options.rounds, drift=True)
    seconds = world().rounds * ROUND_MILLISECONDS / 1000
    half_life = options.config.policy.half_life_seconds or seconds / _HALF_LIVES_IN_A_RUN
    players = []
    for kind in options.policies(_DEFAULT_POLICY, "hucb"):
        settings = {"policy.kind": kind, "policy.half_life_seconds": None}
        forgetting = settings | {"policy.half_life_seconds": half_life}
        players += [
            Player(kind, world, settings),
            Player(f"{kind}, forgetting", world, forgetting, against=kind),
        ]
    description = (
        f"{POOL_DESCRIPTIONS[pool]} Half-way, each user takes another's taste. "
        f"Forgetting has a half-life of {half_life:,.0f} seconds, and a round takes one."
    )
    return [Experiment("drift", f"{dataset.name}, tastes change half-way", description, "clicks", players)]


def _catalogue(options: Options) -> list[Experiment]:
    dataset = _dataset(options)

    def player(kind: str, name: str, pool: Pool, against: str | None = None) -> Player:
        rounds = options.rounds or _CATALOGUE_ROUNDS
        world = partial(PoolWorld, dataset, pool, slots=options.slots or 1, rounds=rounds)
        return Player(name, world, {"policy.kind": kind}, against=against)

    players = []
    for kind in options.policies(_DEFAULT_POLICY):
        exhaustive = player(kind, f"{kind}, every item", "everything")
        players += [player(kind, f"{kind}, shortlist", "catalogue", exhaustive.name), exhaustive]
    title = f"{dataset.name}, all {len(dataset.items):,} items"
    return [Experiment("catalogue", title, POOL_DESCRIPTIONS["catalogue"], "clicks", players)]


def _dataset(options: Options, public: str | None = None) -> Dataset:
    disliked_items = options.pool == "rated"
    if options.likes and options.data:
        raise UserError("give --data or --likes, not both")
    if options.likes:
        dataset = load_own(options.likes, options.graph, options.min_rating, disliked_items)
    elif options.graph or options.min_rating is not None:
        raise UserError("--graph and --min-rating go with --likes")
    elif name := public or (options.data and dataset_in(options.data)):
        dataset = options.public_dataset(name, disliked_items)
    else:
        dataset = generate_dataset()
    dataset = dataset.with_useless_paths(options.useless_paths)
    return dataset.without_features() if options.no_features else dataset


_ON_LIKES = {"policy", "slots", "no_features", "useless_paths"}
_OWN_DATA = {"likes", "graph", "min_rating"}
_PUBLIC = _ON_LIKES | {"data", "pool"}

# How each scenario is built, and the options that it takes.
_SCENARIOS: dict[str, tuple[Callable[[Options], list[Experiment]], set[str]]] = {
    "lastfm": (partial(_pools, public="lastfm"), _PUBLIC),
    "yelp": (partial(_pools, public="yelp"), _PUBLIC),
    "movielens": (partial(_pools, public="movielens"), _PUBLIC),
    "likes": (_own_likes, _ON_LIKES | _OWN_DATA | {"pool"}),
    "slates": (_slates, _PUBLIC | _OWN_DATA),
    "drift": (_drift, _PUBLIC | _OWN_DATA),
    "catalogue": (_catalogue, _ON_LIKES | _OWN_DATA | {"data"}),
    "synthetic": (paper_scenarios.synthetic, {"policy", "as_printed"}),
    "synthetic-master": (paper_scenarios.synthetic_master, {"as_printed"}),
    "hucb-lastfm": (paper_scenarios.hucb_lastfm, {"policy", "data", "pool"}),
    "hucb-yelp": (paper_scenarios.hucb_yelp, {"policy", "data", "pool"}),
    "c3ucb-movielens": (paper_scenarios.c3ucb_movielens, {"policy", "data"}),
}
