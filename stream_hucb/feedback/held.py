"""The rounds that are held, by the key of their request id.

Most of what happens to a round happens soon after it begins, so the latest are objects, and the others are
packed away on the shelf. Where a round is makes no difference to anything that can be seen.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import msgspec
from msgspec.structs import replace

from stream_hucb.feedback.joining import CLOSED, OPEN, Refused, Round, close
from stream_hucb.feedback.shelf import Shelf
from stream_hucb.kernels.hashing import text_key
from stream_hucb.storage.entries import Closed, pack

_MOST_RECENT = 1024
# Shelving holds up the next request, so it goes a few rounds at a time, and fewer if they are long.
_SHELVED_AT_ONCE, _SHELVED_BYTES = 64, 12_000
_unpack = msgspec.msgpack.Decoder(list[Round | None]).decode


class HeldRounds:
    def __init__(self) -> None:
        self._recent: dict[int, Round] = {}
        self._shelf = Shelf()
        self.most_recent: float = _MOST_RECENT
        # A new request is looked for twice: to answer it, and to remember the answer.
        self._last_missing = -1

    def read(self, key: int) -> Round | None:
        """The round, which must not be changed."""
        held = self._recent.get(key)
        if held is not None or key == self._last_missing or not self._shelf.count:
            return held
        if self._shelf.phase(key):
            return next(self._from_shelf([key]))
        self._last_missing = key
        return None

    def edit(self, key: int) -> Round | None:
        """The round, which may be changed until the next call."""
        held = self._recent.get(key)
        if held is None and key != self._last_missing and (held := self.read(key)) is not None:
            self._shelf.drop([key], held.phase)
            self.add(key, held)
        return held

    def add(self, key: int, held: Round) -> Round:
        """Hold a round that is not held yet. It may be changed until the next call."""
        if len(self._recent) >= self.most_recent:
            self._shelve_oldest()
        self._recent[key] = held
        return held

    def phases(self, keys: list[int]) -> list[int]:
        """0 for a round that is not held."""
        recent = map(self._recent.get, keys)
        return [
            phase if held is None else held.phase
            for held, phase in zip(recent, self._shelf.phases(keys), strict=True)
        ]

    def close(self, keys: list[int], refused: list[Refused]) -> dict[int, Closed]:
        """The slates of those that are open. What is still held of them afterwards is only their answers."""
        recent, slates, changed = self._recent, {}, {}
        shelved = self._from_shelf([key for key in keys if key not in recent])
        for key in keys:
            held = recent.get(key) or next(shelved)
            if held is not None and held.phase == OPEN and key not in slates:
                slates[key] = close(held, refused)
                held.phase, held.notes = CLOSED, ()
                if held.decided is not None:
                    held.decided = replace(held.decided, details=b"", notes=b"")
                if key not in recent:
                    changed[key] = held
        if changed:
            self._shelf.drop(list(changed), OPEN)
            self._shelve(changed.items())
        return slates

    def drop(self, keys: list[int], phase: int) -> int:
        """Let go of those that are in this phase, and say how many they were."""
        count, recent = self._shelf.drop(keys, phase) if self._shelf.count else 0, self._recent
        for key in recent.keys() & keys:
            if recent[key].phase == phase:
                del recent[key]
                count += 1
        return count

    def naming(self, visitors: Iterable[str]) -> list[Round]:
        """The rounds that name one of these users or sessions, and now and then another."""
        self._shelve_all()
        keys = {key for visitor in visitors for key in self._shelf.keys_of(text_key(visitor, 0))}
        return [held for held in self._from_shelf(list(keys)) if held is not None]

    def _from_shelf(self, keys: list[int]) -> Iterator[Round | None]:
        return chain.from_iterable(map(_unpack, self._shelf.read(keys)))

    def _shelve_all(self) -> None:
        while self._recent:
            self._shelve_oldest()

    def _shelve_oldest(self) -> None:
        oldest = next(iter(self._recent.values()))
        count = min(_SHELVED_BYTES // len(pack(oldest)) + 1, _SHELVED_AT_ONCE)
        self._shelve([(key, self._recent.pop(key)) for key in list(islice(self._recent, count))])

    def _shelve(self, keyed: Iterable[tuple[int, Round]]) -> None:
        rounds, facts = [], list[int]()
        for key, held in keyed:
            rounds.append(packed := pack(held))
            visitors = []
            for source in held.sources():
                if (user_id := source.user_id) is not None and user_id not in visitors:
                    visitors.append(user_id)
                if (session_id := source.session_id) is not None and session_id not in visitors:
                    visitors.append(session_id)
            facts += key, len(packed), len(visitors)
            for visitor in visitors:
                facts.append(text_key(visitor, 0))
        self._shelf.add(rounds, facts)
        self._last_missing = -1

    def state(self) -> dict[str, Any]:
        self._shelve_all()
        return self._shelf.state()

    def restore(self, state: Mapping[str, Any]) -> None:
        self._shelf.restore(state)
        # A migration gives its rounds as they are, so that it need not know the shelf.
        for key, packed in state.get("plain", ()):
            self.add(key, msgspec.msgpack.decode(packed, type=Round))
