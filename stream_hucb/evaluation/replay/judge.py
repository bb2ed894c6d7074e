"""Weighs each logged round by the chance that a policy, as it stood then, would have done the same."""

import math
import random
from typing import Any

import numpy as np

from stream_hucb.config import Config
from stream_hucb.evaluation.estimation.evidence import Evidence, Rounds, Weighting
from stream_hucb.evaluation.logs.health import Health
from stream_hucb.evaluation.replay.learner import Learner, Scored
from stream_hucb.evaluation.replay.rewards import RewardModel
from stream_hucb.evaluation.replay.steps import LoggedRound, Notice
from stream_hucb.feedback import Closed
from stream_hucb.kernels.jit import Floats
from stream_hucb.ranking.draw import Slates

# A chunk's arrays have a cell for each round and each pair of slots of its longest slate.
_ROUNDS_PER_CHUNK, _CELLS_PER_CHUNK = 2048, 50_000
_MARGINAL_DRAWS = 4
# Smaller probabilities could overflow a sum of squared weights, and say no more than this one.
_HEAVIEST = 1e100

# The columns of a row, which describes one slot. The weights follow, in the order of `Weighting`.
_ROUND, _SLOT, _REWARD, _PREDICTED, _EXPECTED, _PROBABILITY, _WEIGHTS = range(7)
_IN_ROWS: list[Weighting] = [each for each in Weighting if each != Weighting.POOLED]
_PREFIX, _SLATE, _MATCHED = (
    _WEIGHTS + each for each in (Weighting.PREFIX, Weighting.SLATE, Weighting.MATCHED)
)
_COLUMNS = _WEIGHTS + len(_IN_ROWS)

Row = list[Any]


