"""How records in somebody else's form become events. docs/connecting.md explains each setting."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from stream_hucb.config.base import Section
from stream_hucb.config.kafka import ROLE_OF_EVENT, KafkaSettings, Role, TopicName

Scalar = bool | int | float | str

_WRITTEN: tuple[Role, ...] = ("decisions", "rejected", "journal", "snapshots")


class InputSettings(Section):
    type: Literal["request", "impression", "click", "interaction", "node", "edge"]
    topic: TopicName | None = None
    envelope: Literal["debezium"] | None = None
    integer_keys: bool = False
    where: dict[str, Scalar | list[Scalar]] = Field({})
    fields: dict[str, str | list[str] | dict[str, str]] = Field({})
    constants: dict[str, Any] = Field({})
    timestamp_unit: Literal["s", "ms", "us", "ns"] = "ms"
    positions_from: Literal[0, 1] = 1
    anonymous: list[int | str] = Field([])

    def topic_in(self, kafka: KafkaSettings) -> str:
        return self.topic or kafka.topic(ROLE_OF_EVENT[self.type])

    def paths(self) -> list[str]:
        """All that `where` and `fields` name."""
        return [*self.where, *(path for source in self.fields.values() for path in paths_in(source))]

    @field_validator("where", mode="before")
    @classmethod
    def _dotted(cls, where: Any) -> Any:
        return _flatten(where) if isinstance(where, dict) else where

    @model_validator(mode="after")
    def _one_source_per_field(self) -> Self:
        both = (self.fields.keys() & self.constants.keys()) - {"context", "properties", "filter"}
        if both:
            raise ValueError(f"{', '.join(sorted(both))}: set in both fields and constants")
        return self


def paths_in(source: str | list[str] | dict[str, str]) -> list[str]:
    """The paths that one entry of `fields` names."""
    return (
        [source] if isinstance(source, str) else list(source.values() if isinstance(source, dict) else source)
    )


def check_topics_are_apart(kafka: KafkaSettings, inputs: tuple[InputSettings, ...]) -> None:
    """A worker must never read what it writes, nor mix two kinds of its own records."""
    taken = {kafka.topic(role) for role in ROLE_OF_EVENT.values()} | {each.topic for each in inputs}
    for role in _WRITTEN:
        if kafka.topic(role) in taken:
            raise ValueError(f"the {role} topic, {kafka.topic(role)}, must have no other use")
        taken.add(kafka.topic(role))


def _flatten(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted page.name as a nested table."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        flat |= _flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat
