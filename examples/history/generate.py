"""Makes events.csv and catalogue.csv beside this file: eight weeks of an outdoor shop that does not exist.

python examples/history/generate.py

Its shoppers have tastes (a pastime and a brand), go from one thing to what goes with it, follow the shop's
offers of the day, and come back to what they have looked at. New products arrive all the time.
"""

import csv
import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

START, DAYS, ACTS, PRODUCTS = datetime(2026, 9, 7), 56, 4500, 240
# For each pastime, what it takes and the usual price. Each thing leads to the next.
PASTIMES = [
    {"tent": 240, "sleeping bag": 130, "mat": 60, "lantern": 30},
    {"boots": 150, "socks": 15, "backpack": 110, "bottle": 20},
    {"helmet": 70, "gloves": 30, "bike light": 35, "pump": 25},
    {"stove": 65, "pot": 35, "mug": 12, "cool box": 80},
]
BRANDS = ["Brand A", "Brand B", "Brand C", "Brand D", "Brand E", "Brand F"]
COLOURS = ["Red", "Blue", "Green", "Grey", "Black", "Orange", "Sand", "Olive"]
STYLES = ["light", "classic", "compact", "winter", "summer", "sturdy"]
NEXT = {one: other for kit in map(list, PASTIMES) for one, other in zip(kit, kit[1:] + kit[:1], strict=True)}

chance = random.Random(1)


@dataclass
class Product:
    number: int
    category: str
    brand: str
    appeal: float
    launch_day: float


@dataclass
class Shopper:
    number: int
    pastime: dict
    brand: str
    seen: list = field(default_factory=list)


def make_products():
    return [
        Product(
            number,
            chance.choice(list(NEXT)),
            chance.choice(BRANDS),
            chance.lognormvariate(0, 0.7),
            chance.uniform(-3 * DAYS, DAYS - 3),
        )
        for number in range(101, 101 + PRODUCTS)
    ]


def next_product(shopper, last, on_sale, offers, day):
    mood = chance.random()
    if mood < (0.1 if last else 0.35):
        return chance.choice(offers)
    if mood > 0.85 and shopper.seen:
        return chance.choice(shopper.seen[-5:])
    if last is None:
        category = chance.choice(list(shopper.pastime))
    else:
        category = last.category if chance.random() < 0.45 else NEXT[last.category]

    def pull(product):
        novelty = 1 + 6 * 0.5 ** ((day - product.launch_day) / 4)
        taste = 10 if product.brand == shopper.brand else 1
        return product.appeal * novelty * taste * (1 if product.category == category else 0.01)

    others = [product for product in on_sale if product is not last]
    return chance.choices(others, [pull(product) for product in others])[0]


def make_events(products):
    shoppers, events, offers = [], [], {}
    for day in sorted(chance.uniform(0, DAYS) for _ in range(ACTS // 5)):
        if not shoppers or chance.random() < 0.4:
            shoppers.append(Shopper(len(shoppers) + 1, chance.choice(PASTIMES), chance.choice(BRANDS)))
            shopper = shoppers[-1]
        else:
            shopper = chance.choice(shoppers[-120:])
        on_sale = [product for product in products if product.launch_day <= day]
        today = offers.setdefault(day // 3, chance.sample(on_sale, 3))
        time, last = START + timedelta(days=day), None
        for _ in range(chance.randint(1, 9)):
            last = next_product(shopper, last, on_sale, today, day)
            kind = "purchase" if last in shopper.seen and chance.random() < 0.3 else "view"
            events.append((shopper.number, last.number, f"{time:%Y-%m-%d %H:%M}", kind))
            shopper.seen.append(last)
            time += timedelta(minutes=chance.randint(1, 4))
    return sorted(events, key=lambda event: event[2])


def describe(product):
    title = f"{chance.choice(COLOURS)} {chance.choice(STYLES)} {product.category}"
    usual = next(kit[product.category] for kit in PASTIMES if product.category in kit)
    price = f"{round(usual * chance.uniform(0.6, 1.6)) - 0.01:.2f}"
    return product.number, title, product.category, product.brand, price, str(chance.random() < 0.9).lower()


def write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def main(folder):
    products = make_products()
    write(folder / "events.csv", "user_id item_id timestamp kind", make_events(products))
    write(folder / "catalogue.csv", "item_id title category brand price in_stock", map(describe, products))


if __name__ == "__main__":
    main(Path(__file__).parent)
