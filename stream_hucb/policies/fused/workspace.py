"""All that signals read, and the space in which they work.

A place is an item's position among those in question, and its row in the evidence table.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_hucb.activity.arrays import ActivityArrays
from stream_hucb.events.fields import MAX_CONTEXT_FIELDS
from stream_hucb.graph.edges import EdgeArrays
from stream_hucb.graph.nodes import NodeArrays
from stream_hucb.graph.similarity import NeighbourArrays
from stream_hucb.kernels.arithmetic import at, log
from stream_hucb.kernels.jit import Floats, Ints, Longs, Singles, entry_point, inlined, view
from stream_hucb.kernels.store import Store, zeros
from stream_hucb.kernels.vectors import LANES, ROWS, padded, prefetch
from stream_hucb.policies.fused.attributes import MOST_ATTRIBUTES, AttributeArrays
from stream_hucb.policies.fused.columns import Column
from stream_hucb.policies.fused.context import PairArrays, Terms
from stream_hucb.policies.fused.effects import ATTRIBUTE, EffectArrays, new_terms
from stream_hucb.policies.fused.taste import Taste, gather_taste, new_taste
from stream_hucb.policies.fused.vectors import VectorArrays

# Marks that nobody will read go to one of these rows. With just one, each would wait for the last.
SPARE_ROWS = 16
# In a network's hidden layer.
UNITS = 32
_COUNT, _VISITOR, _NOW, _CATALOGUE = range(4)


class StateArrays(NamedTuple):
    activity: ActivityArrays
    edges: EdgeArrays
    near: NeighbourArrays
    users: NodeArrays
    items: NodeArrays
    attributes: AttributeArrays
    effects: EffectArrays
    pairs: PairArrays
    vectors: VectorArrays


class Workspace(NamedTuple):
    facts: Longs
    items: Ints  # [place]: a row, or a negative number if the item has none
    places: Ints  # [item]: its place + 1 if it is in question, else 0
    table: Singles  # [place, column]
    # The two factors of each column's logarithm, and its bound, each repeated for ROWS places.
    shapes: Singles
    # [place + 1, lane]: sums for the signal at hand. Row 0 takes what is added for items not in question.
    tallies: Singles
    features: Singles  # [place]: at unit length; the request's, or else the item's own
    lengths: Singles  # [place]: the length that they had, or -1 if there are none
    parts: Floats  # [place, kind of effect]
    units: Singles  # [place]: the network's hidden layer
    gradients: Singles  # [place]: for each hidden unit
    beliefs: Singles  # [place]: the mean and the variance of its log-odds
    taste: Taste
    terms: Terms
    # For walks that meet in the middle: marks on nodes, and the nodes that each place reads, end to end.
    marks: Singles  # [row, channel]
    mark_rows: Ints  # [attribute]: its row of marks; a spare row between calls
    marked: Ints  # [row]: its attribute
    visitor_marks: Singles  # zero between calls
    visitors_met: Ints
    ends: Ints
    nodes: Ints
    common: Singles
    rare: Singles


def workspace_store(columns: Sequence[Column], paths: int, circles: int, features: int) -> Store[Workspace]:
    taste, width = new_taste(circles, features), padded(len(columns))
    shapes = np.zeros((3, width), np.float32)
    shapes[:, : len(columns)] = np.transpose([(*(column.log or (0, 0)), column.bound) for column in columns])
    arrays = Workspace(
        facts=np.zeros(4, np.int64),
        items=np.zeros(0, np.int32),
        places=np.zeros(0, np.int32),
        table=np.zeros((0, width), np.float32),
        shapes=np.tile(shapes, ROWS),
        tallies=np.zeros((0, LANES), np.float32),
        features=np.zeros((0, padded(features)), np.float32),
        lengths=np.zeros(0, np.float32),
        parts=np.zeros((0, ATTRIBUTE + paths)),
        units=np.zeros((0, UNITS), np.float32),
        gradients=np.zeros((0, UNITS), np.float32),
        beliefs=np.zeros((0, 2), np.float32),
        taste=taste,
        terms=new_terms(2 * (MAX_CONTEXT_FIELDS + 1)),
        marks=zeros((0, len(taste.totals)), np.float32),
        mark_rows=np.zeros(0, np.int32),
        marked=np.zeros(0, np.int32),
        visitor_marks=np.zeros(0, np.float32),
        visitors_met=np.zeros(0, np.int32),
        ends=np.zeros(0, np.int32),
        nodes=np.zeros(0, np.int32),
        common=np.zeros(0, np.float32),
        rare=np.zeros(0, np.float32),
    )
    axes = {
        "places": [
            "items",
            "table",
            "tallies",
            "features",
            "lengths",
            "parts",
            "units",
            "gradients",
            "beliefs",
            "ends",
        ],
        "items": ["places"],
        "attributes": ["mark_rows"],
        "visitors": ["visitor_marks", "visitors_met"],
        "compared": ["nodes", "common", "rare", "marks", "marked"],
    }
    return Store(arrays, axes, [])


def fit_places(store: Store[Workspace], places: int) -> None:
    store.fit("places", places + ROWS)
    store.fit("compared", (places + 1) * MOST_ATTRIBUTES)


def fit_attributes(store: Store[Workspace], count: int) -> None:
    if count > (before := store.rows["attributes"]):
        store.fit("attributes", count)
        store.data.mark_rows[before:count] = np.arange(before, count) % SPARE_ROWS


@view
def in_question(work: Workspace) -> Ints:
    return work.items[: work.facts[_COUNT]]


@inlined
def visitor(work: Workspace) -> int:
    """The row of the user or the session, or a negative number."""
    return int(work.facts[_VISITOR])


@inlined
def now(work: Workspace) -> int:
    return int(work.facts[_NOW])


@inlined
def catalogue_size(work: Workspace) -> int:
    return int(work.facts[_CATALOGUE])


@inlined
def clear_tallies(work: Workspace) -> None:
    flat = work.tallies.reshape(-1)
    for index in range((work.facts[_COUNT] + 1) * LANES):
        flat[index] = 0


@view
def tally_of(work: Workspace, item: int) -> Singles:
    return work.tallies[at(work.places[at(item)])]  # type: ignore[no-any-return]


@inlined
def take_features(
    known: StateArrays, work: Workspace, place: int, item: int, given: Singles, lengths: Singles, row: int
) -> None:
    special = len(given) > 0 and lengths[row] >= 0
    for index in range(work.features.shape[1]):
        value = given[row, index] if special else known.items.features[item, index] if item >= 0 else 0
        work.features[place, index] = value
    work.lengths[place] = lengths[row] if special else (known.items.lengths[item] or -1) if item >= 0 else -1


@entry_point
def begin(
    known: StateArrays,
    work: Workspace,
    user: int,
    time: int,
    catalogue: int,
    items: Ints,
    given: Singles,
    lengths: Singles,
) -> None:
    """Put these items in question, for the trail that was laid last."""
    for item in in_question(work):
        if item >= 0:
            work.places[item] = 0
    work.facts[_COUNT], work.facts[_VISITOR], work.facts[_NOW] = len(items), user, time
    work.facts[_CATALOGUE] = catalogue
    for place, item in enumerate(items):
        work.items[place] = item
        if item >= 0:
            # Ask memory for all the items at once, rather than wait for each in turn.
            counts = known.activity.items.counts[item]
            for line in range(0, len(counts), 8):
                prefetch(counts[line:])
            prefetch(known.items.features[item])
            prefetch(known.effects.items[item])
            work.places[item] = place + 1
    flat = work.table.reshape(-1)
    for index in range((len(items) + ROWS) * work.table.shape[1]):
        flat[index] = 0
    gather_taste(work.taste, known.activity, known.near, user, time)
    for place, item in enumerate(items):
        take_features(known, work, place, item, given, lengths, place)


@entry_point
def finish(work: Workspace) -> None:
    """Take the logarithms and keep the bounds, for all columns at once, which is vector work."""
    outer, inner, bounds = work.shapes[0], work.shapes[1], work.shapes[2]
    for place in range(0, work.facts[_COUNT], ROWS):
        cells = work.table[place:].reshape(-1)
        for index in range(len(bounds)):
            value = cells[index]
            logarithm = outer[index] * log(max(np.float32(1) + inner[index] * value, np.float32(1e-6)))
            value = logarithm if (inner[index] != 0) & (value != 0) else value
            cells[index] = min(max(value, -bounds[index]), bounds[index])
