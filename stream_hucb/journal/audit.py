"""Making each retained decision again, from the state that it names."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from stream_hucb.events import Decision, Rejected
from stream_hucb.journal.requests import request_of
from stream_hucb.processor import Processor
from stream_hucb.storage.entries import Decided, Entry


class Difference(NamedTuple):
    decided: Decided
    # Field -> what was served, and what comes out now.
    fields: dict[str, tuple[object, object]]


class Audit:
    """`counts` has the decisions that were the `same`, `different`, or made `before` the first state."""

    def __init__(self, processor: Processor, entries: Callable[[], Iterable[Entry]]) -> None:
        self._processor, self._entries = processor, entries
        self._due: dict[int, list[Decided]] = defaultdict(list)
        self.counts: Counter[str] = Counter()

    def differences(self) -> Iterator[Difference]:
        # A decision reaches the journal after its state has moved on, so reading stays that far ahead.
        start, lead = self._processor.position, self._longest_delay()
        ahead: deque[Entry] = deque()
        for entry in self._entries():
            if type(entry) is Decided:
                if entry.model_version < start:
                    self.counts["before"] += 1
                else:
                    self._due[entry.model_version].append(entry)
            ahead.append(entry)
            if len(ahead) > lead:
                yield from self._step(ahead.popleft())
        for entry in ahead:
            yield from self._step(entry)
        for decided in (each for stranded in self._due.values() for each in stranded):
            self.counts["different"] += 1
            yield Difference(decided, {"model_version": (decided.model_version, "later than the decision")})

    def _longest_delay(self) -> int:
        numbered = enumerate(self._entries(), self._processor.position)
        return max((at - entry.model_version for at, entry in numbered if type(entry) is Decided), default=0)

    def _step(self, entry: Entry) -> Iterator[Difference]:
        for decided in self._due.pop(self._processor.position, ()):
            fields = _compare(decided, self._processor.choose(request_of(decided)))
            self.counts["different" if fields else "same"] += 1
            if fields:
                yield Difference(decided, fields)
        self._processor.apply((entry,))


def _compare(served: Decided, again: Decision | Rejected) -> dict[str, tuple[object, object]]:
    if isinstance(again, Rejected):
        return {"items": (list(served.items), again.detail)}
    if list(served.items) != again.items:
        return {"items": (list(served.items), again.items)}
    numbers = {
        "probabilities": (list(served.probabilities), again.probabilities),
        "scores": (list(served.scores), again.scores),
    }
    return {name: pair for name, pair in numbers.items() if not all(map(math.isclose, *pair, strict=False))}
