"""What a policy meets in a log: above all its rounds, each with its request, slate and rewards."""

from collections.abc import Sequence
from typing import get_args

import msgspec

from stream_hucb.config.core import PolicyKind
from stream_hucb.evaluation.logs.rounds import shown_and_rewarded
from stream_hucb.events import (
    Click,
    Edge,
    Impression,
    Interaction,
    Node,
    Outcome,
    Rejected,
    Request,
    parse_event,
    reject,
)
from stream_hucb.events.models import unchecked
from stream_hucb.feedback import Closed, joining
from stream_hucb.storage.entries import Clicked, Decided, Noticed, Shown

JUDGED = "judged"

_BLANK_REQUEST = dict(Request(request_id="0", timestamp=0))
_OUR_POLICIES = frozenset(get_args(PolicyKind))


class LoggedRound(msgspec.Struct, gc=False):
    request_id: str
    at: int
    was_asked: bool = False  # in a line of its own
    is_open: bool = False
    is_ours: bool = False  # the slate is one that we decided
    lists_eligible: bool = False  # its candidates are those that passed the rules
    request: Request | None = None
    decided: Decided | None = None
    impression: Impression | None = None  # the first that brought candidates or context
    position: int | None = None  # of its decision in the journal, if the log is an export
    # The log's own word on what was eligible and what was learned.
    outcome_request: Request | None = None
    outcome: Closed | None = None
    # The steps at which its shows and clicks count. That of the outcome takes what the others leave.
    notices: tuple[Noticed, ...] = ()
    outcome_notice: Noticed | None = None
    slate: Closed | None = None  # as it is learned
    # As it is judged: from the top with `conditional` probabilities, or anywhere with `marginal` ones.
    items: Sequence[str] = ()
    rewards: Sequence[float] = ()
    conditional: Sequence[float] | None = None
    marginal: tuple[float, ...] | None = None

    def complete(self, slate: Closed, uniform: bool) -> str:
        """Take the closed window. Returns JUDGED, or why the round cannot be."""
        self.slate, self.items, self.rewards = slate, slate.items, slate.rewards
        self.is_ours = slate.votes is not None
        request = self._complete_request(slate)
        self._complete_notices(request, slate)
        conditional, self.marginal = slate.probabilities, slate.marginal_probabilities
        from_the_top = slate.positions[-1] == len(slate.items)
        if uniform and conditional is None and self.marginal is None and request.candidates:
            count = len(set(request.candidates).difference(request.exclude or ()).union(slate.items))
            if from_the_top:
                conditional = tuple(1 / (count - slot) for slot in range(len(slate.items)))
            else:
                self.marginal = (1 / count,) * len(slate.items)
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
        """The request, with what only its impression or its outcome says."""
        asked, told, impression = self.request, self.outcome_request, self.impression
        named = slate.user_id or slate.session_id or slate.surface
        exported = self.position is not None
        if asked is not None and told is None and impression is None and not (named or exported):
            return asked
        if known := asked or told:
            fields = known.__dict__.copy()
        else:
            fields = _BLANK_REQUEST | {"request_id": self.request_id, "timestamp": slate.timestamp}
            fields["k"] = slate.positions[-1]
        if asked is None or self.decided is None:  # else the logged policy knew no more than the request says
            fields["user_id"] = slate.user_id or fields["user_id"]
            fields["session_id"] = slate.session_id or fields["session_id"]
        fields["surface"] = fields["surface"] or slate.surface
        for source in (told, impression):
            if source is not None:
                fields["candidates"] = source.candidates or fields["candidates"]
                fields["context"] = source.context or fields["context"]
        self.lists_eligible = self.is_ours and (exported or told is not None) and bool(fields["candidates"])
        if self.lists_eligible:
            fields["filter"] = None  # they passed it then, whatever the log says of their properties
        self.request = unchecked(Request, fields)
        self.impression = self.outcome_request = None
        return self.request

    def _complete_notices(self, request: Request, slate: Closed) -> None:
        """A log's impressions often leave it to the request to say who saw them."""
        notices, rest = self.notices, self.outcome_notice
        if rest is not None:
            shown = {item for notice in notices for item in notice.shown}
            clicked = {click.item_id for notice in notices for click in notice.clicks}
            rest.shown = tuple(item for item in slate.items if item not in shown)
            rest.clicks = tuple(
                Clicked(self.request_id, item, slate.timestamp, self.at, reward)
                for item, reward in zip(slate.items, slate.rewards, strict=True)
                if reward and item not in clicked
            )
            notices += (rest,) if rest.shown or rest.clicks else ()
        for notice in notices:
            notice.user_id = notice.user_id or request.user_id
            notice.session_id = notice.session_id or request.session_id
            notice.timestamp = request.timestamp


class Notice(msgspec.Struct, gc=False):
    """The moment at which some of a round's shows or clicks count."""

    request_id: str
    entry: Noticed


class Passed(msgspec.Struct, gc=False):
    """An event that belongs to no round, and the time at which a worker read it, if one did."""

    event: Node | Edge | Interaction
    at: int | None


class Closing(msgspec.Struct, gc=False):
    """The clock moves to `time`, if there is one, and these rounds are learned."""

    time: int | None
    request_ids: list[str]


Step = LoggedRound | Notice | Closing | Passed


def parts_of(outcome: Outcome) -> tuple[Request, Closed] | Rejected | None:
    """Its request and its slate, checked as the events behind them would be; None if it shows nothing."""
    request = parse_event(outcome.__dict__ | {"type": "request"})
    events = shown_and_rewarded(outcome.__dict__ | {"type": "impression"}, outcome.rewards)
    for part in (request, events):
        if type(part) is Rejected:
            return reject("invalid", part.detail, outcome)
    assert type(request) is Request
    assert isinstance(events, list)
    at = outcome.timestamp
    shown = tuple(Shown.of(event, at) for event in events if type(event) is Impression)
    clicks = tuple(Clicked(e.request_id, e.item_id, at, at, e.reward) for e in events if type(e) is Click)
    if not shown:
        return None
    slate = joining.close(joining.Round(joining.OPEN, None, shown, clicks), [])
    if slate.policy in _OUR_POLICIES:
        slate.votes = ()
    return request, slate


def _is_part(slate: Closed, decided: Decided) -> bool:
    slots = list(zip(decided.items, decided.probabilities, strict=True))
    return slate.probabilities is not None and all(
        slots[position - 1 : position] == [(item, probability)]
        for position, item, probability in zip(slate.positions, slate.items, slate.probabilities, strict=True)
    )
