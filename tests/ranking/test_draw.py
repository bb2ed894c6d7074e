from collections import Counter
from collections.abc import Sequence

import numpy as np
import pytest

from stream_hucb.events import Request
from stream_hucb.ranking.draw import (
    FIRST_VOTE,
    PLACE,
    PROBABILITY,
    Caps,
    OracleSlates,
    Slates,
    slot_exploration,
)

REQUEST = Request(request_id="r", timestamp=0)


def never_two_odd_in_a_row(request, above, rest):
    after_odd = above and int(above[-1]) % 2
    return {item: score for item, score in rest.items() if not (after_odd and int(item) % 2)}


def world(seed, oracle=False):
    """Few items with tied scores, one to three rankers, and overlapping groups."""
    rng = np.random.default_rng(seed)
    count, rankers = int(rng.integers(3, 8)), int(rng.integers(1, 4))
    members = rng.random((count, 3)) < 0.4
    caps = Caps(
        np.cumsum([0, *members.sum(axis=1)], dtype=np.int32),
        np.nonzero(members)[1].astype(np.int32),
        rng.choice([0, 1, 1, 2, 2, 2], 3).astype(np.int32),
    )
    scores = rng.integers(-2, 3, (rankers, count)).astype(float)
    arguments = [str(place) for place in range(count)], scores, rng.dirichlet(np.ones(rankers)), 0.3, caps
    slates = (
        OracleSlates(*arguments).consult(never_two_odd_in_a_row, REQUEST) if oracle else Slates(*arguments)
    )
    return slates, members, caps.limits


@pytest.mark.parametrize("oracle", [False, True])
def test_no_slate_breaks_a_cap_and_each_slot_states_its_chance(oracle):
    for seed in range(60):
        slates, members, limits = world(seed, oracle)
        for key in range(5):
            slots, slate = slates.draw_slots(5, key), slates.draw(5, key)
            places = [int(slot[PLACE]) for slot in slots]
            assert len(set(places)) == len(places)
            assert (members[places].sum(axis=0) <= limits).all()
            for number, slot in enumerate(slots):
                chances = slates.chances(slate[:number])
                assert chances.sum() == pytest.approx(1)
                assert slot[PROBABILITY] == chances[places[number]]
            assert slates.votes_for(slate) == tuple(vote for slot in slots for vote in slot[FIRST_VOTE:])


def test_a_slate_is_short_only_when_nothing_more_fits():
    for seed in range(60):
        slates, members, limits = world(seed)
        places = [int(item) for item in slates.draw(9, seed)]
        for place in set(range(len(members))) - set(places):
            assert (members[[*places, place]].sum(axis=0) > limits).any()


@pytest.mark.parametrize(("seed", "oracle"), [(1, False), (2, False), (3, False), (4, False), (5, True)])
def test_whole_slates_come_as_often_as_their_probabilities_say(seed, oracle):
    slates, draws = world(seed, oracle)[0], 3000 if oracle else 20_000
    counts, stated = Counter(), {}
    for key in range(draws):
        slots = slates.draw_slots(3, key)
        slate = tuple(slot[PLACE] for slot in slots)
        counts[slate] += 1
        stated[slate] = np.prod([slot[PROBABILITY] for slot in slots])
    assert len(counts) > 3
    for slate, count in counts.items():
        assert abs(count - draws * stated[slate]) < 4.5 * np.sqrt(draws * stated[slate]) + 2


def test_scores_that_are_no_numbers_come_last():
    slates = Slates("abcd", np.array([[np.nan, 1.0, -np.inf, np.inf]]), np.ones(1), 0)
    assert slates.draw(2, 0) == ["d", "b"]
    assert slates.chances("db").tolist() == [0.5, 0, 0.5, 0]


def test_only_the_drawn_places_are_named():
    class Names(Sequence):
        asked = 0

        def __len__(self):
            return 100

        def __getitem__(self, place):
            self.asked += 1
            return str(place)

    names = Names()
    assert Slates(names, np.arange(100.0)[None], np.ones(1), 0).draw(2, 0) == ["99", "98"]
    assert names.asked == 2


@pytest.mark.parametrize(
    ("setting", "k", "share"),
    [
        (0, 10, 0),
        (1, 10, 1),
        (0.02, 1, 0.02),
        (0.1, 10, 0.1),
        (0.004, 1, 0.004),
        (0.004, 4, 0.01),
        (0.004, 50, 0.02),
    ],
)
def test_only_a_small_setting_is_raised_for_long_slates(setting, k, share):
    assert slot_exploration(setting, k) == pytest.approx(share)
