"""What visitors did reaches the very next request, and no one of them steers the others."""

from collections import Counter

import numpy as np
import pytest

from tests.activity.worlds import WALKED, best, shop_with_habits
from tests.driver import Driver, act, click, edge, impression, node, processor, request, tick


def slate(played, user=None, k=10, **fields):
    """The slate with no exploration: the likeliest item in each slot."""
    asked, found = request("probe", user, k=k, **fields), []
    while len(found) < k and (chances := played.probabilities(asked, found)):
        found.append(max(chances, key=chances.get))
    return found


def test_a_user_clicks_and_asks_again_at_once():
    played, now = shop_with_habits()
    for number, item in enumerate([20, 45]):
        played.process(
            [impression(number, [f"i{item}"], now, user_id="u"), click(number, f"i{item}", now + number)]
        )
        assert best(played, "u") == f"i{item + 1}"
    assert played.open_windows == 2


def test_a_click_teaches_only_when_its_window_closes():
    played = processor("hucb")
    played.process([node("item:a"), node("item:b"), act("b"), tick(0)])
    before = Driver(played).scores("u", "ab")
    played.process([impression(1, "a", user_id="u"), click(1, "a"), tick(59)])
    assert (played.history("u")[0].item_id, Driver(played).scores("u", "ab")) == ("a", before)
    played.process([tick(61)])
    assert Driver(played).scores("u", "ab") != before


@pytest.mark.parametrize("as_edges", [False, True])
def test_history_reaches_the_shortlist(as_edges):
    played = processor("fused")
    played.process([*(node(f"item:{number}") for number in range(5000)), tick(0)])
    pairs = [(f"u{user}", 100 + (user + step) % 30) for user in range(100) for step in range(5)]
    played.process(edge(f"user:{u}", f"item:{i}") if as_edges else act(i, u) for u, i in pairs)
    assert played.probabilities(request(1, None)).keys() >= {str(item) for _, item in pairs}


def test_deleted_items_leave_the_popular_places_to_the_next_best():
    played = processor("popularity")
    played.process([*(node(f"item:{number}") for number in range(5000)), tick(0)])
    played.process(act(item, f"u{user}") for item in range(330) for user in range(1 + (item < 300)))
    played.process(node(f"item:{number}", 1, deleted=True) for number in range(300))
    assert played.probabilities(request(1, None)).keys() >= {str(item) for item in range(300, 330)}


def test_related_to_follows_the_page_and_not_the_visitor():
    played, now = shop_with_habits()
    played.process([act("i40", "u", now)])
    for user in (None, "u"):
        assert slate(played, user, related_to=["i10"])[0] == "i11"
    basket = slate(played, related_to=["i10", "i11", "i30"])
    assert {"i12", "i31"} <= set(basket[:5])


@pytest.mark.parametrize("fields", [{}, {"candidates": ["i10", "i11", "i12", "unknown"]}])
def test_related_to_never_returns_those_items(fields):
    played, _ = shop_with_habits()
    related = ["i10", "i11", "unknown"]
    for k in (1, 100):
        offered = played.probabilities(request(1, k=k, related_to=related, **fields))
        assert len(offered) >= (1 if fields else k)
        assert offered.keys().isdisjoint(related)


def test_an_item_with_no_history_is_related_through_its_attributes():
    played, now = shop_with_habits()
    played.process([node("item:new", now, properties={"shelf": "far20"})])
    assert set(slate(played, related_to=["new"])) <= {f"i{number}" for number in range(240, 252)}


@pytest.mark.parametrize("deleted", [False, True])
def test_related_to_an_unknown_item_is_an_ordinary_slate(deleted):
    played, now = shop_with_habits()
    played.process([act("i40", "u", now), *[node("item:gone", now, deleted=True)] * deleted])
    assert slate(played, "u", related_to=["gone"]) == slate(played, "u")
    assert played.graph.items.find("gone") < 0


@pytest.mark.parametrize("related", [None, ["7"]])
def test_a_slate_is_full_if_one_item_in_a_thousand_passes_and_stock_counts_at_once(related):
    played, rare = processor("fused"), {str(number) for number in range(500, 10_000, 1000)}
    played.process(node(f"item:{n}", properties={"in_stock": str(n) in rare}) for n in range(10_000))
    played.process([tick(0), *(act(item, f"u{item % 9}", item / 10) for item in range(300))])

    def shown():
        return set(played.choose(request(1, "u1", k=10, filter={"in_stock": True}, related_to=related)).items)

    assert shown() == rare
    played.process([node("item:500", 1, properties={"in_stock": False})])
    assert shown() == rare - {"500"}
    played.process([node("item:3", 1, properties={"in_stock": True})])
    assert shown() == rare - {"500"} | {"3"}


def repeated_views(item, now):
    return [act(item, "fan", now + turn / 10) for turn in range(300)]


def repeated_clicks(item, now):
    for turn in range(300):
        yield impression(turn, [item], now + turn / 10, user_id="fan")
        yield click(turn, item, now + turn / 10)


def repeated_likes(item, now):
    return [edge("user:fan", f"item:{item}", now + turn / 10, deleted=bool(turn % 2)) for turn in range(601)]


