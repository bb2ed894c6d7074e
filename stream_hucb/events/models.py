"""The public contract. The Avro schemas are derived from these models."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from stream_hucb.events.fields import (
    MAX_SLOTS,
    Candidates,
    Context,
    Features,
    Filter,
    Id,
    ItemFeatures,
    Number,
    Positions,
    Probabilities,
    Properties,
    Related,
    Reward,
    Slot,
    Timestamp,
    Weight,
)


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", protected_namespaces=())


class Node(Message):
    """Adds, changes or deletes a node of the graph."""

    type: Literal["node"] = "node"
    node_type: Id
    node_id: Id
    timestamp: Timestamp
    features: Features | None = None
    deleted: bool = False
    properties: Properties | None = None


class Edge(Message):
    """Adds, changes or deletes an edge. It can be walked both ways, and creates its nodes."""

    type: Literal["edge"] = "edge"
    source_type: Id
    source_id: Id
    target_type: Id
    target_id: Id
    timestamp: Timestamp
    weight: Weight = 1.0
    deleted: bool = False


class Request(Message):
    """Asks for a slate of k items."""

    type: Literal["request"] = "request"
    request_id: Id
    timestamp: Timestamp
    user_id: Id | None = None
    k: Slot = 1
    candidates: Candidates | None = None
    exclude: Candidates | None = None
    context: Context | None = None
    item_features: ItemFeatures | None = None
    explain: bool = False
    session_id: Id | None = None
    related_to: Related | None = None
    filter: Filter | None = None
    surface: Id | None = None


class Impression(Message):
    """Says that a slate, or some of its tiles, was shown."""

    type: Literal["impression"] = "impression"
    request_id: Id
    timestamp: Timestamp
    user_id: Id | None = None
    items: Annotated[list[Id], Field(max_length=MAX_SLOTS)]
    positions: Positions | None = None
    policy: Id | None = None
    candidates: Candidates | None = None
    context: Context | None = None
    probabilities: Probabilities | None = None
    marginal_probabilities: Probabilities | None = None
    session_id: Id | None = None
    surface: Id | None = None

    @model_validator(mode="after")
    def _one_value_per_item(self) -> Self:
        if self.positions is None and self.probabilities is None and self.marginal_probabilities is None:
            return self
        for name in ("positions", "probabilities", "marginal_probabilities"):
            values = getattr(self, name)
            if values is not None and len(values) != len(self.items):
                raise ValueError(f"{name}: has {len(values)} values for {len(self.items)} items")
        return self


class Click(Message):
    """Rewards one shown item."""

    type: Literal["click"] = "click"
    request_id: Id
    item_id: Id
    timestamp: Timestamp
    reward: Reward = 1.0


class Interaction(Message):
    """Says that a user or an anonymous session did something with an item, whether or not we showed it."""

    type: Literal["interaction"] = "interaction"
    item_id: Id
    timestamp: Timestamp
    user_id: Id | None = None
    session_id: Id | None = None
    kind: Id = "view"
    value: Number = 1.0
    event_id: Id | None = None

    @model_validator(mode="after")
    def _somebody_did_it(self) -> Self:
        if self.user_id is None and self.session_id is None:
            raise ValueError("user_id: is missing, and so is session_id; give one of the two")
        return self


class Tick(Message):
    """Moves the clock of an embedded processor."""

    type: Literal["tick"] = "tick"
    timestamp: Timestamp


class Decision(Message):
    """The answer to a request. Each probability is its slot's, given the slots above."""

    type: Literal["decision"] = "decision"
    request_id: str
    user_id: str | None
    timestamp: int
    items: list[str]
    probabilities: list[float]
    scores: list[float]
    policy: str
    model_version: int
    reasons: list[dict[str, float]] | None = None
    surface: str | None = None
    variant: str | None = None


class Outcome(Message):
    """A shown slate whose window has closed, with all that is needed to judge the round."""

    type: Literal["outcome"] = "outcome"
    request_id: str
    user_id: str | None
    timestamp: int
    k: int
    candidates: list[str] | None
    exclude: list[str] | None
    context: dict[str, float | str] | None
    item_features: dict[str, list[float]] | None
    items: list[str]
    positions: list[int]
    probabilities: list[float] | None
    marginal_probabilities: list[float] | None
    rewards: list[float]
    policy: str | None
    surface: str | None = None
    variant: str | None = None


class Rejected(Message):
    """An event that changed nothing, and why. `source` is its file and line, or its topic and offset."""

    type: Literal["rejected"] = "rejected"
    reason: str
    detail: str
    original: str
    source: str | None = None


Event = Node | Edge | Request | Impression | Click | Interaction | Tick
Output = Decision | Outcome | Rejected

MODELS: dict[str, type[Message]] = {
    model.model_fields["type"].default: model for model in (*get_args(Event), *get_args(Output))
}
# The last fields of these models, which release 0.1 did not have. Records written then lack them.
ADDED_FIELDS = {
    "node": ("properties",),
    "request": ("session_id", "related_to", "filter", "surface"),
    "impression": ("session_id", "surface"),
    "decision": ("surface", "variant"),
    "outcome": ("surface", "variant"),
}

_set_fields = BaseModel.__dict__["__dict__"].__set__
_set_given = BaseModel.__dict__["__pydantic_fields_set__"].__set__
_set_extra = BaseModel.__dict__["__pydantic_extra__"].__set__
_set_private = BaseModel.__dict__["__pydantic_private__"].__set__
_ALL_FIELDS: dict[type[Message], set[str]] = {
    model: set(model.model_fields) for model in Message.__subclasses__()
}


def unchecked[M: Message](model: type[M], fields: dict[str, Any]) -> M:
    """Build a model from all its fields, known to be valid, in a fraction of `model_construct`'s time."""
    instance = object.__new__(model)
    _set_fields(instance, fields)
    _set_given(instance, _ALL_FIELDS[model])
    _set_extra(instance, None)
    _set_private(instance, None)
    return instance
