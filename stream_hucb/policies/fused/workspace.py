"""All that the kernels read, and the space in which they work."""

from typing import NamedTuple

import numpy as np

from stream_hucb.events.fields import MAX_CONTEXT_FIELDS
from stream_hucb.graph.edges import EdgeArrays
from stream_hucb.graph.similarity import NeighbourArrays
from stream_hucb.kernels.arithmetic import at
from stream_hucb.kernels.jit import Floats, Ints, Singles, inlined
from stream_hucb.kernels.store import Store, zeros
from stream_hucb.kernels.vectors import dot, padded
from stream_hucb.policies.fused.attributes import MOST_ATTRIBUTES, AttributeArrays
from stream_hucb.policies.fused.context import PairArrays, Terms
from stream_hucb.policies.fused.effects import ATTRIBUTE, EffectArrays, new_terms
from stream_hucb.policies.fused.shows import ShowArrays
from stream_hucb.policies.fused.witnesses import Witnesses, new_witnesses


class Known(NamedTuple):
    edges: EdgeArrays
    near: NeighbourArrays
    user_features: Singles
    item_features: Singles
    attributes: AttributeArrays
    shows: ShowArrays
    effects: EffectArrays
    pairs: PairArrays


class Features(NamedTuple):
    values: Singles
    known: bool


class Workspace(NamedTuple):
    evidence: Singles  # [place, signal], where a place is an item in question
    parts: Floats  # [place, kind of effect]
    # A tally per node of any one type. Only the nodes that are about to be read are cleared first.
    marks: Singles
    # The nodes that each place is compared by, end to end, with two coefficients each.
    ends: Ints
    nodes: Ints
    common: Singles
    rare: Singles
    backgrounds: Floats  # [place]: what the signal at hand is measured against
    witnesses: Witnesses
    terms: Terms
    tastes: Singles  # [channel]: the witnesses' features, summed


def workspace_store(signals: int, paths: int, circles: int, features: int) -> Store[Workspace]:
    witnesses = new_witnesses(circles)
    arrays = Workspace(
        evidence=np.zeros((0, padded(signals)), np.float32),
        parts=np.zeros((0, ATTRIBUTE + paths)),
        marks=np.zeros(0, np.float32),
        ends=np.zeros(0, np.int32),
        nodes=np.zeros(0, np.int32),
        common=np.zeros(0, np.float32),
        rare=np.zeros(0, np.float32),
        backgrounds=np.zeros(0),
        witnesses=witnesses,
        terms=new_terms(2 * MAX_CONTEXT_FIELDS),
        tastes=zeros((len(witnesses.totals), padded(features)), np.float32),
    )
    axes = {
        "places": ["evidence", "parts", "ends", "backgrounds"],
        "nodes": ["marks"],
        "compared": ["nodes", "common", "rare"],
    }
    return Store(arrays, axes, [])


def fit_places(store: Store[Workspace], places: int) -> None:
    store.fit("places", places + 1)
    store.fit("compared", places * MOST_ATTRIBUTES)


@inlined
def clear_compared(work: Workspace, places: int) -> None:
    for entry in range(work.ends[places]):
        work.marks[at(work.nodes[entry])] = 0


@inlined
def features_of(known: Known, given: Singles, place: int, item: int) -> Features:
    """Those of the request, else the item's own."""
    special = len(given) and dot(given[place], given[place])
    table, row = (given, place) if special else (known.item_features, item)
    features = table[row] if row >= 0 else table[0, :0]
    return Features(features, dot(features, features) > 0)
