"""The graph of format 1, which was stored as it lay in memory, in today's form. Every node keeps its row."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_hucb.config.meta_paths import ITEM, USER, MetaPath, parse_meta_path


class UserItemEdges(NamedTuple):
    """By user, and for each user in the order in which the edges were added."""

    users: NDArray[np.int32]
    items: NDArray[np.int32]
    weights: NDArray[np.float32]
    times: NDArray[np.int64]


def from_format_1(old: Mapping[str, Any], meta_paths: Sequence[str]) -> tuple[dict[str, Any], UserItemEdges]:
    """Takes the snapshot's "graph" and its `policy.meta_paths`. Returns today's state, and the histories.

    The state keeps its user–item edges only if a meta-path crosses them.
    """
    paths = [parse_meta_path(text) for text in meta_paths]
    pairs = [(USER, ITEM), *(pair for path in paths for pair in pairwise(path.types))]
    relations = list(dict.fromkeys(way for pair in pairs for way in (pair, pair[::-1])))
    nodes = {node_type: _nodes(saved) for node_type, saved in sorted(old["nodes"].items())}
    edges = [
        _edges(old["edges"]["arrays"], relation, pair)
        for relation, pair in enumerate(relations)
        if relation <= relations.index(pair[::-1])
    ]
    clicks = edges[0]
    users = np.repeat(np.arange(len(clicks["degrees"]), dtype=np.int32), clicks["degrees"])
    if not {(USER, ITEM), (ITEM, USER)} & {*pairs[1:]}:
        edges[0] = {name: value if name == "types" else value[:0] for name, value in clicks.items()}
    unneeded = {node_type: _unneeded(node_type, saved, edges) for node_type, saved in nodes.items()}
    state = {
        "edges": edges,
        "shelf": [],
        "similarity": _similarity(old["similarity"], paths, nodes),
        "nodes": nodes,
        "properties": {USER: [], ITEM: []},
        "property_names": [],
        "expiry": {
            "clock": -1,
            "kept": np.zeros((0, 2), np.int64),
            "undated": np.zeros(0, np.int32),
            "new": {node_type: rows for node_type, rows in unneeded.items() if len(rows)},
            "offered": {},
        },
        "unused_edges": old["unused_edges"],
        "deleted_edges": np.array(old["deleted_edges"], np.int64).reshape(-1, 2),
    }
    return state, UserItemEdges(users, clicks["targets"], clicks["weights"], clicks["times"])


def _nodes(old: Mapping[str, Any]) -> dict[str, Any]:
    """A deleted node had only its id's hash, and the complement of its row beside it."""
    arrays, index = old["arrays"], old["index"]
    deleted = index[index[:, 1] < 0]
    deleted = deleted[np.argsort(deleted[:, 0])]
    changed_at = arrays["changed_at"] * arrays["alive"]
    return {
        "features": arrays["features"],
        "lengths": arrays["features"].any(axis=1),
        "changed_at": changed_at,
        "features_at": changed_at,
        "names": old["names"],
        "live": arrays["live"][: np.count_nonzero(arrays["alive"])],
        "free": np.zeros(0, np.int32),
        "tombstones": np.column_stack([deleted[:, 0], arrays["changed_at"][~deleted[:, 1]]]),
    }


def _edges(old: Mapping[str, Any], relation: int, pair: tuple[str, ...]) -> dict[str, Any]:
    """A head was a list's start in one pool, its length and its capacity."""
    heads = old["heads"][old["offsets"][relation] : old["offsets"][relation + 1]]
    degrees = np.trim_zeros(heads[:, 1], "b").copy()
    places = np.repeat(heads[: len(degrees), 0] - (np.cumsum(degrees) - degrees), degrees)
    places += np.arange(len(places))
    columns = {name: old[name][places] for name in ("targets", "weights", "times")}
    return {"types": list(pair), "degrees": degrees, **columns, "ranks": old["twins"][places]}


def _unneeded(node_type: str, nodes: Mapping[str, Any], edges: list[dict[str, Any]]) -> NDArray[np.int32]:
    """The rows of deleted nodes, and of attributes that have no edge."""
    needed = np.zeros(len(nodes["names"]), bool)
    if node_type in (USER, ITEM):
        needed[nodes["live"]] = True
    for saved in edges:
        if saved["types"][0] == node_type:
            needed[np.flatnonzero(saved["degrees"])] = True
        if saved["types"][1] == node_type:
            needed[saved["targets"]] = True
    return np.flatnonzero(~needed).astype(np.int32)


def _similarity(old: Mapping[str, Any], paths: list[MetaPath], nodes: Mapping[str, Any]) -> dict[str, Any]:
    saved, counts = {}, {end: len(nodes[end]["names"]) for end in (USER, ITEM)}
    for number, (path, walker) in enumerate(zip(paths, old["walkers"], strict=True)):
        end, arrays = path.types[0], walker["arrays"]
        column = sum(earlier.types[0] == end for earlier in paths[:number])
        similarities = old["arrays"][f"{end}_similarities"][:, column]
        saved[path.name] = {
            "neighbours": old["arrays"][f"{end}s"][:, column],
            "similarities": similarities,
            "norms": arrays["norms"][: counts[end]],
            "bars": similarities[:, -1],
            "fresh": arrays["fresh_at"][: counts[end]] == arrays["changes"][0],
            "owed": int(arrays["owed"][0]),
            "queues": [_queue(arrays, stage) for stage in range(len(arrays["waiting"]))],
        }
    pending, left_ms = old["pace"]
    # Deleted nodes may still be among others' neighbours.
    sweeps = {end: [0, count * (len(nodes[end]["live"]) < count), count] for end, count in counts.items()}
    return {"pending": pending, "left_ms": left_ms, "sweeps": sweeps, "paths": saved}


def _queue(arrays: Mapping[str, Any], stage: int) -> dict[str, Any]:
    """Each waiting node named the one behind it."""
    nodes, node = np.empty(arrays["waiting"][stage], np.int32), arrays["ends"][stage, 0]
    for place in range(len(nodes)):
        nodes[place], node = node, arrays["behind"][node, stage]
    return {"nodes": nodes, "reach": arrays["queued"][nodes, stage]}
