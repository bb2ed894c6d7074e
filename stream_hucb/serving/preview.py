"""Trying a request: the slate that it would get, beside what the model knows of its visitor."""

from typing import Any

from pydantic import BaseModel

from stream_hucb.events import Decision, Rejected, Request
from stream_hucb.processor import Processor

_LATEST_ACTS = 20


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
