import math
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from stream_hucb.errors import UserError
from stream_hucb.graph.graph import Graph
from stream_hucb.graph.index import DELETED
from stream_hucb.ranking.rules import Rules
from tests.driver import request
from tests.graph.changes import delete, put, reloaded, settings

SCALARS = [True, False, "TRUE", 0.0, 1.0, 7.0, "7", "7.0", "007", -2.5, "-2.5", "a", "b", "A", ""]
NAMES = ["p", "q", "r"]


def meaning(value):
    if isinstance(value, str):
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", value):
            return float(value)
    return value


def as_set(value):
    return {meaning(each) for each in (value if isinstance(value, list) else [value]) if each is not None}


def passes(properties, conditions):
    """The rules as docs/catalogue.md states them."""
    for name, condition in conditions.items():
        values = as_set(properties.get(name))
        if not isinstance(condition, dict):
            if not values & as_set(condition):
                return False
            continue
        if values & as_set(condition.get("not")):
            return False
        low, high = condition.get("min", -math.inf), condition.get("max", math.inf)
        numbers = [value for value in values if not isinstance(value, str)]
        if condition.keys() & {"min", "max"} and not any(low <= number <= high for number in numbers):
            return False
    return True


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def some(rng):
    return [pick(rng, SCALARS) for _ in range(rng.integers(5))]


def random_value(rng):
    return pick(rng, [None, pick(rng, SCALARS), pick(rng, SCALARS), [str(value) for value in some(rng)]])


def random_filter(rng):
    def condition():
        bounds = [{"min": 1}, {"max": 0}, {"min": -3, "max": 7}, {"min": 0, "not": 7}]
        return pick(rng, [pick(rng, SCALARS), some(rng), {"not": some(rng)}, pick(rng, bounds)])

    return {pick(rng, NAMES): condition() for _ in range(rng.integers(1, 3))}


def shop(items, **surface):
    config = settings(surfaces={"home": surface})
    graph = Graph(config)
    for number, properties in enumerate(items):
        put(graph, f"item:{number}", **properties)
    return graph, Rules(config, graph)


def home(rules, **fields):
    return rules.of(request(1, surface="home", **fields))


@pytest.mark.parametrize("seed", range(10))
def test_filters_follow_a_changing_catalogue(seed):
    rng, own = np.random.default_rng(seed), {"r": {"not": "a"}}
    config = settings(surfaces={"home": {"filter": own}})
    graph, items, living = Graph(config), {}, set()
    rules, filters = Rules(config, graph), [random_filter(rng) for _ in range(12)]
    for time in range(120):
        for _ in range(pick(rng, [0, 1, 1, 3, 40])):
            name = str(rng.integers(10 + time))
            if rng.random() < 0.15:
                delete(graph, f"item:{name}", time)
                living.discard(name)
            elif graph.items.find(name) != DELETED or rng.random() < 0.5:
                changes = {pick(rng, NAMES): random_value(rng) for _ in range(rng.integers(3))}
                if put(graph, f"item:{name}", time, **changes) is not None:
                    living.add(name)
                items[name] = items.get(name, {}) | changes
        conditions = pick(rng, filters)
        found, names = home(rules, filter=conditions), graph.items.names
        expected = [n in living and passes(items[n], conditions) and passes(items[n], own) for n in names]
        assert found.matching.flags.tolist() == expected
        assert found.matching.rows.tolist() == np.flatnonzero(expected).tolist()
        candidates = np.array([*range(len(names)), -5, DELETED], np.int32)
        assert found.passes(candidates).tolist() == [*expected, passes({}, conditions), False]
    again = home(Rules(config, reloaded(graph, config)), filter=conditions)
    assert again.matching.flags.tolist() == expected


def test_a_filter_left_alone_for_long_is_still_right():
    graph, rules = shop([{"stock": 1.0}] * 3)
    assert home(rules, filter={"stock": 1}).matching.rows.tolist() == [0, 1, 2]
    put(graph, "item:0", 1, stock=0.0)
    for time in range(9000):
        put(graph, "item:1", time, stock=1.0)
    assert home(rules, filter={"stock": 1}).matching.rows.tolist() == [1, 2]


def test_few_filters_are_remembered():
    _, rules = shop([{"price": float(price)} for price in range(400)])
    for price in [*range(400), 0]:
        assert home(rules, filter={"price": price}).matching.rows.tolist() == [price]
    assert len(rules._filtered) == 256


def test_long_numbers_in_text_are_not_rounded():
    _, rules = shop([{"code": "12345678901234567890"}, {"code": "12345678901234567891"}])
    assert home(rules, filter={"code": "12345678901234567891"}).matching.rows.tolist() == [1]


def test_a_request_without_rules_has_none():
    _, rules = shop([{"a": 1.0}])
    for fields in ({}, {"surface": "home"}, {"surface": "other"}, {"filter": {}}):
        assert rules.of(request(1, **fields)) is None
        assert rules.check(request(1, **fields)) is None


