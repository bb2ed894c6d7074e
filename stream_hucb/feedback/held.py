"""The rounds that are held, by the key of their request id."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from stream_hucb.feedback.joining import CLOSED, OPEN, Round
from stream_hucb.storage.entries import pack


class HeldRounds:
    def __init__(self) -> None:
        self.recent: dict[int, Round] = {}
        self.read = self.edit = self.recent.get

    def add(self, key: int, held: Round) -> Round:
        self.recent[key] = held
        return held

    def close(self, keys: list[int]) -> tuple[list[int], list[Round]]:
        found = {key: self.recent[key] for key in self.in_phase(keys, OPEN)}
        for held in found.values():
            held.phase = CLOSED
        return list(found), list(found.values())

    def edit_in_phase(self, key: int, phase: int) -> Round | None:
        return self.edit(key) if self.in_phase([key], phase) else None

    def in_phase(self, keys: list[int], phase: int) -> list[int]:
        return [key for key in keys if (held := self.recent.get(key)) and held.phase == phase]

    def drop(self, keys: list[int], phase: int) -> int:
        return sum(self.recent.pop(key, None) is not None for key in self.in_phase(keys, phase))

    def naming(self, visitors: Iterable[str]) -> list[Round]:
        return list(self.recent.values())

    def mentions(self, ids: list[str]) -> list[bool]:
        return [False] * len(ids)

    def state(self) -> dict[str, Any]:
        return {"recent": pack(self.recent)}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.recent.update(msgspec.msgpack.decode(state["recent"], type=dict[int, Round]))
