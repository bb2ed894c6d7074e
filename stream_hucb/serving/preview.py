"""Trying a request: the slate that it would get, beside what the model knows of its visitor."""

import random
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from stream_hucb.events import Decision, Rejected, Request
from stream_hucb.graph.nodes import Nodes
from stream_hucb.processor import Processor

_LATEST_ACTS = 10
_EXAMPLES, _TYPICAL_ITEMS = 3, 40
# Sessions have rows among the users, and may be most of them.
_ROWS_SEARCHED = 1000


class PastAct(BaseModel):
    """Something that the visitor did."""

    item_id: str
    timestamp: int
    kind: str
    value: float


class Preview(BaseModel):
    """A decision that was not kept, the visitor's latest acts, and the properties of each item named."""

    decision: Decision
    # The mean of each reason over a sample of the catalogue, against which the decision's own can be read.
    typical_reasons: dict[str, float]
    history: list[PastAct]
    properties: dict[str, dict[str, Any]]


def preview(request: Request, processor: Processor) -> Preview | Rejected:
    decision = _choose(request, processor)
    if isinstance(decision, Rejected):
        return decision
    acts = processor.history(request.user_id, request.session_id)[:_LATEST_ACTS]
    named = [*decision.items, *(request.related_to or ()), *(act.item_id for act in acts)]
    return Preview(
        decision=decision,
        typical_reasons=_typical_reasons(request, processor),
        history=[PastAct(**act._asdict()) for act in acts],
        properties={item: processor.properties(item) for item in named},
    )


def _typical_reasons(request: Request, processor: Processor) -> dict[str, float]:
    sample = _spread(processor.graph.items, _TYPICAL_ITEMS) or None
    others = _choose(request.model_copy(update={"candidates": sample, "k": _TYPICAL_ITEMS}), processor)
    reasons = (others.reasons if isinstance(others, Decision) else None) or [{}]
    return {name: fmean(each.get(name, 0) for each in reasons) for name in reasons[0]}


def _choose(request: Request, processor: Processor) -> Decision | Rejected:
    # An item's neighbours should be the model's own, and not the control's, which may have none to give.
    has_visitor = request.user_id is not None or request.session_id is not None
    return processor.choose(request.model_copy(update={"explain": True}), in_experiment=has_visitor)


def examples(processor: Processor) -> dict[str, Any]:
    """A few users and items to try."""
    users, items = (_spread(nodes, _EXAMPLES) for nodes in (processor.graph.users, processor.graph.items))
    return {
        "users": users,
        "items": [{"item_id": each, "properties": processor.properties(each)} for each in items],
    }


def _spread(nodes: Nodes, count: int) -> list[str]:
    """The ids of living nodes, from all over."""
    rows = nodes.store.data.live[: nodes.live_count : 1 + nodes.live_count // _ROWS_SEARCHED].tolist()
    names = [nodes.names[row] for row in rows if not nodes.is_session(row)]
    return random.Random(0).sample(names, min(count, len(names)))
