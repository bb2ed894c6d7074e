"""A whole backtest: reads the files, chooses what to ask about, and plays every policy."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.evaluation.backtest.acts import acts_of, item_ids
from stream_hucb.evaluation.backtest.baselines import SCORERS, Form, baselines
from stream_hucb.evaluation.backtest.protocol import COST_OF_ASKING, next_items
from stream_hucb.evaluation.backtest.results import Result
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.log import Log
from stream_hucb.evaluation.playback import Playback, in_order
from stream_hucb.evaluation.warming import Progress, graph_entries, note_reading, unseen, with_catalogue
from stream_hucb.files.history import read_history
from stream_hucb.processor import Processor

# The figures are of the latest acts. As many before them are asked about too, to tune the baselines on.
MOST_JUDGED = 20_000
MOST_LEARNED = 1_000_000


def backtest(
    log: Log, config: Config, items: str | Path | None = None, progress: Progress = unseen
) -> Result:
    """Judge `config`'s policy and the baselines on the history in `log`. `items` is a catalogue's file."""
    health = Health()
    with ExitStack() as cleanup:
        history = read_history(log.rereadable(cleanup).paths, log.columns)
    note_reading(health, history.reading, history.rejected)
    config, nodes = with_catalogue(config, items, log, health)
    processor = Processor(config.changed({"experiment": None}))
    playback = Playback(_latest_acts(history.frame, health), graph_entries(nodes, processor, health))
    acts = acts_of(playback)

    # A second act on one item at one moment, such as a purchase with its view, would be a free hit.
    moments = pl.DataFrame(
        {"visitor": acts.visitors, "item": acts.items, "time": playback.frame["timestamp"]}
    )
    is_first = moments.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    askable = np.flatnonzero(is_first & (acts.counts > 0))
    if not len(askable):
        raise UserError("every value in the history is below 0, so nobody wanted any item")
    asked = askable[-2 * MOST_JUDGED :]
    if len(asked) < len(askable):
        health.note(f"To save time, the {asked[0]:,} earliest acts were learned without asking about them.")

    advance = progress(asked[0] + (COST_OF_ASKING + 1) * (len(playback) - asked[0]))
    half = len(asked) // 2
    forms: dict[str, Form] = {config.policy.kind: Form("", next_items(processor, playback, asked, advance))}
    forms |= baselines(acts, asked, slice(half), lambda _: advance(len(asked) // SCORERS))
    judged = {name: Form(settings, slates[half:]) for name, (settings, slates) in forms.items()}
    catalogue = {*item_ids(playback), *(node.node_id for node in nodes)}
    return Result(acts, asked[half:], judged, len(catalogue), health)


def _latest_acts(frame: pl.DataFrame, health: Health) -> pl.DataFrame:
    """In order, and each once."""
    event_id = pl.col("event_id")
    is_new = pl.struct(pl.exclude("event_id")).is_first_distinct()
    is_new &= event_id.is_null() | pl.struct("user_id", "session_id", event_id).is_first_distinct()
    acts = frame.filter(is_new)
    if retries := frame.height - acts.height:
        health.note(f"Rows that only repeat another were left out: {retries:,}.")
    if acts.height > MOST_LEARNED:
        health.note(f"To save time, only the latest {MOST_LEARNED:,} of the {acts.height:,} acts were used.")
    return in_order(acts).tail(MOST_LEARNED)
