"""One logged round: what was asked, what was shown with which probability, and what it earned."""

from collections.abc import Sequence

import msgspec

from stream_hucb.entries import Decided
from stream_hucb.events import Impression, Request
from stream_hucb.events.models import unchecked
from stream_hucb.feedback import Closed

JUDGED = "judged"

_BLANK_REQUEST = dict(Request(request_id="0", timestamp=0))


class Round(msgspec.Struct, gc=False):
    request_id: str
    at: int
    is_open: bool = False
    request: Request | None = None
    decided: Decided | None = None
    impression: Impression | None = None  # the first that brought candidates or context
    slate: Closed | None = None  # as it is learned
    # As it is judged: from the top with `conditional` probabilities, or anywhere with `marginal` ones.
    items: Sequence[str] = ()
    rewards: Sequence[float] = ()
    conditional: Sequence[float] | None = None
    marginal: Sequence[float] | None = None

    def complete(self, slate: Closed, uniform: bool) -> str:
        """Take the closed window. Returns JUDGED, or why the round cannot be."""
        self.slate, self.items, self.rewards = slate, slate.items, slate.rewards
        request = self._complete_request(slate)
        conditional, self.marginal = slate.probabilities, slate.marginal_probabilities
        from_the_top = slate.positions[-1] == len(slate.items)
        if uniform and conditional is None and self.marginal is None and request.candidates:
            count = len(set(request.candidates).difference(request.exclude or ()).union(slate.items))
            if from_the_top:
                conditional = tuple(1 / (count - slot) for slot in range(len(slate.items)))
            else:
                self.marginal = [1 / count] * len(slate.items)
        if self.decided and len(self.decided.items) > len(slate.items) and _is_part(slate, self.decided):
            # Who scrolls depends on the slate, so a slot that stayed out of sight counts, and earns nothing.
            earned = dict(zip(slate.items, slate.rewards, strict=True))
            self.items, self.conditional, self.marginal = self.decided.items, self.decided.probabilities, None
            self.rewards = [earned.get(item, 0.0) for item in self.items]
        elif from_the_top:
            self.conditional = conditional
        if self.conditional or self.marginal:
            return JUDGED
        return "gaps" if conditional else "no_probabilities"

    def _complete_request(self, slate: Closed) -> Request:
        request, impression = self.request, self.impression
        if request is not None and impression is None and slate.user_id in (None, request.user_id):
            return request
        if request is None:
            fields = _BLANK_REQUEST | {"request_id": self.request_id, "timestamp": self.at}
            fields["k"] = slate.positions[-1]
        else:
            fields = request.__dict__.copy()
        fields["user_id"] = slate.user_id or fields["user_id"]
        if impression is not None:
            fields["candidates"] = impression.candidates or fields["candidates"]
            fields["context"] = impression.context or fields["context"]
        self.request, self.impression = unchecked(Request, fields), None
        return self.request


def _is_part(slate: Closed, decided: Decided) -> bool:
    slots = list(zip(decided.items, decided.probabilities, strict=True))
    return slate.probabilities is not None and all(
        slots[position - 1 : position] == [(item, probability)]
        for position, item, probability in zip(slate.positions, slate.items, slate.probabilities, strict=True)
    )
