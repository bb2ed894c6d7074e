"""The experiments of the two papers. docs/papers.md has their claims and our results."""

from functools import partial
from itertools import product

from stream_hucb.config.meta_paths import parse_meta_path
from stream_hucb.simulation.embedded import is_given
from stream_hucb.simulation.experiment import Experiment, Player
from stream_hucb.simulation.movies import CombCascade, MovieWorld
from stream_hucb.simulation.options import Options
from stream_hucb.simulation.pools import POOL_DESCRIPTIONS, Pool, PoolWorld
from stream_hucb.simulation.synthetic import SyntheticWorld

_SIX_ALGORITHMS = "hucb", "hucb-ew", "uaca", "factorucb", "hlinucb", "linucb"
_SYNTHETIC_ROUNDS = 60_000
_MOVIE_ROUNDS = 30_000
_SWEEPS = {"gamma": ("γ", [0.01, 0.05, 0.1, 0.3, 0.6]), "eta": ("η", [0.01, 0.05, 0.2, 1.0, 5.0])}


def synthetic(options: Options) -> list[Experiment]:
    """Figure 2 and Table 1."""
    cases = [
        ("high-mismatch", "High mismatch", 0.0, 0.5),
        ("low-mismatch", "Low mismatch", 0.1, 0.5),
        ("one-path", "One true path", 0.1, 1.0),
    ]
    experiments = []
    for name, title, beta, share in cases:
        world = partial(SyntheticWorld, beta, share, options.as_printed, options.rounds or _SYNTHETIC_ROUNDS)
        players = [Player(kind, world, {"policy.kind": kind}) for kind in options.policies(*_SIX_ALGORITHMS)]
        description = f"β = {beta:g}; categories reward {share:.0%} of the users, and friends the rest."
        experiments.append(_regret_experiment(options, name, title, description, players))
    return experiments


def synthetic_master(options: Options) -> list[Experiment]:
    """Figure 3."""
    world = partial(SyntheticWorld, 0.0, 0.5, options.as_printed, options.rounds or _SYNTHETIC_ROUNDS)
    experiments = []
    for key, (symbol, values) in _SWEEPS.items():
        players = [
            Player(f"{symbol} = {value:g}", world, {"policy.kind": "hucb", f"policy.hucb.{key}": value})
            for value in values
        ]
        description = f"HUCB at high mismatch, by policy.hucb.{key}."
        experiments.append(_regret_experiment(options, key, f"The master's {symbol}", description, players))
    return experiments


def hucb_lastfm(options: Options) -> list[Experiment]:
    """Figure 4(a). The printed pool holds only listens, so every policy would always be clicked."""
    return [_real_data_study(options, "lastfm", "uniform", 5, ["user>item>tag>item>tag>item"])]


def hucb_yelp(options: Options) -> list[Experiment]:
    """Figure 4(b)."""
    return [_real_data_study(options, "yelp", "rated", 3, [])]


def c3ucb_movielens(options: Options) -> list[Experiment]:
    """CombCascade is untuned, so C3-UCB also plays untuned; popularity is the tuned peer without context."""
    dataset = options.public_dataset("movielens", disliked_items=True)
    rows: dict[str, dict[str, object]] = {}
    for kind in options.policies("c3ucb", "popularity"):
        rows[kind] = {"policy.kind": kind}
        if kind == "c3ucb":
            rows["c3ucb, printed radius"] = rows[kind] | {"policy.c3ucb.radius_scale": 1.0}
    experiments = []
    for movies, discount in product(("random", "most-watched"), (1.0, 0.9)):
        world = partial(MovieWorld, dataset, discount, movies != "random", options.rounds or _MOVIE_ROUNDS)
        players = [Player(name, world, settings, against="CombCascade") for name, settings in rows.items()]
        players.append(Player("CombCascade", world, peer=CombCascade))
        title = f"MovieLens, 200 {movies} movies, γ = {discount:g}"
        description = "Four slots; the user stops at the first movie that they will watch."
        experiments.append(Experiment(f"c3ucb-{movies}-{discount:g}", title, description, "reward", players))
    return experiments


def _regret_experiment(
    options: Options, name: str, title: str, description: str, players: list[Player]
) -> Experiment:
    if options.as_printed:
        name, title = f"{name}-as-printed", f"{title}, as printed"
    return Experiment(f"synthetic-{name}", title, description, "regret", players)


def _real_data_study(
    options: Options, name: str, pool: Pool, hidden: int, more_paths: list[str]
) -> Experiment:
    """HUCB beside its equal-weights variant, each of its bases alone, and the two bandits without a graph."""
    pool = options.pool or pool
    dataset = options.public_dataset(name, disliked_items=pool == "rated")
    world = partial(PoolWorld, dataset, pool, rounds=options.rounds)
    paths = list(options.config.policy.meta_paths) or dataset.meta_paths + more_paths
    shared: dict[str, object] = {"policy.meta_paths": paths}
    if not is_given(options.config, "policy.hucb.hidden_dimensions"):
        shared["policy.hucb.hidden_dimensions"] = hidden
    players = []
    for kind in options.policies(*_SIX_ALGORITHMS):
        settings = shared | {"policy.kind": kind}
        if kind == "uaca":
            own = [path for path in paths if not parse_meta_path(path).user_centric]
            players += [Player(f"uaca {p}", world, settings | {"policy.meta_paths": [p]}) for p in own]
        else:
            players.append(Player(kind, world, settings))
    title = f"HUCB and its bases on {dataset.name}, {pool} pool"
    return Experiment(f"hucb-{name}-{pool}", title, POOL_DESCRIPTIONS[pool], "clicks", players)
