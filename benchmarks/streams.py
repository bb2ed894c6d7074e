"""Hit rates on six real logs in order of time, beside three peers. docs/streams.md has the method.

    python -m benchmarks.streams --data DIR [--log NAME]... [--policy NAME]... [--without SIGNAL]...

The peers' finished runs are kept in benchmarks/results/streams, and are repeated only with `--fresh`.
"""

import argparse
import json
import random
import sys
import time
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.ablation import OPTIONAL_SIGNALS, settings_without
from benchmarks.stream_peers import PEERS
from stream_hucb import Config, Processor
from stream_hucb.evaluation.backtest import baselines
from stream_hucb.evaluation.backtest.acts import SLOTS, acts_of, item_ids
from stream_hucb.evaluation.backtest.intervals import share
from stream_hucb.evaluation.backtest.protocol import next_items
from stream_hucb.evaluation.backtest.runner import MOST_JUDGED
from stream_hucb.evaluation.playback import Playback
from stream_hucb.evaluation.warming import unseen
from stream_hucb.events import Request
from stream_hucb.storage.entries import Clicked, EdgeChanged, NodeChanged, Shown, Ticked

RESULTS = Path(__file__).parent / "results" / "streams"


class NextItem:
    """Ten from the whole catalogue before every event. The figure is for the last 20,000."""

    def __init__(self, folder, most_rows):
        self.folder, self.most_rows = folder, most_rows
        has_tags = (folder / "tags.csv.gz").exists()
        tags = pl.read_csv(folder / "tags.csv.gz", infer_schema=False).drop_nulls().rows() if has_tags else []
        paths = sorted({f"user>item>{kind}>item" for _, kind, _ in tags})
        self.settings = {"policy.meta_paths": paths}
        frame = self.rows().with_columns(
            session_id=pl.lit(None, pl.String), kind=pl.lit("view"), event_id=pl.lit(None, pl.String)
        )
        graph = [NodeChanged("item", item, 0, None, False) for item in frame["item_id"].unique()]
        graph += [EdgeChanged("item", item, kind, value, 0, 1.0, False) for item, kind, value in tags]
        self.playback = Playback(frame, graph)
        self.acts = acts_of(self.playback)

    def read(self, name):
        frame = pl.read_csv(self.folder / f"{name}.csv.gz", infer_schema=False)[: self.most_rows]
        return frame.with_columns(pl.col("^timestamp$").cast(pl.Int64), value=1.0)

    def rows(self):
        return self.read("events")

    @cached_property
    def judged(self):
        count = len(self.playback)
        return np.arange(max(count // 2, count - MOST_JUDGED), count)

    def play(self, processor):
        """Whether each judged row was a hit."""
        slates = next_items(processor, self.playback, np.arange(len(self.playback)), unseen(0))
        return self.hits(slates[self.judged])

    def hits(self, slates):
        return (slates == self.acts.items[self.judged, None]).any(axis=1)

    @cached_property
    def trend(self):
        ranked = [
            baselines.rank(self.acts, self.judged, each) for each in PEERS["trending"](self.acts).values()
        ]
        return max(ranked, key=lambda each: self.hits(each.of_all).sum())

    def tries(self, settings, scorer):
        """The hits of each form that a peer's scorer can take. Trending items fill any empty slots."""
        ranked = baselines.filled(baselines.rank(self.acts, self.judged, scorer), self.trend)
        own_first = baselines.joined(baselines.own_items(self.acts, self.judged), ranked.of_all)
        forms = [
            *baselines.forms(settings, ranked),
            (f"{settings}, the visitor's own items first", own_first),
        ]
        return {name: self.hits(slates) for name, slates in forms}


class LastItem(NextItem):
    """All events as interactions, then ten for each user, against their last item, which was held out."""

    def rows(self):
        events = self.read("events")
        last = self.read("last").with_columns(timestamp=events["timestamp"].max(), value=-1.0)
        self.judged = np.arange(last.height) + events.height
        self.settings["catalogue.exclude_clicked"] = True
        return pl.concat([events, last], how="diagonal_relaxed")

    def play(self, processor):
        self.playback.teach(processor, self.judged[0], unseen(0))
        return np.array(
            [
                act.item_id in processor.choose(_request(act.user_id, act, k=SLOTS)).items
                for act in self.playback.acts(self.judged[0], len(self.playback))
            ]
        )


class RealImpressions(NextItem):
    """The first of each list's items, shuffled, before it is learned as another system's slate.

    For the peers, a list is a row that does not count for each shown item, and then a row for each click.
    """

    def rows(self):
        self.settings["feedback.click_model"] = "independent"
        self.lists, rows, chance = [], [], random.Random(0)
        for user, timestamp, shown, clicked, _ in self.read("lists").iter_rows():
            shown, clicked = shown.split("|"), clicked.split("|") if clicked else []
            self.lists.append((len(rows), shown, chance.sample(shown, len(shown)), clicked))
            rows += [(user, item, timestamp, -1.0) for item in shown]
            rows += [(user, item, timestamp, 1.0) for item in clicked]
        self.later_half = self.lists[len(self.lists) // 2 :]
        self.judged = np.array([row for row, *_ in self.later_half])
        return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "value"], orient="row")

    def play(self, processor):
        hits, acts = [], list(self.playback.acts(0, len(self.playback)))
        for start, shown, candidates, clicked in self.lists:
            name, act = str(start), acts[start]
            for row, item in enumerate(shown, start):
                processor.apply(self.playback.introduction(row, item))
            now = act.timestamp
            processor.apply([Ticked(now)])
            hits.append(processor.choose(_request(name, act, candidates=candidates)).items[0] in clicked)
            processor.apply([Shown(name, act.user_id, now, now, tuple(shown), policy="another")])
            processor.apply([Clicked(name, item, now, now, 1.0) for item in clicked])
        return np.array(hits[-len(self.judged) :])

    def tries(self, settings, scorer):
        numbers, hits = {item: number for number, item in enumerate(item_ids(self.playback))}, []
        for row, _, candidates, clicked in self.later_half:
            scores = scorer(row)[1][[numbers[item] for item in candidates]]
            hits.append(candidates[scores.argmax()] in clicked)
        return {settings: np.array(hits)}


def _request(name, act, **fields):
    return Request(request_id=name, timestamp=act.timestamp, user_id=act.user_id, **fields)


LOGS = dict.fromkeys(("yoochoose", "globo", "tweets", "retail"), NextItem)
LOGS |= {"ranklens": RealImpressions, "beauty": LastItem}


@cache
def load(data, name, most_rows):
    return LOGS[name](data / name, most_rows)


def run(log, policy):
    """The hits, and the settings that gave them. A peer gets its best form, chosen on the judged rows."""
    if policy in PEERS:
        tried = {}
        for settings, scorer in PEERS[policy](log.acts).items():
            tried |= log.tries(settings, scorer)
        best = max(tried, key=lambda settings: tried[settings].sum())
        return tried[best], best
    kind, _, signal = policy.partition(" without ")
    settings = log.settings | (settings_without(signal) if signal else {"policy.kind": kind})
    return log.play(Processor(Config().changed(settings))), "defaults"


def measure(options, name, policy):
    path = RESULTS / f"{name}-{policy}-{options.rows or 'all'}.json"
    if policy in PEERS and path.exists() and not options.fresh:
        return json.loads(path.read_text())
    log, started = load(options.data, name, options.rows), time.process_time()
    hits, settings = run(log, policy)
    found = share(hits.astype(float), log.acts.visitors[log.judged])._asdict() | {"settings": settings}
    seconds = time.process_time() - started
    print(f"{name}, {policy} ({settings}): {found['value']:.4f} in {seconds:.0f} s of CPU", file=sys.stderr)
    if policy in PEERS:
        path.write_text(json.dumps(found))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds a folder for each log")
    parser.add_argument("--log", action="append", choices=LOGS)
    parser.add_argument("--policy", action="append", choices=["fused", "hucb", "c3ucb", *PEERS])
    parser.add_argument("--without", action="append", default=[], choices=OPTIONAL_SIGNALS)
    parser.add_argument("--ablation", action="store_true", help="`fused` without each signal in turn")
    parser.add_argument("--rows", type=int, help="use only so many of each log's first rows")
    parser.add_argument("--fresh", action="store_true", help="run again what was kept")
    options = parser.parse_args()
    RESULTS.mkdir(parents=True, exist_ok=True)

    names, signals = options.log or LOGS, OPTIONAL_SIGNALS if options.ablation else options.without
    policies = options.policy or (["fused"] if signals else ["fused", *PEERS])
    print(f"| | {' | '.join(names)} |\n|---|{'---|' * len(names)}")
    for policy in [*policies, *(f"fused without {signal}" for signal in signals)]:
        cells = (
            "{value:.3f} ({low:.3f}–{high:.3f})".format(**measure(options, name, policy)) for name in names
        )
        print(f"| {policy} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
