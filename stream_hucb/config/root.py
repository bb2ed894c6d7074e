"""All the sections together, and which of their settings shape the state."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from stream_hucb.config.base import Section
from stream_hucb.config.core import (
    CatalogueSettings,
    FeedbackSettings,
    GraphSettings,
    PolicySettings,
    SessionSettings,
)
from stream_hucb.config.http import HttpSettings
from stream_hucb.config.inputs import InputSettings, check_topics_are_apart
from stream_hucb.config.kafka import KafkaSettings
from stream_hucb.config.surfaces import SurfaceSettings
from stream_hucb.config.worker import WorkerSettings
from stream_hucb.errors import UserError, describe

_PROCESSOR_SECTIONS = {"seed", "policy", "graph", "feedback", "catalogue", "sessions"}

# `apply` never reads these, so workers may differ in them.
_DECISION_ONLY = {
    "policy.exploration",
    "policy.oracle",
    "policy.fused.optimism",
    "policy.c3ucb.radius_scale",
    "catalogue.shortlist",
}


class Config(Section):
    seed: int = Field(0, ge=0, lt=2**63)
    policy: PolicySettings = PolicySettings()
    graph: GraphSettings = GraphSettings()
    feedback: FeedbackSettings = FeedbackSettings()
    catalogue: CatalogueSettings = CatalogueSettings()
    sessions: SessionSettings = SessionSettings()
    surfaces: dict[str, SurfaceSettings] = Field(default_factory=dict)
    http: HttpSettings = HttpSettings()
    kafka: KafkaSettings = KafkaSettings()
    worker: WorkerSettings = WorkerSettings()
    inputs: tuple[InputSettings, ...] = ()

    @model_validator(mode="after")
    def _topics_are_apart(self) -> Self:
        check_topics_are_apart(self.kafka, self.inputs)
        return self

    def processor_settings(self) -> dict[str, Any]:
        """What a snapshot keeps of the settings: no address and no secret."""
        return self.model_dump(mode="json", include=_PROCESSOR_SECTIONS)

    def state_settings(self) -> dict[str, Any]:
        """The settings that shape the state, by dotted name."""
        return {
            name: value for name, value in _flatten(self.processor_settings()) if name not in _DECISION_ONLY
        }

    def differences(self, stored: Mapping[str, Any]) -> list[str]:
        """A line for each of the stored `state_settings` that has another value here."""
        own = self.state_settings()
        return [
            f"{name} is {own.get(name)!r}, but was {value!r}"
            for name, value in stored.items()
            if own.get(name) != value
        ]

    def changed(self, changes: Mapping[str, Any]) -> Config:
        """A checked copy with other values, by dotted name: `{"policy.kind": "hucb"}`."""
        data = self.model_dump(exclude_unset=True)
        for name, value in changes.items():
            *sections, key = name.split(".")
            section = data
            for part in sections:
                section = section.setdefault(part, {})
                if not isinstance(section, dict):
                    raise UserError(f"{name}: no such setting")
            section[key] = value
        try:
            return Config.model_validate(data)
        except ValidationError as error:
            raise UserError(describe(error)) from None


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
