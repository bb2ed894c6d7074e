"""Numbers for the kinds of act, given out as the kinds first come."""

from collections.abc import Iterable

# In the order of VIEW, CLICK and EDGE.
FIRST_KINDS = ("view", "click", "edge")
# Kinds beyond this many share one number.
MOST_KINDS = 1000


class Kinds:
    """An interaction that calls itself a click or an edge is neither, and gets a number of its own."""

    def __init__(self, names: Iterable[str] = FIRST_KINDS) -> None:
        self._names = list(names)
        self._numbers = {name: number for number, name in enumerate(self._names) if number not in (1, 2)}

    def number(self, kind: str) -> int:
        """For an interaction of this kind."""
        if kind not in self._numbers and len(self._names) < MOST_KINDS:
            self._numbers[kind] = len(self._names)
            self._names.append(kind)
        return self._numbers.get(kind, MOST_KINDS)

    def find(self, kinds: Iterable[str]) -> list[int]:
        """Every number that an act of one of these kinds can have."""
        numbers = []
        for kind in kinds:
            numbers.append(self._numbers.get(kind, MOST_KINDS))
            if kind in FIRST_KINDS:
                numbers.append(FIRST_KINDS.index(kind))
        return numbers

    def names(self) -> list[str]:
        """By number."""
        return [*self._names, "other"]

    def state(self) -> list[str]:
        return self._names
