"""Histories and item statistics, from the several places in which format 1 kept them.

A user's acts were edges in the graph, and older ones only names in the table of exclusions. Their shows were
with `fused`, and counted again in that table. Popularity was with the shortlist and with each policy.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_hucb.storage.entries import Clicked, Noticed
from stream_hucb.storage.migrations.graph import UserItemEdges
from stream_hucb.storage.migrations.windows import open_clicks

_EDGE, _MOST_VISITS, _RING = 2, 112, 256
_HALF_LIVES_MS = 32 * 86_400_000 / 8.0 ** np.arange(4, -1, -1)
_UPDATED_AT, _ACTED_AT, _BORN_AT, _AUDIENCE, _TAUGHT, _REWARD, _SUCCESSES, _TAUGHT_AT, _, _STARTS = range(
    15, 25
)


def activity_from_format_1(
    old: Mapping[str, Any], settings: Mapping[str, Any], edges: UserItemEdges, clock: int
) -> tuple[dict[str, Any], list[Noticed]]:
    """The parts by name, and the shows and clicks that they lack: those of open windows, or with no rows."""
    nodes = old["model"]["graph"]["nodes"]
    users, items = (len(nodes[node_type]["names"]) for node_type in ("user", "item"))
    now = clock if clock >= 0 else int(edges.times.max(initial=0))
    edges, first_times = _dated(edges, users, now)
    clicks = open_clicks(old["windows"])
    clicked = {(user_id, click.item_id) for user_id, click in clicks}
    done, shown, noticed = _exclusions(old["seen"], nodes, settings["catalogue"]["max_shows"], clicked, now)
    noticed += [Noticed(user_id, None, click.timestamp, (), (click,)) for user_id, click in clicks]
    older = np.setdiff1d(done, edges.users.astype(np.int64) << 32 | edges.items)
    owners, keys = np.append(older >> 32, edges.users), np.append(older & 0xFFFFFFFF, edges.items)
    times = np.append(first_times[older >> 32], edges.times)
    values = np.append(np.ones(len(older)), edges.weights)
    acts = _lists(users, owners, times, keys=keys, time=times, value=values, kind=np.full(len(keys), _EDGE))
    visits = _lists(items, edges.items, edges.times, keys=edges.users)
    latest = np.arange(len(edges.users)) >= np.repeat(
        np.cumsum(visits["lengths"]) - _MOST_VISITS, visits["lengths"]
    )
    visits |= {"keys": visits["keys"][latest], "lengths": np.minimum(visits["lengths"], _MOST_VISITS)}
    parts = {
        "items": _statistics(old["model"], settings["policy"]["kind"], edges, items, now),
        "acts": acts,
        "shows": _shows(
            old["model"]["policy"] if settings["policy"]["kind"] == "fused" else None, shown, users, now
        ),
        "visits": visits,
    }
    return parts, noticed


def _dated(edges: UserItemEdges, users: int, now: int) -> tuple[UserItemEdges, NDArray[np.int64]]:
    """The edges with no date in the future, and each user's first date, which those that had none take."""
    times, first = np.minimum(edges.times, now), np.full(users, now)
    np.minimum.at(first, edges.users, np.where(times, times, now))
    return edges._replace(times=np.where(times, times, first[edges.users])), first


def _lists(rows: int, owners: NDArray[Any], order: NDArray[Any], **fields: NDArray[Any]) -> dict[str, Any]:
    places = np.lexsort((order, owners))
    lengths = np.bincount(owners, minlength=rows).astype(np.int32)
    return {"first": 0, "lengths": lengths} | {name: values[places] for name, values in fields.items()}


def _exclusions(
    seen: Mapping[str, Any],
    nodes: Mapping[str, Any],
    most_shows: int | None,
    open_pairs: set[tuple[str | None, str]],
    now: int,
) -> tuple[NDArray[np.int64], dict[int, int] | None, list[Noticed]]:
    """The pairs (user << 32 | item) that were clicked, how often pairs were shown, and what has no rows."""
    done, shown, noticed = [], {}, []
    user_rows, item_rows = (
        {name: row for row, name in enumerate(nodes[node_type]["names"])}
        if seen["blocked"] or seen["shows"]
        else {}
        for node_type in ("user", "item")
    )
    for user_id in sorted({*seen["blocked"], *seen["shows"]}):
        blocked = {
            item: (most_shows or 0) * by_shows for item, by_shows in seen["blocked"].get(user_id, {}).items()
        }
        for item_id, shows in [*seen["shows"].get(user_id, {}).items(), *blocked.items()]:
            if not shows and (user_id, item_id) in open_pairs:
                continue
            if user_id not in user_rows or item_id not in item_rows:
                clicks = () if shows else (Clicked("", item_id, now, now, 1.0),)
                noticed.append(Noticed(user_id, None, now, (item_id,) * shows, clicks))
            elif shows:
                shown[user_rows[user_id] << 32 | item_rows[item_id]] = shows
            else:
                done.append(user_rows[user_id] << 32 | item_rows[item_id])
    return np.array(done, np.int64), shown if most_shows else None, noticed


