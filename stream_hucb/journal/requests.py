"""The request behind a journaled decision."""

from stream_hucb.events import Request
from stream_hucb.events.models import unchecked
from stream_hucb.storage.entries import Decided, unpack_details


def request_of(decided: Decided) -> Request:
    details = unpack_details(decided.details)
    fields = {
        "type": "request",
        "request_id": decided.request_id,
        "timestamp": decided.timestamp,
        "user_id": decided.user_id,
        "k": details.k,
        "candidates": details.candidates,
        "exclude": details.exclude,
        "context": details.context,
        "item_features": details.item_features,
        "explain": decided.reasons is not None,
        "session_id": decided.session_id,
        "related_to": details.related_to,
        "filter": details.filter,
        "surface": decided.surface,
    }
    return unchecked(Request, fields)