def test_a_name_that_no_item_ever_had_is_rejected():
    graph, rules = shop([], filter={"in_stock": True}, at_most={"brnad": 1})
    assert rules.check(request(1, surface="home")) is None
    assert home(rules).matching.rows.tolist() == []
    put(graph, "item:a", brand="x")
    assert "surfaces.home.filter: no item has had a property 'in_stock'" in rules.check(
        request(1, surface="home")
    )
    put(graph, "item:a", in_stock=True)
    assert rules.check(request(1, surface="home")) is None
    assert home(rules).matching.rows.tolist() == [0]
    assert "did you mean 'in_stock'?" in rules.check(request(1, filter={"instock": True}))
    assert rules.warnings() == [
        "surfaces.home.at_most: no item has had a property 'brnad'; did you mean 'brand'?"
    ]
    put(graph, "item:a", 1, brand=None)
    assert rules.check(request(1, filter={"brand": "x"})) is None


def test_boosts_multiply():
    boosts = [{"filter": {"own": True}, "by": 1.5}, {"filter": {"price": {"min": 10}}, "by": 0.5}]
    items = [{"own": True, "price": 20.0}, {"own": True}, {"price": 20.0}, {}]
    found = home(shop(items, boosts=boosts, exclude_kinds=["purchase"])[1])
    rows = np.array([0, 1, 2, 3, -9], np.int32)
    assert np.exp(found.boosts(rows)) == pytest.approx([0.75, 1.5, 0.5, 1, 1])
    assert (found.matching, found.caps(rows), found.exclude_kinds) == (None, None, ("purchase",))


def test_a_list_counts_for_each_value_and_a_missing_property_for_none():
    items = [{"brand": "7", "tags": ["7", "b", "b", *"cdefghijk"]}, {"brand": 7.0, "tags": "b"}, {}]
    starts, groups, limits = home(shop(items, at_most={"brand": 2, "tags": 1})[1]).caps([0, 1, 2, -3])
    assert np.diff(starts).tolist() == [12, 2, 0, 0]
    assert len(limits) == 12
    assert sorted(limits[list(set(groups[:12]) & set(groups[12:]))]) == [1, 2]


def draw(items, order, at_most, k):
    slate, counts = [], Counter()
    for row in order:
        own = [(name, value) for name in at_most for value in as_set(items[row].get(name))]
        if len(slate) < k and all(counts[group] < at_most[group[0]] for group in own):
            slate.append(row)
            counts.update(own)
    return slate


@pytest.mark.parametrize("at_most", [{"brand": 2}, {"tags": 1}, {"brand": 1, "tags": 2}], ids=str)
@pytest.mark.parametrize("seed", range(15))
def test_no_slate_is_short_while_another_item_would_fit(at_most, seed):
    rng = np.random.default_rng(seed)
    kinds, k = pick(rng, [3, 6, 40]), int(rng.integers(1, 11))
    items = [
        {
            "brand": f"b{int(kinds * rng.random() ** 4)}",
            "tags": [f"t{int(kinds * rng.random() ** 2)}" for _ in range(rng.integers(1, 3))],
            "stock": bool(rng.random() < 0.8),
        }
        for _ in range(300)
    ]
    found = home(shop(items, at_most=at_most, filter={"stock": True})[1])
    excluded = (rng.random(300) < 0.1).astype(np.uint8)
    eligible = [row for row, item in enumerate(items) if item["stock"] and not excluded[row]]
    shortlist = [row for row in eligible if seed % 2 or items[row]["brand"] == "b0"][: pick(rng, [20, 150])]
    filled = found.fill(np.array(shortlist, np.int32), k, excluded).tolist()
    assert filled[: len(shortlist)] == shortlist
    assert len(set(filled)) == len(filled)
    assert set(filled) <= set(eligible)
    for _ in range(20):
        order = rng.permutation(filled).tolist()
        rest = sorted(set(eligible) - set(filled))
        assert draw(items, order, at_most, k) == draw(items, order + rest, at_most, k)


def test_a_shortlist_grows_only_by_what_it_needs():
    items = [{"brand": "big"}] * 5000 + [{"brand": str(number)} for number in range(30)]
    found = home(shop(items, at_most={"brand": 2})[1])
    assert len(found.fill(np.arange(200, dtype=np.int32), 10, None)) == 208
    assert len(found.fill(np.arange(4990, 5030, dtype=np.int32), 10, None)) == 40
    assert len(found.fill(np.zeros(0, np.int32), 1, None)) == 1


@pytest.mark.parametrize(
    ("surface", "message"),
    [
        ({"at_most": {"brand": 0}}, "at_most.brand"),
        ({"at_most": {"brand": True}}, "must be a number"),
        ({"filter": {"price": {"min": 5, "max": 1}}}, "price has a min above its max"),
        ({"filter": {"price": {"least": 5}}}, "filter.price"),
        ({"filter": {"price": {}}}, "price needs a value"),
        ({"filter": {"brand": []}}, "brand lists no value"),
        ({"boosts": [{"filter": {}, "by": 2}]}, "filter"),
        ({"boosts": [{"filter": {"a": 1}, "by": 0}]}, "by"),
        ({"exclude_kinds": "purchase"}, "exclude_kinds"),
        ({"atmost": {"brand": 1}}, "atmost"),
    ],
)
def test_a_slip_in_a_surface_is_named(surface, message):
    with pytest.raises(UserError, match=message):
        settings(surfaces={"home": surface})


def test_no_kernel_is_left_to_compile_after_the_rehearsal():
    script = """
from tests.compiled import kernels
from stream_hucb.processor.rehearsal import rehearse_rules
rehearse_rules()
packages = "stream_hucb.graph", "stream_hucb.ranking.conditions", "stream_hucb.ranking.limits"
for name, ready in kernels(*packages).items():
    print(name, ready)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "_insert_all True" in output
    assert "False" not in output
