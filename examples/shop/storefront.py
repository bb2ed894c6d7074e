"""Stands in for a shop that has its own topics and field names. It imports nothing of stream-hucb."""

import argparse
import json
import random
import time
import uuid

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

CATEGORIES = ["tea", "coffee", "cups", "kettles", "biscuits", "books"]
SKUS = range(1000, 1120)
CUSTOMERS = 30
SLOTS = 6
VISITS_AT_ONCE = 100


def category(sku: int) -> str:
    return CATEGORIES[sku % len(CATEGORIES)]


def click_chance(customer: int | None, sku: int) -> float:
    """Everyone likes a few best sellers, and each customer likes one category."""
    favourite = customer is not None and category(sku) == CATEGORIES[customer % len(CATEGORIES)]
    return 0.005 + 0.3 * (sku % 13 == 0) + 0.1 * favourite


class Shop:
    def __init__(self, servers: str, name: str) -> None:
        self.servers, self.name = servers, name
        self.producer = KafkaProducer(bootstrap_servers=servers, linger_ms=5)
        self.random = random.Random(0)

    def emit(self, topic: str, record: dict) -> None:
        self.producer.send(f"{self.name}.{topic}", json.dumps(record | {"ts": time.time()}).encode())

    def open(self) -> None:
        with KafkaAdminClient(bootstrap_servers=self.servers) as admin:
            topics = [f"{self.name}.{topic}" for topic in ("products", "backend", "web")]
            admin.create_topics({topic: {"num_partitions": 2} for topic in topics}, raise_errors=False)
        for sku in SKUS:
            self.emit(
                "products", {"sku": sku, "categories": [{"name": category(sku)}], "discontinued": False}
            )

    def arrive(self) -> tuple[str, int | None, list[int]]:
        customer = self.random.randrange(CUSTOMERS) if self.random.random() < 0.6 else None
        carousel, in_stock = uuid.uuid4().hex, self.random.sample(SKUS, 40)
        visitor = {"customer": {"id": customer}, "device": self.random.choice(["phone", "laptop"])}
        self.emit("web", {"event": "page_viewed", "path": "/", **visitor})
        offer = {"id": carousel, "in_stock": [{"sku": sku} for sku in in_stock]}
        self.emit("backend", {"event": "carousel_needed", "carousel": offer, **visitor})
        return carousel, customer, in_stock

    def show(self, carousel: str, customer: int | None, skus: list[int], engine: str) -> bool:
        """The visitor swipes until they click."""
        shared = {"customer": {"id": customer}, "carousel": {"id": carousel, "engine": engine}}
        for slot, sku in enumerate(skus):
            tile = {"tile": {"sku": sku, "slot": slot}, **shared}
            self.emit("web", {"event": "tile_viewed", **tile})
            if self.random.random() < click_chance(customer, sku):
                self.emit("web", {"event": "tile_clicked", **tile})
                return True
        return False


def follow(servers: str, topic: str) -> KafkaConsumer:
    # Without read_committed, a crashed worker's abandoned decisions would be read too.
    consumer = KafkaConsumer(bootstrap_servers=servers, isolation_level="read_committed")
    partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
    consumer.assign(partitions)
    for partition, end in consumer.end_offsets(partitions).items():
        consumer.seek(partition, end)
    return consumer


def await_slates(decisions: KafkaConsumer, carousels: set[str], seconds: float = 10) -> dict[str, list[int]]:
    slates, deadline = {}, time.monotonic() + seconds
    while not carousels <= slates.keys() and time.monotonic() < deadline:
        for records in decisions.poll(100).values():
            for decision in (json.loads(record.value) for record in records):
                slates[decision["request_id"]] = [int(item) for item in decision["items"]]
    return slates


def visit(shop: Shop, visits: int, decisions: KafkaConsumer | None) -> None:
    clicks = served = 0
    for start in range(0, visits, VISITS_AT_ONCE):
        arrivals = [shop.arrive() for _ in range(min(VISITS_AT_ONCE, visits - start))]
        slates = await_slates(decisions, {carousel for carousel, _, _ in arrivals}) if decisions else {}
        for carousel, customer, in_stock in arrivals:
            ours = slates.get(carousel)
            clicks += shop.show(carousel, customer, ours or in_stock[:SLOTS], "hucb" if ours else "legacy")
            served += bool(ours)
        shop.producer.flush()
    print(f"{visits} visits, {served} served by stream-hucb, {clicks / visits:.1%} with a click")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["open", "legacy", "serve"])
    parser.add_argument("--visits", type=int, default=2000)
    parser.add_argument("--servers", default="127.0.0.1:9092")
    parser.add_argument("--name", default="shop", help="what the shop's topics start with")
    parser.add_argument("--decisions", default="carousel.decisions")
    options = parser.parse_args()
    shop = Shop(options.servers, options.name)
    if options.step == "open":
        shop.open()
    else:
        decisions = follow(options.servers, options.decisions) if options.step == "serve" else None
        visit(shop, options.visits, decisions)
    shop.producer.close()


if __name__ == "__main__":
    main()
