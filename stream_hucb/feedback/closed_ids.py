"""The request ids that take no more feedback."""

from collections.abc import Mapping
from typing import Any


class ClosedIds:
    def __init__(self) -> None:
        self._times: dict[int, int] = {}
        self._undated: set[int] = set()

    def __contains__(self, key: int) -> bool:
        return key in self._times or key in self._undated

    def add(self, keys: list[int]) -> None:
        self._undated.update(keys)

    def advance(self, now: int, complete: int, remembered_ms: float) -> None:
        self._times |= dict.fromkeys(sorted(self._undated), now)
        self._undated.clear()
        if self._times and next(iter(self._times.values())) < complete - remembered_ms:
            self._times = {key: time for key, time in self._times.items() if time >= complete - remembered_ms}

    def state(self) -> dict[str, Any]:
        return {"times": list(self._times.items()), "newest": sorted(self._undated)}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._times, self._undated = dict(state.get("times", ())), set(map(int, state["newest"]))