class Judge(Learner):
    """With a `floor`, a lower bound of all logged probabilities, only accepted rounds teach."""

    def __init__(self, config: Config, health: Health, floor: float | None = None) -> None:
        super().__init__(config, health)
        self.evidence = Evidence()
        self.certain_rounds = 0  # those in which the logged policy left nothing to chance
        self._floor = floor
        # Not the processor's randomness: with the logger's seed, that would repeat the logger's draws.
        self._random = random.Random(f"replay {config.seed}")
        self._model = RewardModel()
        self._chunk_rounds = _ROUNDS_PER_CHUNK
        self._timestamps: list[int] = []
        self._cells: list[float] = []  # row after row
        self._exposures: dict[int, Floats] = {}  # of the rounds with several slots; see `pooled_weights`

    def meet(self, logged: LoggedRound) -> None:
        if not logged.conditional and logged_probability(logged, self._floor is not None) is None:
            if self._floor is None:
                super().meet(logged)
            return
        if (slots := len(logged.items)) > 1:
            self._chunk_rounds = min(self._chunk_rounds, max(_CELLS_PER_CHUNK // slots**2, 64))
        if len(self._timestamps) >= self._chunk_rounds:
            self._add_to_evidence()
        request = self.request_of(logged)
        slates = self.distribution(logged, request)
        weigh = self._weigh_prefixes if logged.conditional else self._weigh_positions
        places = slates.places(logged.items)
        rows, chances = weigh(logged, slates, places)
        if -1 in places and request.candidates and not set(logged.items).issubset(request.candidates):
            self._note_unlisted(logged, request.candidates)
        if self._floor is None:
            self.prepare(logged, request, Scored(slates, places, logged.is_ours))
        else:
            accepted = self._random.random() < self._floor * rows[-1][_PREFIX]
            for row in rows:
                row[_MATCHED] = accepted / self._floor
            if accepted:
                _make_own(self.prepare(logged, request, Scored(slates, places, True)), logged, chances)
        for item, row in zip(logged.items, rows):  # noqa: B905 (equal by construction, and strict is slow)
            self._model.learn(item, row[_SLOT], row[_REWARD])
            self._cells += row
        self.certain_rounds += min(logged.conditional or logged.marginal or ()) == 1
        self._timestamps.append(logged.at)

    def notice(self, notice: Notice) -> None:
        if self._floor is None or notice.request_id in self._lessons:
            super().notice(notice)

    def finish(self) -> None:
        self._add_to_evidence()

    def _note_unlisted(self, logged: LoggedRound, candidates: list[str]) -> None:
        self._health.counts["unlisted"] += 1
        if self._health.counts["unlisted"] == 1:
            item = next(item for item in logged.items if item not in candidates)
            self._health.note(
                f"Request {logged.request_id!r} showed {item!r}, which is not among its candidates, "
                f"such as {candidates[0]!r}."
            )

    def _weigh_prefixes(
        self, logged: LoggedRound, slates: Slates, places: list[int]
    ) -> tuple[list[Row], list[float]]:
        rows, own, items, model = [], [], logged.items, self._model
        number, draw = len(self._timestamps), self._random.random()
        chances = slates.chances_down(len(items), places)
        if len(items) > 1 and chances.size:
            # Read along one slate of the policy's own, the chances are those of any slate, on average.
            drawn = slates.chances_down(len(items), key=self._random.getrandbits(63))
            self._exposures[number] = drawn[:, places] * np.greater_equal(places, 0)
        weight = reach = 1.0
        for slot, probability in enumerate(logged.conditional or ()):
            item, place = items[slot], places[slot]
            chance = chances.item(slot, place) if place >= 0 else 0.0
            expected = weight and weight * model.expect(slates.items, chances[slot], slot)
            own.append(chance)
            weight, reach = min(weight * chance / probability, _HEAVIEST), reach * chance
            position = math.nan
            if logged.marginal:
                position = min(self._marginal_chance(slates, place, slot) / logged.marginal[slot], _HEAVIEST)
            matched = weight / reach if draw < reach else 0.0
            predicted, reward = model.predict(item, slot, chance), logged.rewards[slot]
            rows.append(
                [number, slot, reward, predicted, expected, probability, 1.0, weight, 0.0, position, matched]
            )
        for row in rows:
            row[_SLATE] = weight
        return rows, own

    def _weigh_positions(
        self, logged: LoggedRound, slates: Slates, places: list[int]
    ) -> tuple[list[Row], list[float]]:
        assert logged.slate is not None
        rows, own, number = [], [], len(self._timestamps)
        slots = zip(logged.slate.positions, logged.items, logged.rewards, logged.marginal or (), strict=True)
        drawn = slates.draw(logged.slate.positions[-1], self._random.getrandbits(63))
        for place, (position, item, reward, probability) in zip(places, slots, strict=True):
            slot = position - 1
            own.append(chance := self._marginal_chance(slates, place, slot))
            weight = min(chance / probability, _HEAVIEST)
            matched = weight / chance if self._random.random() < chance else 0.0
            predicted = self._model.predict(item, slot)
            expected = self._model.predict(drawn[slot], slot) if slot < len(drawn) else 0.0
            weights = [1, weight, math.nan, weight, matched]
            rows.append([number, slot, reward, predicted, expected, probability, *weights])
        return rows, own

    def _marginal_chance(self, slates: Slates, place: int, slot: int) -> float:
        """An unbiased estimate, from slates drawn so as to keep the item for this slot.

        It is exact in the top slot, and for a policy that chooses evenly.
        """
        if place < 0:
            return 0.0
        total = 0.0
        for _ in range(draws := _MARGINAL_DRAWS if slot else 1):
            above: list[int] = []
            spared = 1.0
            while spared and len(above) < slot:
                chances = slates.chances_down(len(above) + 1, above)[-1]
                chances[place] = 0
                edges = chances.cumsum()
                spared *= edges[-1]
                if spared:
                    above.append(int(edges.searchsorted(self._random.random() * edges[-1], "right")))
            total += spared and spared * slates.chances_down(slot + 1, above)[-1, place]
        return float(total / draws)

    def _add_to_evidence(self) -> None:
        if not self._cells:
            return
        rows = np.fromiter(self._cells, float, len(self._cells)).reshape(-1, _COLUMNS)
        numbers, slots = rows[:, _ROUND].astype(int), rows[:, _SLOT].astype(int)
        table = np.zeros((rows.shape[1], len(self._timestamps), slots.max() + 1))
        table[:, numbers, slots] = rows.T
        weights = {
            each: table[_WEIGHTS + each] for each in _IN_ROWS if not np.isnan(rows[:, _WEIGHTS + each]).any()
        }
        rounds = Rounds(
            np.array(self._timestamps), table[_REWARD], weights, table[_PREDICTED], table[_EXPECTED]
        )
        if Weighting.SLATE in weights:
            rounds = self._with_exposure(rounds, table[_PROBABILITY])
        self.evidence.add(rounds)
        self._cells, self._timestamps, self._exposures = [], [], {}

    def _with_exposure(self, rounds: Rounds, probabilities: Floats) -> Rounds:
        count, slots = probabilities.shape
        exposure = np.zeros((count, slots, slots))
        exposure[:, 0, 0] = rounds.weights[Weighting.PREFIX][:, 0] * probabilities[:, 0]
        for number, own in self._exposures.items():
            exposure[number, : len(own), : len(own)] = own
        return rounds._replace(exposure=exposure, probabilities=np.maximum(probabilities, 1 / _HEAVIEST))


def _make_own(lesson: Closed, logged: LoggedRound, chances: list[float]) -> None:
    """An accepted slate is learned with the chances that the judged policy gave it."""
    if logged.conditional:
        lesson.probabilities = tuple(chances[position - 1] for position in lesson.positions)
        lesson.marginal_probabilities = None
    else:
        lesson.probabilities, lesson.marginal_probabilities = None, tuple(chances)


def logged_probability(logged: LoggedRound, whole: bool) -> float | None:
    """The logged slate's probability, or None if it is not judged. Marginal ones give no `whole` slate's."""
    if logged.conditional:
        return math.prod(logged.conditional)
    if logged.marginal and not (whole and len(logged.marginal) > 1):
        return logged.marginal[0]
    return None
