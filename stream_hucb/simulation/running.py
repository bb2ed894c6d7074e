"""Playing every player several times, on several cores, with progress."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from typing import Any

from rich import progress
from rich.console import Console

from stream_hucb.config import Config
from stream_hucb.simulation.embedded import EmbeddedAgent, configure
from stream_hucb.simulation.experiment import Experiment, Player, Run
from stream_hucb.simulation.loop import play

Advance = Callable[[float], object]  # takes the share of one run that was just played
Job = tuple[Player, Config, int]

_played: Any = None  # in a child process: the counter that all children share


def run_experiments(
    experiments: Sequence[Experiment], base: Config, repeats: int, processes: int | None = None
) -> dict[Player, list[Run]]:
    """Repeat n has the seed `base.seed + n`, so all players meet the same rounds."""
    players = [player for experiment in experiments for player in experiment.players]
    for player in players:
        base.changed(player.settings)  # refuse bad settings before the long work
    jobs = [(player, base, base.seed + repeat) for player in players for repeat in range(repeats)]
    processes = min(processes or os.cpu_count() or 1, len(jobs))
    runs: dict[Player, list[Run]] = {player: [] for player in players}
    console = Console(stderr=True, markup=False, highlight=False)
    columns = *progress.Progress.get_default_columns(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Simulating", total=len(jobs))

        def advance(share: float) -> None:
            bar.advance(task, share)

        finished = (
            (run_once(job, advance) for job in jobs) if processes == 1 else _spread(jobs, processes, advance)
        )
        for done, ((player, _, seed), run) in enumerate(zip(jobs, finished, strict=True), 1):
            runs[player].append(run)
            if not console.is_terminal:
                console.print(f"[{done}/{len(jobs)}] {player.name}, seed {seed}: {len(run.scores):,} rounds")
    return runs


def run_once(job: Job, advance: Advance) -> Run:
    player, base, seed = job
    world = player.world(seed=seed)
    config = configure(world, base, {**player.settings, "seed": seed})
    agent = player.peer(world) if player.peer else EmbeddedAgent(world, config)
    started = time.process_time()
    scores = play(world, agent, lambda rounds: advance(rounds / world.rounds))
    seconds = time.process_time() - started
    learned = {}
    if isinstance(agent, EmbeddedAgent) and config.policy.kind == "hucb":
        learned = world.learned(agent.processor.path_weights)
    return Run(scores, world.random_score(), seconds, learned)


def _spread(jobs: Sequence[Job], processes: int, advance: Advance) -> Iterator[Run]:
    context = multiprocessing.get_context("spawn")  # Polars's threads do not survive a fork
    played = context.Value("d", 0.0)
    pool = ProcessPoolExecutor(processes, context, _adopt_counter, (played,))
    reported = 0.0
    try:
        for future in [pool.submit(run_once, job, _count) for job in jobs]:
            while not future.done():
                wait([future], timeout=0.1)
                news = played.value - reported
                advance(news)
                reported += news
            yield future.result()
    finally:
        played.value = float("-inf")  # tells runs that are under way to give up
        pool.shutdown(cancel_futures=True)


def _adopt_counter(played: Any) -> None:
    global _played
    _played = played


def _count(share: float) -> None:
    with _played.get_lock():
        _played.value += share
        if _played.value < 0:
            raise InterruptedError
