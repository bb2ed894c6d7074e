"""A made-up shop: its catalogue, its customers' tastes, and what they do with a slate."""

import random
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

type Json = dict[str, Any]

_GOODS = {
    "kitchen": ("kettle", "frying pan", "bread knife", "mixing bowl", "pepper mill"),
    "coffee": ("grinder", "moka pot", "milk jug", "espresso cup", "drip filter"),
    "garden": ("trowel", "watering can", "planter", "bird feeder", "pruning shears"),
    "camping": ("lantern", "tent", "flask", "hammock", "camp stove"),
    "office": ("notebook", "fountain pen", "desk lamp", "letter tray", "book stand"),
    "cycling": ("bicycle bell", "pannier", "helmet", "saddle", "tyre pump"),
    "bedroom": ("blanket", "alarm clock", "pillow", "night light", "laundry basket"),
    "music": ("headphones", "turntable", "ukulele", "metronome", "record crate"),
}
_COLOURS = ("amber", "slate", "moss", "ivory", "indigo", "coral")
_CUSTOMERS, _PAST_VIEWS, _SLOTS = 1500, 5, 6
_HOUR_MS = 3_600_000

SETTINGS: Json = {
    "policy.meta_paths": ["user>item>category>item", "user>item>colour>item"],
    # These visitors click at once.
    "feedback.window_seconds": 1,
    "feedback.decision_seconds": 10,
    "surfaces": {
        "home": {"filter": {"in_stock": True}, "at_most": {"category": 4}},
        "product": {"filter": {"in_stock": True}},
        "offers": {"filter": {"in_stock": True, "price": {"max": 25}}},
    },
    "experiment": {
        "name": "personal or popular",
        "goal": "click",
        "variants": [
            {"name": "best sellers", "share": 0.5, "policy": {"kind": "popularity"}},
            {"name": "personal", "share": 0.5},
        ],
    },
}


class _Item(NamedTuple):
    properties: Json
    # How much everyone likes it, around 1.
    appeal: float


class _Customer(NamedTuple):
    categories: list[str]
    colour: str


class Shop:
    """Each customer likes two categories and one colour, which the recommender is never told."""

    def __init__(self, seed: int) -> None:
        self._random = rng = random.Random(seed)
        goods = [(category, name) for category, names in _GOODS.items() for name in names]
        self._items = {
            f"sku-{number}": self._make_item(category, name, colour)
            for number, ((category, name), colour) in enumerate(product(goods, _COLOURS), 100)
        }
        self._customers = {
            f"customer-{number}": _Customer(rng.sample(list(_GOODS), 2), rng.choice(_COLOURS))
            for number in range(1, _CUSTOMERS + 1)
        }
        self._item_ids, self._user_ids = list(self._items), list(self._customers)

    def _make_item(self, category: str, name: str, colour: str) -> _Item:
        rng = self._random
        properties: Json = {"title": f"{colour} {name}".capitalize(), "category": category, "colour": colour}
        properties |= {"price": rng.randrange(6, 80), "in_stock": rng.random() < 0.95}
        return _Item(properties, rng.lognormvariate(0, 0.5))

    def past(self, now: int) -> Iterator[Json]:
        """The catalogue, and what each customer looked at in the last days."""
        for item_id, item in self._items.items():
            yield {"type": "node", "node_type": "item", "node_id": item_id, "properties": item.properties}
        for turn, user_id in product(range(_PAST_VIEWS, 0, -1), self._user_ids):
            time = now - 12 * turn * _HOUR_MS + self._random.randrange(_HOUR_MS)
            yield _act(user_id, self._browse(user_id), "view") | {"timestamp": time}

    def request(self) -> Json:
        rng = self._random
        user_id, [surface] = rng.choice(self._user_ids), rng.choices(list(SETTINGS["surfaces"]), (5, 3, 1.5))
        request = {"user_id": user_id, "surface": surface, "k": _SLOTS}
        return request | ({"related_to": [self._browse(user_id)]} if surface == "product" else {})

    def reaction(self, decision: Json) -> list[Json]:
        """The slate is shown. The customer reads down it, and may click an item and buy that."""
        rng, user_id, named = self._random, decision["user_id"], {"request_id": decision["request_id"]}
        events = [{"type": "impression", "items": decision["items"]} | named]
        for item_id in decision["items"]:
            if rng.random() < self._liking(user_id, item_id):
                events.append({"type": "click", "item_id": item_id} | named)
                if rng.random() < 0.15:
                    price = self._items[item_id].properties["price"]
                    events.append(_act(user_id, item_id, "purchase") | {"value": price})
                # A fault of the shop's, so that the console has one to show.
                return events[1:] if rng.random() < 0.005 else events
        return events

    def _liking(self, user_id: str, item_id: str) -> float:
        customer, (properties, appeal) = self._customers[user_id], self._items[item_id]
        chance = 0.025 if properties["category"] in customer.categories else 0.002
        return appeal * chance * (2 if properties["colour"] == customer.colour else 1)

    def _browse(self, user_id: str) -> str:
        seen = self._random.choices(self._item_ids, k=15)
        return self._random.choices(seen, [self._liking(user_id, each) for each in seen])[0]


def _act(user_id: str, item_id: str, kind: str) -> Json:
    return {"type": "interaction", "user_id": user_id, "item_id": item_id, "kind": kind}
