"""What a backtest found: each policy's figures, and the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_hucb.evaluation.backtest.acts import NONE, SLOTS, Acts
from stream_hucb.evaluation.backtest.baselines import Form
from stream_hucb.evaluation.backtest.intervals import difference, share
from stream_hucb.evaluation.estimation.bounds import Interval
from stream_hucb.evaluation.logs.health import Health, explain
from stream_hucb.kernels.jit import Floats, Ints, Longs

_LEAST_ACTS, _LEAST_VISITORS = 200, 20
# Any of four policies may beat chance by luck, so each must do so more surely.
_SURELY = 0.99


class Verdict(NamedTuple):
    """Of our policy, against the baselines."""

    word: Literal["better", "worse", "cannot tell"]
    reason: str


@dataclass(frozen=True)
class Finding:
    policy: str
    settings: str
    # For each judged act, the slot that held its item, from 1; or 0.
    slots: Longs
    hit_rate: Interval
    ndcg: Interval
    coverage: float
    # The hit rate on visitors' first acts, and on their later ones. None where there is no such act.
    new: Interval | None
    returning: Interval | None

    @property
    def hits(self) -> Floats:
        return (self.slots > 0).astype(np.float64)


class Result:
    """The figures of the `judged` rows. `forms` has each policy's slates for them, and ours is the first."""

    def __init__(
        self, acts: Acts, judged: Longs, forms: Mapping[str, Form], items: int, health: Health
    ) -> None:
        self.health, self.items, self.acts = health, items, len(acts.items)
        self.visitors: Ints = acts.visitors[judged]
        self.visitor_count = len(np.unique(self.visitors))
        self.times: Longs = acts.times[judged]
        self.is_new = acts.earlier[judged] == NONE
        wanted = acts.items[judged]
        # Items are numbered as they appear, so the highest number yet says how many are known.
        known = np.append(0, np.maximum.accumulate(acts.items) + 1)[judged]
        self.unseen = int((wanted >= known).sum())
        self.chance: Floats = (wanted < known) * SLOTS / np.maximum(known, SLOTS)
        self.findings = [self._measure(name, form, wanted) for name, form in forms.items()]
        self.ours, *self.baselines = self.findings
        # How much more often ours was right than each baseline.
        self.leads = {
            each.policy: difference(self.ours.hits - each.hits, self.visitors) for each in self.baselines
        }
        self.verdict = self._conclude()

    def _measure(self, policy: str, form: Form, wanted: Ints) -> Finding:
        slots = (form.slates == wanted[:, None]) @ np.arange(1, SLOTS + 1)
        hits = (slots > 0).astype(np.float64)

        def hit_rate(among: NDArray[np.bool]) -> Interval | None:
            return share(hits[among], self.visitors[among]) if among.any() else None

        return Finding(
            policy,
            form.settings,
            slots,
            hit_rate=share(hits, self.visitors),
            ndcg=share(hits / np.log2(1 + np.maximum(slots, 1)), self.visitors),
            coverage=len(np.unique(form.slates[form.slates != NONE])) / self.items,
            new=hit_rate(self.is_new),
            returning=hit_rate(~self.is_new),
        )

    def _conclude(self) -> Verdict:
        if len(self.visitors) < _LEAST_ACTS or self.visitor_count < _LEAST_VISITORS:
            needed = f"{_LEAST_ACTS} acts by {_LEAST_VISITORS} users"
            return Verdict(
                "cannot tell", f"The history is too short: its later half needs at least {needed}."
            )
        if all(
            difference(each.hits - self.chance, self.visitors, _SURELY).low <= 0 for each in self.findings
        ):
            reason = "No policy did better than ten random items, so nothing here foretells the next item."
            return Verdict("cannot tell", reason)
        best = max(self.baselines, key=lambda each: each.hit_rate.value)
        ours, theirs, lead = self.ours.hit_rate.value, best.hit_rate.value, self.leads[best.policy]
        reason = (
            f"{self.ours.policy} had the next item among its ten {ours:.1%} of the time, and the best "
            f"baseline ({best.policy}) {theirs:.1%}. "
            f"The difference is {100 * lead.low:+.1f} to {100 * lead.high:+.1f} points."
        )
        if all(each.low > 0 for each in self.leads.values()):
            return Verdict("better", reason)
        return Verdict("worse" if lead.high < 0 else "cannot tell", reason)

    def to_json(self) -> dict[str, Any]:
        def plain(interval: Interval | None) -> dict[str, float] | None:
            return None if interval is None else interval._asdict()

        policies = [
            {
                "policy": each.policy,
                "settings": each.settings,
                "hit_rate": plain(each.hit_rate),
                "ndcg": plain(each.ndcg),
                "coverage": each.coverage,
                "new_users": plain(each.new),
                "returning_users": plain(each.returning),
                "our_lead": plain(self.leads.get(each.policy)),
            }
            for each in self.findings
        ]
        return {
            "policies": policies,
            "verdict": self.verdict.word,
            "reason": self.verdict.reason,
            "chance": float(self.chance.mean()),
            "acts": self.acts,
            "items": self.items,
            "judged": {
                "acts": len(self.visitors),
                "users": self.visitor_count,
                "by_new_users": int(self.is_new.sum()),
                "on_unseen_items": self.unseen,
            },
            "rejected": self.health.problems.total(),
            "notes": [*self.health.notes, *map(explain, self.health.examples)],
        }
