"""An export's changes to the model wait here until a decision shows that a worker had applied them."""

import heapq
from collections import deque
from itertools import count

from stream_hucb.evaluation.replay.steps import Closing, Step

# With no decisions to let them go, steps wait no longer than this.
_MOST_TICKS, _MOST_STEPS = 40, 50_000


class JournalOrder:
    def __init__(self) -> None:
        self._steps: list[tuple[int, int, Step]] = []
        self._order = count()
        self._ticks: deque[int] = deque()

    def defer(self, position: int, step: Step) -> list[Step]:
        """Returns the steps that have waited too long."""
        heapq.heappush(self._steps, (position, next(self._order), step))
        if type(step) is Closing:
            self._ticks.append(position)
            if len(self._ticks) > _MOST_TICKS:
                return self.until(self._ticks.popleft())
        return [heapq.heappop(self._steps)[2]] if len(self._steps) > _MOST_STEPS else []

    def until(self, position: float) -> list[Step]:
        steps = []
        while self._steps and self._steps[0][0] <= position:
            steps.append(heapq.heappop(self._steps)[2])
        return steps
