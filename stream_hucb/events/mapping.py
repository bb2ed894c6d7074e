"""Records in somebody else's form become events, by the `[[inputs]]` settings."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from stream_hucb.config import Config
from stream_hucb.config.kafka import ROLE_OF_EVENT
from stream_hucb.events.changes import Change, with_key
from stream_hucb.events.models import Event, Rejected
from stream_hucb.events.parsing import parse_event, reject
from stream_hucb.events.rule import Rule

# `export` puts this field in every record. Such a record is ours, whatever the inputs say.
EXPORTED = "journal_position"

_OWN_TYPES = (*ROLE_OF_EVENT, "tick")
_UNUSED_TOMBSTONE = (
    'a tombstone, which deletes only through a node or edge input that reads its ids from "$key"'
)


class Mapper:
    def __init__(self, config: Config) -> None:
        self.rules: dict[str, list[Rule]] = {}
        for settings in config.inputs:
            self.rules.setdefault(settings.topic_in(config.kafka), []).append(Rule(settings))
        everything = [rule for rules in self.rules.values() for rule in rules]
        # With no topic to go by, an input with no filter would take the records of all the others.
        self._anywhere = [rule for rule in everything if rule.settings.where or len(self.rules) == 1]
        self._needs_topic = len(self._anywhere) < len(everything)
        self._filters_type = any("type" in rule.settings.where for rule in everything)
        lookalikes = {rule.settings.type for rule in self._anywhere if rule.keeps_our_names}
        # "interaction" is a common name for other systems' own records, too.
        if any(
            "type" in each.settings.where and each.takes({"type": "interaction"}, True) for each in everything
        ):
            lookalikes.add("interaction")
        self._plainly_ours = [name for name in _OWN_TYPES if name not in lookalikes]

    def topic_of(self, file: str | PurePath) -> str | None:
        """The input topic that a file is named after, as shop.clicks-01.jsonl is after shop.clicks."""
        name = PurePath(file).name
        named = [each for each in self.rules if name.startswith(each) and not name[len(each) :][:1].isalpha()]
        return max(named, key=len, default=None)

    def events_on(
        self, topic: str, record: dict[str, Any] | None, time: int | None, key: Any = None
    ) -> list[Event | Rejected]:
        """The events of a mapped topic's record: none if it is filtered out. `time` is the record's own."""
        return _apply(self.rules[topic], with_key(record, key, time)) or []

    def events(self, record: Any, topic: str | None = None) -> list[Event | Rejected]:
        """The same for a file's record. A file whose topic is unknown may mix in events of our own form."""
        if not self.rules or type(record) is not dict or EXPORTED in record:
            return [parse_event(record)]
        if topic in self.rules:
            return self.events_on(topic, record, None)
        own = parse_event(record) if record.get("type") in self._plainly_ours else None
        if own is not None and type(own) is not Rejected:
            return [own]
        if (events := _apply(self._anywhere, Change(record))) is not None:
            return events
        if own is not None and not self._filters_type:
            return [own]
        if self._needs_topic:
            detail = (
                "cannot tell which input this is: name the file after its topic, or give each input a `where`"
            )
            return [reject("invalid", detail, record)]
        return []


def _apply(rules: Sequence[Rule], record: Change) -> list[Event | Rejected] | None:
    """None if no rule takes the record."""
    made: list[list[Event | Rejected]] = []
    deleted = record.deleted
    for rule in rules:
        try:
            change = rule.unwrapped(record)
        except ValueError as error:
            return [reject("invalid", str(error), record.row)]
        deleted = deleted or change.deleted
        if change.deleted:
            # A deletion has little but the key. Where two inputs could be meant, it must say which.
            alone = sum(each.settings.type == rule.settings.type for each in rules) == 1
            if rule.deletes and rule.takes(change.row, unless_absent=alone):
                made.append(rule.events(change))
        elif rule.takes(change.row):
            made.append(rule.events(change))
    if not made and not deleted:
        return None
    events = [event for some in made for event in some]
    return _deletions(events, rules, record) if deleted else events


def _deletions(
    events: list[Event | Rejected], rules: Sequence[Rule], record: Change
) -> list[Event | Rejected]:
    """A row's edges go with its node, so it is no fault that the key does not name them."""
    if sound := [event for event in events if type(event) is not Rejected]:
        return list(sound)
    changes = [(rule, rule.unwrapped(record)) for rule in rules]
    # A deleted row of a table of orders undoes nothing, and a key may fail `where` as a value does.
    if not any(
        rule.takes(change.row, unless_absent=True) and (rule.deletes or not rule.settings.envelope)
        for rule, change in changes
    ):
        return []
    detail = _UNUSED_TOMBSTONE if record.deleted else "a deleted row, which names no node or edge of an input"
    causes = [event.detail for event in events[:1] if type(event) is Rejected]
    return [reject("invalid", ": ".join([detail, *causes]), record.row)]
