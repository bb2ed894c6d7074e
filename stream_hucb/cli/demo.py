"""stream-hucb demo"""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    report: Annotated[Path, typer.Option(dir_okay=False, help="The HTML report.")] = Path("demo.html"),
    rounds: Annotated[int, typer.Option(min=1, max=10_000, help="Requests for each policy.")] = 10_000,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other rounds.")] = 0,
    serve: Annotated[
        bool, typer.Option("--serve", help="Run a made-up shop instead, and watch it in the console.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="For --serve. 0 takes a free one.")] = 0,
) -> None:
    """Watch the policies learn from simulated users. Needs no broker, data or network."""
    if serve:
        _serve_shop(port, seed)
    else:
        _compare_policies(report, rounds, seed)


def _serve_shop(port: int, seed: int) -> None:
    import tempfile
    import threading

    from stream_hucb.config import Config
    from stream_hucb.config.http import HttpSettings
    from stream_hucb.local.service import serve_folder
    from stream_hucb.serving.server import bind, url_of
    from stream_hucb.simulation.shop import SETTINGS, Shop
    from stream_hucb.simulation.shop_visits import keep_visiting

    with bind(HttpSettings(port=port)) as probe:
        url, port = url_of(probe), probe.getsockname()[1]
    config = Config().changed(SETTINGS | {"seed": seed, "http.port": port})

    def announce() -> None:
        print(f"The shop is open. Ctrl-C stops it, and nothing is kept. Its console is at {url}/", flush=True)

    print("Opening a made-up shop. The first run on a machine compiles, which takes a while.", flush=True)
    threading.Thread(target=keep_visiting, args=(Shop(seed), port, announce), daemon=True).start()
    with tempfile.TemporaryDirectory(prefix="stream-hucb-demo-") as folder:
        serve_folder(Path(folder), config, from_file=True)


def _compare_policies(report: Path, rounds: int, seed: int) -> None:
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
