"""What became of a log's rows, for the reader of the result."""

from collections import Counter
from dataclasses import dataclass, field

from stream_hucb.events import Rejected

_EXAMPLES_PER_REASON = 3
_LATE = ("late_click", "late_impression")
_ORPHAN = ("orphan_click", "unshown_click")

COUNTS = {
    "rounds": "rounds shown",
    "judged": "rounds judged",
    "no_probabilities": "rounds not judged: no probabilities",
    "gaps": "rounds not judged: a slot above is missing",
    "marginal_slates": "rounds not judged: online mode needs a slate's own probability",
    "no_candidates": "rounds with no candidates: policies chose from the items they knew",
    "unlisted": "rounds that showed an item outside their candidates: no policy can match it",
    "never_shown": "requests never shown, or with no outcome yet",
    "joined": "clicks joined",
    "edges": "graph events",
    "interactions": "interactions",
}


@dataclass
class Health:
    counts: Counter[str] = field(default_factory=Counter)
    problems: Counter[str] = field(default_factory=Counter)  # events that were not used, by reason
    examples: list[Rejected] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what had to be assumed

    def reject(self, rejected: Rejected) -> None:
        self.problems[rejected.reason] += 1
        if self.problems[rejected.reason] <= _EXAMPLES_PER_REASON:
            self.examples.append(rejected)

    def summary(self) -> dict[str, int]:
        late, orphan = (sum(self.problems[reason] for reason in kind) for kind in (_LATE, _ORPHAN))
        rejected = self.problems.total() - late - orphan
        return {"joined": self.counts["joined"], "late": late, "orphan": orphan, "rejected": rejected}

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def explain(rejected: Rejected) -> str:
    return f"{rejected.source or rejected.original[:120]}: {rejected.detail}"
