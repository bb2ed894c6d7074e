"""stream-hucb simulate"""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from stream_hucb.cli.options import ConfigFile, parse_setting

Scenario = Literal[
    "lastfm",
    "yelp",
    "movielens",
    "likes",
    "slates",
    "drift",
    "catalogue",
    "synthetic",
    "synthetic-master",
    "hucb-lastfm",
    "hucb-yelp",
    "c3ucb-movielens",
]


def simulate(
    scenario: Annotated[
        Scenario, typer.Argument(metavar="SCENARIO", show_choices=False, help="One of the above.")
    ],
    config: ConfigFile = None,
    policy: Annotated[
        list[str] | None, Option(metavar="KIND", help="A policy to play; repeat for more.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A setting, as in policy.exploration=0.1."),
    ] = None,
    data: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A public data set's folder.")
    ] = None,
    likes: Annotated[Path | None, Option(dir_okay=False, help="Your users and items.")] = None,
    graph: Annotated[
        list[str] | None, Option(metavar="FILE", help="Your edges, as events or a table; repeat for more.")
    ] = None,
    min_rating: Annotated[float | None, Option(help="The lowest rating in --likes that is a like.")] = None,
    pool: Annotated[
        Literal["uniform", "popular", "rated", "catalogue"] | None, Option(help="How candidates are drawn.")
    ] = None,
    slots: Annotated[int | None, Option(min=1, max=24, help="Items in a slate.")] = None,
    no_features: Annotated[bool, Option("--no-features", help="Give the policies edges alone.")] = False,
    useless_paths: Annotated[int, Option(min=0, max=20, help="Add meta-paths over random edges.")] = 0,
    as_printed: Annotated[bool, Option("--as-printed", help="The synthetic world, unrepaired.")] = False,
    rounds: Annotated[int | None, Option(min=1, max=10**7, help="At most this many in a run.")] = None,
    repeats: Annotated[int, Option(min=1, max=1000, help="Runs of each policy, on successive seeds.")] = 3,
    seed: Annotated[int | None, Option(min=0, help="The first seed.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Processes; by default one for each core.")] = None,
    report: Annotated[Path | None, Option(dir_okay=False, help="The HTML report; SCENARIO.html.")] = None,
    plots: Annotated[Path | None, Option(file_okay=False, help="A folder for the charts, as SVG.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON; write a report only if asked.")] = False,
) -> None:
    """Play policies against simulated users, and compare them.

    \b
    Scenarios:
      lastfm, yelp, movielens  a public data set's likes (--data)
      likes                    your own likes and edges (--likes, --graph)
      slates                   five slots, read from the top
      drift                    tastes change half-way; with and without forgetting
      catalogue                the shortlist against scoring every item
      synthetic                the HUCB paper's Figure 2 and Table 1
      synthetic-master         its Figure 3
      hucb-lastfm, hucb-yelp   its Figure 4 (--data)
      c3ucb-movielens          C3-UCB against CombCascade (--data)

    slates, drift and catalogue take --data or --likes, and otherwise make up their users.
    """
    from stream_hucb.config import load_config
    from stream_hucb.simulation.options import Options
    from stream_hucb.simulation.publishing import check_place, publish
    from stream_hucb.simulation.results import as_data, summarise
    from stream_hucb.simulation.running import run_experiments
    from stream_hucb.simulation.scenarios import build_scenario

    settings = dict(map(parse_setting, changes or [])) | ({} if seed is None else {"seed": seed})
    base = load_config(config).changed(settings)
    report = report or (None if as_json else Path(f"{scenario}.html"))
    check_place(report, plots)
    options = Options(
        base,
        policy=tuple(policy or ()),
        rounds=rounds,
        data=data,
        likes=likes,
        graph=tuple(graph or ()),
        min_rating=min_rating,
        pool=pool,
        slots=slots,
        no_features=no_features,
        useless_paths=useless_paths,
        as_printed=as_printed,
    )
    experiments = build_scenario(scenario, options)
    runs = run_experiments(experiments, base, repeats, jobs)
    findings = [(experiment, summarise(experiment, runs)) for experiment in experiments]
    if as_json:
        print(json.dumps({"scenario": scenario, "experiments": [as_data(*each) for each in findings]}))
    publish(f"Simulation: {scenario}", findings, report, plots, quiet=as_json)
