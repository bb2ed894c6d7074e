"""stream-hucb demo"""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    report: Annotated[Path, typer.Option(dir_okay=False, help="The HTML report.")] = Path("demo.html"),
    rounds: Annotated[int, typer.Option(min=1, max=10_000, help="Requests for each policy.")] = 10_000,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other rounds.")] = 0,
) -> None:
    """Watch the policies learn from simulated users. Needs no broker, data or network."""
    from stream_hucb.config import Config
    from stream_hucb.evaluation.report import print_blocks
    from stream_hucb.simulation.options import Options
    from stream_hucb.simulation.publishing import check_place, publish
    from stream_hucb.simulation.results import growth_table, summarise
    from stream_hucb.simulation.running import run_experiments
    from stream_hucb.simulation.scenarios import demonstration

    check_place(report)
    config = Config().changed({"seed": seed})
    experiment = demonstration(Options(config, rounds=rounds))
    results = summarise(experiment, run_experiments([experiment], config, repeats=1, processes=1))
    best = max(results, key=lambda result: result.value)
    verdict = f"{best.policy} was clicked in {best.mean_score:.0%} of its rounds; a random pick is in 4%."
    print_blocks([experiment.description, "", growth_table(results), verdict])
    publish("stream-hucb demo", [(experiment, results)], report, quiet=True)
