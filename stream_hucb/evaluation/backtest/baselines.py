"""The lists that a team writes in an afternoon, each in several forms, of which the best is taken."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from stream_hucb.evaluation.backtest.acts import NONE, SLOTS, Acts
from stream_hucb.evaluation.backtest.scorers import AlsoViewed, Scorer, Trending
from stream_hucb.evaluation.playback import Advance
from stream_hucb.kernels.jit import Floats, Ints, Longs, entry_point, kernel

_HOUR_MS = 3_600_000.0
HALF_LIVES = {
    "10 minutes": _HOUR_MS / 6,
    "30 minutes": _HOUR_MS / 2,
    "2 hours": 2 * _HOUR_MS,
    "12 hours": 12 * _HOUR_MS,
    "2 days": 48 * _HOUR_MS,
    "2 weeks": 336 * _HOUR_MS,
    "1 year": 8760 * _HOUR_MS,
}
_WALKS = {
    f"from {start}, memory {memory}": (depth, HALF_LIVES[memory])
    for start, depth in (("the last item", 1), ("the last 5 items", 5))
    for memory in ("2 hours", "1 year")
}
SCORERS = len(HALF_LIVES) + len(_WALKS)
# So many of a visitor's latest acts make up their own items.
_OWN_ACTS = 500


class Form(NamedTuple):
    """One way to set a baseline, and the slates that it gives."""

    settings: str
    slates: Ints


class Ranked(NamedTuple):
    """A scorer's best items for each asked row: of all, and of those that the visitor has not had."""

    of_all: Ints
    of_others: Ints


def baselines(acts: Acts, asked: Longs, tuning: slice, advance: Advance) -> dict[str, Form]:
    """Each baseline, in the form that had the most hits on the `tuning` part of the asked rows."""

    def best(tried: Iterator[Form]) -> Form:
        return max(tried, key=lambda form: hits(acts, asked[tuning], form.slates[tuning]))

    def rank_all(scorers: Mapping[str, Scorer]) -> Iterator[tuple[str, Ranked]]:
        for name, scorer in scorers.items():
            yield name, rank(acts, asked, scorer)
            advance(1)

    trends = dict(rank_all({f"half-life {name}": Trending(acts, ms) for name, ms in HALF_LIVES.items()}))
    trend = max(trends.values(), key=lambda ranked: hits(acts, asked[tuning], ranked.of_all[tuning]))
    own = own_items(acts, asked)
    viewed = rank_all({name: AlsoViewed(acts, *walk) for name, walk in _WALKS.items()})
    return {
        "trending": best(form for name, ranked in trends.items() for form in forms(name, ranked)),
        "recently viewed": best(
            Form(f"then trending, {name}", joined(own, ranked.of_all)) for name, ranked in trends.items()
        ),
        "people also viewed": best(
            form for name, ranked in viewed for form in forms(f"{name}, then trending", filled(ranked, trend))
        ),
    }


def hits(acts: Acts, rows: Longs, slates: Ints) -> int:
    return int((slates == acts.items[rows, None]).sum())


def forms(settings: str, ranked: Ranked) -> list[Form]:
    return [
        Form(f"{settings}, with what the visitor has had", ranked.of_all),
        Form(f"{settings}, without what the visitor has had", ranked.of_others),
    ]


def rank(acts: Acts, asked: Longs, scorer: Scorer) -> Ranked:
    slates = np.full((2, len(asked), SLOTS), NONE, np.int32)
    marks = np.full(acts.item_count, NONE, np.int32)
    for place, row in enumerate(asked.tolist()):
        _take_best(acts, row, *scorer(row), marks, slates, place)
    return Ranked(*slates)


def own_items(acts: Acts, asked: Longs) -> Ints:
    """The visitor's latest items, for each asked row."""
    slates = np.full((len(asked), SLOTS), NONE, np.int32)
    _take_own(acts, asked, slates)
    return slates


def joined(first: Ints, then: Ints) -> Ints:
    """The first slates, with their empty slots filled from the others."""
    slates = first.copy()
    _fill(slates, then)
    return slates


def filled(first: Ranked, then: Ranked) -> Ranked:
    return Ranked(*map(joined, first, then, strict=True))


@kernel
def _insert(slate: Ints, item: int, scores: Floats) -> None:
    place = SLOTS
    while place and (slate[place - 1] == NONE or scores[slate[place - 1]] < scores[item]):
        if place < SLOTS:
            slate[place] = slate[place - 1]
        place -= 1
    if place < SLOTS:
        slate[place] = item


@entry_point
def _take_best(acts: Acts, row: int, items: Ints, scores: Floats, marks: Ints, slates: Ints, at: int) -> None:
    own = row
    for _ in range(_OWN_ACTS):
        own = acts.earlier[own]
        if own == NONE:
            break
        marks[acts.items[own]] = row
    of_all, of_others = slates[0, at], slates[1, at]
    for item in items:
        _insert(of_all, item, scores)
        if marks[item] != row:
            _insert(of_others, item, scores)


@kernel
def _append(slate: Ints, item: int) -> None:
    for place in range(SLOTS):
        if slate[place] == NONE or slate[place] == item:
            slate[place] = item
            return


@entry_point
def _take_own(acts: Acts, asked: Longs, slates: Ints) -> None:
    for place, own in enumerate(asked):
        for _ in range(_OWN_ACTS):
            own = acts.earlier[own]
            if own == NONE or slates[place, SLOTS - 1] != NONE:
                break
            _append(slates[place], acts.items[own])


@entry_point
def _fill(slates: Ints, others: Ints) -> None:
    for row in range(len(slates)):
        for item in others[row]:
            _append(slates[row], item)
