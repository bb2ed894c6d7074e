"""Decision Service JSON, as Azure Personalizer and Vowpal Wabbit write it: one slot or several."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import xxhash

from stream_hucb.config import Config
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.logs.rounds import (
    MILLISECONDS_PER_UNTIMED_ROW,
    UNTIMED_START,
    Attributes,
    shown_and_rewarded,
)
from stream_hucb.events import Event, Rejected, parse_event, reject
from stream_hucb.events.fields import MAX_CANDIDATES, MAX_CONTEXT_FIELDS, MAX_EVENT_BYTES, to_milliseconds
from stream_hucb.files.records import records_in
from stream_hucb.files.sources import opened

_USER_KEYS = ("user_id", "userid", "user.id", "user")
_PDROP = re.compile(rb'"pdrop"\s*:\s*(0\.\d+)\s*[,}]')

Slot = tuple[int, Any, Any]  # the chosen action's index, its probability, its cost


def is_decision_service(start: bytes) -> bool:
    first = start.partition(b"{")[2].partition(b"\n")[0]
    marks = (b'"_label_cost"', b'"_multi"', b'"_outcomes"', b'"RewardValue"')
    return any(mark in first for mark in marks)


def read_decision_service(
    file: io.BufferedReader, name: str, config: Config, health: Health
) -> Iterator[Event | Rejected]:
    attributes, most_dropped = Attributes(config), _most_dropped(name)
    for count, (number, record) in enumerate(records_in(file, name)):
        place = f"{name}:{number}"
        if type(record) is Rejected:
            yield record
        elif type(record) is dict and record.get("_skipLearn"):
            health.counts["never_shown"] += 1
        elif type(record) is dict and "RewardValue" in record:
            yield reject("orphan_click", "a reward that the service joined to no decision", record, place)
        elif type(record) is dict and _is_thinned(record.get("pdrop"), most_dropped, number):
            health.note(f"{name}: its records differ in pdrop, so all were thinned to {most_dropped:g}.")
        else:
            defaults = {
                "EventId": place[-200:],
                "Timestamp": UNTIMED_START + count * MILLISECONDS_PER_UNTIMED_ROW,
            }
            try:
                yield from _events(defaults | record, attributes, config.policy.feature_dimensions, health)
            except KeyError as error:
                yield reject("invalid", f"not a Decision Service record: it has no {error}", record, place)
            except ValueError as error:
                yield reject("invalid", str(error), record, place)
            except TypeError, AttributeError, IndexError, OverflowError:
                yield reject(
                    "invalid", "not a Decision Service record: a field has another shape", record, place
                )


def _most_dropped(name: str) -> float:
    with opened(name) as file:
        blocks = iter(lambda: file.read(MAX_EVENT_BYTES) + file.readline(MAX_EVENT_BYTES), b"")
        return max((float(chance) for block in blocks for chance in _PDROP.findall(block)), default=0.0)


def _is_thinned(pdrop: object, most_dropped: float, line: int) -> bool:
    """`pdrop` is the chance that the service dropped such a record. All must have had the same chance."""
    kept = 1 - pdrop if isinstance(pdrop, float) else 1
    return most_dropped > 0 and xxhash.xxh3_64_intdigest(b"%d" % line) / 2**64 * kept > 1 - most_dropped


def _events(
    record: dict[str, Any], attributes: Attributes, dimensions: int, health: Health
) -> list[Event | Rejected]:
    slots = [(int(index), probability, float(cost)) for index, probability, cost in _slots(record)]
    shared = record["c"]
    actions = shared.get("_multi") or [{"_tag": number + 1} for number in range(_count(record["a"]))]
    if not slots or not all(0 <= index < len(actions) for index, _, _ in slots):
        raise ValueError(f"the chosen action is not among the {len(actions)} listed")
    ids, context = _action_ids(actions), dict(islice(_features(shared), MAX_CONTEXT_FIELDS))
    # A slot's _inc lists the only actions that it may show.
    allowed = {frozenset(slot.get("_inc") or range(len(ids))) for slot in shared.get("_slots") or [{}]}
    users = [value for key, value in context.items() if key.lower().endswith(_USER_KEYS)]
    request = {
        "request_id": record["EventId"],
        "timestamp": to_milliseconds(record["Timestamp"]),
        "user_id": str(users[0]) if users else None,
        "candidates": [ids[index] for index in sorted(frozenset().union(*allowed))],
        "context": context,
    }
    slate = {"items": [ids[index] for index, _, _ in slots], "probabilities": [slot[1] for slot in slots]}
    if len(allowed) > 1:
        del slate["probabilities"]
        health.note("Slates whose slots allow different actions (_inc) were learned, but cannot be judged.")
    events = shown_and_rewarded(request | slate, [-cost for _, _, cost in slots])
    if not isinstance(events, list):
        raise ValueError(events.detail)
    features = {item: list(_features(action)) for item, action in zip(ids, actions, strict=True)}
    before: list[Event | Rejected] = []
    for item, own in features.items():
        named = {key.rpartition(".")[2]: value for key, value in own}
        before += attributes.edges("item", item, named, request["timestamp"])
    if dimensions:
        vectors = {item: _hashed(own, dimensions) for item, own in features.items()}
        before.append(parse_event(request | {"type": "request", "k": len(slots), "item_features": vectors}))
    return [*before, *events]


def _count(actions: list[Any]) -> int:
    return min(max(map(int, actions)), MAX_CANDIDATES + 1)


def _slots(record: dict[str, Any]) -> list[Slot]:
    if "_outcomes" not in record:
        index = record["_labelIndex"] if "_labelIndex" in record else int(record["_label_Action"]) - 1
        return [(index, record["_label_probability"], record["_label_cost"])]
    if any("_slot_id" in action for action in record["c"]["_multi"]):
        raise ValueError("each slot has actions of its own and all share one cost: such slates are not read")
    return [(slot["_a"][0], slot["_p"][0], slot["_label_cost"]) for slot in record["_outcomes"]]


def _action_ids(actions: list[dict[str, Any]]) -> list[str]:
    """An action without a name is known by its features. Twins in one list are told apart by number."""
    ids: dict[str, None] = {}
    for action in actions:
        name = action.get("_tag", action["i"].get("id") if type(action.get("i")) is dict else None)
        if name is None:
            name = xxhash.xxh3_64_hexdigest(json.dumps(action, sort_keys=True).encode())
        ids[f"{name}#{len(ids)}" if str(name) in ids else str(name)] = None
    return list(ids)


def _features(value: Any, path: str = "") -> Iterator[tuple[str, float | str]]:
    """The leaves, by dotted name. A name that starts with an underscore is not a feature."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith("_"):
                yield from _features(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for number, inner in enumerate(value):
            yield from _features(inner, path if isinstance(inner, dict) else f"{path}.{number}")
    elif value is not None:
        yield path[-200:], value[:1000] if isinstance(value, str) else value


def _hashed(features: list[tuple[str, float | str]], dimensions: int) -> list[float]:
    vector = [0.0] * dimensions
    for name, value in features:
        key, size = (f"{name}={value}", 1.0) if isinstance(value, str) else (name, value)
        code = xxhash.xxh3_64_intdigest(key.encode())
        vector[code % dimensions] += size if code >> 63 else -size
    return vector