def repeated_pairs(item, now):
    return [act(item if turn % 2 else "i10", "fan", now + turn / 10) for turn in range(600)]


@pytest.mark.parametrize("repeats", [repeated_views, repeated_clicks, repeated_likes, repeated_pairs])
def test_no_one_visitor_steers_the_others(repeats):
    rng, (played, now) = np.random.default_rng(0), shop_with_habits()
    for number in range(300):  # so that there are click rates to beat
        shown = f"i{rng.integers(WALKED)}"
        played.process([impression(f"r{number}", [shown], now, user_id=f"v{number}")])
        played.process([click(f"r{number}", shown, now)] * (rng.random() < 0.3))
    played.process([act("i10", "u", now), *repeats("i300", now), tick(now + 200)])
    assert "i300" not in slate(played)
    assert slate(played, "u")[0] == "i11"
    assert "i300" not in slate(played, "u", k=3)


SURFACE = {
    "filter": {"stock": {"min": 1}},
    "at_most": {"brand": 2},
    "exclude_kinds": ["purchase"],
    "boosts": [{"filter": {"colour": "red"}, "by": 4}],
}


def described(rng):
    colours = rng.choice(["red", "green", "blue"], rng.integers(3), replace=False).tolist()
    return {"stock": int(rng.integers(3)), "brand": f"b{min(rng.integers(8), 3)}", "colour": colours or None}


@pytest.mark.parametrize("kind", ["fused", "hucb", "c3ucb", "popularity"])
@pytest.mark.parametrize("seed", range(2))
def test_no_slate_breaks_a_rule_or_is_short_without_need(kind, seed):
    rng, settings = (
        np.random.default_rng(seed),
        {"surfaces": {"home": SURFACE}, "catalogue": {"shortlist": 10}},
    )
    played = processor(kind, settings=settings, meta_paths=["user>item>brand>item"], exploration=0.2)
    names = [f"i{number}" for number in range(60)]
    catalogue, barred = {name: described(rng) for name in names}, {"u": set(), "v": set()}
    played.process(node(f"item:{name}", properties=facts) for name, facts in catalogue.items())
    for step in range(1, 250):
        name, user, roll = str(rng.choice(names)), "uv"[step % 2], rng.random()
        if roll < 0.4:
            catalogue[name] = described(rng)
            played.process([node(f"item:{name}", step, properties=catalogue[name])])
        elif roll < 0.5:
            catalogue.pop(name, None)
            played.process([node(f"item:{name}", step, deleted=True)])
        else:
            played.process([act(name, user, step, kind="purchase" if roll < 0.65 else "view"), tick(step)])
            barred[user] |= {name} if roll < 0.65 else set()
        k, colour = int(rng.integers(1, 9)), [None, "red", "blue"][rng.integers(3)]
        related, exclude, candidates = (
            rng.choice(names, size).tolist() if rng.random() < 0.3 else None for size in (2, 9, 30)
        )
        fields = {"related_to": related, "exclude": exclude, "candidates": candidates}
        [decision] = played.process(
            [request(step, user, step, k=k, surface="home", filter=colour and {"colour": colour}, **fields)]
        )
        allowed = {
            name
            for name, facts in catalogue.items()
            if facts["stock"] and colour in (None, *(facts["colour"] or ())) and name in (candidates or names)
        } - {*barred[user], *(related or ()), *(exclude or ())}
        assert set(decision.items) <= allowed
        assert max(Counter(catalogue[name]["brand"] for name in decision.items).values(), default=0) <= 2
        room = sum(min(count, 2) for count in Counter(catalogue[name]["brand"] for name in allowed).values())
        assert len(set(decision.items)) == len(decision.items) == min(k, room)


@pytest.mark.parametrize("kind", ["fused", "hucb"])
@pytest.mark.parametrize("listed", [False, True])
def test_probabilities_match_frequencies_under_filters_caps_and_boosts(kind, listed):
    surface = SURFACE | {"at_most": {"brand": 1}}
    played = processor(kind, settings={"surfaces": {"home": surface}}, exploration=0.5)
    names = [f"i{number}" for number in range(8)]
    for number, name in enumerate(names):
        facts = {"stock": number, "brand": f"b{number % 3}", "colour": "red" if number == 4 else "blue"}
        played.process([node(f"item:{name}", properties=facts | {"price": number})])
    driver = Driver(played)
    for name in names * 2:
        driver.teach("u", [name], [name] * (name in ("i2", "i4")))
    played.process([act("i1", kind="purchase")])
    fields = {
        "k": 2,
        "surface": "home",
        "filter": {"price": {"max": 6}},
        "candidates": names if listed else None,
    }
    rounds, slates = 3000, Counter()
    for number in range(rounds):
        decision = played.choose(request(number, **fields))
        slates[*decision.items, round(np.prod(decision.probabilities), 9)] += 1
    # Of i2 to i6, two pairs share a brand.
    assert len(slates) == 5 * 4 - 4
    assert sum(chance for *_, chance in slates) == pytest.approx(1)
    assert max(slates, key=slates.get)[0] == "i4"
    for (*_, chance), count in slates.items():
        assert abs(count - rounds * chance) < 4.5 * np.sqrt(rounds * chance)
