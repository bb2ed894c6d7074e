"""Evidence from walks that meet in the middle: the witnesses mark nodes, and each item reads its own.

The nodes are attributes along an arm-centric path, and users along `user>item>user>item`.
"""

import numpy as np

from stream_hucb.graph.edges import span
from stream_hucb.graph.graph import ITEM_TO_USER, USER_TO_ITEM
from stream_hucb.kernels.arithmetic import at, log, rough_log
from stream_hucb.kernels.jit import Ints, inlined, kernel
from stream_hucb.policies.fused.attributes import attributes_of, holders
from stream_hucb.policies.fused.context import WEIGHT
from stream_hucb.policies.fused.effects import ATTRIBUTE, EARNED
from stream_hucb.policies.fused.signals import (
    APPEAL,
    BARE,
    CO_CLICK_RATE,
    CO_CLICKS,
    DEGREE,
    ECHO,
    LIFT,
    NICHE,
    PATH_COLUMNS,
    RARE,
    SEEN_COLUMNS,
    SEEN_RARE,
    SEEN_SHARE,
    SHARE,
    SURPRISE,
)
from stream_hucb.policies.fused.witnesses import FIRST_CIRCLE, OWN, SURPRISES, Moment, need_of_others
from stream_hucb.policies.fused.workspace import Known, Workspace, clear_compared

_MOST_AUDIENCE = 64
_ZERO = np.float32(0)


@inlined
def _list_attributes(
    known: Known, work: Workspace, moment: Moment, items: Ints, path: int, column: int
) -> None:
    """Weigh each item's attributes by TF-IDF and by rarity, and fill in what is the same for every user."""
    cells, count = known.effects.attributes, 0
    everyone = 1 / np.sqrt(known.effects.totals[EARNED] + 30)
    for place, item in enumerate(items):
        row, first, degree = work.evidence[place], count, 0
        squares = appeal = effect = _ZERO
        if item >= 0:
            nodes, weights, scale, degree = attributes_of(
                known.attributes, known.edges, known.near, path, item
            )
            for entry in range(len(nodes)):
                node, weight = at(nodes[entry]), weights[entry] * scale
                held = holders(known.attributes, known.edges, known.near, path, node)
                rarity = np.float32(1) + np.float32(moment.item_count) / np.float32(max(held, 1))
                common = weight * rough_log(rarity)
                work.nodes[at(count)], work.common[at(count)], work.rare[at(count)] = (
                    node,
                    common,
                    weight * rarity,
                )
                squares += common * common
                appeal += common * np.sqrt(cells[node, path, EARNED] + np.float32(0.1))
                effect += weight * cells[node, path, WEIGHT]
                count += 1
        work.ends[place + 1], work.parts[place, ATTRIBUTE + path] = count, effect
        row[column + DEGREE], row[column + BARE] = log(1 + degree), degree == 0
        if squares > 0:
            unit = np.float32(1) / np.sqrt(squares)
            for entry in range(first, count):
                work.common[at(entry)] *= unit
            row[column + NICHE] = 0.3 / unit - 1
            work.backgrounds[place] = appeal * unit * everyone
            row[column + APPEAL] = 0.6 * log(work.backgrounds[place] + 0.05) + 1
        else:
            work.ends[place + 1] = count = first


@inlined
def _mark_attributes(known: Known, work: Workspace, path: int, channel: int) -> None:
    found = work.witnesses
    for witness in range(found.bounds[channel], found.bounds[channel + 1]):
        nodes, weights, scale, _ = attributes_of(
            known.attributes, known.edges, known.near, path, found.items[witness]
        )
        scale *= found.weights[witness]
        for entry in range(len(nodes)):
            work.marks[at(nodes[entry])] += scale * weights[entry]


@inlined
def _read_marks(work: Workspace, place: int, with_roots: bool) -> tuple[np.float32, np.float32, np.float32]:
    common = rare = roots = _ZERO
    for entry in range(at(work.ends[place]), at(work.ends[place + 1])):
        mark = work.marks[at(work.nodes[entry])]
        common += mark * work.common[entry]
        rare += mark * work.rare[entry]
        if with_roots:
            roots += np.sqrt(mark) * work.common[entry]
    return common, rare, roots


@kernel
def weigh_attributes(
    known: Known, work: Workspace, moment: Moment, items: Ints, path: int, column: int
) -> None:
    _list_attributes(known, work, moment, items, path, column)
    need = need_of_others(work.witnesses)
    for channel, total in enumerate(work.witnesses.totals):
        if total == 0:
            continue
        clear_compared(work, len(items))
        _mark_attributes(known, work, path, channel)
        for place in range(len(items)):
            row = work.evidence[place]
            if work.ends[place] == work.ends[place + 1]:
                continue
            if channel == OWN:
                common, rare, roots = _read_marks(work, place, True)
                row[column + SHARE] = 3 * common / (total + 2)
                row[column + LIFT] = log((roots / work.backgrounds[place] + 2) / (np.sqrt(total) + 2))
                row[column + ECHO] = row[column + LIFT] * row[CO_CLICKS]
                row[column + RARE] = 0.5 * log(1 + rare / (total + 1))
            elif channel == SURPRISES:
                row[column + SURPRISE] = _read_marks(work, place, False)[0] / np.sqrt(1 + 0.1 * total)
            else:
                common, rare, _ = _read_marks(work, place, False)
                seen = column + PATH_COLUMNS + (channel - FIRST_CIRCLE) * SEEN_COLUMNS
                row[seen + SEEN_SHARE] = need * 3 * common / (total + 1)
                row[seen + SEEN_RARE] = need * 0.5 * log(1 + rare / (total + 1))


@inlined
def _list_audiences(known: Known, work: Workspace, moment: Moment, items: Ints) -> None:
    """Each item's latest clickers but the user. One who clicks on everything counts for little."""
    edges, count = known.edges, 0
    for place, item in enumerate(items):
        start, end = span(edges, ITEM_TO_USER, item) if item >= 0 else (0, 0)
        for index in range(max(start, end - _MOST_AUDIENCE), end):
            other = edges.targets[at(index)]
            first, last = span(edges, USER_TO_ITEM, at(other))
            work.nodes[at(count)] = other
            work.common[at(count)] = np.float32(1) / np.sqrt(np.float32(last - first + 1))
            count += other != moment.user
        work.ends[place + 1] = count


@kernel
def weigh_audiences(known: Known, work: Workspace, moment: Moment, items: Ints) -> None:
    edges, found = known.edges, work.witnesses
    _list_audiences(known, work, moment, items)
    clear_compared(work, len(items))
    for witness in range(found.bounds[OWN], found.bounds[OWN + 1]):
        start, end = span(edges, ITEM_TO_USER, found.items[witness])
        weight = found.weights[witness] / np.sqrt(np.float32(end - start))
        for index in range(at(max(start, end - _MOST_AUDIENCE)), at(end)):
            work.marks[at(edges.targets[index])] += weight
    for place in range(len(items)):
        overlap = 10 * _read_marks(work, place, False)[0] / np.sqrt(found.totals[OWN] + 1)
        if overlap:
            size = work.ends[place + 1] - work.ends[place]
            work.evidence[place, CO_CLICKS] = log(1 + overlap)
            work.evidence[place, CO_CLICK_RATE] = log(1 + 10 * overlap / (size + 2))