def _shows(
    fused: Mapping[str, Any] | None, counted: dict[int, int] | None, users: int, now: int
) -> dict[str, Any]:
    """A show of `fused` was one number in a ring: the item, how far it had faded, and the surprise."""
    pairs, surprises = np.array(list(counted or ()), np.int64), np.zeros(len(counted or ()))
    if fused is not None:
        ring = fused["shows"]["arrays"]
        starts, totals = ring["heads"].T
        lengths = np.minimum(totals, _RING)
        owners = np.repeat(np.arange(len(totals)), lengths)
        ages = np.cumsum(lengths)[owners] - np.arange(len(owners))
        shows = ring["pool"][starts[owners] + (totals[owners] - ages) % _RING]
        left = np.exp2(-((int(ring["level"][0]) - (shows >> 16)) & 0xFFFF) / 16)
        pairs = np.append(pairs, owners << 32 | shows >> 32)
        surprises = np.append(surprises, left * ((shows & 0xFFFF) / 2**14 - 2))
    distinct, which = np.unique(pairs, return_inverse=True)
    latest = np.zeros(len(distinct), np.int64)
    latest[which] = np.arange(len(which))

    def total(values: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(which, values, len(distinct))

    taught = total(surprises != 0)
    return _lists(
        users,
        distinct >> 32,
        latest,
        keys=distinct & 0xFFFFFFFF,
        second=np.full(len(distinct), min(now // 1000, 2**32 - 1)),
        count=taught if counted is None else np.array([counted.get(pair, 0) for pair in distinct.tolist()]),
        taught=taught,
        skips=total(surprises < 0),
        surprise=total(surprises),
        doubt=total(abs(surprises)),
    )


def _statistics(
    model: Mapping[str, Any], kind: str, edges: UserItemEdges, items: int, now: int
) -> dict[str, Any]:
    counts = np.zeros((items, _STARTS + len(_HALF_LIVES_MS)))
    for span, half_life_ms in enumerate(_HALF_LIVES_MS):
        counts[:, span] = np.bincount(edges.items, np.exp2((edges.times - now) / half_life_ms), items)
    # The shortlist counted anonymous clicks too, as a logarithm that grew by 1 in 50,000 clicks.
    lists = model["shortlist"]["arrays"]
    popularity = np.pad(lists["popularity"], (0, items))[:items]
    clicks = np.where(popularity, np.exp(popularity - 1 - lists["clicks"][0] / 50_000), 0)
    counts[:, 3:5] = np.maximum(counts[:, 3:5], clicks[:, None])
    counts[:, _AUDIENCE] = np.bincount(edges.items, minlength=items)
    np.maximum.at(counts[:, _ACTED_AT], edges.items, edges.times)
    counts[:, _UPDATED_AT], counts[:, _BORN_AT] = now, min(int(edges.times.min(initial=now)), now)
    policy = model["policy"]
    if kind == "fused":
        earned, shown = policy["effects"]["arrays"]["items"][:, 2:].T
        taught = np.transpose([shown, earned, earned, np.full(len(shown), policy["forgot_at"])])
        counts[: len(taught), _TAUGHT : _TAUGHT_AT + 1] = taught
    elif kind in ("c3ucb", "popularity"):
        taught = (policy["rates"] if kind == "c3ucb" else policy)["arrays"]["items"]
        counts[: len(taught), _TAUGHT : _TAUGHT_AT + 1] = taught[:, [0, 1, 1, 2]]
    overall = counts.sum(axis=0)
    overall[_UPDATED_AT : _BORN_AT + 1], overall[_TAUGHT_AT] = now, counts[:, _TAUGHT_AT].max(initial=0)
    if kind in ("c3ucb", "popularity"):
        overall[_TAUGHT : _TAUGHT_AT + 1] = (policy["rates"] if kind == "c3ucb" else policy)["arrays"][
            "overall"
        ][[0, 1, 1, 2]]
    arrays = {"counts": counts, "overall": overall, "newest": np.maximum(items - np.arange(64), 0)}
    return {
        "kinds": ["view", "click", "edge"],
        "rejections": False,
        "rows": {"items": items},
        "arrays": arrays | dict.fromkeys(["standing", "leaders", "repeats", "peers"], 0),
        "unranked": True,
    }
