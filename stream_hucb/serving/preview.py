"""Trying a request: the slate that it would get, beside what the model knows of its visitor."""

from typing import Any

from pydantic import BaseModel

from stream_hucb.events import Decision, Rejected, Request
from stream_hucb.graph.nodes import Nodes
from stream_hucb.processor import Processor

_LATEST_ACTS = 12
_EXAMPLES = 3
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
    history: list[PastAct]
    properties: dict[str, dict[str, Any]]


def preview(request: Request, processor: Processor) -> Preview | Rejected:
    decision = processor.choose(request.model_copy(update={"explain": True}))
    if isinstance(decision, Rejected):
        return decision
    acts = processor.history(request.user_id, request.session_id)[:_LATEST_ACTS]
    named = [*decision.items, *(request.related_to or ()), *(act.item_id for act in acts)]
    return Preview(
        decision=decision,
        history=[PastAct(**act._asdict()) for act in acts],
        properties={item: processor.properties(item) for item in named},
    )


def examples(processor: Processor) -> dict[str, Any]:
    """A few users and items to try."""
    graph = processor.graph
    items = [{"item_id": each, "properties": processor.properties(each)} for each in _spread(graph.items)]
    return {"users": _spread(graph.users), "items": items}


def _spread(nodes: Nodes) -> list[str]:
    rows = nodes.store.data.live[: min(nodes.live_count, _ROWS_SEARCHED)].tolist()
    names = [nodes.names[row] for row in rows if not nodes.is_session(row)]
    return names[:: max(1, len(names) // _EXAMPLES)][:_EXAMPLES]
